"""GEM's matrix G for an MLP, kept as each sample's δ and a: forming it costs more than using it."""

from dataclasses import replace
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from clrepro.data.samples import Batch
from clrepro.models.fast.mlp import Factors, MLPLearner


class Factored:
    """For a `memory` that holds tasks of these `sizes` end to end. Lasts for one task.

    The first layer is most of the work, and is linear: its output follows each step's slope.
    """

    layers: list[Factors]
    latest: tuple[Tensor, Tensor]  # a direction, and the first layer's slope along it

    def __init__(self, model: MLPLearner, memory: Batch, sizes: list[int]) -> None:
        self.model, self.x = model, memory.x.flatten(1)
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(sizes)])]
        self.members = torch.block_diag(*map(model.theta.new_ones, sizes))  # task × sample
        self.memory = replace(memory, weight=self.members.sum(1).reciprocal() @ self.members)
        self.first_output = torch.addmm(model.biases[0], self.x, model.matrices[0])

    def compare(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's g, and Gg. Two samples' gradients have the product Σ δ·δ′ (a·a′ + 1)."""
        self.layers = self.model.factors(self.memory, first=self.first_output.clone())
        incoming, products = self.model.factors(batch), self.members.new_zeros(())
        for (new_d, new_a), (d, a) in zip(incoming[::-1], self.layers[::-1], strict=True):
            kernel = (a @ new_a.T).add_(1)
            products = products.addcmul((new_d @ d.T).T, kernel)
        g = self.model.assemble(incoming)
        self.latest = g, kernel @ new_d
        return g, self.members @ products.sum(1)

    def follow(self, direction: Tensor, lr: float) -> None:
        """To be called after each step."""
        if self.latest[0] is direction and not self.model.optimizer:
            self.first_output.sub_(self.latest[1], alpha=lr)
        else:
            self.first_output = torch.addmm(self.model.biases[0], self.x, self.model.matrices[0])

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, chosen: Tensor) -> Tensor:
        spans = [span for span, wanted in zip(self.spans, chosen.tolist(), strict=True) if wanted]
        rows = [self.model.assemble([(d[s], a[s]) for d, a in self.layers]) for s in spans]
        return torch.stack(rows)

    def __rmatmul__(self, v: Tensor) -> Tensor:
        weights = (v @ self.members)[:, None]
        return self.model.assemble([(d * weights, a) for d, a in self.layers])

    def __matmul__(self, direction: Tensor) -> Tensor:
        views, products = self.model.flat.views(direction), self.members.new_zeros(())
        for weight, bias, (d, a) in zip(views[-2::-2], views[::-2], self.layers[::-1], strict=True):
            slope = torch.addmm(bias, a, weight.T)
            products = products + torch.linalg.vecdot(slope, d)
        self.latest = direction, slope
        return self.members @ products
