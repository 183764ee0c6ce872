"""CTN: ER with distillation trains the base; a held-out semantic memory trains a controller.

Inner and outer passes both update BatchNorm statistics.
"""

import math
from typing import Any, Literal

from pydantic import Field

from clrepro.data.samples import Batch, Source
from clrepro.errors import UserError
from clrepro.methods.er_distill import ERDistill
from clrepro.models.controller import ControlledLearner, controlled
from clrepro.settings.common import Count, Weight

SLOTS_PER_SEMANTIC_SLOT = 5


class CTN(ERDistill):
    title = "CTN"
    needs_task = True

    class Settings(ERDistill.Settings):
        model: Literal["mlp", "resnet", "pretrained"] = "mlp"
        memory: int = Field(default=50, ge=SLOTS_PER_SEMANTIC_SLOT, le=1_000_000)
        # One sample is held out, and BatchNorm needs two.
        batch_size: int = Field(default=10, ge=3, le=1_000_000)
        outer_lr: Weight = 0.1
        inner_steps: Count = 2  # of the `steps` updates, how many come between outer steps
        embedding: int = Field(default=16, ge=1, le=4096)

    settings: Settings
    model: ControlledLearner

    def build_model(self) -> ControlledLearner:
        s = self.settings
        network = self.context.network(adapt=lambda base: controlled(base, s.tasks, s.embedding))
        return self.context.learner(network, ControlledLearner)

    def setup(self) -> None:
        self.semantic = self.context.memory(self.settings.memory // SLOTS_PER_SEMANTIC_SLOT)

    @staticmethod
    def episodic_slots(s: Any) -> int:
        return s.memory - s.memory // SLOTS_PER_SEMANTIC_SLOT

    def begin_task(self, data: Source) -> None:
        super().begin_task(data)
        self.semantic.begin_task(len(data))

    def observe(self, batch: Batch) -> None:
        s = self.settings
        batch = self.hold_out_first(batch)
        self.remember(batch)
        rounds = math.ceil(s.steps / s.inner_steps)
        for step in range(1, s.steps + 1):
            self.update(self.current_batch(batch))
            if step % s.inner_steps == 0 or step == s.steps:
                self.outer_step(rounds)

    def hold_out_first(self, batch: Batch) -> Batch:
        """The first sample enters the semantic ring; the one it displaces is trained on."""
        ring = self.semantic
        if len(batch) < 3:
            return batch
        oldest = ring.seen % ring.capacity
        rest = batch[1:].union(ring.current[oldest : oldest + 1])
        ring.add(batch[:1], self.rng)
        return rest

    def outer_step(self, rounds: int) -> None:
        held_out = self.semantic.everything
        if len(held_out) > 1:  # BatchNorm needs two samples
            g = self.model.controller_gradient(held_out)
            self.model.phi.sub_((g / rounds).clamp(-1, 1), alpha=self.settings.outer_lr)

    @classmethod
    def check_settings(cls, s: Any) -> None:
        super().check_settings(s)
        if s.memory_total:
            raise UserError("CTN holds out a share of each task's memory. Set memory instead.")
