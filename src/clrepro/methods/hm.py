"""HM: online EWC whose α a meta-model sets at every step (Kim et al., 2021)."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from clrepro.methods.penalty import Penalised
from clrepro.settings.common import MAX_TASKS, Count, Rate

if TYPE_CHECKING:
    from torch import Tensor

    from clrepro.data.samples import Batch, Source


class Homeostatic(Penalised):
    """What Algorithms 1 and 2 share."""

    class Settings(Penalised.Settings):
        meta_depth: int = Field(default=4, ge=1, le=32)  # reading H1
        meta_loss: Literal["l1", "scalar"] = "l1"  # H4
        meta_optimiser: Literal["sgd", "adam"] = "sgd"  # H4
        meta_inputs: Literal["log", "raw"] = "log"  # H5
        meta_output: Literal["softplus", "linear"] = "softplus"  # H5
        meta_base: Literal["fresh", "literal"] = "fresh"  # H6
        meta_lr: Rate = 5e-4

    settings: Settings

    def setup(self) -> None:
        from clrepro.models.meta_model import MetaModel

        super().setup()
        s = self.settings
        log_inputs, softplus = s.meta_inputs == "log", s.meta_output == "softplus"
        with self.context.seeded("meta-model"):
            self.meta = MetaModel(s.meta_depth, log_inputs, softplus, self.context.device)
        self._alphas: list[float] = []

    def signals(self, g: Tensor, drift: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs (a) and (b) of Eq. 5: F·g² and ‖θ − θ*‖₂."""
        return self.fisher.dot(g * g), drift.dot(drift).sqrt()

    def trace_alpha(self, every: int) -> None:
        """Record α where it acts: not in task 1, nor on a task's first step, where θ = θ*."""
        if acting := self._alphas[1:]:
            thinned = [float(f"{alpha:.4g}") for alpha in acting[::every]]
            self.traces.setdefault("alpha", []).append(thinned)
            self.traces.setdefault("mean_alpha", []).append(sum(acting) / len(acting))
        self._alphas = []


class HM(Homeostatic):
    """Algorithm 2: learn the tasks with the meta-model frozen."""

    title = "HM"

    class Settings(Homeostatic.Settings):
        meta_tasks: int = Field(default=30, ge=2, le=MAX_TASKS)
        meta_benchmark: str | None = None  # meta-train elsewhere than on the test family
        control: Literal["meta", "mean"] = "meta"  # H7: "mean" holds α at the mean of HM's own run
        trace_every: Count = 10  # steps between the values of α that the record keeps

    settings: Settings

    def setup(self) -> None:
        super().setup()
        self._constant: float | None = None
        if (upstream := self.context.upstream) and self.settings.control == "meta":
            self.meta.load_state_dict(upstream["method"]["meta"])
        elif upstream:
            self._constant = fmean(upstream["traces"].get("mean_alpha", [0.0]))

    def update(self, batch: Batch) -> None:
        g, drift, alpha = self.model.gradient(batch), self.drift(), 0.0
        if self.task:
            constant = self._constant
            alpha = self.meta(*self.signals(g, drift)) if constant is None else constant  # Eq. 5
            self._alphas.append(alpha)
        self.descend(g, alpha, drift)  # Eq. 9

    def end_task(self, data: Source) -> None:
        self.fisher += self.task_fisher(data)
        self.anchor = self.model.theta.clone()
        self.trace_alpha(self.settings.trace_every)

    @classmethod
    def prerequisite(cls, benchmark: str, settings: Any) -> tuple[str, str, dict[str, Any]]:
        if settings.control == "mean":
            return benchmark, "hm", settings.model_dump() | {"control": "meta"}
        ignored = {"meta_tasks", "meta_benchmark", "control", "trace_every"}
        ignored |= {"test_samples", "evaluate"}
        if settings.meta_benchmark not in (None, benchmark):
            ignored |= {"block", "max_angle"}  # the other benchmark has its own
        own = {"stream": "meta", "tasks": settings.meta_tasks, "plain_first": False}
        shared = settings.model_dump(exclude=ignored)
        return settings.meta_benchmark or benchmark, "hm-meta", shared | own


class MetaTraining(Homeostatic):
    """Algorithm 1: on pairs of tasks, teach the meta-model to make ĝ resemble g∪."""

    title = "HM meta-training"

    class Settings(Homeostatic.Settings):
        stream: Literal["meta"] = "meta"

    settings: Settings

    def setup(self) -> None:
        super().setup()
        self.optimiser = self.meta.optimiser(self.settings.meta_optimiser, self.settings.meta_lr)

    def begin_task(self, data: Source) -> None:
        if not self.task:
            return
        assert self.context.meta_task
        s, previous = self.settings, self.context.meta_task(self.task - 1)
        if s.meta_base == "fresh":
            self.model.restore(self.context.learner(self.context.network(self.task)).state())
            self.fisher.zero_()
        for batch in self._epochs(previous):
            for _ in range(s.steps):
                self.model.descend(self.model.gradient(batch), s.lr)
        self.anchor = self.model.theta.clone()
        self.fisher += self.task_fisher(previous)
        self._previous_batches = self._epochs(previous, forever=True)

    def update(self, batch: Batch) -> None:
        if not self.task:
            return
        g, drift = self.model.gradient(batch), self.drift()
        # Eq. 7. The union has equal halves, so g∪ − g is half the difference of their gradients.
        shortfall = self.model.gradient(next(self._previous_batches)).sub_(g).div_(2)
        alpha = self.meta(*self.signals(g, drift))
        self.meta.backward(self.loss_slope(alpha, shortfall, self.fisher * drift))
        self.optimiser.step()
        self._alphas.append(alpha)
        self.descend(g, alpha, drift)

    def loss_slope(self, alpha: float, shortfall: Tensor, pull: Tensor) -> Tensor:
        """d/dα of Eq. 8, Σ|α·pull − shortfall|, with shortfall = g∪ − g and pull = F⊙(θ − θ*)."""
        if self.settings.meta_loss == "l1":
            return (alpha * pull).sub_(shortfall).sign_().dot(pull)
        return (alpha - shortfall.dot(shortfall) / (shortfall.dot(pull) + 1e-3)).sign()

    def end_task(self, data: Source) -> None:
        self.trace_alpha(every=max(1, len(self._alphas) // 10))

    def _epochs(self, data: Source, forever: bool = False) -> Iterator[Batch]:
        for _ in count() if forever else range(self.settings.epochs):
            yield from data.batches(self.settings.batch_size, self.rng)

    @classmethod
    def passes(cls, settings: Any) -> list[float]:
        return [settings.batch_size] * (4 * settings.steps + 1)
