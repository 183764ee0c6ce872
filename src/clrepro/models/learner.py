"""What a method sees of a network: `theta`, `gradient(batch)` and `fisher(data)`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional

from clrepro.data.samples import Batch, Samples, Source
from clrepro.models.flat import Flat

Snapshot = dict[str, Tensor]
Loss = Callable[[Tensor], Tensor]  # of the logits

EVALUATION_BATCH = 100
STATISTICS_BATCH = 250
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
FISHER_FLOATS = 2**24  # per-sample gradients held at once


class Learner:
    """Any feed-forward `nn.Module`, through autograd.

    With `head_size`, outputs are grouped into one head per task, and each sample gets its own.
    """

    def __init__(
        self, network: nn.Module, head_size: int | None = None, channels_last: bool = True
    ) -> None:
        self.network, self.head_size = network, head_size
        self.flat = Flat(self.base_parameters(), channels_last)
        self.theta = self.flat.vector
        self.passes: Counter[str] = Counter()  # samples sent forward and backward in training

    def base_parameters(self) -> Iterator[nn.Parameter]:
        return (parameter for parameter in self.network.parameters() if parameter.requires_grad)

    def logits(self, batch: Batch) -> Tensor:
        return self._own_head(self.network(batch.x), batch.task)

    def predict(self, batch: Batch) -> Tensor:
        """Logits in evaluation mode."""
        self.count(len(batch), backward=False)
        with self.evaluating(), torch.no_grad():
            return self.logits(batch)

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        """∇θ of the batch's cross-entropy, plus `extra`. BatchNorm statistics move."""
        return self.flat.gradient(self._loss(batch, extra))

    def fisher(self, data: Source, batch_size: int | None = None) -> Tensor:
        """The mean of squared per-sample gradients at the true labels, in evaluation mode."""
        names = {parameter: name for name, parameter in self.network.named_parameters()}
        weights = {names[parameter]: parameter.detach() for parameter in self.flat.parameters}

        def loss(weights: Snapshot, x: Tensor, y: Tensor, task: Tensor) -> Tensor:
            outputs = functional_call(self.network, weights, x[None])
            return functional.cross_entropy(self._own_head(outputs, task[None]), y[None])

        total = torch.zeros_like(self.theta)
        with self.evaluating():
            for batch in data.batches(batch_size or max(1, FISHER_FLOATS // len(total))):
                each = vmap(grad(loss), (None, 0, 0, 0))(weights, batch.x, batch.y, batch.task)
                total += self.flat.join([g.square().sum(0) for g in each.values()])
        self.count(len(data))
        return total / len(data)

    def accuracy(self, data: Samples) -> float:
        with self.evaluating(), torch.no_grad():
            hits = [self.logits(b).argmax(1) == b.y for b in data.batches(EVALUATION_BATCH)]
        return int(torch.cat(hits).sum()) / len(data)

    def recompute_statistics(self, held: Batch) -> None:
        """Replace BatchNorm's running statistics by those of these samples."""
        norms = [m for m in self.network.modules() if isinstance(m, NORMS)]
        if not norms or len(held) < 2:
            return
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # a plain mean over the passes
        passes = math.ceil(len(held) / STATISTICS_BATCH)
        with torch.no_grad():
            for first in range(passes):  # strided, so that each pass sees every task
                self.logits(held[first::passes])
        self.count(len(held), backward=False)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum

    def descend(self, gradient: Tensor, lr: float) -> None:
        self.theta.sub_(gradient, alpha=lr)

    def step(self, batch: Batch, lr: float, extra: Loss | None = None) -> None:
        """One step of SGD, for methods that need not see the gradient."""
        self.flat.descend(self._loss(batch, extra), lr)

    def count(self, samples: int, backward: bool = True) -> None:
        self.passes["forward"] += samples
        self.passes["backward"] += samples * backward

    def vectors(self) -> Snapshot:
        """Every trained vector, by name."""
        return {"theta": self.theta}

    def state(self) -> Snapshot:
        """The live vectors and buffers, such as BatchNorm statistics."""
        return self.vectors() | dict(self.network.named_buffers())

    def snapshot(self) -> Snapshot:
        return {name: value.clone() for name, value in self.state().items()}

    def restore(self, snapshot: Snapshot) -> None:
        state = self.state()
        for name, value in snapshot.items():
            state[name].copy_(value)

    @contextmanager
    def temporarily(self, snapshot: Snapshot | None = None) -> Iterator[None]:
        """Take on `snapshot`, if any, and undo all changes afterwards."""
        before = self.snapshot()
        try:
            self.restore(snapshot or {})
            yield
        finally:
            self.restore(before)

    @contextmanager
    def keeping_statistics(self) -> Iterator[None]:
        """Undo the block's changes to buffers."""
        before = {name: buffer.clone() for name, buffer in self.network.named_buffers()}
        yield
        self.restore(before)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode, after which each layer returns to its own mode."""
        training = [module for module in self.network.modules() if module.training]
        self.network.eval()
        try:
            yield
        finally:
            for module in training:
                module.training = True

    def _loss(self, batch: Batch, extra: Loss | None) -> Tensor:
        self.count(len(batch))
        logits = self.logits(batch)
        loss = cross_entropy(logits, batch)
        return loss + extra(logits) if extra else loss

    def _own_head(self, outputs: Tensor, task: Tensor) -> Tensor:
        if self.head_size is None:
            return outputs
        offsets = torch.arange(self.head_size, device=task.device)
        return outputs.gather(1, task[:, None] * self.head_size + offsets)


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    if batch.weight is None:
        return functional.cross_entropy(logits, batch.y)
    return functional.cross_entropy(logits, batch.y, reduction="none") @ batch.weight


def logit_gradient(loss: Loss, logits: Tensor) -> Tensor:
    leaf = logits.detach().requires_grad_()
    return torch.autograd.grad(loss(leaf), leaf)[0]
