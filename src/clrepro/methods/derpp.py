"""DER++: CE(incoming) + a·MSE(logits, stored logits) + b·CE(replay), on two replay batches."""

from torch import Tensor

from clrepro.data.samples import Batch
from clrepro.methods.replay import Replay
from clrepro.settings.common import Weight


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
        if not (s.logit_weight and len(old := self.replay_batch())):
            return self.model.step(batch, s.lr)

        def logit_matching(logits: Tensor) -> Tensor:
            assert old.stored is not None
            return s.logit_weight * (logits[-len(old) :] - old.stored).square().mean()

        return self.model.step(batch.plus(old, 0.0), s.lr, logit_matching)
