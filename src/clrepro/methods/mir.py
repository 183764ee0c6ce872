"""MIR: replay the memories whose loss the incoming batch's step would raise most."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clrepro.methods.replay import Replay
from clrepro.settings.common import Count

if TYPE_CHECKING:
    from torch import Tensor

    from clrepro.data.samples import Batch


class MIR(Replay):
    title = "MIR"

    class Settings(Replay.Settings):
        candidates: Count = 200

    settings: Settings

    def update(self, batch: Batch) -> None:
        s = self.settings
        old = self.memory.sample(max(s.candidates, s.replay), self.rng)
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

    @classmethod
    def passes(cls, settings: Any) -> list[float]:
        scoring = [settings.batch_size, settings.candidates * 2 / 3]  # two forward passes
        return super().passes(settings) + scoring * settings.steps
