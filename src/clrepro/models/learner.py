"""What a method sees of a network: `theta`, `gradient(batch)`, and the one step, `descend`."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional

from clrepro.data.samples import Batch, Source
from clrepro.errors import UserError
from clrepro.models.fast.graphs import Graphs
from clrepro.models.flat import Flat
from clrepro.settings.common import CommonSettings

Snapshot = dict[str, Tensor]
Loss = Callable[[Tensor], Tensor]  # of the logits

EVALUATION_BATCH = 100
STATISTICS_BATCH = 250
FISHER_FLOATS = 2**24  # per-sample gradients held at once
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)

log = logging.getLogger(__name__)


class Learner:
    """Any feed-forward `nn.Module`, through autograd.

    With `head_size`, outputs are grouped into one head per task, and each sample gets its own.
    """

    optimizer: torch.optim.Optimizer | None = None  # None is plain SGD
    augment: Callable[[Tensor], Tensor] | None = None
    graphs: Graphs | None = None

    def __init__(
        self, network: nn.Module, head_size: int | None = None, channels_last: bool = True
    ) -> None:
        self.network, self.head_size = network, head_size
        self.flat = Flat(self.base_parameters(), channels_last)
        self.theta = self.flat.vector
        self.passes: Counter[str] = Counter()  # samples sent forward and backward in training
        self._watching = bool(head_size)
        if head_size:
            network.register_forward_pre_hook(lambda module, _: self._warn_of_all_heads(module))

    def base_parameters(self) -> Iterator[nn.Parameter]:
        return (parameter for parameter in self.network.parameters() if parameter.requires_grad)

    def logits(self, batch: Batch) -> Tensor:
        """The outputs that `batch.y` indexes. Under autograd the batch is counted and augmented."""
        if torch.is_grad_enabled():
            return self._own_logits(self._training_images(batch), batch.task)
        if self.graphs and not self.network.training:
            return self.graphs.call(self._own_logits, batch.x, batch.task)
        return self._own_logits(batch.x, batch.task)

    def outputs(self, x: Tensor, task: Tensor) -> Tensor:
        return main_output(self.network(x))

    def predict(self, batch: Batch) -> Tensor:
        """Logits in evaluation mode."""
        self.count(len(batch), backward=False)
        with self.evaluating(), torch.no_grad():
            return self.logits(batch)

    def differentiate(self, loss: Tensor) -> Tensor:
        """∇θ of any loss made of `logits`."""
        return self.flat.gradient(loss)

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        """∇θ of the batch's cross-entropy, plus `extra`. BatchNorm statistics move."""
        return self._gradient_to(self.flat, batch, extra)

    def use_graphs(self, graphs: Graphs | None) -> None:
        self.graphs = graphs

    def use_optimizer(self, s: CommonSettings) -> None:
        if s.optimizer == "adam":
            self.optimizer = torch.optim.Adam([self.theta], weight_decay=s.weight_decay)
        elif not s.plain_sgd:
            self.optimizer = torch.optim.SGD([self.theta], s.lr, s.momentum, 0, s.weight_decay)

    def descend(self, g: Tensor, lr: float) -> None:
        """Apply a method's direction to θ."""
        if self.optimizer is None:
            self.theta.sub_(g, alpha=lr)
        else:
            self.theta.grad, self.optimizer.param_groups[0]["lr"] = g, lr
            self.optimizer.step()
            self.theta.grad = None

    def step(self, batch: Batch, lr: float, extra: Loss | None = None) -> None:
        """For methods that need not see the gradient."""
        self.descend(self.gradient(batch, extra), lr)

    def fisher(self, data: Source, batch_size: int | None = None) -> Tensor:
        """The mean of squared per-sample gradients at the true labels, in evaluation mode."""
        for name, layer in self.network.named_modules():
            if isinstance(layer, nn.BatchNorm1d) and not layer.track_running_stats:
                raise UserError(
                    f"the Fisher takes one sample at a time, which the layer '{name}' cannot "
                    "normalise. Give it track_running_stats=True."
                )
        names = {parameter: name for name, parameter in self.network.named_parameters()}
        weights = {names[parameter]: parameter.detach() for parameter in self.flat.parameters}

        def loss(weights: Snapshot, x: Tensor, y: Tensor, task: Tensor) -> Tensor:
            outputs = main_output(functional_call(self.network, weights, x[None]))
            return functional.cross_entropy(self._own_head(outputs, task[None]), y[None])

        total = torch.zeros_like(self.theta)
        with self.evaluating():
            for batch in data.batches(batch_size or max(1, FISHER_FLOATS // len(total))):
                each = vmap(grad(loss), (None, 0, 0, 0))(weights, batch.x, batch.y, batch.task)
                total += self.flat.join([g.square().sum(0) for g in each.values()])
        self.count(len(data))
        return total / len(data)

    def accuracy(self, data: Source, classes: int | None = None) -> float:
        """With `classes`, the prediction is among that many first outputs."""
        with self.evaluating(), torch.no_grad():
            batches = data.batches(EVALUATION_BATCH)
            hits = [self.logits(b)[:, :classes].argmax(1) == b.y for b in batches]
        return int(torch.cat(hits).sum()) / len(data)

    def recompute_statistics(self, held: Batch) -> None:
        """Replace BatchNorm's running statistics by those of these samples."""
        norms = [m for m in self.network.modules() if isinstance(m, NORMS) and m.training]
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

    def restart(self, snapshot: Snapshot | None = None) -> None:
        """Begin another model, from `snapshot` or from this one's weights."""
        self.restore(snapshot or {})
        if self.optimizer:
            self.optimizer.state.clear()

    @contextmanager
    def temporarily(self, snapshot: Snapshot | None = None) -> Iterator[None]:
        """Take on `snapshot`, if any, and undo all changes afterwards. Steps are plain SGD."""
        before, optimizer, self.optimizer = self.snapshot(), self.optimizer, None
        try:
            self.restore(snapshot or {})
            yield
        finally:
            self.restore(before)
            self.optimizer = optimizer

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

    def _gradient_to(self, flat: Flat, batch: Batch, extra: Loss | None = None) -> Tensor:
        def loss(logits: Tensor) -> Tensor:
            own = cross_entropy(logits, batch)
            return own + extra(logits) if extra else own

        if self.graphs and self.network.training:
            x = self._training_images(batch)
            return self.graphs.gradient(flat, loss, self._own_logits, x, batch.task)
        return flat.gradient(loss(self.logits(batch)))

    def _training_images(self, batch: Batch) -> Tensor:
        self.count(len(batch))
        return self.augment(batch.x) if self.augment and self.network.training else batch.x

    def _own_logits(self, x: Tensor, task: Tensor) -> Tensor:
        watching, self._watching = self._watching, False
        outputs = self.outputs(x, task)
        self._watching = watching
        return self._own_head(outputs, task)

    def _own_head(self, outputs: Tensor, task: Tensor) -> Tensor:
        if self.head_size is None:
            return outputs
        offsets = torch.arange(self.head_size, device=task.device)
        return outputs.gather(1, task[:, None] * self.head_size + offsets)

    def _warn_of_all_heads(self, module: nn.Module) -> None:
        if (
            self._watching
            and module is self.network
            and module.training
            and torch.is_grad_enabled()
        ):
            self._watching = False
            log.warning(
                "model.network(x) gives every task's outputs, but batch.y counts within a task. "
                "For a loss, use model.logits(batch)."
            )


def main_output(outputs: Any) -> Tensor:
    """Networks with auxiliary heads, such as GoogLeNet, give their logits first."""
    return outputs[0] if isinstance(outputs, tuple | list) else outputs


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    if batch.weight is None:
        return functional.cross_entropy(logits, batch.y)
    return functional.cross_entropy(logits, batch.y, reduction="none") @ batch.weight
