"""What a notebook works with: its checked parameters, its results, and a place for its output."""

import ast
import io
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure
from pydantic import Field, field_validator

from clrepro.errors import UserError, choose
from clrepro.files import write_bytes
from clrepro.paths import project_root, results_root
from clrepro.report import style, summary, tables
from clrepro.report.results import Results
from clrepro.runs.collect import Order, collect
from clrepro.runs.plan import Plan
from clrepro.runs.store import Store
from clrepro.settings.params import Execution
from clrepro.settings.strict import Strict, validate

# Without dates and versions, a figure is the same bytes each time.
METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "svg": {"Date": None, "Creator": None},
    "png": {"Software": None},
}


class Parameters(Strict):
    """The `parameters` cell of every figure notebook."""

    profile: Literal["published", "live", "demo", "paper"]
    output: str
    methods: list[str] | None
    width: Literal["single", "double"]
    font_size: float = Field(ge=4, le=24)
    formats: list[str]

    @field_validator("methods", "formats", mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """`papermill -p` passes a list as text, such as "hm,oewc" or "[hm, oewc]"."""
        if isinstance(given, str):
            return [word.strip("\"' ") for word in given.strip("[] ").split(",") if word.strip()]
        return given

    @field_validator("formats")
    @classmethod
    def _known_formats(cls, given: list[str]) -> list[str]:
        return [choose("format", form, METADATA) for form in given]


class Page:
    def __init__(self, experiment: str, variables: dict[str, Any]) -> None:
        """`variables` is the notebook's `globals()`, which hold its parameters."""
        for name in _injected_names():
            if name != (known := choose("notebook parameter", name, Parameters.model_fields)):
                raise UserError(f"write the notebook parameter '{known}' in lower case.")
        given = {name: variables[name] for name in Parameters.model_fields}
        self.parameters = p = validate(Parameters, given, "notebook parameter")
        self.output = project_root() / p.output
        self._whole = Results.load(_root(experiment, p.profile), experiment)
        self.results = _only(self._whole, p.methods)
        style.use(p.font_size)
        if self.results.caveat:
            display(Markdown(f"**{self.results.caveat}**"))

    def figure(self, rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
        """Panels `height` inches high, row by row. At one column's width, rows become columns."""
        single = self.parameters.width == "single"
        down, across = (columns, rows) if single else (rows, columns)
        height *= max(1, self.parameters.font_size / 8)
        size = style.WIDTHS[self.parameters.width], down * height + 0.5 + 0.4 * single
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots(down, across, squeeze=False, **options)
        return figure, (axes.T if single else axes).ravel()

    def save_figure(
        self, figure: Figure, numbers: Sequence[pd.DataFrame], spread: str = "", suffix: str = ""
    ) -> None:
        """Write each format and the plotted numbers, and show the figure."""
        self._stamp(figure, spread)
        images = {}
        for form in dict.fromkeys([*self.parameters.formats, "png"]):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=form, metadata=METADATA[form])
            images[form] = buffer.getvalue()
        for form in self.parameters.formats:
            self._write(suffix, form, images[form])
        self._write_csv(suffix, pd.concat([pd.DataFrame(), *numbers], ignore_index=True))
        display(Image(images["png"], width=round(120 * figure.get_figwidth())))

    def save_table(self, table: pd.DataFrame, suffix: str = "") -> None:
        """Write CSV, Markdown and LaTeX, and show the table."""
        caveat = self.results.caveat
        text = tables.markdown(table) + (f"\n\n{caveat}" if caveat else "")
        self._write(suffix, "md", f"{text}\n".encode())
        self._write(suffix, "tex", f"{tables.latex(table, caveat)}\n".encode())
        self._write_csv(suffix, table)
        display(Markdown(text))

    def conclude(self, *sentences: str) -> None:
        """Show what the data say: the notebook's own sentences, then its claims."""
        results, parts = self._whole, list(sentences)
        if results.cells:
            self._write_csv("_summary", summary.summary(results))
        if len(claims := summary.claim_table(results)):
            parts.append(tables.markdown(claims))
        if results.caveat:
            parts.append(f"{results.caveat} No claim gets a verdict.")
        display(Markdown("\n\n".join(parts)))

    def _stamp(self, figure: Figure, spread: str) -> None:
        seeds = self.results.seed_counts()
        lines = [f"{spread} {seeds}" if seeds and spread else "", self.results.caveat]
        letters = int(figure.get_figwidth() * 150 / self.parameters.font_size)
        text = "\n".join(textwrap.fill(line, letters) for line in lines if line)
        colour = "#B2182B" if self.results.caveat else style.GREY
        figure.supxlabel(text, fontsize="small", color=colour, parse_math=False)

    def _write_csv(self, suffix: str, table: pd.DataFrame) -> None:
        if self.results.caveat:
            table = table.assign(caveat=self.results.caveat.partition(":")[0].lower())
        self._write(suffix, "csv", tables.csv(table).encode())

    def _write(self, suffix: str, extension: str, content: bytes) -> None:
        write_bytes(Path(self.output, f"{self.results.experiment}{suffix}.{extension}"), content)


def _root(experiment: str, profile: str) -> Path:
    """The folder to read. For a live run, first train the experiment at the demo's size."""
    if profile != "live":
        return results_root() if profile == "published" else project_root() / "build" / profile
    plan, root = Plan.read("demo"), project_root() / "build" / "scratch" / "live"
    benchmarks = plan.params.experiments[experiment].benchmark_names()
    order = Order(experiment, "demo", benchmarks, plan.cells[experiment], [], plan.params.skip, {})
    collect(order, root, Store(), Execution())
    return root


def _only(results: Results, methods: list[str] | None) -> Results:
    if not (methods and results.cells):
        return results
    chosen = {choose("method", label, (c.label for c in results.cells)) for label in methods}
    return replace(results, cells=[cell for cell in results.cells if cell.label in chosen])


def _injected_names() -> list[str]:
    """The parameters that papermill has set. It only warns of one that the notebook lacks."""
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    injected = next((cell for cell in reversed(cells) if cell.startswith("# Parameters\n")), "")
    return [
        ast.unparse(s.targets[0]) for s in ast.parse(injected).body if isinstance(s, ast.Assign)
    ]
