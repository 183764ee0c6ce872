"""EWC (HM Eq. 1): a quadratic penalty for each past task.

Σ_j F_j⊙(θ − θ*_j) = (Σ_j F_j)⊙(θ − θ̄), where θ̄ is the Fisher-weighted mean of the anchors,
so two vectors stand for all tasks.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from clrepro.methods.penalty import Penalised
from clrepro.settings.common import Weight

if TYPE_CHECKING:
    from clrepro.data.samples import Batch, Source


class EWC(Penalised):
    title = "EWC"

    class Settings(Penalised.Settings):
        alpha: Weight = 1.0

    settings: Settings

    def update(self, batch: Batch) -> None:
        self.descend(self.model.gradient(batch), self.settings.alpha, self.drift())

    def end_task(self, data: Source) -> None:
        latest = self.task_fisher(data)
        self.fisher += latest
        share = (latest / self.fisher).where(self.fisher > 0, 1.0)
        self.anchor.lerp_(self.model.theta, share)
