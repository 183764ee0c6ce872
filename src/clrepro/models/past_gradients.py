"""GEM's matrix G, whose rows are the gradients on each past task's memory."""

from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from torch import Tensor

from clrepro.data.samples import Batch
from clrepro.models.learner import Learner
from clrepro.models.mlp_learner import Factors, MLPLearner
from clrepro.models.sparse import Sparse, sparse_if_quicker


class PastGradients:
    """For a `memory` that holds tasks of these `sizes` end to end. Lasts for one task."""

    def __init__(self, model: Learner, memory: Batch, sizes: list[int]) -> None:
        self.model, self.memory = model, memory
        stops = accumulate(sizes)
        self.spans = [slice(stop - size, stop) for stop, size in zip(stops, sizes, strict=True)]
        self._rows: Tensor | None = None

    def compare(self, batch: Batch) -> tuple[Tensor, "Tensor | Factored", Tensor]:
        """The batch's gradient g, G, and Gg."""
        if self._rows is None:
            self._rows = self.model.theta.new_empty(len(self.spans), len(self.model.theta))
        for row, span in zip(self._rows, self.spans, strict=True):
            row.copy_(self.model.gradient(self.memory[span]))
        g = self.model.gradient(batch)
        return g, self._rows, self._rows @ g

    def descend(self, direction: Tensor, lr: float) -> None:
        """The only way in which the weights may change between comparisons."""
        self.model.descend(direction, lr)


@dataclass
class Factored:
    """An MLP's G, kept as each sample's δ and a: forming it would cost more than using it."""

    model: MLPLearner
    layers: list[Factors]
    pixels: Tensor | Sparse  # the first layer's a again
    spans: list[slice]
    members: Tensor  # [j, i] is 1 if sample i is of task j
    latest: tuple[Tensor, Tensor] | None = None  # a direction, and the first layer's slope along it

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, chosen: Tensor) -> Tensor:
        spans = [span for span, wanted in zip(self.spans, chosen.tolist(), strict=True) if wanted]
        rows = [self.model.assemble((d[s], a[s]) for d, a in self.layers) for s in spans]
        return torch.stack(rows)

    def __rmatmul__(self, v: Tensor) -> Tensor:
        weights, pieces = (v @ self.members)[:, None], list[Tensor]()
        for d, a in self._factors():
            weighted = d * weights
            pieces += [weighted.sum(0), (a.T @ weighted).T]
        return self.model.flat.join(pieces[::-1])

    def __matmul__(self, direction: Tensor) -> Tensor:
        views, products = self.model.flat.views(direction), self.members.new_zeros(())
        for weight, bias, (d, a) in zip(views[-2::-2], views[::-2], self._factors(), strict=True):
            slope = (a @ weight.T).add_(bias)
            products = products + torch.linalg.vecdot(slope, d)
        self.latest = direction, slope
        return self.members @ products

    def times_gradient(self, g: Tensor, factors: list[Factors]) -> Tensor:
        """Gg, given g's factors. Two samples' gradients have the product Σ δ·δ′ (a·a′ + 1)."""
        products = self.members.new_zeros(())
        for (new_d, new_a), (d, a) in zip(factors, self._factors(), strict=True):
            kernel = (a @ new_a.T).add_(1)
            products = products.addcmul((new_d @ d.T).T, kernel)
        self.latest = g, kernel @ new_d
        return self.members @ products.sum(1)

    def _factors(self) -> list[tuple[Tensor, Tensor | Sparse]]:
        return [*self.layers[:-1], (self.layers[-1][0], self.pixels)]


class MLPPastGradients(PastGradients):
    """The first layer is most of the work, and is linear: its output follows each step's slope."""

    model: MLPLearner

    def __init__(self, model: MLPLearner, memory: Batch, sizes: list[int]) -> None:
        self.members = torch.block_diag(*(model.theta.new_ones(size) for size in sizes))
        shares = self.members.sum(1).reciprocal() @ self.members
        super().__init__(model, replace(memory, weight=shares), sizes)
        self.pixels = sparse_if_quicker(memory.x.flatten(1))
        self.first_output = model.first_layer(memory.x)

    def compare(self, batch: Batch) -> tuple[Tensor, Factored, Tensor]:
        layers = list(self.model.factors(self.memory, first_output=self.first_output))
        self.G = Factored(self.model, layers, self.pixels, self.spans, self.members)
        factors = list(self.model.factors(batch))
        g = self.model.assemble(factors)
        return g, self.G, self.G.times_gradient(g, factors)

    def descend(self, direction: Tensor, lr: float) -> None:
        super().descend(direction, lr)
        if self.G.latest and self.G.latest[0] is direction:
            self.first_output.sub_(self.G.latest[1], alpha=lr)
        else:
            self.first_output = self.model.first_layer(self.memory.x)


def past_gradients(model: Learner, memory: Batch, sizes: list[int]) -> PastGradients:
    if isinstance(model, MLPLearner) and sizes:
        return MLPPastGradients(model, memory, sizes)
    return PastGradients(model, memory, sizes)
