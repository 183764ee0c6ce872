"""Closed forms for the MLP, where autograd's cost per call would outweigh the arithmetic."""

from collections.abc import Iterator

import torch
from torch import Tensor

from clrepro.data.samples import Batch, Samples, Source
from clrepro.data.transforms import Permutation
from clrepro.models.learner import Learner, Loss, logit_gradient
from clrepro.models.networks import MLP

CHUNK = 200


class MLPLearner(Learner):
    """The same results as `Learner`, to rounding, for an MLP with one shared head."""

    def __init__(self, network: MLP) -> None:
        super().__init__(network)
        views = self.flat.views(self.theta)
        self.weights, self.biases = views[::2], views[1::2]
        self.transposed = [weight.T for weight in self.weights]
        self.scratch = torch.empty_like(self.theta)
        views = self.flat.views(self.scratch)
        self.scratch_layers = list(zip(views[::2], views[1::2], strict=True))[::-1]
        self.one_hot = torch.eye(len(self.biases[-1]), device=self.theta.device)

    def predict(self, batch: Batch) -> Tensor:
        self.count(len(batch), backward=False)
        return self._forward(batch.x, self.transposed)[-1]

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        self.count(len(batch))
        *inputs, logits = self._forward(batch.x, self.transposed)
        delta = self._errors(logits, batch.y)
        delta *= 1 / len(batch) if batch.weight is None else batch.weight[:, None]
        if extra:
            delta += logit_gradient(extra, logits)
        for (weight, bias), (d, a) in zip(
            self.scratch_layers, self._backward(delta, inputs), strict=True
        ):
            torch.mm(d.T, a, out=weight)
            torch.sum(d, 0, out=bias)
        return self.scratch.clone()

    def gradient_rows(self, parts: Batch, sizes: list[int], out: Tensor, versus: Batch) -> bool:
        """In one pass. Two samples' gradients have the product Σ over layers of δ·δ′ (a·a′ + 1)."""
        self.count(len(parts))
        *inputs, logits = self._forward(parts.union(versus).x, self.transposed)
        errors = self._errors(logits, torch.cat([parts.y, versus.y]))
        layers, n = list(self._backward(errors, inputs)), len(parts)
        products = torch.stack([(d[:n] @ d[n:].T) * (a[:n] @ a[n:].T + 1) for d, a in layers])
        if all(part.sum() >= 0 for part in products.sum((0, 2)).split(sizes)):
            return False
        blocks = out.split(self.flat.sizes, dim=1)
        for weights, biases, (d, a) in zip(blocks[-2::-2], blocks[::-2], layers, strict=True):
            own = zip(weights, biases, d[:n].split(sizes), a[:n].split(sizes), strict=True)
            for weight, bias, own_d, own_a in own:
                mean_d = own_d / len(own_d)
                torch.mm(mean_d.T, own_a, out=weight.view(d.shape[1], -1))
                torch.sum(mean_d, 0, out=bias)
        return True

    def fisher(self, data: Source, batch_size: int | None = None) -> Tensor:
        """A sample's gradient is δaᵀ, so the squares of all of them sum to (δ²)ᵀ(a²)."""
        self.scratch.zero_()
        for inputs, logits, y in self._sweep(data, batch_size or CHUNK):
            layers = self._backward(self._errors(logits, y), inputs)
            for (weight, bias), (d, a) in zip(self.scratch_layers, layers, strict=True):
                squares = d * d
                weight.addmm_(squares.T, a * a)
                bias.add_(squares.sum(0))
        if permutation := _permutation_of(data):  # the sweep saw raw pixels
            first = self.scratch_layers[-1][0]
            first.copy_(permutation(first) / 255**2)
        self.count(len(data))
        return self.scratch / len(data)

    def accuracy(self, data: Samples) -> float:
        hits = [logits.argmax(1) == y for _, logits, y in self._sweep(data, CHUNK)]
        return int(torch.cat(hits).sum()) / len(data)

    def _sweep(self, data: Source, size: int) -> Iterator[tuple[list[Tensor], Tensor, Tensor]]:
        """Layer inputs, logits and labels, a chunk at a time.

        On a permuted task, permute and scale the first layer's weights instead of every image.
        """
        weights = self.transposed
        chunks = ((batch.x, batch.y) for batch in data.batches(size))
        if permutation := _permutation_of(data):
            assert isinstance(data, Samples)
            weights = [permutation.inverse(self.weights[0]).div_(255).T, *weights[1:]]
            pieces = zip(data.rows.split(size), data.labels.split(size), strict=True)
            chunks = ((data.images.index_select(0, rows).float(), y) for rows, y in pieces)
        for x, y in chunks:
            *inputs, logits = self._forward(x, weights)
            yield inputs, logits, y

    def _forward(self, x: Tensor, transposed: list[Tensor]) -> list[Tensor]:
        """Each layer's input, then the logits."""
        values = [x.flatten(1)]
        for weight, bias in zip(transposed[:-1], self.biases, strict=False):
            values.append(torch.addmm(bias, values[-1], weight).relu_())
        return [*values, torch.addmm(self.biases[-1], values[-1], transposed[-1])]

    def _errors(self, logits: Tensor, y: Tensor) -> Tensor:
        """Each sample's gradient of cross-entropy with respect to its logits."""
        return logits.softmax(1).sub_(self.one_hot.index_select(0, y))

    def _backward(self, delta: Tensor, inputs: list[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's output gradient δ and input a, last layer first."""
        for weight, a in zip(self.weights[:0:-1], inputs[:0:-1], strict=True):
            yield delta, a
            delta = (delta @ weight).mul_(a.sign())
        yield delta, inputs[0]


def _permutation_of(data: Source) -> Permutation | None:
    transform = data.transform if isinstance(data, Samples) else None
    return transform if isinstance(transform, Permutation) else None
