"""MIR: replay the memories whose loss the incoming batch's step would raise most."""

from typing import Any

from torch import Tensor

from clrepro.data.samples import Batch
from clrepro.methods.replay import Replay
from clrepro.settings.common import Count


class MIR(Replay):
    title = "MIR"

    class Settings(Replay.Settings):
        candidates: Count = 200

    settings: Settings

    def update(self, batch: Batch) -> None:
        s = self.settings
        old = self.replay_batch(max(s.candidates, s.replay))
        if len(old) > s.replay:
            old = old[self.interference(batch, old).topk(s.replay).indices]
        self.model.step(batch.plus(old), s.lr)

    def interference(self, batch: Batch, candidates: Batch) -> Tensor:
        """loss(θ − ηg) − loss(θ) for each candidate. Leaves weights and BatchNorm as they were."""
        with self.model.temporarily():
            # First, so that both losses see the BatchNorm statistics that this pass leaves.
            g = self.model.gradient(batch)
            before = self._losses(candidates)
            self.model.descend(g, self.settings.lr)
            return self._losses(candidates) - before

    def _losses(self, batch: Batch) -> Tensor:
        return -self.model.predict(batch).log_softmax(1).gather(1, batch.y[:, None])[:, 0]

    @classmethod
    def reduces_to(cls, settings: Any) -> str | None:
        return "er" if settings.candidates <= settings.replay else None
