"""DER++: CE(incoming) + a·MSE(logits, stored logits) + b·CE(replay), on two replay batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clrepro.methods.replay import Replay
from clrepro.settings.common import Weight

if TYPE_CHECKING:
    from torch import Tensor

    from clrepro.data.samples import Batch


class DERPP(Replay):
    title = "DER++"
    stores_logits = True

    class Settings(Replay.Settings):
        logit_weight: Weight = 1.0  # a
        label_weight: Weight = 1.0  # b

    settings: Settings

    def remember(self, batch: Batch) -> None:
        self.memory.add(batch, self.rng, logits=self.model.predict(batch))

    def update(self, batch: Batch) -> None:
        s = self.settings
        batch = batch.plus(self.replay_batch(), s.label_weight)
        if not (s.logit_weight and len(self.memory.past)):
            return self.model.step(batch, s.lr)
        old = self.replay_batch()

        def logit_matching(logits: Tensor) -> Tensor:
            assert old.stored is not None
            return s.logit_weight * (logits[-len(old) :] - old.stored).square().mean()

        return self.model.step(batch.plus(old, 0.0), s.lr, logit_matching)

    @classmethod
    def passes(cls, settings: Any) -> list[float]:
        return [settings.batch_size + 2 * settings.replay] * settings.steps
