"""Closed forms for the MLP, where autograd's cost per call would outweigh the arithmetic."""

from collections.abc import Iterator

import torch
from torch import Tensor

from clrepro.data.samples import Batch, Samples, Source
from clrepro.data.transforms import Permutation
from clrepro.models.learner import Learner, Loss
from clrepro.models.networks import MLP

CHUNK = 500
Factors = tuple[Tensor, Tensor]  # of a layer's gradient aᵀδ: its output gradient δ and its input a


class MLPLearner(Learner):
    """The same results as `Learner`, to rounding, for an MLP with one shared head.

    A layer is a·matrix + bias.
    """

    def __init__(self, network: MLP) -> None:
        super().__init__(network)
        views = self.flat.views(self.theta)
        self.weights, self.biases = views[::2], views[1::2]
        self.matrices = [weight.T for weight in self.weights]
        self.one_hot = torch.eye(len(self.biases[-1]), device=self.theta.device)

    def predict(self, batch: Batch) -> Tensor:
        self.count(len(batch), backward=False)
        return self._forward(batch.x.flatten(1))[-1]

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        return self.assemble(self.factors(batch, extra))

    def step(self, batch: Batch, lr: float, extra: Loss | None = None) -> None:
        """Plain SGD goes straight into the weights, without forming the gradient."""
        if self.optimizer:
            return super().step(batch, lr, extra)
        layers = self.factors(batch, extra)
        for matrix, bias, (d, a) in zip(self.matrices, self.biases, layers, strict=True):
            matrix.addmm_(a.T, d, alpha=-lr)
            bias.sub_(d.sum(0), alpha=lr)
        return None

    def factors(
        self, batch: Batch, extra: Loss | None = None, first: Tensor | None = None
    ) -> list[Factors]:
        """For each layer. `first` is the first layer's output, if the caller has it."""
        self.count(len(batch))
        *inputs, logits = self._forward(batch.x.flatten(1), first)
        delta = self._errors(logits, batch.y)
        delta *= 1 / len(batch) if batch.weight is None else batch.weight[:, None]
        if extra:
            leaf = logits.detach().requires_grad_()
            delta += torch.autograd.grad(extra(leaf), leaf)[0]
        return self._backward(delta, inputs)

    def assemble(self, layers: list[Factors]) -> Tensor:
        return torch.cat([piece for d, a in layers for piece in (a.T.mm(d).view(-1), d.sum(0))])

    def fisher(self, data: Source, batch_size: int | None = None) -> Tensor:
        """A sample's gradient is aᵀδ, so the squares of all of them sum to (a²)ᵀ(δ²)."""
        sums = [self.theta.new_zeros(parameter.shape) for parameter in self.flat.parameters]
        for y, (*inputs, logits) in self._passes(data, batch_size or CHUNK):
            layers = self._backward(self._errors(logits, y), inputs)
            for weight, bias, (d, a) in zip(sums[::2], sums[1::2], layers, strict=True):
                weight.addmm_(d.mul_(d).T, a.mul_(a))
                bias.add_(d.sum(0))
        if permutation := _permutation(data):
            sums[0] = permutation(sums[0]) / 255**2
        self.count(len(data))
        return self.flat.join(sums) / len(data)

    def accuracy(self, data: Source, classes: int | None = None) -> float:
        hits = [z[:, :classes].argmax(1) == y for y, (*_, z) in self._passes(data, CHUNK)]
        return int(torch.cat(hits).sum()) / len(data)

    def _passes(self, data: Source, size: int) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """Labels and `_forward`, chunk by chunk.

        A permuted task keeps its raw pixels, and the weights are permuted once instead.
        """
        if not (permutation := _permutation(data)):
            yield from ((b.y, self._forward(b.x.flatten(1).clone())) for b in data.batches(size))
            return
        assert isinstance(data, Samples)
        weight, bias = permutation.undo(self.weights[0] / 255), self.biases[0][:, None]
        for rows, y in zip(data.rows.split(size), data.labels.split(size), strict=True):
            x = data.images.index_select(0, rows).flatten(1).float()
            # Transposed, since MKL is quicker when the longer side of a product is its last.
            yield y, self._forward(x, torch.addmm(bias, weight, x.T).T)

    def _forward(self, x: Tensor, first: Tensor | None = None) -> list[Tensor]:
        """Each layer's input, then the logits. Overwrites the `first` layer's output."""
        values = [x]
        output = torch.addmm(self.biases[0], x, self.matrices[0]) if first is None else first
        for matrix, bias in zip(self.matrices[1:], self.biases[1:], strict=True):
            values.append(output.relu_())
            output = torch.addmm(bias, output, matrix)
        return [*values, output]

    def _errors(self, logits: Tensor, y: Tensor) -> Tensor:
        """Each sample's gradient of cross-entropy with respect to its logits."""
        # Along rows of ten, softmax would not be vectorised.
        return logits.T.softmax(0).T.sub_(self.one_hot.index_select(0, y))

    def _backward(self, delta: Tensor, inputs: list[Tensor]) -> list[Factors]:
        deltas = [delta]
        for weight, a in zip(self.weights[:0:-1], inputs[:0:-1], strict=True):
            deltas.append(deltas[-1].mm(weight).mul_(a.sign()))  # a ≥ 0, so that is ReLU's slope
        return list(zip(deltas[::-1], inputs, strict=True))


def _permutation(data: Source) -> Permutation | None:
    transform = getattr(data, "transform", None)
    return transform if isinstance(transform, Permutation) else None
