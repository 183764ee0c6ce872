"""Matrix products outside autograd, by the quicker of PyTorch's two CPU libraries.

`torch.mm` calls MKL, which leaves AVX-512 unused on AMD's CPUs. There oneDNN is twice as quick.
"""

import torch
from torch import Tensor
from torch.nn import functional

from clrepro.processor import processor

HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
USE_ONEDNN = (
    HAS_ONEDNN and "AMD" in processor() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
SMALLEST = 1_500_000  # multiplications; below this, oneDNN's cost per call outweighs its gain


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x·weightᵀ + bias."""
    if _worth_onednn(x, weight):
        return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return functional.linear(x, weight, bias)


def add_linear(total: Tensor, x: Tensor, weight: Tensor, alpha: float = 1) -> None:
    """total += alpha·x·weightᵀ."""
    if _worth_onednn(x, weight):
        total.add_(linear(x, weight), alpha=alpha)
    else:
        total.addmm_(x, weight.T, alpha=alpha)


def _worth_onednn(x: Tensor, weight: Tensor) -> bool:
    large = USE_ONEDNN and x.numel() * weight.shape[0] >= SMALLEST
    return large and x.is_cpu and x.dtype == torch.float32
