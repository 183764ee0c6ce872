"""Drawing that several notebooks share. Each function returns the numbers that it drew."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from clrepro.report import stats
from clrepro.report.measures import MEASURES
from clrepro.report.results import Cell
from clrepro.report.style import GREY, look


def dots(ax: Axes, cells: Sequence[Cell], metric: str) -> pd.DataFrame:
    """A row a cell: each seed as a tick, and the mean with its 95% interval."""
    rows = []
    for y, cell in enumerate(cells):
        style, values = look(cell.label), list(cell.values(metric).values())
        interval = stats.mean_interval(cell.sample(metric))
        ax.plot(values, [y + 0.3] * len(values), "|", color=style["color"], alpha=0.6, ms=3)
        if len(values) >= stats.FEWEST_RUNS:
            ax.plot([interval.low, interval.high], [y, y], color=style["color"])
        ax.plot(interval.estimate, y, **dict(style, linestyle=""))
        rows.append(_place(cell) | {"metric": metric, "n": len(values)} | _numbers(interval))
    for y, cell in enumerate(cells):
        _note_missing_runs(ax, y, cell, metric)
    label_rows(ax, cells)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if not any(cell.values(metric) for cell in cells):
        ax.set_xticks([])
    ax.set_xlabel(axis_label(metric))
    return pd.DataFrame(rows)


def axis_label(metric: str, name: str = "") -> str:
    return f"{name or MEASURES[metric].title} (%) {'↑' if MEASURES[metric].sign > 0 else '↓'}"


def counts(ax: Axes, cells: Sequence[Cell], metric: str) -> pd.DataFrame:
    """A bar a cell, for numbers that no seed changes."""
    values = [cell.sample(metric).mean for cell in cells]
    thousands = np.nan_to_num(values) / 1000
    bars = ax.barh(range(len(cells)), thousands, 0.6, color=[look(c.label)["color"] for c in cells])
    texts = [
        c.absence() if np.isnan(v) else f"{v:,.0f}" for c, v in zip(cells, values, strict=True)
    ]
    ax.bar_label(bars, texts, padding=2, fontsize="x-small")
    ax.set_xlim(0, 1.7 * max(thousands, default=0) or 1)
    ax.set_xlabel(f"{MEASURES[metric].title.split()[0]} (thousands)")
    label_rows(ax, cells)
    return pd.DataFrame(
        _place(c) | {"metric": metric, "mean": c.sample(metric).mean} for c in cells
    )


def label_rows(ax: Axes, cells: Sequence[Cell]) -> None:
    ax.set_yticks(range(len(cells)), [cell.full_title for cell in cells])
    ax.set_ylim(max(1, len(cells)) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def band(ax: Axes, cell: Cell, x: ArrayLike, by_seed: ArrayLike, **style: Any) -> pd.DataFrame:
    """A cell's mean curve over seeds, shaded ±1 SD. `by_seed` has a row a seed."""
    if not cell.finished:
        ax.plot([], [], label=f"{cell.title}: {cell.absence()}", **look(cell.label) | style)
        return pd.DataFrame()
    curves = pd.DataFrame(by_seed)
    numbers = pd.DataFrame({"x": x, "n": curves.count(), "mean": curves.mean(), "sd": curves.std()})
    name = cell.title + (f", {cell.diverged} diverged" if cell.diverged else "")
    _shade(ax, numbers, look(cell.label) | {"label": name} | style)
    return _with_place(numbers, _place(cell))


def sweep(ax: Axes, cells: Sequence[Cell], setting: str, metric: str, **style: Any) -> pd.DataFrame:
    """One method's mean against a swept setting, shaded ±1 SD. Divergences are written in.

    The line passes over values that were not run, and breaks where every run diverged.
    """
    if not cells:
        return pd.DataFrame()
    numbers = pd.DataFrame(
        {"x": cell.settings[setting], **vars(cell.sample(metric)), "diverged": cell.diverged}
        for cell in cells
    )
    style = look(cells[0].label) | {"label": cells[0].title} | style
    _shade(ax, numbers[[bool(cell.records) for cell in cells]], style)
    if len(spread := numbers[numbers["n"] > 1]) == 1:  # a band needs two points
        ax.errorbar(spread["x"], spread["mean"], spread["sd"], color=style["color"], capsize=2)
    for cell in (cell for cell in cells if cell.diverged):
        place: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "rotation": 90,
            "ha": "center",
        }
        note = f"{cell.diverged} of {len(cell.records)} diverged"
        ax.text(cell.settings[setting], 0.02, note, color=style["color"], size="x-small", **place)
    return _with_place(numbers, _place(cells[0]) | {"setting": setting, "metric": metric})


def level(ax: Axes, cell: Cell, metric: str, **style: Any) -> pd.DataFrame:
    """A cell's mean as a horizontal line, shaded ±1 SD."""
    sample, colour = cell.sample(metric), look(cell.label)["color"]
    if sample.n:
        name = cell.title + (f", {cell.diverged} diverged" if cell.diverged else "")
        ax.axhline(sample.mean, **{"color": colour, "linestyle": ":", "label": name} | style)
    if sample.n > 1:
        ax.axhspan(sample.mean - sample.sd, sample.mean + sample.sd, color=colour, alpha=0.1, lw=0)
    return pd.DataFrame([_place(cell) | {"metric": metric} | vars(sample)])


def frame_means(ax: Axes, cells: Sequence[Cell], metric: str, room: float = 3) -> list[str]:
    """Keep the axis within `room` of the means, lest one wide band flatten the others.

    Returns a sentence on each band that this cuts.
    """
    drawn = [(cell, cell.sample(metric)) for cell in cells if cell.values(metric)]
    if not drawn:
        return []
    means, (low, high) = [sample.mean for _, sample in drawn], ax.get_ylim()
    low, high = ax.set_ylim(max(low, min(means) - room), min(high, max(means) + room))
    cut = [cell for cell, s in drawn if s.mean - s.sd < low or s.mean + s.sd > high]
    ranges = [(cell.full_title, cell.values(metric).values()) for cell in cut]
    return [f"Cut: {name}, with seeds from {min(v):.0f} to {max(v):.0f}%." for name, v in ranges]


def mark_if_empty(ax: Axes, cells: Sequence[Cell]) -> None:
    if not any(cell.finished for cell in cells):
        note = "diverged" if any(cell.records for cell in cells) else "not run"
        ax.text(0.5, 0.5, note, transform=ax.transAxes, ha="center", va="center", color=GREY)
        ax.tick_params(which="both", left=False, labelleft=False)
        ax.grid(False)


def legend(figure: Figure, columns: int = 4) -> None:
    """One legend above all panels. A method that some panel draws is not listed as absent."""
    lines: dict[str, Any] = {}
    panels: dict[str, dict[str, str]] = defaultdict(dict)  # method: its note in each panel
    for ax in figure.axes:
        for line, name in zip(*ax.get_legend_handles_labels(), strict=True):
            if not name.endswith(": not run"):
                method = re.sub(r", \d+ diverged$", "", name)
                lines[method] = line
                panels[method][ax.get_title().partition(" ")[0]] = name.removeprefix(method)
    shown = {method + _divergences(panels[method]): line for method, line in lines.items()}
    if shown:
        narrow = figure.get_figwidth() < 5
        figure.legend(
            shown.values(), shown, loc="outside upper center", ncols=2 if narrow else columns
        )


def _divergences(notes: dict[str, str]) -> str:
    """Names the panels only where they differ."""
    if len(set(notes.values())) == 1:
        return next(iter(notes.values()))
    return "".join(f"{note} in {panel}" for panel, note in notes.items() if note)


def _note_missing_runs(ax: Axes, y: int, cell: Cell, metric: str) -> None:
    """On the cell's own row, at the end that is farther from its mark."""
    sample = cell.sample(metric)
    if sample.n and not cell.diverged:
        return
    note = f"{cell.diverged} diverged" if sample.n else cell.absence()
    x, side = (0.99, "right") if sample.mean < sum(ax.get_xlim()) / 2 else (0.03, "left")
    transform = ax.get_yaxis_transform()
    row = y - 0.1 * bool(sample.n)  # clear of the seeds' ticks
    text = ax.text(x, row, note, ha=side, va="center", color=GREY, size="x-small")
    # The box hides the grid line, and lies under the marks.
    text.set(transform=transform, bbox={"color": "white", "pad": 0}, zorder=1.9)


def _shade(ax: Axes, numbers: pd.DataFrame, style: dict[str, Any]) -> None:
    x, mean, sd = numbers["x"], numbers["mean"], numbers["sd"]
    style.setdefault("markevery", max(1, len(x) // 8))
    ax.plot(x, mean, **style)
    ax.fill_between(x, mean - sd, mean + sd, color=style["color"], alpha=0.13, linewidth=0)


def _place(cell: Cell) -> dict[str, Any]:
    return {"benchmark": cell.benchmark, "method": cell.label}


def _with_place(numbers: pd.DataFrame, place: dict[str, Any]) -> pd.DataFrame:
    return numbers.assign(**place)[[*place, *numbers.columns]]


def _numbers(interval: stats.Interval) -> dict[str, float]:
    return {"mean": interval.estimate, "ci_low": interval.low, "ci_high": interval.high}
