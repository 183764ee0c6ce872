"""Online EWC (HM Eq. 4): one anchor, the latest, and the undecayed sum of Fishers."""

from clrepro.data.samples import Batch, Source
from clrepro.methods.penalty import Penalised
from clrepro.settings.common import Weight


class OnlineEWC(Penalised):
    title = "OEWC"

    class Settings(Penalised.Settings):
        alpha: Weight = 1.0

    settings: Settings

    def update(self, batch: Batch) -> None:
        self.descend(self.model.gradient(batch), self.settings.alpha, self.drift())

    def end_task(self, data: Source) -> None:
        self.fisher += self.task_fisher(data)
        self.anchor = self.model.theta.clone()
