"""A-GEM: remove from g any component against the gradient of one batch of past memories.

Passes over the memory update BatchNorm statistics.
"""

from torch import Tensor

from clrepro.data.samples import Batch
from clrepro.methods.replay import Episodic
from clrepro.settings.common import Count


class AGEM(Episodic):
    title = "A-GEM"

    class Settings(Episodic.Settings):
        reference: Count = 256

    settings: Settings

    def update(self, batch: Batch) -> None:
        old = self.memory.sample(self.settings.reference, self.rng)
        r = self.model.gradient(old) if len(old) else None
        g = self.model.gradient(batch)
        self.model.descend(g if r is None else project(g, r), self.settings.lr)


def project(g: Tensor, r: Tensor) -> Tensor:
    agreement = g.dot(r)
    return g - (agreement / r.dot(r)).where(agreement < 0, 0) * r
