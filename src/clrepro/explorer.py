"""The explorer notebook's controls, and the picture of one run that they redraw."""

import io
from contextlib import redirect_stderr
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from clrepro import api, metrics
from clrepro.data.arrays import Arrays
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import is_stand_in
from clrepro.data.stream import Stream
from clrepro.errors import UserError
from clrepro.methods import method_class, method_names
from clrepro.report import style
from clrepro.report.results import accuracy_matrix
from clrepro.runs.compute import CPU
from clrepro.runs.record import Record, spec_of
from clrepro.runs.spec import applicable, resolve
from clrepro.runs.store import Store

SHOWN_TASKS, SAMPLES_PER_TASK = 4, 3


class Explorer(widgets.VBox):
    """Each change of a control trains that run, or fetches it from the store."""

    def __init__(self, profile: str = "demo") -> None:
        self.profile = profile
        methods = [name for name in method_names() if name != "hm-meta"]
        slider = {"continuous_update": False}
        self.controls = {
            "benchmark": widgets.Dropdown(options=list(BENCHMARKS), value="mnist-bperm"),
            "method": widgets.Dropdown(options=methods, value="hm"),
            "alpha": widgets.SelectionSlider(
                options=[0, 0.1, 0.3, 1, 3, 10, 30], value=1, **slider
            ),
            "block": widgets.SelectionSlider(options=[4], **slider),
            "memory": widgets.SelectionSlider(
                options=[5, 10, 20, 50, 100, 250], value=20, **slider
            ),
        }
        for name, control in self.controls.items():
            control.description = {"alpha": "α", "block": "block size"}.get(name, name)
            control.observe(self.refresh, "value")
        self.status, self.picture = widgets.Label(), widgets.Image(format="png", width=900)
        self.record: Record | None = None
        self._busy = False
        rows = [widgets.HBox(list(self.controls.values())[cut]) for cut in (slice(2), slice(2, 5))]
        super().__init__([*rows, self.status, self.picture])
        self.refresh()

    def refresh(self, _: Any = None) -> None:
        if self._busy:  # offering other block sizes has changed a value
            return
        self._busy, self.status.value = True, "Training…"
        benchmark, method = self.controls["benchmark"].value, self.controls["method"].value
        try:
            settings = self._settings(benchmark, method)
            with redirect_stderr(io.StringIO()):  # a progress bar has no place to go
                (self.record,) = api.run(benchmark, method, profile=self.profile, **settings)
            self.picture.value = png(draw(self.record))
            self.status.value = describe(self.record)
        except UserError as error:
            self.record, self.status.value = None, str(error)
        finally:
            self.picture.layout.display = None if self.record else "none"
            self._busy = False

    def _settings(self, benchmark: str, method: str) -> dict[str, Any]:
        """The values of the controls that apply. The others are greyed out."""
        settings = applicable(
            method, {name: self.controls[name].value for name in ("alpha", "memory")}
        )
        if BENCHMARKS[benchmark].family == "bperm":
            sizes = resolve(benchmark, "single", self.profile, {}).facts.block_sizes
            block = self.controls["block"]
            chosen = block.value  # new options reset it
            block.options = sizes
            settings["block"] = block.value = chosen if chosen in sizes else 4
        for name in ("alpha", "block", "memory"):
            self.controls[name].disabled = name not in settings
        return settings


def describe(record: Record) -> str:
    if diverged := record["diverged"]:
        return f"Diverged at task {diverged['task']}, step {diverged['step']}."
    R = record["accuracy"]
    forgetting = f", forgetting {100 * metrics.forgetting(R):.1f} points" if len(R) > 1 else ""
    return f"Average accuracy {metrics.average_accuracy(R):.1%}{forgetting}."


def draw(record: Record) -> Figure:
    """Task samples, the accuracy matrix, forgetting curves and α."""
    style.use(9)
    figure = Figure(figsize=(9, 4.3), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[1, 2.3]).flat
    _samples(top, record)
    R = accuracy_matrix(record)
    ax_matrix, ax_curves, ax_alpha = bottom.subplots(1, 3)
    if len(R):
        first = 1 if record["diverged"] else R.shape[1] - len(R) + 1  # joint training has one row
        _matrix(ax_matrix, R, first)
        _curves(ax_curves, R, first)
    _alpha(ax_alpha, record)
    title = f"{method_class(record['method']).title} on {BENCHMARKS[record['benchmark']].title}"
    note = " (demo: a reduced run, not a replication)" if record["profile"] == "demo" else ""
    figure.suptitle(title + note, size="medium", parse_math=False)
    return figure


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def _samples(panel: SubFigure, record: Record) -> None:
    spec, store = spec_of(record), Store()
    benchmark, data = BENCHMARKS[spec.benchmark], Arrays.open(store.entry(spec).data)
    names = store.dataset(spec.dataset, spec.profile).get("class_names")
    stream = Stream(benchmark, data, spec.typed_settings(), spec.seed, CPU)
    for task, group in enumerate(
        panel.subfigures(1, SHOWN_TASKS, squeeze=False, wspace=0.1)[0, : len(stream)]
    ):
        samples = stream.train(task)
        positions = samples.rows.new_tensor(np.linspace(0, len(samples) - 1, SAMPLES_PER_TASK))
        labels = data.train_labels[samples.rows[positions].numpy()]
        shown = zip(
            group.subplots(1, SAMPLES_PER_TASK), samples.take(positions).x, labels, strict=True
        )
        for ax, image, label in shown:
            ax.imshow(image.permute(1, 2, 0).squeeze().clamp(0, 1).numpy(), cmap="gray")
            ax.set_title(names[label] if names else str(label), size="small", parse_math=False)
            ax.set_axis_off()
        stand_in = is_stand_in(spec.dataset, spec.profile)
        group.supxlabel(f"task {task + 1}" + (" (stand-in)" if stand_in else ""), size="medium")


def _matrix(ax: Axes, R: Any, first: int) -> None:
    extent = 0.5, R.shape[1] + 0.5, first + len(R) - 0.5, first - 0.5
    ax.imshow(R, vmin=0, vmax=100, extent=extent, aspect="auto")
    for (i, j), value in np.ndenumerate(R if R.shape[1] <= 10 else []):
        if not np.isnan(value):
            colour = "black" if value > 55 else "white"
            ax.text(j + 1, first + i, f"{value:.0f}", ha="center", va="center", color=colour)
    ax.set(title="Accuracy (%)", xlabel="on task", ylabel="after task")
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.grid(False)


def _curves(ax: Axes, R: Any, first: int) -> None:
    colours = colormaps["cividis"](np.linspace(0, 0.9, R.shape[1]))
    for task, colour in enumerate(colours):
        look = {"color": colour, "marker": "osD^v"[task % 5], "label": f"task {task + 1}"}
        ax.plot(range(first, first + len(R)), R[:, task], **dict[str, Any](look))
    ax.set(title="Forgetting", xlabel="tasks learned", ylabel="accuracy (%)", ylim=(0, 100))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if R.shape[1] <= 6:
        ax.legend(ncols=2, loc="lower left")


def _alpha(ax: Axes, record: Record) -> None:
    ax.set(title="Intensity of regularisation", xlabel="tasks learned", ylabel="α")
    for task, alphas in enumerate(record["traces"].get("alpha", []), start=1):
        ax.plot(np.linspace(task, task + 1, len(alphas)), alphas, color=style.look("hm")["color"])
    if "alpha" in record["settings"]:
        ax.plot([1, record["settings"]["tasks"]], [record["settings"]["alpha"]] * 2)
    if not ax.lines:
        ax.text(0.5, 0.5, "This method has no α.", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
    ax.locator_params(axis="x", integer=True)
