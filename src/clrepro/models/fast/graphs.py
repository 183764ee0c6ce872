"""CUDA graphs. A step of a small ResNet is hundreds of kernels, each quicker than its launch."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from clrepro.models.flat import Flat

PLAIN_CALLS = 8  # before a capture: libraries set themselves up, and passing sizes cost no graph


class Graphs:
    """Replays the kernels of functions that read only their arguments and tensors that stay put.

    Python's side of a function does not run again. The current stream must not be the default one.
    """

    def __init__(self) -> None:
        self.calls: Counter[Any] = Counter()
        self.captured: dict[Any, tuple[torch.cuda.CUDAGraph, list[Any], Tensor | None]] = {}
        self.pool: Any = None  # shared, since each result is copied out before the next replay
        self.inside = False
        self.awaiting_backward: list[Tensor] = []

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.inside:
            return function(*arguments)
        key = function, *(a.shape if isinstance(a, Tensor) else a for a in arguments)
        self.calls[key] += 1
        if self.calls[key] <= PLAIN_CALLS:
            return self._whole(function, *arguments)
        if key not in self.captured:
            self.captured[key] = self._capture(function, *arguments)
        graph, inputs, result = self.captured[key]
        for fixed, given in zip(inputs, arguments, strict=True):
            if isinstance(fixed, Tensor):
                fixed.copy_(given)
        graph.replay()
        return None if result is None else result.clone()

    def gradient(
        self,
        flat: Flat,
        loss: Callable[[Tensor], Tensor],
        forward: Callable[..., Tensor],
        *inputs: Tensor,
    ) -> Tensor:
        """One graph forward and one backward. The loss between them runs as it is written."""
        logits = self.call(self._forward, flat, forward, *inputs).requires_grad_()
        return self.call(self._backward, flat, *torch.autograd.grad(loss(logits), logits))

    def _forward(self, _: Flat, forward: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Takes the `Flat` so that each backward graph has a forward one of its own."""
        self.awaiting_backward.append(forward(*inputs))
        return self.awaiting_backward[-1].detach()

    def _backward(self, flat: Flat, to_logits: Tensor) -> Tensor:
        return flat.gradient(self.awaiting_backward.pop(), to_logits)

    def _whole(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.inside = True
        try:
            return function(*arguments)
        finally:
            self.inside = False

    def _capture(self, function: Callable[..., Any], *arguments: Any) -> Any:
        inputs = [a.clone() if isinstance(a, Tensor) else a for a in arguments]
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.pool)
        try:
            result = self._whole(function, *inputs)
        finally:
            graph.capture_end()
        self.pool = graph.pool()
        return graph, inputs, result


def graphed(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of a learner, which may have `graphs`."""

    @wraps(method)
    def call(self: Any, *arguments: Any) -> Any:
        if self.graphs:
            return self.graphs.call(method, self, *arguments)
        return method(self, *arguments)

    return call
