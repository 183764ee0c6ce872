"""What a task does to a batch of images. Colour channels share the transform."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from clrepro.data.draws import Indices


class Transform:
    """The identity, and the base of the others."""

    fingerprint = b""

    def __call__(self, images: Tensor) -> Tensor:
        return images


class Permutation(Transform):
    def __init__(self, order: Indices, device: torch.device) -> None:
        self.order = torch.from_numpy(order).to(device, torch.int32)  # gathers faster than int64
        self.undo = self.order.argsort()
        self.fingerprint = order.tobytes()

    def __call__(self, images: Tensor) -> Tensor:
        return images.view(-1, len(self.order)).index_select(1, self.order).view_as(images)

    def of_rows(self, matrix: Tensor, inverse: bool = False) -> Tensor:
        """For a matrix with one row per pixel. Rows move far quicker than single numbers."""
        by_channel = matrix.view(-1, len(self.order), matrix.shape[1])
        return by_channel.index_select(1, self.undo if inverse else self.order).view_as(matrix)


class Rotation(Transform):
    """Anticlockwise about the centre, bilinear, with zero fill."""

    def __init__(self, degrees: int, side: int, device: torch.device) -> None:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        matrix = torch.tensor([[[cos, -sin, 0.0], [sin, cos, 0.0]]], device=device)
        self.grid = functional.affine_grid(matrix, [1, 1, side, side], align_corners=False)
        self.fingerprint = str(degrees).encode()

    def __call__(self, images: Tensor) -> Tensor:
        # As channels of one image, the batch shares one set of interpolation weights.
        stacked = images.view(1, -1, *images.shape[-2:])
        return functional.grid_sample(stacked, self.grid, align_corners=False).view_as(images)
