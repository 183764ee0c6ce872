"""Closed forms for the MLP, where autograd's cost per call would outweigh the arithmetic."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from clrepro.data.samples import Batch, Deferred, Samples, Source
from clrepro.data.transforms import Permutation
from clrepro.models.learner import Learner, Loss, logit_gradient
from clrepro.models.networks import MLP
from clrepro.models.products import add_product, product

CHUNK = 1000
Factors = tuple[Tensor, Tensor]  # of a layer's gradient aᵀδ: its output gradient δ and its input a
relu_backward = torch.ops.aten.threshold_backward.default


class MLPLearner(Learner):
    """The same results as `Learner`, to rounding, for an MLP with one shared head.

    A layer is a·matrix + bias. Where a method here takes a `permutation`, the first layer's a is
    the raw pixels, and its matrix is permuted in their place.
    """

    def __init__(self, network: MLP) -> None:
        super().__init__(network)
        views = self.flat.views(self.theta)
        self.weights, self.biases = views[::2], views[1::2]
        self.matrices = [weight.T for weight in self.weights]
        self.one_hot = torch.eye(len(self.biases[-1]), device=self.theta.device)

    def predict(self, batch: Batch) -> Tensor:
        self.count(len(batch), backward=False)
        return self._forward(batch)[-1]

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        permutation = self._worth_moving(batch)
        return self.assemble(self.factors(batch, extra, permutation=permutation), permutation)

    def step(self, batch: Batch, lr: float, extra: Loss | None = None) -> None:
        """Straight into the weights, a layer at a time."""
        layers = list(self.factors(batch, extra))  # all of them, before any weight moves
        for matrix, bias, (d, a) in zip(self.matrices, self.biases, layers[::-1], strict=True):
            add_product(matrix, a.T, d, -lr)
            bias.sub_(d.sum(0), alpha=lr)

    def factors(
        self,
        batch: Batch,
        extra: Loss | None = None,
        first_output: Tensor | None = None,
        permutation: Permutation | None = None,
    ) -> Iterator[Factors]:
        """Last layer first. A caller that has `first_layer(batch.x)` may pass it."""
        self.count(len(batch))
        *inputs, logits = self._forward(batch, permutation, first_output)
        delta = self._errors(logits, batch.y)
        delta *= 1 / len(batch) if batch.weight is None else batch.weight[:, None]
        if extra:
            delta += logit_gradient(extra, logits)
        return self._backward(delta, inputs)

    def assemble(self, layers: Iterable[Factors], permutation: Permutation | None = None) -> Tensor:
        *later, (d, a) = layers
        first = permutation.of_rows(product(a.T, d / 255)) if permutation else product(a.T, d)
        pieces = [first.view(-1), d.sum(0)]
        for d, a in reversed(later):
            pieces += [product(a.T, d).view(-1), d.sum(0)]
        return torch.cat(pieces)

    def first_layer(self, x: Tensor) -> Tensor:
        return product(x.flatten(1), self.matrices[0], self.biases[0])

    def fisher(self, data: Source, batch_size: int | None = None) -> Tensor:
        """A sample's gradient is aᵀδ, so the squares of all of them sum to (a²)ᵀ(δ²)."""
        sums = [self.theta.new_zeros(parameter.shape) for parameter in self.flat.parameters]
        permutation = None
        for batch in data.batches(batch_size or CHUNK):
            permutation = _pending(batch) if isinstance(data, Samples) else None
            *inputs, logits = self._forward(batch, permutation)
            inputs[0] = inputs[0].square_() if permutation else inputs[0].square()
            layers = self._backward(self._errors(logits, batch.y), inputs)
            for weight, bias, (d, a) in zip(sums[-2::-2], sums[::-2], layers, strict=True):
                squares = d * d
                add_product(weight, squares.T, a if a is inputs[0] else a * a)
                bias.add_(squares.sum(0))
        if permutation:
            sums[0] = permutation(sums[0]) / 255**2
        self.count(len(data))
        return self.flat.join(sums) / len(data)

    def accuracy(self, data: Samples) -> float:
        batches = data.batches(CHUNK)
        hits = [self._forward(b, self._worth_moving(b))[-1].argmax(1) == b.y for b in batches]
        return int(torch.cat(hits).sum()) / len(data)

    def _worth_moving(self, batch: Batch) -> Permutation | None:
        """The batch's permutation, if the first layer has fewer units than it has images."""
        return _pending(batch) if len(batch) > self.biases[0].shape[0] else None

    def _forward(
        self,
        batch: Batch,
        permutation: Permutation | None = None,
        first_output: Tensor | None = None,
    ) -> list[Tensor]:
        """Each layer's input, then the logits."""
        if permutation:
            assert isinstance(batch, Deferred)
            values = [batch.pixels.flatten(1).float()]
            matrix = permutation.of_rows(self.matrices[0], inverse=True)
            output = self.biases[0].add(product(values[0], matrix), alpha=1 / 255)
        else:
            values = [batch.x.flatten(1)]
            output = self.first_layer(values[0]) if first_output is None else first_output.clone()
        for matrix, bias in zip(self.matrices[1:], self.biases[1:], strict=True):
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


def _pending(batch: Batch) -> Permutation | None:
    return batch.pending if isinstance(batch, Deferred) else None
