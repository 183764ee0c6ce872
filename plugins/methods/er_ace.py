"""ER with asymmetric cross-entropy (Caccia et al., ICLR 2022), as an example of `Replay`.

Incoming samples compete only among the classes of their batch and those never seen, so they do not
push old classes away. Replayed samples, of every task so far, compete among all classes.
"""

from typing import Literal

import torch
from torch.nn.functional import cross_entropy

from clrepro import Replay


class ERACE(Replay):
    title = "ER-ACE"

    class Settings(Replay.Settings):
        replay_from: Literal["past", "all"] = "all"
        # As its source. A ring would replay the newest samples, and so undo the mask.
        keep: Literal["ring", "reservoir"] = "reservoir"

    def setup(self):
        self.highest = torch.tensor(0, device=self.model.theta.device)  # label seen so far

    def update(self, batch):
        self.highest = self.highest.maximum(batch.y.max())
        if not self.task:
            return self.model.step(batch, self.settings.lr)
        old = self.replay_batch()
        new, replayed = self.model.logits(batch.union(old)).split([len(batch), len(old)])
        classes = torch.arange(new.shape[1], device=new.device)
        allowed = (classes == batch.y[:, None]).any(0) | (classes > self.highest)
        loss = cross_entropy(new.masked_fill(~allowed, -torch.inf), batch.y)
        loss += cross_entropy(replayed, old.y) if len(old) else 0
        return self.model.descend(self.model.differentiate(loss), self.settings.lr)
