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
        vector = pieces[0].new_empty(sum(self.sizes))
        for view, piece in zip(self.views(vector), pieces, strict=True):
            view.copy_(piece)
        return vector

    def gradient(self, loss: Tensor) -> Tensor:
        return self.join(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
