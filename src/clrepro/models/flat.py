"""Parameters as views into one vector, so that a method is algebra on that vector."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


class Flat:
    """Owns `vector`. Update it only in place: `.to()` or `deepcopy` on a module break the views."""

    def __init__(self, parameters: Iterable[nn.Parameter], channels_last: bool = False) -> None:
        # The quicker layout: a kernel's input channels, and a matrix's outputs, lie side by side.
        self.channels_last = channels_last
        self.parameters = list(parameters)
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.vector = self.join([parameter.detach() for parameter in self.parameters])
        for parameter, view in zip(self.parameters, self.views(self.vector), strict=True):
            parameter.data = view

    def views(self, vector: Tensor) -> list[Tensor]:
        """One view per parameter."""
        views = []
        for piece, parameter in zip(vector.split(self.sizes), self.parameters, strict=True):
            if parameter.ndim == 4 and self.channels_last:
                outputs, inputs, height, width = parameter.shape
                views.append(piece.view(outputs, height, width, inputs).permute(0, 3, 1, 2))
            elif parameter.ndim == 2 and self.channels_last:
                views.append(piece.view(parameter.shape[::-1]).T)
            else:
                views.append(piece.view_as(parameter))
        return views

    def join(self, pieces: Sequence[Tensor]) -> Tensor:
        """The inverse of `views`."""
        if self.channels_last:
            pieces = [piece.movedim(1, -1) if piece.ndim == 4 else piece for piece in pieces]
            pieces = [piece.T if piece.ndim == 2 else piece for piece in pieces]
        return torch.cat([piece.flatten() for piece in pieces])

    def gradient(self, output: Tensor, to_output: Tensor | None = None) -> Tensor:
        """Of a loss; or of a loss whose gradient with respect to `output` is given."""
        pieces = torch.autograd.grad(output, self.parameters, to_output, materialize_grads=True)
        return self.join(pieces)
