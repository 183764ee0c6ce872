"""Closed forms for the MLP, where autograd's cost per call would outweigh the arithmetic."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from clrepro.data.samples import Batch, Samples, Source
from clrepro.data.transforms import Permutation
from clrepro.models.learner import Learner, Loss, logit_gradient
from clrepro.models.networks import MLP
from clrepro.models.products import add_product, for_reuse, product

CHUNK = 500
Factors = tuple[Tensor, Tensor]  # of a layer's gradient δᵀa: its output gradient δ and its input a
relu_backward = torch.ops.aten.threshold_backward.default


class MLPLearner(Learner):
    """The same results as `Learner`, to rounding, for an MLP with one shared head."""

    def __init__(self, network: MLP) -> None:
        super().__init__(network)
        views = self.flat.views(self.theta)
        self.weights, self.biases = views[::2], views[1::2]
        self.transposed = [weight.T for weight in self.weights]
        self.one_hot = torch.eye(len(self.biases[-1]), device=self.theta.device)

    def predict(self, batch: Batch) -> Tensor:
        self.count(len(batch), backward=False)
        return self._forward(batch.x, self.transposed)[-1]

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        return self.assemble(self.factors(batch, extra))

    def step(self, batch: Batch, lr: float, extra: Loss | None = None) -> None:
        """Straight into the weights, a layer at a time."""
        layers = list(self.factors(batch, extra))  # all of them, before any weight moves
        for weight, bias, (d, a) in zip(self.weights[::-1], self.biases[::-1], layers, strict=True):
            add_product(weight, d.T, a, -lr)
            bias.sub_(d.sum(0), alpha=lr)

    def factors(
        self, batch: Batch, extra: Loss | None = None, first_output: Tensor | None = None
    ) -> Iterator[Factors]:
        """Last layer first. A caller that has `first_layer(batch.x)` may pass it."""
        self.count(len(batch))
        *inputs, logits = self._forward(batch.x, self.transposed, first_output)
        delta = self._errors(logits, batch.y)
        delta *= 1 / len(batch) if batch.weight is None else batch.weight[:, None]
        if extra:
            delta += logit_gradient(extra, logits)
        return self._backward(delta, inputs)

    def assemble(self, layers: Iterable[Factors]) -> Tensor:
        pieces = [piece for d, a in layers for piece in (d.sum(0), product(d.T, a).view(-1))]
        return torch.cat(pieces[::-1])

    def first_layer(self, x: Tensor) -> Tensor:
        return product(x.flatten(1), self.transposed[0], self.biases[0])

    def fisher(self, data: Source, batch_size: int | None = None) -> Tensor:
        """A sample's gradient is δaᵀ, so the squares of all of them sum to (δ²)ᵀ(a²)."""
        total = torch.zeros_like(self.theta)
        views = self.flat.views(total)
        for inputs, logits, y in self._sweep(data, batch_size or CHUNK):
            layers = self._backward(self._errors(logits, y), inputs)
            for weight, bias, (d, a) in zip(views[-2::-2], views[::-2], layers, strict=True):
                squares = d * d
                add_product(weight, squares.T, a * a)
                bias.add_(squares.sum(0))
        if permutation := _permutation_of(data):  # the sweep saw raw pixels
            views[0].copy_(permutation(views[0]) / 255**2)
        self.count(len(data))
        return total / len(data)

    def accuracy(self, data: Samples) -> float:
        hits = [logits.argmax(1) == y for _, logits, y in self._sweep(data, CHUNK)]
        return int(torch.cat(hits).sum()) / len(data)

    def _sweep(self, data: Source, size: int) -> Iterator[tuple[list[Tensor], Tensor, Tensor]]:
        """Layer inputs, logits and labels, a chunk at a time.

        On a permuted task, permute and scale the first layer's weights instead of every image.
        """
        weights = self.weights
        chunks = ((batch.x, batch.y) for batch in data.batches(size))
        if permutation := _permutation_of(data):
            assert isinstance(data, Samples)
            weights = [permutation.inverse(self.weights[0]).div_(255), *weights[1:]]
            pieces = zip(data.rows.split(size), data.labels.split(size), strict=True)
            chunks = ((data.images.index_select(0, rows).float(), y) for rows, y in pieces)
        transposed = [for_reuse(weight.T) for weight in weights]
        for x, y in chunks:
            *inputs, logits = self._forward(x, transposed)
            yield inputs, logits, y

    def _forward(
        self, x: Tensor, transposed: list[Tensor], first_output: Tensor | None = None
    ) -> list[Tensor]:
        """Each layer's input, then the logits."""
        values = [x.flatten(1)]
        if first_output is None:
            output = product(values[0], transposed[0], self.biases[0])
        else:
            output = first_output.clone()
        for matrix, bias in zip(transposed[1:], self.biases[1:], strict=True):
            values.append(output.relu_())
            output = product(output, matrix, bias)
        return [*values, output]

    def _errors(self, logits: Tensor, y: Tensor) -> Tensor:
        """Each sample's gradient of cross-entropy with respect to its logits."""
        # Along rows of ten, softmax would not be vectorised.
        return logits.T.softmax(0).T.sub_(self.one_hot.index_select(0, y))

    def _backward(self, delta: Tensor, inputs: list[Tensor]) -> Iterator[Factors]:
        """Last layer first."""
        for weight, a in zip(self.weights[:0:-1], inputs[:0:-1], strict=True):
            yield delta, a
            delta = relu_backward(product(delta, weight), a, 0)
        yield delta, inputs[0]


def _permutation_of(data: Source) -> Permutation | None:
    transform = data.transform if isinstance(data, Samples) else None
    return transform if isinstance(transform, Permutation) else None
