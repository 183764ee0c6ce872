"""IMM with weight transfer: train on with no penalty, and merge the tasks' weights to evaluate.

BatchNorm statistics are not merged: evaluation uses the latest.
"""

from typing import Literal

from torch import Tensor

from clrepro.data.samples import Source
from clrepro.methods.penalty import FisherMethod
from clrepro.models.learner import Snapshot

FISHER_FLOOR = 1e-8


class IMM(FisherMethod):
    title = "IMM"

    class Settings(FisherMethod.Settings):
        merge: Literal["mean", "mode"] = "mean"

    settings: Settings

    def setup(self) -> None:
        self.weighted_sum = self.model.theta.new_zeros(self.model.theta.shape)
        self.total_weight: Tensor | float = 0.0

    def end_task(self, data: Source) -> None:
        weight = self.task_fisher(data) + FISHER_FLOOR if self.settings.merge == "mode" else 1.0
        self.weighted_sum += weight * self.model.theta
        self.total_weight += weight

    def weights_for(self, task: int) -> Snapshot | None:
        if isinstance(self.total_weight, float) and not self.total_weight:
            return None  # within the first task
        return {"theta": self.weighted_sum / self.total_weight}
