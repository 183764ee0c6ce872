"""NCCL's weight and feature calibration (Eqs. 1-4), for any learner.

A calibrated layer computes (1 + λ)⊙F(x) with the weights θ̃ = tile(ψ)⊙θ. F is affine, so this is
the plain layer with the weights (1 + λ)⊙θ̃ and the bias (1 + λ)⊙b. We load those into the
wrapped learner, which needs no change to its network, and get the rest by the chain rule.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from clrepro.data.samples import Batch, Held, Source
from clrepro.errors import UserError
from clrepro.models.fast.graphs import Graphs, graphed
from clrepro.models.flat import Flat
from clrepro.models.learner import Learner, Loss, Snapshot


@dataclass
class Factor:
    """A calibrator, and the indices of the base parameters that it scales."""

    values: nn.Parameter
    targets: list[int]


class CalibratedLearner(Learner):
    def __init__(
        self, plain: Learner, layers: str, initial_lambda: float, after_norm: bool
    ) -> None:
        self.plain, self.network, self.flat = plain, plain.network, plain.flat
        self.passes = plain.passes
        self.theta = plain.theta.clone()
        self.psi: list[Factor] = []
        self.lam: list[Factor] = []
        index: dict[Tensor, int] = {p: i for i, p in enumerate(self.flat.parameters)}
        for layer, norm in _calibrated_layers(self.network, layers):
            shape = layer.weight.shape
            per_kernel = shape[:2] if isinstance(layer, nn.Conv2d) else shape[:1]  # Eq. 1
            self.psi.append(self._factor(per_kernel, 1.0, [index[layer.weight]]))
            scaled = norm if norm and after_norm and norm.affine else layer
            if not all(parameter.requires_grad for parameter in scaled.parameters()):
                name = next(name for name, m in self.network.named_modules() if m is scaled)
                raise UserError(
                    f"NCCL scales the weight and bias of the layer '{name}', and one is frozen. "
                    "Train both, or freeze the whole layer."
                )
            targets = [index[parameter] for parameter in scaled.parameters()]
            self.lam.append(self._factor(shape[:1], initial_lambda, targets))  # Eq. 3
            if norm and scaled is layer and norm.track_running_stats:  # keep them true
                norm.get_buffer("running_mean").mul_(1 + initial_lambda)
                norm.get_buffer("running_var").mul_((1 + initial_lambda) ** 2)
        self.calibrators = Flat(factor.values for factor in [*self.psi, *self.lam])
        self.phi = self.calibrators.vector
        self.phi_psi, self.phi_lam = self.phi.tensor_split([_size(self.psi)])

    def vectors(self) -> Snapshot:
        return {"theta": self.theta, "calibrators": self.phi}

    def use_graphs(self, graphs: Graphs | None) -> None:
        self.graphs = self.plain.graphs = graphs

    @graphed
    def calibrated_weights(self) -> Tensor:
        """θ̃ = tile(ψ)⊙θ (Eqs. 1-2)."""
        return self._scale(self.theta.clone(), self._tiles(lam=False))

    def logits(self, batch: Batch) -> Tensor:
        return self._loaded().logits(batch)

    def predict(self, batch: Batch) -> Tensor:
        return self._loaded().predict(batch)

    def accuracy(self, data: Source, classes: int | None = None) -> float:
        return self._loaded().accuracy(data, classes)

    def gradient(self, batch: Batch, extra: Loss | None = None) -> Tensor:
        return self._times_tiles(self._loaded().gradient(batch, extra), True)

    def gradients(self, batch: Batch, loss: Loss) -> tuple[Tensor, Tensor]:
        """The gradients of `loss` alone with respect to θ̃ (Eq. 6) and to λ."""
        without_cross_entropy = replace(batch, weight=batch.x.new_zeros(len(batch)))
        g = self._loaded().gradient(without_cross_entropy, loss)
        to_lambda = self._lambda_gradient(g)
        return self._times_tiles(g, False), to_lambda

    @graphed
    def psi_gradient(self, to_calibrated: Tensor) -> Tensor:
        """From a gradient with respect to θ̃ to the one with respect to ψ."""
        return self._gather(to_calibrated * self.theta, self.psi)

    def sampled_fisher(self, memory: Batch, rng: np.random.Generator) -> Tensor:
        """The per-sample Fisher of θ̃, with labels drawn from the softmax of the stored logits."""
        assert memory.stored is not None
        noise = memory.stored.new_tensor(rng.gumbel(size=tuple(memory.stored.shape)))
        relabelled = Held(replace(memory, y=(memory.stored + noise).argmax(1)))
        squares = {target: tile.square() for target, tile in self._tiles(psi=False).items()}
        return self._scale(self._loaded().fisher(relabelled), squares)

    def _tiles(self, psi: bool = True, lam: bool = True) -> dict[int, Tensor]:
        """For each calibrated parameter, ψ·(1 + λ) (Eq. 4), shaped to broadcast over it."""
        tiles: dict[int, Tensor] = {}
        for wanted, factors, offset in ((psi, self.psi, 0), (lam, self.lam, 1)):
            for factor in factors if wanted else []:
                scale = factor.values.data + offset
                for target in factor.targets:
                    spare = self.flat.parameters[target].ndim - scale.ndim
                    tile = scale.view(scale.shape + (1,) * spare)
                    tiles[target] = tiles[target] * tile if target in tiles else tile
        return tiles

    def _loaded(self) -> Learner:
        self._load()
        return self.plain

    @graphed
    def _load(self) -> None:
        self._scale(self.plain.theta.copy_(self.theta), self._tiles())

    @graphed
    def _times_tiles(self, g: Tensor, psi: bool) -> Tensor:
        return self._scale(g, self._tiles(psi))

    @graphed
    def _lambda_gradient(self, g: Tensor) -> Tensor:
        return self._gather(self._scale(g * self.theta, self._tiles(lam=False)), self.lam)

    def _scale(self, vector: Tensor, tiles: dict[int, Tensor]) -> Tensor:
        views = self.flat.views(vector)
        for target, tile in tiles.items():
            views[target].mul_(tile)
        return vector

    def _gather(self, vector: Tensor, factors: list[Factor]) -> Tensor:
        """Sum over the entries that each calibrator is tiled across."""
        views = self.flat.views(vector)
        sums = [
            reduce(torch.add, (views[t].reshape(*f.values.shape, -1).sum(-1) for t in f.targets))
            for f in factors
        ]
        return torch.cat([values.flatten() for values in sums])

    def _factor(self, shape: torch.Size, value: float, targets: list[int]) -> Factor:
        return Factor(nn.Parameter(self.theta.new_full(shape, value)), targets)


def _size(factors: list[Factor]) -> int:
    return sum(factor.values.numel() for factor in factors)


def _calibrated_layers(
    network: nn.Module, rule: str
) -> list[tuple[nn.Linear | nn.Conv2d, nn.Module | None]]:
    """Layers to calibrate (reading N12), each with the BatchNorm declared next after it."""
    modules = list(network.modules())
    pairs = [
        (layer, following if isinstance(following, nn.BatchNorm1d | nn.BatchNorm2d) else None)
        for layer, following in zip(modules, [*modules[1:], None], strict=True)
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and isinstance(layer.weight, nn.Parameter)  # not computed, as by weight_norm
        and layer.weight.requires_grad
    ]
    if not pairs:
        raise UserError("NCCL calibrates nn.Linear and nn.Conv2d layers. Give the model one.")
    convolutions = [pair for pair in pairs if isinstance(pair[0], nn.Conv2d)]
    if rule == "all" or not convolutions:
        return list(pairs)
    if rule == "blocks":  # neither the stem nor the 1×1 shortcuts
        return [pair for pair in convolutions[1:] if pair[0].weight.shape[-1] > 1]
    return list(convolutions)
