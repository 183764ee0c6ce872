"""A 3×3 convolution that skips the padding of a 2×2 map, as in the ResNet's last stage.

There five of a kernel's nine taps fall on zeros, which PyTorch's CPU kernels multiply anyway. Each
output pixel sees all four input pixels, so the convolution is one dense layer.
"""

from typing import Any

import torch
from torch import Tensor, nn

from clrepro.models.products import linear

# For each output pixel, the rows and columns of the kernel that fall on the map.
WINDOWS = [(slice(1 - i, 3 - i), slice(1 - j, 3 - j)) for i in range(2) for j in range(2)]


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__(inputs, outputs, 3, stride, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        small = x.shape[2:] == (2, 2) and self.stride == (1, 1)
        # Evaluation stays with PyTorch, because the per-sample Fisher needs `vmap`.
        if small and self.training and x.is_cpu and self.weight.stride(1) == 1:  # channels-last
            last = x.permute(0, 2, 3, 1), self.weight.permute(0, 2, 3, 1)
            return _WithoutPadding.apply(*last).permute(0, 3, 1, 2)
        return super().forward(x)


class _WithoutPadding(torch.autograd.Function):
    """Every tensor has its channels last."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        dense = torch.cat([kernel[:, rows, columns] for rows, columns in WINDOWS]).flatten(1)
        ctx.save_for_backward(x, dense)
        return linear(x.flatten(1), dense).view(len(x), 2, 2, -1)

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor, Tensor]:
        (x, dense), delta = ctx.saved_tensors, delta.flatten(1)
        to_windows = linear(delta.T, x.flatten(1).T).view(4, -1, *x.shape[1:])
        to_kernel = x.new_zeros(to_windows.shape[1], 3, 3, x.shape[3])
        for (rows, columns), to_window in zip(WINDOWS, to_windows, strict=True):
            to_kernel[:, rows, columns].add_(to_window)
        return linear(delta, dense.T).view(x.shape), to_kernel
