"""MER, per batch: ER's steps, then the Reptile update θ ← θ₀ + γ(θ − θ₀).

BatchNorm statistics are not interpolated: they keep the values that the steps gave them.
"""

from typing import Any

from pydantic import Field

from clrepro.data.samples import Batch
from clrepro.methods.er import ER


class MER(ER):
    title = "MER"

    class Settings(ER.Settings):
        gamma: float = Field(default=0.3, ge=0, le=1)

    settings: Settings

    def observe(self, batch: Batch) -> None:
        start = self.model.theta.clone()
        super().observe(batch)
        self.model.theta.lerp_(start, 1 - self.settings.gamma)

    @classmethod
    def reduces_to(cls, settings: Any) -> str | None:
        # After a single step, the Reptile update only scales the rate by γ.
        return "er" if settings.gamma == 1 or settings.steps == 1 else None
