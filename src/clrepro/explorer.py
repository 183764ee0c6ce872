"""The explorer notebook's controls, and the picture of one run that they redraw."""

import html
import io
from contextlib import redirect_stdout, suppress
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
from clrepro.errors import UserError
from clrepro.methods import every_method, method_class
from clrepro.records import Record
from clrepro.report import style
from clrepro.runs.compute import build_stream
from clrepro.runs.spec import applicable, resolve, spec_of
from clrepro.runs.store import Store

SHOWN_TASKS, SAMPLES_PER_TASK = 4, 3
BUSY = '<i class="fa fa-spinner fa-spin"></i> Training… The ■ in the toolbar stops it.'


class Explorer(widgets.VBox):
    """Each change of a control trains that run, or fetches it from the store."""

    def __init__(self, profile: str = "demo") -> None:
        self.profile = profile
        benchmarks = [(benchmark.title, name) for name, benchmark in BENCHMARKS.items()]
        sliders = {
            "alpha": [0, 0.1, 0.3, 1, 3, 10, 30],
            "block": [4],
            "memory": [5, 10, 20, 50, 100, 250],
        }
        self.controls = {
            "benchmark": widgets.Dropdown(options=benchmarks, value="mnist-bperm"),
            "method": widgets.Dropdown(options=[("HM", "hm")]),
        }
        for (name, options), value in zip(sliders.items(), (1, 4, 20), strict=True):
            self.controls[name] = widgets.SelectionSlider(
                options=options, value=value, continuous_update=False
            )
        for name, control in self.controls.items():
            control.description = {"alpha": "α", "block": "block size"}.get(name, name)
            control.observe(self.refresh, "value")
        self.status, self.picture = widgets.HTML(), widgets.Image(format="png", width=900)
        self.record: Record | None = None
        self._busy = False
        knobs = widgets.HBox(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([knobs, self.status, self.picture])
        self.refresh()

    def refresh(self, _: Any = None) -> None:
        if self._busy:  # offering other choices has changed a value
            return
        self._busy, self.record, settings = True, None, {}
        self.status.value, self.picture.layout.display = BUSY, "none"
        for control in self.controls.values():
            control.disabled = True
        try:
            benchmark = self.controls["benchmark"].value
            method = self._offer("method", self._methods_on(benchmark), "single")
            settings = self._settings(benchmark, method)
            with redirect_stdout(io.StringIO()):  # a progress bar has no place to go
                (record,) = api.run(benchmark, method, profile=self.profile, **settings)
            self.picture.value, message = png(draw(record)), describe(record)
            self.record, self.picture.layout.display = record, None
        except KeyboardInterrupt:
            message = "Stopped. Choose the same run again to go on from its last finished task."
        except UserError as error:
            message = str(error)
        finally:
            for name, control in self.controls.items():
                control.disabled = name not in ("benchmark", "method", *settings)
            self._busy = False
        self.status.value = html.escape(message).replace("$", "<span>$</span>")

    def _methods_on(self, benchmark: str) -> dict[str, str]:
        """Only those that run there with no setting beyond the knobs."""
        titles = {}
        for name, kind in every_method().items():
            with suppress(UserError):
                if resolve(benchmark, name, self.profile, {}).settings["stream"] == "test":
                    titles[name] = kind.title
        return titles

    def _settings(self, benchmark: str, method: str) -> dict[str, Any]:
        """The values of the controls that apply."""
        settings = applicable(
            method, {key: self.controls[key].value for key in ("alpha", "memory")}
        )
        if BENCHMARKS[benchmark].family == "bperm":
            sizes = resolve(benchmark, "single", self.profile, {}).facts.block_sizes
            settings["block"] = self._offer("block", {size: str(size) for size in sizes}, 4)
        return settings

    def _offer(self, name: str, titles: dict[Any, str], fallback: Any) -> Any:
        control, options = self.controls[name], tuple((title, v) for v, title in titles.items())
        chosen = control.value if control.value in titles else fallback
        if control.options != options:
            control.options = options
        control.value = chosen
        return chosen


def describe(record: Record) -> str:
    if diverged := record["diverged"]:
        return f"Diverged at task {diverged['task']}, step {diverged['step']}."
    R = record["accuracy"]
    forgetting = f", forgetting {100 * metrics.forgetting(R):.1f} points" if len(R) > 1 else ""
    return f"Average accuracy {metrics.average_accuracy(R):.1%}{forgetting}."


def draw(record: Record) -> Figure:
    """Task samples, then as far as the run has them the accuracies, and α."""
    style.use(9)
    R = np.full((len(record["accuracy"]), record["settings"]["tasks"]), np.nan)
    for target, row in zip(R, record["accuracy"], strict=True):
        target[: len(row)] = 100 * np.array(row)
    first = 1 if record["diverged"] else R.shape[1] - len(R) + 1  # joint training has one row
    panels = [_matrix] * bool(len(R)) + [_curves] * (len(R) > 1)
    traced = record["method"] == "hm" and bool(record["traces"].get("alpha"))
    figure = Figure(figsize=(9, 4.3 if panels else 1.6), layout="constrained")
    parts = figure.subfigures(
        1 + bool(panels), 1, False, height_ratios=[1, 2.3][: 1 + bool(panels)]
    )
    _samples(parts[0, 0], record)
    if panels:
        axes = parts[1, 0].subplots(1, len(panels) + traced, squeeze=False)[0]
        for panel, ax in zip(panels, axes, strict=False):
            panel(ax, R, first)
        if traced:
            _alpha(axes[-1], record)
    title = f"{method_class(record['method']).title} on {BENCHMARKS[record['benchmark']].title}"
    note = " (demo: a reduced run, not a replication)" if record["profile"] == "demo" else ""
    ending = f". {describe(record)}" if record["diverged"] else ""
    figure.suptitle(title + note + ending, size="medium", parse_math=False)
    return figure


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def _samples(panel: SubFigure, record: Record) -> None:
    spec, store = spec_of(record), Store()
    data = Arrays.open(folder := store.entry(spec).data)
    names = store.dataset(spec.dataset, spec.profile).get("class_names")
    stream = build_stream(spec, folder)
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
    for task, alphas in enumerate(record["traces"]["alpha"], start=1):
        ax.plot(np.linspace(task, task + 1, len(alphas)), alphas, color=style.LOOKS["hm"][0])
    ax.locator_params(axis="x", integer=True)
