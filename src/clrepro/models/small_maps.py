"""Convolutions of small maps as matrix products, which beat PyTorch's CPU kernels there.

Below `Convolution`, every tensor has its channels last: (samples, rows, columns, channels).
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from clrepro.models import products
from clrepro.models.products import product

# For each output pixel of a 2×2 map, the rows and columns of the kernel that fall on the map.
WINDOWS = [(slice(1 - i, 3 - i), slice(1 - j, 3 - j)) for i in range(2) for j in range(2)]
LARGEST_FOR_PATCHES = 8  # side of a map; beyond it, copying the patches costs what it saves
FEWEST_FOR_WINOGRAD = 20  # samples; with fewer, transforming the kernel costs what it saves
POINTS = (0, 1, -1, 2, -2)  # at which Winograd's F(4, 3) evaluates polynomials, with infinity


class Convolution(nn.Conv2d):
    """3×3 or 1×1, padded to keep the map's size, with no bias."""

    def __init__(self, inputs: int, outputs: int, stride: int, side: int = 3) -> None:
        super().__init__(inputs, outputs, side, stride, side // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        channels_last = self.weight.stride(1) == 1 and x.stride(1) == 1
        # Evaluation stays with PyTorch, because the per-sample Fisher needs `vmap`.
        if self.training and x.is_cpu and channels_last:
            last = x.permute(0, 2, 3, 1), self.weight.permute(0, 2, 3, 1)
            if (y := _as_product(*last, self.stride[0])) is not None:
                return y.permute(0, 3, 1, 2)
        if self.kernel_size == (1, 1):
            # Not by the layer's own stride: oneDNN's strided 1×1 kernel crashes on few channels.
            # Nor by a slice, whose gradient is not channels-last.
            return functional.conv2d(functional.avg_pool2d(x, 1, self.stride[0]), self.weight)
        return super().forward(x)


def _as_product(x: Tensor, kernel: Tensor, stride: int) -> Tensor | None:
    size, pointwise = x.shape[1:3], kernel.shape[1] == 1
    if size == (2, 2) and stride == 1 and not pointwise:
        return _WithoutPadding.apply(x, kernel)
    if products.USE_ONEDNN:  # the rest go through autograd, and so through MKL
        return None
    if pointwise:
        return functional.linear(x[:, ::stride, ::stride], kernel.flatten(1))
    if stride > 1 and max(size) <= LARGEST_FOR_PATCHES:
        return _by_patches(x, kernel, stride)
    if stride == 1 and size == (4, 4) and len(x) >= FEWEST_FOR_WINOGRAD:
        return _winograd(x, kernel)
    return None


class _WithoutPadding(torch.autograd.Function):
    """On a 2×2 map, five of nine taps fall on zeros, and the other four make one dense layer."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        dense = torch.cat([kernel[:, rows, columns] for rows, columns in WINDOWS]).flatten(1)
        ctx.save_for_backward(x, dense)
        return product(x.flatten(1), dense.T).view(len(x), 2, 2, -1)

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor, Tensor]:
        (x, dense), delta = ctx.saved_tensors, delta.flatten(1)
        to_windows = product(delta.T, x.flatten(1)).view(4, -1, *x.shape[1:])
        to_kernel = x.new_zeros(to_windows.shape[1], 3, 3, x.shape[3])
        for (rows, columns), to_window in zip(WINDOWS, to_windows, strict=True):
            to_kernel[:, rows, columns].add_(to_window)
        return product(delta, dense).view(x.shape), to_kernel


def _by_patches(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    pixels = functional.pad(x.flatten(0, 2), (0, 0, 1, 0))  # pixel 0 is the padding
    taps = _taps(x.shape[:3], stride)
    patches = pixels.index_select(0, taps.flatten()).view(*taps.shape[:3], -1)
    return functional.linear(patches, kernel.flatten(1))


@cache
def _taps(shape: torch.Size, stride: int) -> Tensor:
    """For each output pixel, the numbers of its 3×3 input pixels."""
    numbers = functional.pad(torch.arange(1, shape.numel() + 1).view(shape), (1, 1, 1, 1))
    return numbers.unfold(1, 3, stride).unfold(2, 3, stride).contiguous()


def _winograd(x: Tensor, kernel: Tensor) -> Tensor:
    """A padded 4×4 map is one tile of F(4×4, 3×3): 36 products for 144 (Lavin and Gray, 2016)."""

    def spread(transform: Tensor, maps: Tensor) -> Tensor:
        pixels_first = maps.flatten(1, 2).transpose(0, 1).flatten(1)
        return (transform @ pixels_first).view(len(transform), len(maps), -1)

    of_input, of_kernel, to_output = _winograd_transforms(x.dtype)
    values = spread(of_input, x) @ spread(of_kernel, kernel).mT
    return (to_output @ values.flatten(1)).view(4, 4, len(x), -1).permute(2, 0, 1, 3).contiguous()


@cache
def _winograd_transforms(dtype: torch.dtype) -> list[Tensor]:
    def evaluation(terms: int) -> Tensor:
        finite = torch.linalg.vander(torch.tensor(POINTS).double(), N=terms)
        return torch.cat([finite, torch.eye(terms)[-1:]])

    along_a_row = evaluation(6).inverse().T[:, 1:-1], evaluation(3), evaluation(4).T
    return [torch.kron(m.contiguous(), m.contiguous()).to(dtype) for m in along_a_row]
