"""HM's meta-model h_φ, which maps two scalars to the intensity of regularisation α (Eq. 5).

It sees one sample at a time, so autograd would cost more than the main network's own step.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from clrepro.models.flat import Flat
from clrepro.models.networks import MLP

WIDTH = 30
LOG_FLOOR = 1e-12


class MetaModel:
    def __init__(self, depth: int, log_inputs: bool, softplus: bool, device: torch.device) -> None:
        self.network = MLP(2, WIDTH, depth, 1).to(device)
        self.log_inputs, self.softplus = log_inputs, softplus  # reading H5
        self.flat = Flat(self.network.parameters())
        self.phi = self.flat.vector
        self.layers = self._layers(self.phi)
        self.phi.grad = torch.zeros_like(self.phi)
        self.gradients = self._layers(self.phi.grad)

    def __call__(self, interference: Tensor, distance: Tensor) -> float:
        x = torch.stack([interference, distance])
        self.inputs = [x.add_(LOG_FLOOR).log_() if self.log_inputs else x]
        for weight, bias in self.layers[:-1]:
            self.inputs.append(torch.addmv(bias, weight, self.inputs[-1]).relu_())
        weight, bias = self.layers[-1]
        self.raw = torch.addmv(bias, weight, self.inputs[-1])
        return float(functional.softplus(self.raw) if self.softplus else self.raw)

    def backward(self, slope: Tensor) -> None:
        """Set `phi.grad`, given the loss's derivative with respect to the latest α."""
        delta = slope * self.raw.sigmoid() if self.softplus else slope.view(1)
        for layer in reversed(range(len(self.layers))):
            to_weight, to_bias = self.gradients[layer]
            torch.outer(delta, self.inputs[layer], out=to_weight)
            to_bias.copy_(delta)
            delta = (delta @ self.layers[layer][0]).mul_(self.inputs[layer].sign())

    def optimiser(self, name: str, lr: float) -> torch.optim.Optimizer:
        return (torch.optim.Adam if name == "adam" else torch.optim.SGD)([self.phi], lr=lr)

    def state_dict(self) -> dict[str, Any]:
        return {"phi": self.phi}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.phi.copy_(state["phi"])

    def _layers(self, vector: Tensor) -> list[tuple[Tensor, Tensor]]:
        views = self.flat.views(vector)
        return list(zip(views[::2], views[1::2], strict=True))
