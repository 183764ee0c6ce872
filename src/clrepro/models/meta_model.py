"""HM's meta-model h_φ, which maps two scalars to the intensity of regularisation α (Eq. 5)."""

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
        flat = Flat(self.network.parameters())
        self.phi = flat.vector
        views = flat.views(self.phi)
        self.layers = list(zip(views[::2], views[1::2], strict=True))

    def __call__(self, interference: Tensor, distance: Tensor) -> Tensor:
        """α, with a graph back to φ."""
        return self._output(self.network(self._inputs(interference, distance)[None])[0, 0])

    def frozen(self, interference: Tensor, distance: Tensor) -> float:
        """The same α without a graph, at a third of the cost."""
        x = self._inputs(interference, distance)
        for weight, bias in self.layers[:-1]:
            x = torch.addmv(bias, weight, x).relu_()
        weight, bias = self.layers[-1]
        return float(self._output(torch.addmv(bias, weight, x)))

    def optimiser(self, name: str, lr: float) -> torch.optim.Optimizer:
        kind = torch.optim.Adam if name == "adam" else torch.optim.SGD
        return kind(self.network.parameters(), lr=lr)

    def state_dict(self) -> dict[str, Any]:
        return {"phi": self.phi}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.phi.copy_(state["phi"])

    def _inputs(self, interference: Tensor, distance: Tensor) -> Tensor:
        inputs = torch.stack([interference, distance])
        return inputs.add_(LOG_FLOOR).log_() if self.log_inputs else inputs

    def _output(self, raw: Tensor) -> Tensor:
        return functional.softplus(raw) if self.softplus else raw
