"""What a figure notebook works with: its checked parameters, its frames, and its output folder."""

import ast
import io
import textwrap
from collections.abc import Iterable
from typing import Any, Literal

import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure
from pydantic import Field, field_validator

from clrepro.errors import UserError, choose
from clrepro.files import write_bytes
from clrepro.paths import project_root
from clrepro.report import claims, formats, frames, style, tables, verdicts
from clrepro.settings.strict import Strict, validate
lazy from clrepro.runs.stages import train_live  # only this needs torch

# Without dates and versions, a figure is the same bytes each time.
METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "svg": {"Date": None, "Creator": None},
    "png": {"Software": None},
}
SCREEN_DPI = 125


class Parameters(Strict):
    """The `parameters` cell of every figure notebook."""

    profile: Literal["published", "live", "demo", "paper"]
    output: str
    methods: list[str] | None
    benchmarks: list[str] | None = None
    width: Literal["single", "double"]
    font_size: float = Field(ge=4, le=24)
    formats: list[str]

    @field_validator("methods", "benchmarks", "formats", mode="before")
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
        given = {name: variables[name] for name in Parameters.model_fields if name in variables}
        self.parameters = p = validate(Parameters, given, "notebook parameter")
        if p.profile == "live":
            train_live(experiment, frames.root_of("live"))
        self.experiment, self.index = experiment, frames.read_index(p.profile, experiment)
        self.all_runs = frames.results(p.profile, "runs", experiment)  # whatever the filters say
        self.cells = frames.results(p.profile, "cells", experiment)
        self.benchmarks = [
            choose("benchmark", b, self.index["benchmarks"]) for b in p.benchmarks or []
        ]
        self.benchmarks = self.benchmarks or self.index["benchmarks"]
        self.caveat = next(iter(self.cells.caveat), frames.DEMO * (self.index["profile"] == "demo"))
        self.output = project_root() / p.output
        if self.caveat and self._holds_real_results():
            self.output /= self.caveat.partition(":")[0].lower().replace(" ", "-")
        style.use(p.font_size)
        looks = style.looks(self.cells.label)
        names = dict(zip(self.cells.label, _plotted(self.cells.title), strict=True))
        # For seaborn's arguments of these names, by the column `Method`.
        self.palette, self.markers, self.dashes = (
            {names[label]: look[part] for label, look in looks.items()} for part in range(3)
        )
        if self.caveat:
            display(Markdown(f"**{formats.escape(self.caveat)}**"))
        self.say(tables.missing(self._filtered(self.cells)))

    def results(self, form: str = "runs") -> pd.DataFrame:
        """`clrepro.results` for this experiment and the chosen methods and benchmarks.

        The columns `Method` and `Benchmark` hold their titles, ready to plot.
        """
        frame = self._filtered(frames.results(self.parameters.profile, form, self.experiment))
        return frame.assign(Method=_plotted(frame.title), Benchmark=_plotted(frame.benchmark_title))

    def subplots(
        self, rows: int, columns: int, height: float, **options: Any
    ) -> tuple[Figure, Any]:
        """Panels `height` inches high. At one column's width, the grid is laid on its side."""
        single, columns = self.parameters.width == "single", max(1, columns)
        down, across = (columns, rows) if single else (rows, columns)
        width = (
            style.WIDTHS["single"] if single else min(style.WIDTHS["double"], 1.2 + 2.9 * across)
        )
        height *= max(1, self.parameters.font_size / 8)
        figure = Figure(figsize=(width, down * height), layout="constrained")
        axes = figure.subplots(down, across, squeeze=False, **options)
        return figure, axes.T if single else axes

    def legend(self, figure: Figure) -> None:
        """One legend above all panels, in place of theirs, on a figure that grows to hold it."""
        entries: dict[str, Any] = {}
        for ax in figure.axes:
            entries |= {
                name: line for line, name in zip(*ax.get_legend_handles_labels(), strict=True)
            }
            ax.legend_ = None
        if entries:
            letters = figure.get_figwidth() * 125 / self.parameters.font_size
            columns = max(1, int(letters // (max(map(len, entries)) + 7)))
            figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
            lines = -(-len(entries) // columns)
            figure.set_figheight(figure.get_figheight() + lines * self.parameters.font_size / 48)

    def save(
        self,
        figure: Figure,
        numbers: pd.DataFrame,
        caption: str,
        suffix: str = "",
        labels: Iterable[str] | None = None,
    ) -> None:
        """Write each format, the plotted numbers and the caption, and show the figure.

        The caption counts the seeds and diverged runs of `labels`, or else of every method.
        """
        if numbers.empty:
            return self.say("There is nothing to draw yet.")
        if self.caveat:
            stamp = textwrap.fill(
                self.caveat, int(figure.get_figwidth() * 140 / self.parameters.font_size)
            )
            figure.supxlabel(stamp, fontsize="small", color="#B2182B", parse_math=False)
        caption = " ".join(filter(None, [caption, self._seeds(labels), self.caveat]))
        files = {form: _rendered(figure, form) for form in self.parameters.formats}
        display(Image(_rendered(figure, "png", dpi=SCREEN_DPI)))
        self.say(caption)
        numbers = numbers.drop(columns=["Method", "Benchmark"], errors="ignore")
        return self._write(
            suffix, files | {"csv": self._csv(numbers), "txt": f"{caption}\n".encode()}
        )

    def table(self, table: pd.DataFrame, suffix: str = "") -> None:
        """Write CSV, Markdown and LaTeX, and show the table."""
        if table.empty:
            return self.say("There is nothing to list yet.")
        text = f"{formats.markdown(table)}\n\n{formats.escape(self.caveat)}".strip()
        display(Markdown(text))
        files = {"md": f"{text}\n", "tex": f"{formats.latex(table, self.caveat)}\n"}
        return self._write(
            suffix, {k: v.encode() for k, v in files.items()} | {"csv": self._csv(table)}
        )

    def verdicts(self) -> None:
        """Show this experiment's claims, judged on all its runs: no filter changes a finding."""
        summary = self._csv(tables.summary(self.cells, self.all_runs))
        write_bytes(self.output / f"{self.experiment}_summary.csv", summary)
        text = verdicts.in_words(claims.judge(self.all_runs, [self.experiment]))
        note = f"\n\n{formats.escape(self.caveat)} No claim gets a verdict." if self.caveat else ""
        display(Markdown((text or "No claim has the runs for a verdict yet.") + note))

    def say(self, *sentences: str) -> None:
        """Show plain text as a paragraph."""
        if text := " ".join(filter(None, sentences)):
            display(Markdown(formats.escape(text)))

    def _filtered(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.parameters.methods and len(self.cells):
            chosen = [
                choose("method", label, self.cells.label) for label in self.parameters.methods
            ]
            frame = frame[frame.label.isin(chosen)]
        return frame[frame.benchmark.isin(self.benchmarks)]

    def _seeds(self, labels: Iterable[str] | None) -> str:
        ran = self._filtered(self.cells).query("runs > 0")
        ran = ran if labels is None else ran[ran.label.isin(labels)]
        spans = ran.groupby("benchmark_title", sort=False).runs.agg(
            lambda n: " to ".join(map(str, dict.fromkeys([n.min(), n.max()])))
        )
        places = ", ".join(f"{span} on {title}" for title, span in spans.items())
        lost = [
            f"{c.title} {c.sweep}".strip() + f" on {c.benchmark_title} ({c.diverged} of {c.runs})"
            for c in ran.query("diverged > 0").itertuples()
        ]
        text = f"Seeds: {spans.iloc[0] if spans.nunique() == 1 else places}." if len(spans) else ""
        return text + (f" Diverged, and not drawn: {', '.join(lost)}." if lost else "")

    def _holds_real_results(self) -> bool:
        """Every figure and table comes with a CSV, which has a caveat if they have."""
        files = self.output.glob(f"{self.experiment}*.csv")
        return any(not file.read_bytes().partition(b"\n")[0].endswith(b"caveat") for file in files)

    def _csv(self, table: pd.DataFrame) -> bytes:
        table = table.drop(columns="caveat", errors="ignore")
        mark = {"caveat": self.caveat.partition(":")[0].lower()} if self.caveat else {}
        return formats.csv(table.assign(**mark)).encode()

    def _write(self, suffix: str, files: dict[str, bytes]) -> None:
        stem = self.output / f"{self.experiment}{suffix}"
        for extension, content in files.items():
            write_bytes(stem.with_name(f"{stem.name}.{extension}"), content)
        shown = stem.relative_to(project_root()) if stem.is_relative_to(project_root()) else stem
        print(f"Saved {shown.as_posix()}.{', .'.join(files)}")


def _plotted(titles: pd.Series) -> list[str]:
    """Matplotlib reads $ as mathematics, and leaves a name that starts with _ out of a legend."""
    return [title.replace("$", r"\$").replace("_", "\u200b_") for title in titles]


def _rendered(figure: Figure, form: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, metadata=METADATA[form], **options)
    return buffer.getvalue()


def _injected_names() -> list[str]:
    """The parameters that papermill has set. It only warns of one that the notebook lacks."""
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    injected = next((cell for cell in reversed(cells) if cell.startswith("# Parameters\n")), "")
    return [
        ast.unparse(s.targets[0]) for s in ast.parse(injected).body if isinstance(s, ast.Assign)
    ]
