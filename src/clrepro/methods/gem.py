"""GEM: the step nearest to g that, to first order, raises no past task's memory loss.

Passes over the memory update BatchNorm statistics.
"""

import numpy as np
import scipy
from torch import Tensor

from clrepro.data.samples import Batch, Source
from clrepro.methods.replay import Episodic
from clrepro.models.fast.gem import Factored
from clrepro.models.fast.mlp import MLPLearner
from clrepro.settings.common import Weight

# The ridge is at least this share of a row's squared length: float32 cannot resolve less.
LEAST_RELATIVE_RIDGE = 1e-6


class GEM(Episodic):
    title = "GEM"

    class Settings(Episodic.Settings):
        margin: Weight = 0.5
        ridge: Weight = 1e-3  # ε

    settings: Settings

    def begin_task(self, data: Source) -> None:
        super().begin_task(data)
        self.traces.setdefault("projections", []).append(0)
        self._factored = None  # the same G, three times as quick
        if isinstance(self.model, MLPLearner) and (tasks := self.memory.past_tasks()):
            self._factored = Factored(self.model, self.memory.past, list(map(len, tasks)))

    def update(self, batch: Batch) -> None:
        s, (g, G, Gg) = self.settings, self.compare(batch)
        if (Gg < 0).any():
            g = project(g, G, s.margin, s.ridge)
            self.traces["projections"][-1] += 1
        self.model.descend(g, s.lr)
        if self._factored:
            self._factored.follow(g, s.lr)

    def compare(self, batch: Batch) -> tuple[Tensor, Tensor | Factored, Tensor]:
        """The batch's gradient g; G, whose rows are the gradients on each past task; and Gg."""
        if self._factored:
            g, Gg = self._factored.compare(batch)
            return g, self._factored, Gg
        tasks = self.memory.past_tasks()
        G = self.model.theta.new_empty(len(tasks), len(self.model.theta))
        for row, task in zip(G, tasks, strict=True):
            row.copy_(self.model.gradient(task))
        g = self.model.gradient(batch)
        return g, G, G @ g


def project(g: Tensor, G: Tensor | Factored, margin: float, ridge: float) -> Tensor:
    """g + Gᵀv, where v ≥ margin minimises ½vᵀ(GGᵀ + εI)v + (Gg)ᵀv.

    With v = margin + u, most of u is 0. So GGᵀ is formed only for rows that have pulled the
    other way, and these are added until the objective's slope is nowhere negative.
    """
    projected = base = g + g.new_full([len(G)], margin) @ G
    slope = slope_at_base = G @ base + ridge * margin
    working = slope < 0
    while True:
        if working.any():
            rows = G[working]
            u = _solve(rows @ rows.T, slope_at_base[working], ridge)
            projected = base.addmv(rows.T, u)
            slope = G @ projected + ridge * margin
        if not (joining := (slope < 0) & ~working).any():
            return projected
        working |= joining


def _solve(gram: Tensor, q: Tensor, ridge: float) -> Tensor:
    """The u ≥ 0 that minimises ½uᵀ(gram + εI)u + qᵀu."""
    P, linear = gram.cpu().double().numpy(), q.cpu().double().numpy()
    if not (np.isfinite(P).all() and np.isfinite(linear).all()):
        return q * float("nan")  # the run has diverged, and the loop will say so
    P = P + np.diag(np.maximum(ridge, LEAST_RELATIVE_RIDGE * P.diagonal()))
    # Solve for u·length: the matrix then has a unit diagonal at any scale.
    length = np.sqrt(P.diagonal()).clip(np.finfo(np.float32).tiny)
    values, vectors = np.linalg.eigh(P / np.outer(length, length))
    root = np.sqrt(values.clip(LEAST_RELATIVE_RIDGE / 2))
    target = -(vectors.T @ (linear / length)) / root
    scaled, _ = scipy.optimize.nnls(root[:, None] * vectors.T, target, maxiter=100 * len(q))
    return q.new_tensor(scaled / length)
