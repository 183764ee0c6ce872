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
        self.fingerprint = order.tobytes()

    def __call__(self, images: Tensor) -> Tensor:
        return images.view(-1, len(self.order)).index_select(1, self.order).view_as(images)

    def undo(self, images: Tensor) -> Tensor:
        flat = images.reshape(-1, len(self.order))
        return flat.index_select(1, self.order.argsort()).view(images.shape)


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


class Standardised(Transform):
    """Another transform, then each channel to mean 0 and SD 1 over the training images."""

    def __init__(self, first: Transform, mean: Tensor, sd: Tensor) -> None:
        self.first, self.fingerprint, self.mean, self.sd = first, first.fingerprint, mean, sd

    def __call__(self, images: Tensor) -> Tensor:
        return (self.first(images) - self.mean) / self.sd


def crop_and_flip(images: Tensor, padding: int) -> Tensor:
    """Shift each image by up to `padding` pixels, with zero fill, and mirror it half the time."""
    count, _, height, width = images.shape
    shifts = torch.randint(2 * padding + 1, (2, count, 1))  # on the CPU, so that devices agree
    rows, columns = shifts[0] + torch.arange(height), shifts[1] + torch.arange(width)
    columns = columns.flip(1).where(torch.rand(count, 1) < 0.5, columns)
    rows, columns = (part.to(images.device, non_blocking=True) for part in (rows, columns))
    pixels = (rows[:, :, None] * (width + 2 * padding) + columns[:, None]).view(count, 1, -1)
    pixels = pixels.expand(-1, images.shape[1], -1)
    return functional.pad(images, [padding] * 4).flatten(2).gather(2, pixels).view(images.shape)
