"""Matrix products outside autograd, by the quicker of PyTorch's two CPU libraries.

`torch.mm` calls MKL, which leaves AVX-512 unused on AMD's CPUs. From Zen 5 on, that makes oneDNN
up to twice as quick. Zen 4 has AVX-512 at half width, and gains nothing.
"""

import torch
from torch import Tensor

from clrepro.processor import is_zen5_or_later

HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
USE_ONEDNN = HAS_ONEDNN and is_zen5_or_later()
SMALLEST = 1_500_000  # multiplications; below this, oneDNN's cost per call outweighs its gain


def product(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """x·matrix + bias."""
    if USE_ONEDNN and _worth_onednn(x, matrix):
        return torch.ops.mkldnn._linear_pointwise.default(x, matrix.T, bias, "none", [], "")
    return x.mm(matrix) if bias is None else torch.addmm(bias, x, matrix)


def add_product(total: Tensor, x: Tensor, matrix: Tensor, alpha: float = 1) -> None:
    """total += alpha·x·matrix."""
    if USE_ONEDNN and _worth_onednn(x, matrix):
        total.add_(product(x, matrix), alpha=alpha)
    else:
        total.addmm_(x, matrix, alpha=alpha)


def _worth_onednn(x: Tensor, matrix: Tensor) -> bool:
    if x.numel() * matrix.shape[1] < SMALLEST or not x.is_cpu or x.dtype != torch.float32:
        return False
    return x.is_contiguous() or x.numel() < matrix.numel()  # oneDNN copies a transposed x
