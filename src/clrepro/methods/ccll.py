"""CCLL: task-specific calibration modules on a shared ResNet, with no replay."""

from typing import Literal, Self

import torch
from pydantic import ValidationInfo, field_validator, model_validator

from clrepro.data.samples import Batch, Source
from clrepro.errors import UserError
from clrepro.methods.base import Method
from clrepro.models.ccll_modules import is_task_specific, with_calibration
from clrepro.models.learner import Learner, Snapshot
from clrepro.settings.common import Rate, Weight


class CCLL(Method):
    title = "CCLL"
    needs_task = True

    class Settings(Method.Settings):
        base: Literal["frozen", "trained"] = "frozen"  # after the first task
        module_lr: Rate | None = None  # the rate once the base is frozen; None keeps `lr`
        initial_gate: Weight = 1.0  # the gate's BatchNorm scale; 0 passes every channel alike

        @field_validator("module_lr")
        @classmethod
        def _only_when_frozen(cls, rate: float | None, info: ValidationInfo) -> float | None:
            """So that tuning the frozen base does not make the trained one's runs new ones."""
            return rate if info.data.get("base") == "frozen" else None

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
        gate = self.settings.initial_gate
        network = self.context.network(adapt=lambda base: with_calibration(base, gate))
        return self.context.learner(network)

    def setup(self) -> None:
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
            theta, before = self.model.theta, self.model.theta.clone()
            self.model.descend(g, s.module_lr or s.lr)
            torch.where(self._own, theta, before, out=theta)  # whatever the optimiser has done
        else:
            self.model.descend(g, s.lr)

    def weights_for(self, task: int) -> Snapshot | None:
        if task >= self.task:
            return None
        stored = self.earlier[task]
        return stored | {"theta": self.model.theta.masked_scatter(self._own, stored["theta"])}
