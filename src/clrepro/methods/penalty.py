"""What EWC, online EWC, HM and IMM share: the Fisher, and a step under a quadratic penalty."""

from itertools import islice
from typing import Any, Literal

from torch import Tensor

from clrepro.data.samples import Source
from clrepro.errors import UserError
from clrepro.methods.base import Method

BATCHES_IN_BATCH_FISHER = 100


class FisherMethod(Method):
    class Settings(Method.Settings):
        fisher: Literal["sample", "batch"] = "sample"  # reading H3

    settings: Settings

    def task_fisher(self, data: Source) -> Tensor:
        if self.settings.fisher == "sample":
            return self.model.fisher(data)
        total = self.model.theta.new_zeros(self.model.theta.shape)
        batches = data.batches(self.settings.batch_size, self.rng)
        with self.model.evaluating():
            for batch in islice(batches, BATCHES_IN_BATCH_FISHER):
                total += self.model.gradient(batch).square()
        return total


class Penalised(FisherMethod):
    """SGD on CE + (α/2)·Σ_k F_k(θ_k − θ*_k)² (HM Eq. 4)."""

    class Settings(FisherMethod.Settings):
        implicit: bool = False  # reading H9: a step that cannot diverge

    settings: Settings

    def setup(self) -> None:
        self.anchor = self.model.theta.clone()  # θ*
        self.fisher = self.anchor.new_zeros(self.anchor.shape)  # F

    def drift(self) -> Tensor:
        return self.model.theta - self.anchor

    def descend(self, g: Tensor, alpha: float | Tensor, drift: Tensor) -> None:
        """Step along ĝ = g + α·F⊙(θ − θ*) (HM Eq. 9). Overwrites g."""
        if isinstance(alpha, Tensor):
            g.addcmul_(self.fisher, alpha * drift)
        else:
            g.addcmul_(self.fisher, drift, value=alpha)
        if self.settings.implicit:
            g /= (self.fisher * (self.settings.lr * alpha)).add_(1)
        self.model.descend(g, self.settings.lr)

    @classmethod
    def check_settings(cls, s: Any) -> None:
        super().check_settings(s)
        if s.implicit and not s.plain_sgd:
            raise UserError(
                "the implicit step is solved for plain SGD. Leave out optimizer, momentum and "
                "weight_decay, or set implicit=false."
            )
