"""Tables as Markdown, booktabs LaTeX and CSV, in all of which a user's text stays text."""

import re
from collections.abc import Iterable
from itertools import groupby

import pandas as pd
from pandas.api.types import is_float_dtype
from pylatexenc.latexencode import unicode_to_latex

FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]+%?( |$))")  # as a spreadsheet would take it


class Bold(str):
    """A cell to set in bold. It needs a frame of dtype object."""


def escape(text: object) -> str:
    """For Markdown. Jupyter looks for mathematics after that is rendered, so $ gets a span."""
    plain = re.sub(r"([\\|*_`~]|\](?=[(\[:]))", r"\\\1", " ".join(str(text).split()))
    return plain.replace("&", "&amp;").replace("<", "&lt;").replace("$", "<span>&#36;</span>")


def tex(text: object) -> str:
    encoded = unicode_to_latex(str(text), unknown_char_policy="unihex", unknown_char_warning=False)
    return encoded.replace("|", r"\textbar{}").replace("[", "{[}").replace("*", "{*}")


def markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return f"**{escape(value)}**" if isinstance(value, Bold) else escape(value)

    rows = [map(escape, _headings(table)), ["---"] * table.shape[1]]
    rows += [map(cell, row) for row in table.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def latex(table: pd.DataFrame, note: str = "") -> str:
    """Columns that are pairs get two rows of headings."""

    def row(values: Iterable[object]) -> str:
        cells = (rf"\textbf{{{tex(v)}}}" if isinstance(v, Bold) else tex(v) for v in values)
        return " & ".join(cells) + r" \\"

    count = table.shape[1]
    lines = [rf"\begin{{tabular}}{{{'l' * count}}}", r"\toprule"]
    if table.columns.nlevels > 1:
        spans = [(name, len(list(own))) for name, own in groupby(table.columns.get_level_values(0))]
        lines.append(
            " & ".join(rf"\multicolumn{{{n}}}{{c}}{{{tex(t)}}}" for t, n in spans) + r" \\"
        )
    lines += [row(table.columns.get_level_values(-1)), r"\midrule", *map(row, table.to_numpy())]
    lines += [r"\bottomrule", *[rf"\multicolumn{{{count}}}{{l}}{{{tex(note)}}} \\"] * bool(note)]
    return "\n".join([*lines, r"\end{tabular}"])


def floating(table: pd.DataFrame, caption: str) -> str:
    """A whole `table` environment, shrunk to the line if wider. Needs booktabs and graphicx."""
    lines = [r"\begin{table}", r"\centering\setlength{\tabcolsep}{4pt}"]
    lines += [rf"\caption{{{tex(caption)}}}", r"\smallskip"]
    lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
    return "\n".join([*lines, latex(table) + "}", "\\end{table}\n"])


def csv(table: pd.DataFrame) -> str:
    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

    table = table.set_axis(list(map(inert, _headings(table))), axis="columns").map(inert)
    counts = {name: "Int64" for name in ("n", "diverged") if is_float_dtype(table.get(name))}
    return table.astype(counts).to_csv(index=False, float_format="%.4f", lineterminator="\n")


def _headings(table: pd.DataFrame) -> list[str]:
    return [" ".join(c).strip() if isinstance(c, tuple) else str(c) for c in table.columns]
