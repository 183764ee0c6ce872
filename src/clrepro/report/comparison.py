"""The layout that HM's Figs. 4 and 6 share."""

import pandas as pd
from matplotlib.figure import Figure

from clrepro.report import plots
from clrepro.report.page import Page


def families(page: Page) -> tuple[Figure, list[pd.DataFrame]]:
    """A column a task family, with accuracy above forgetting; then the parameter counts."""
    results, numbers = page.results, []
    columns = len(results.benchmarks) + 1
    figure, axes = page.figure(2, columns, height=1.9, sharey=True)
    for column, benchmark in enumerate(results.benchmarks):
        cells = results.select(benchmark)
        for ax, metric, symbol in zip(axes[column::columns], ("acc", "f"), "AF", strict=True):
            numbers.append(plots.dots(ax, cells, metric))
            ax.set_xlabel(plots.axis_label(metric, f"{symbol}{cells[0].settings['tasks']}"))
            ax.set_title(f"({chr(ord('a') + column)}) {results.title(benchmark)}")
    cells = results.select(results.benchmarks[0])
    for ax, metric in zip(axes[columns - 1 :: columns], ("trainable", "stored"), strict=True):
        numbers.append(plots.counts(ax, cells, metric))
        ax.set_title(f"({chr(ord('a') + columns - 1)}) Parameters")
    return figure, numbers


def uncollapsed_ewc(page: Page) -> str:
    """EWC as Eq. 1 defines it stores more than ours, which merges its penalties."""
    cells = [c for c in page.results.select(page.results.benchmarks[0], "ewc") if c.finished]
    if not cells:
        return ""
    size, tasks = cells[0].sample("trainable").mean, cells[0].settings["tasks"]
    return (
        f"With a Fisher and an anchor for each task, EWC would store {2 * tasks * size:,.0f} "
        f"values; merged, the same penalty takes {cells[0].sample('stored').mean:,.0f}."
    )
