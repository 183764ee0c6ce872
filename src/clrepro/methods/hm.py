"""HM: online EWC whose α a meta-model sets at every step (Kim et al., 2021)."""

from collections.abc import Iterator
from itertools import count
from statistics import fmean
from typing import Any, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor
from torch.nn import functional

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.samples import Batch, Source
from clrepro.errors import choose
from clrepro.methods.penalty import Penalised
from clrepro.models.flat import Flat
from clrepro.models.networks import MLP
from clrepro.settings.common import MAX_TASKS, Count, Rate

META_WIDTH = 30
LOG_FLOOR = 1e-12


class MetaModel:
    """h_φ, which maps two scalars to the intensity of regularisation α (Eq. 5)."""

    def __init__(self, s: Homeostatic.Settings, device: torch.device) -> None:
        self.settings, self.network = s, MLP(2, META_WIDTH, s.meta_depth, 1).to(device)
        self.flat = Flat(self.network.parameters())
        self.phi = self.flat.vector

    def __call__(self, interference: Tensor, distance: Tensor) -> Tensor:
        x = torch.stack([interference, distance])
        x = (x + LOG_FLOOR).log() if self.settings.meta_inputs == "log" else x
        raw = self.network(x[None])[0, 0]
        return functional.softplus(raw) if self.settings.meta_output == "softplus" else raw

    def state_dict(self) -> dict[str, Any]:
        return {"phi": self.phi}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.phi.copy_(state["phi"])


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
        super().setup()
        with self.context.seeded("meta-model"):
            self.meta = MetaModel(self.settings, self.context.device)
        self._alphas: list[Tensor] = []

    def signals(self, g: Tensor, drift: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs (a) and (b) of Eq. 5: F·g² and ‖θ − θ*‖₂."""
        return self.fisher.dot(g * g), drift.dot(drift).sqrt()

    def trace_alpha(self, every: int) -> None:
        """Record α where it acts: not in task 1, nor on a task's first step, where θ = θ*."""
        if self._alphas and (acting := torch.stack(self._alphas).tolist()[1:]):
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

        @field_validator("meta_benchmark")
        @classmethod
        def _known_benchmark(cls, given: str | None) -> str | None:
            return given and choose("benchmark", given, BENCHMARKS)

    settings: Settings

    def setup(self) -> None:
        super().setup()
        self.meta.network.requires_grad_(False)
        self._constant: Tensor | None = None
        if (upstream := self.context.upstream) and self.settings.control == "meta":
            self.meta.load_state_dict(upstream["method"]["meta"])
        elif upstream:
            mean = fmean(upstream["traces"].get("mean_alpha", [0.0]))
            self._constant = self.anchor.new_tensor(mean)

    def update(self, batch: Batch) -> None:
        g, drift = self.model.gradient(batch), self.drift()
        if not self.task:
            return self.descend(g, 0.0, drift)
        constant = self._constant
        self._alphas.append(self.meta(*self.signals(g, drift)) if constant is None else constant)
        return self.descend(g, self._alphas[-1], drift)  # Eqs. 5 and 9

    def end_task(self, data: Source) -> None:
        self.fisher += self.task_fisher(data)
        self.anchor = self.model.theta.clone()
        self.trace_alpha(self.settings.trace_every)

    @classmethod
    def prerequisite(cls, benchmark: str, settings: Any) -> tuple[str, str, dict[str, Any]]:
        if settings.control == "mean":
            return benchmark, "hm", settings.model_dump() | {"control": "meta"}
        ignored = {"meta_tasks", "meta_benchmark", "control", "trace_every"}
        ignored |= {"test_samples", "evaluate", "evaluate_every", "average"}
        if settings.meta_benchmark not in (None, benchmark):
            ignored |= {"block", "max_angle", "classes_per_task"}  # the other has its own
            ignored |= {"class_order", "scenario", "augment"}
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
        kind = torch.optim.Adam if self.settings.meta_optimiser == "adam" else torch.optim.SGD
        self.optimiser = kind([self.meta.phi], lr=self.settings.meta_lr)

    def begin_task(self, data: Source) -> None:
        if not self.task:
            return
        assert self.context.meta_task
        s, previous = self.settings, self.context.meta_task(self.task - 1)
        if s.meta_base == "fresh":
            self.model.restart(self.context.learner(self.context.network(self.task)).state())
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
        loss = self.meta_loss(alpha, shortfall, self.fisher * drift)
        self.meta.phi.grad = self.meta.flat.gradient(loss)
        self.optimiser.step()
        self._alphas.append(alpha.detach())
        self.descend(g, alpha.detach(), drift)

    def meta_loss(self, alpha: Tensor, shortfall: Tensor, pull: Tensor) -> Tensor:
        """Eq. 8, ‖ĝ − g∪‖₁, where ĝ = g + α·pull and g∪ = g + shortfall."""
        if self.settings.meta_loss == "l1":
            return (alpha * pull - shortfall).abs().sum()
        return (alpha - shortfall.dot(shortfall) / (shortfall.dot(pull) + 1e-3)).abs()

    def end_task(self, data: Source) -> None:
        self.trace_alpha(every=max(1, len(self._alphas) // 10))

    def _epochs(self, data: Source, forever: bool = False) -> Iterator[Batch]:
        for _ in count() if forever else range(self.settings.epochs):
            yield from data.batches(self.settings.batch_size, self.rng)
