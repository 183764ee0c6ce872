"""GEM's matrix G, whose rows are the gradients on each past task's memory."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from clrepro.data.samples import Batch
from clrepro.models.learner import Learner
from clrepro.models.mlp_learner import Factors, MLPLearner


class PastGradients:
    """For a `memory` that holds tasks of these `sizes` end to end. Lasts for one task."""

    def __init__(self, model: Learner, memory: Batch, sizes: list[int]) -> None:
        self.model, self.memory, self.sizes = model, memory, sizes
        self.G = model.theta.new_empty(len(sizes), len(model.theta))

    def compare(self, batch: Batch) -> tuple[Tensor, bool]:
        """The batch's gradient g, and whether Gg has a negative element. If so, G is current."""
        for row, stop, size in zip(self.G, accumulate(self.sizes), self.sizes, strict=True):
            row.copy_(self.model.gradient(self.memory[stop - size : stop]))
        g = self.model.gradient(batch)
        return g, bool((self.G @ g < 0).any())

    def descend(self, direction: Tensor, lr: float) -> None:
        """The only way in which the weights may change between comparisons."""
        self.model.descend(direction, lr)


class MLPPastGradients(PastGradients):
    """Finds Gg without G: two samples' gradients have the product Σ over layers of δ·δ′ (a·a′ + 1).

    The first layer is most of the work. A step along g changes its output on the memory by
    −η (a·a′ + 1)ᵀδ, so that output is kept and updated until a projected step makes it stale.
    """

    model: MLPLearner

    def __init__(self, model: MLPLearner, memory: Batch, sizes: list[int]) -> None:
        shares = torch.cat([model.theta.new_full((size,), 1 / size) for size in sizes])
        super().__init__(model, replace(memory, weight=shares), sizes)
        self.starts = np.cumsum(sizes) - sizes
        self.first_output: Tensor | None = None

    def compare(self, batch: Batch) -> tuple[Tensor, bool]:
        if self.first_output is None:
            self.first_output = self.model.first_layer(self.memory.x)
        new = list(self.model.factors(batch))
        old = list(self.model.factors(self.memory, first_output=self.first_output))
        products = self.first_output.new_zeros(len(batch), len(self.memory))
        for (d, a), (old_d, old_a) in zip(new, old, strict=True):
            kernel = (a @ old_a.T).add_(1)
            products.addcmul_(d @ old_d.T, kernel)
        self.g, self.output_slope = self.model.assemble(new), (kernel.T, d)
        if conflict := np.add.reduceat(products.sum(0).cpu().numpy(), self.starts).min() < 0:
            self._fill(old)
        return self.g, bool(conflict)

    def descend(self, direction: Tensor, lr: float) -> None:
        super().descend(direction, lr)
        if direction is self.g and self.first_output is not None:
            self.first_output.addmm_(*self.output_slope, alpha=-lr)
        else:
            self.first_output = None

    def _fill(self, layers: list[Factors]) -> None:
        blocks = self.G.split(self.model.flat.sizes, dim=1)
        for weights, biases, (d, a) in zip(blocks[-2::-2], blocks[::-2], layers, strict=True):
            tasks = zip(weights, biases, d.split(self.sizes), a.split(self.sizes), strict=True)
            for weight, bias, own_d, own_a in tasks:
                torch.mm(own_d.T, own_a, out=weight.view(d.shape[1], -1))
                torch.sum(own_d, 0, out=bias)


def past_gradients(model: Learner, memory: Batch, sizes: list[int]) -> PastGradients:
    if isinstance(model, MLPLearner) and sizes:
        return MLPPastGradients(model, memory, sizes)
    return PastGradients(model, memory, sizes)
