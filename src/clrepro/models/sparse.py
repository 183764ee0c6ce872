"""A constant matrix of mostly zeros, such as MNIST's pixels, as a product's left factor."""

from functools import cached_property

from torch import Tensor
from torch.nn import functional

DENSEST = 0.3  # beyond this share of non-zeros, a dense product is as quick


class Sparse:
    """Through `embedding_bag`, which on the CPU is twice as quick as `torch.sparse`."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix
        rows, columns = matrix.nonzero(as_tuple=True)
        counts = rows.bincount(minlength=len(matrix))
        self.columns, self.starts = columns.int(), (counts.cumsum(0) - counts).int()
        self.values = matrix[rows, columns]

    @cached_property
    def T(self) -> "Sparse":
        return Sparse(self.matrix.T)

    def __matmul__(self, other: Tensor) -> Tensor:
        bags = self.columns, other.contiguous(), self.starts
        return functional.embedding_bag(*bags, mode="sum", per_sample_weights=self.values)


def sparse_if_quicker(matrix: Tensor) -> Tensor | Sparse:
    quicker = matrix.is_cpu and matrix.count_nonzero() < DENSEST * matrix.numel()
    return Sparse(matrix) if quicker else matrix
