"""Tables of text, and their Markdown, booktabs LaTeX and CSV forms."""

import re
from collections.abc import Iterable
from statistics import fmean

import pandas as pd
from pandas.api.types import is_float_dtype

from clrepro.report import papers
from clrepro.report.claims import number_verdict
from clrepro.report.measures import MEASURES
from clrepro.report.results import Cell, Results

LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
    | {"±": r"$\pm$", "×": r"$\times$", "α": r"$\alpha$", "λ": r"$\lambda$"}
)


def beside_the_paper(results: Results, metrics: list[str]) -> pd.DataFrame:
    """Mean ± SD over seeds, with the paper's numbers where it has them."""
    rows = []
    for cell in results.cells:
        row = {"Benchmark": results.title(cell.benchmark), "Method": cell.full_title}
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
    escaped = table.map(lambda value: re.sub(r"([\\|*_<`$])", r"\\\1", str(value)))
    rows = [table.columns, ["---"] * table.shape[1], *escaped.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def latex(table: pd.DataFrame, note: str = "") -> str:
    def row(values: Iterable[object]) -> str:
        return " & ".join(str(value).translate(LATEX) for value in values) + r" \\"

    columns = table.shape[1]
    lines = [rf"\begin{{tabular}}{{{'l' * columns}}}", r"\toprule", row(table.columns), r"\midrule"]
    lines += [*map(row, table.to_numpy()), r"\bottomrule"]
    if note:
        lines.append(rf"\multicolumn{{{columns}}}{{l}}{{{note.translate(LATEX)}}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


def csv(table: pd.DataFrame) -> str:
    counts = {name: "Int64" for name in ("n", "diverged") if is_float_dtype(table.get(name))}
    return table.astype(counts).to_csv(index=False, float_format="%.4f", lineterminator="\n")
