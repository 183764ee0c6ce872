"""ER with distillation: CTN's inner step, without its controller."""

from typing import Literal

from torch import Tensor

from clrepro.data.samples import Batch, Source
from clrepro.methods.replay import Replay, kl_divergence
from clrepro.settings.common import Rate, Weight


class ERDistill(Replay):
    title = "ER + distillation"
    stores_logits = True

    class Settings(Replay.Settings):
        distill: Weight = 10.0  # the weight of KL(stored ‖ current), per sample
        replay_from: Literal["past"] = "past"  # a task's logits are stored at its end
        temperature: Rate = 5.0

    settings: Settings

    def update(self, batch: Batch) -> None:
        s, old = self.settings, self.replay_batch()

        def distillation(logits: Tensor) -> Tensor:
            assert old.stored is not None
            return s.distill * kl_divergence(old.stored, logits[-len(old) :], s.temperature)

        extra = distillation if len(old) and s.distill else None
        self.model.step(self.combine(batch, old), s.lr, extra)

    def combine(self, batch: Batch, old: Batch) -> Batch:
        return batch.plus(old)

    def end_task(self, data: Source) -> None:
        self.store_logits(self.memory.current)
