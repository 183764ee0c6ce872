"""CCLL: task-specific calibration modules on a shared ResNet, with no replay."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from clrepro.errors import UserError
from clrepro.methods.base import Method
from clrepro.settings.common import Rate, Weight

if TYPE_CHECKING:
    from clrepro.data.samples import Batch, Source
    from clrepro.models.learner import Learner, Snapshot


class CCLL(Method):
    title = "CCLL"

    class Settings(Method.Settings):
        base: Literal["frozen", "trained"] = "frozen"  # after the first task
        module_lr: Rate | None = None  # the rate once the base is frozen; None keeps `lr`
        initial_gate: Weight = (
            1.0  # the scale of the gate's BatchNorm; 0 passes every channel alike
        )

        @model_validator(mode="after")
        def _has_convolutions(self) -> Self:
            if self.model not in ("resnet", "pretrained"):
                raise UserError(
                    f"CCLL calibrates a ResNet's convolutions, and the model is '{self.model}'. "
                    "Use a split benchmark, or model=resnet."
                )
            return self

    settings: Settings

    def build_model(self) -> Learner:
        from clrepro.models.ccll_modules import with_calibration

        gate = self.settings.initial_gate
        network = self.context.network(adapt=lambda base: with_calibration(base, gate))
        return self.context.learner(network)

    def setup(self) -> None:
        from clrepro.models.ccll_modules import is_task_specific

        flat, network = self.model.flat, self.model.network
        trained = self.settings.base == "trained"
        flags = [trained or is_task_specific(network, p) for p in flat.parameters]
        masks = [p.new_full(p.shape, flag) for p, flag in zip(flat.parameters, flags, strict=True)]
        self._own = flat.join(masks).bool()  # the entries of θ that each task has for itself
        self.earlier: list[Snapshot] = []

    def begin_task(self, data: Source) -> None:
        if self.task:
            self.earlier.append(self.model.snapshot() | {"theta": self.model.theta[self._own]})

    def update(self, batch: Batch) -> None:
        s, g = self.settings, self.model.gradient(batch)
        if self.task and s.base == "frozen":
            self.model.descend(g * self._own, s.module_lr or s.lr)
        else:
            self.model.descend(g, s.lr)

    def weights_for(self, task: int) -> Snapshot | None:
        if task >= self.task:
            return None
        stored = self.earlier[task]
        return stored | {"theta": self.model.theta.masked_scatter(self._own, stored["theta"])}

    @classmethod
    def passes(cls, settings: Any) -> list[float]:
        return super().passes(settings) * 2  # the modules about double a pass
