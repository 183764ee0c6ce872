"""EWC (HM Eq. 1): a quadratic penalty for each past task.

Σ_j F_j⊙(θ − θ*_j) = (Σ_j F_j)⊙(θ − θ̄), where θ̄ is the Fisher-weighted mean of the anchors.
So EWC is online EWC with θ̄ for its anchor, and two vectors stand for all tasks.
"""

from clrepro.data.samples import Source
from clrepro.methods.oewc import OnlineEWC


class EWC(OnlineEWC):
    title = "EWC"

    def end_task(self, data: Source) -> None:
        latest = self.task_fisher(data)
        self.fisher += latest
        share = (latest / self.fisher).where(self.fisher > 0, 1.0)
        self.anchor.lerp_(self.model.theta, share)
