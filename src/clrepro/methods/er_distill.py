"""ER with distillation: CTN's inner step, without its controller."""

from typing import Literal

import torch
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
        replay_pass: Literal["joint", "separate"] = "joint"  # what BatchNorm sees; reading N13

    settings: Settings

    def update(self, batch: Batch) -> None:
        s, old = self.settings, self.replay_batch()

        def distillation(logits: Tensor) -> Tensor:
            assert old.stored is not None
            return s.distill * kl_divergence(old.stored, logits[-len(old) :], s.temperature)

        extra = distillation if len(old) and s.distill else None
        both = self.combine(batch, old)
        if s.replay_pass == "joint" or not len(old):
            self.model.step(both, s.lr, extra)
        else:
            incoming, replayed = both.split(len(batch))
            g = self.model.gradient(incoming) + self.model.gradient(replayed, extra)
            self.model.descend(g, s.lr)

    def combine(self, batch: Batch, old: Batch) -> Batch:
        return batch.plus(old)

    def store_logits(self, batch: Batch) -> None:
        """Write the logits of a view of the memory into it."""
        if not len(batch) or batch.stored is None:
            return
        if self.settings.replay_pass == "joint" or len(batch) < 2:
            batch.stored.copy_(self.model.predict(batch))
        else:  # normalised by their own statistics, as a separate pass will be
            self.model.count(len(batch), backward=False)
            with self.model.keeping_statistics(), torch.no_grad():
                batch.stored.copy_(self.model.logits(batch))

    def end_task(self, data: Source) -> None:
        self.store_logits(self.memory.current)
