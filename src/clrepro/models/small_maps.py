"""A 3×3 convolution that skips the padding when its output is 2×2, as in the ResNet's last stage.

There up to five of a kernel's nine taps fall on zeros, which PyTorch's CPU kernels multiply anyway.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__(inputs, outputs, 3, stride, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        small = x.shape[2] == x.shape[3] == 2 * self.stride[0]
        # Evaluation stays with PyTorch, because the per-sample Fisher needs `vmap`.
        if small and self.training and x.is_cpu and self.weight.stride(1) == 1:  # channels-last
            return _WithoutPadding.apply(x, self.weight)
        return super().forward(x)


class _WithoutPadding(torch.autograd.Function):
    """y += x·wᵀ for each term, on matrices that are views of channels-last tensors."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        xs, ws = _as_matrix(x), _as_matrix(weight)
        ys = xs.new_zeros(len(x), 4 * len(weight))
        for inputs, taps, pixel in _terms(x.shape[2], *weight.shape[:2]):
            ys[:, pixel].addmm_(xs[:, inputs], ws[:, taps].T)
        return _as_maps(ys, 2)

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        xs, ws, to_ys = _as_matrix(x), _as_matrix(weight), _as_matrix(delta)
        to_xs, to_ws = torch.zeros_like(xs), torch.zeros_like(ws)
        for inputs, taps, pixel in _terms(x.shape[2], *weight.shape[:2]):
            to_xs[:, inputs].addmm_(to_ys[:, pixel], ws[:, taps])
            to_ws[:, taps].addmm_(to_ys[:, pixel].T, xs[:, inputs])
        return _as_maps(to_xs, x.shape[2]), _as_maps(to_ws, 3)


def _terms(side: int, outputs: int, inputs: int) -> Iterator[tuple[slice, slice, slice]]:
    """For each output pixel and kernel row: the columns of x, of the kernel and of y that meet."""
    for i, j, tap_row in product(range(2), range(2), range(3)):
        row, left = i * side // 2 + tap_row - 1, j * side // 2 - 1
        if 0 <= row < side:
            first, count = max(left, 0), min(left + 3, side) - max(left, 0)
            yield (
                _columns(row * side + first, count, inputs),
                _columns(tap_row * 3 + first - left, count, inputs),
                _columns(i * 2 + j, 1, outputs),
            )


def _columns(first_pixel: int, pixels: int, channels: int) -> slice:
    return slice(first_pixel * channels, (first_pixel + pixels) * channels)


def _as_matrix(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1)


def _as_maps(matrix: Tensor, side: int) -> Tensor:
    return matrix.unflatten(1, (side, side, -1)).permute(0, 3, 1, 2)
