"""Tables of text, and their Markdown, booktabs LaTeX and CSV forms."""

import re
from statistics import fmean

import pandas as pd
from tabulate import tabulate

from clrepro.report import papers
from clrepro.report.claims import number_verdict
from clrepro.report.measures import MEASURES
from clrepro.report.results import Cell, Results

LATEX_SIGNS = {
    "±": r"$\pm$",
    "×": r"$\times$",
    "α": r"$\alpha$",
    "λ": r"$\lambda$",
    "|": r"\textbar{}",
}


def beside_the_paper(results: Results, metrics: list[str]) -> pd.DataFrame:
    """Mean ± SD over seeds, with the paper's numbers where it has them."""
    rows = []
    for cell in results.cells:
        swept = "".join(f", {key} {value}" for key, value in cell.sweep.items())
        row = {"Benchmark": results.title(cell.benchmark), "Method": cell.title + swept}
        row["n"] = cell.count()
        row |= {MEASURES[metric].title: cell.text(metric) for metric in metrics}
        for metric in metrics:
            if theirs := papers.printed(results.experiment, cell.benchmark, cell.label, metric):
                row[f"{'Paper' if theirs.n else 'Repository'} {MEASURES[metric].title}"] = str(
                    theirs
                )
                if metric == "acc" and theirs.n and not results.caveat:
                    row["ACC verdict"] = number_verdict(cell.sample(metric), theirs)
        rows.append(row)
    table = pd.DataFrame(rows).fillna("")
    return table[sorted(table.columns, key=lambda column: column == "ACC verdict")]


def costs(results: Results) -> pd.DataFrame:
    """What each method spends. A pass is one incoming batch's worth of samples."""

    def passes(cell: Cell, way: str) -> str:
        mean = fmean(record["cost"]["passes"][way] for record in cell.finished)
        return f"{mean * cell.settings['epochs']:.1f}"

    return pd.DataFrame(
        [
            [
                *(results.title(cell.benchmark), cell.title, cell.text("acc")),
                *(passes(cell, "forward"), passes(cell, "backward")),
                f"{cell.finished[0]['cost']['stored_bytes'] / 1e6:.2f}",
            ]
            for cell in results.cells
            if cell.finished
        ],
        columns=["Benchmark", "Method", "ACC", "Forward passes", "Backward passes", "Stored MB"],
    )


def markdown(table: pd.DataFrame) -> str:
    escaped = table.map(lambda value: re.sub(r"([\\|*_<`])", r"\\\1", str(value)))
    return _tabulate(escaped, "github")


def latex(table: pd.DataFrame, note: str = "") -> str:
    text = _tabulate(table, "latex_booktabs")
    if note:
        escaped = _tabulate(pd.DataFrame([[note]]), "latex_booktabs").splitlines()[-3]
        row = rf"\multicolumn{{{table.shape[1]}}}{{l}}{{{escaped.removesuffix(chr(92) * 2).strip()}}} \\"
        text = text.replace(r"\end{tabular}", f"{row}\n" + r"\end{tabular}")
    return text.translate(str.maketrans(LATEX_SIGNS))


def csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, float_format="%.4f", lineterminator="\n")


def _tabulate(table: pd.DataFrame, form: str) -> str:
    return tabulate(table.to_numpy().tolist(), list(table.columns), form, disable_numparse=True)
