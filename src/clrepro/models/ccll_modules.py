"""CCLL's spatial and channel calibration modules, which follow each convolution of a ResNet."""

import torch
from torch import Tensor, nn


class Calibration(nn.Module):
    """v = BN(h + D(h)), with D depthwise; then v⊙sigmoid(BN(w⊙mean(v)))."""

    def __init__(self, norm: nn.BatchNorm2d, initial_gate: float = 1.0) -> None:
        super().__init__()
        channels = norm.num_features
        self.spatial = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.norm = norm
        self.channel_weight = nn.Parameter(torch.ones(channels))
        self.channel_norm = nn.BatchNorm1d(channels)
        nn.init.constant_(self.channel_norm.weight, initial_gate)

    def forward(self, h: Tensor) -> Tensor:
        v = self.norm(h + self.spatial(h))
        gate = self.channel_norm(self.channel_weight * v.mean((2, 3))).sigmoid()
        return v * gate[:, :, None, None]


def with_calibration(network: nn.Module, initial_gate: float) -> nn.Module:
    """Every convolution is followed by a BatchNorm, whose place the modules take."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.BatchNorm2d):
                setattr(parent, name, Calibration(child, initial_gate))
    return network


def is_task_specific(network: nn.Module, parameter: nn.Parameter) -> bool:
    """True for the modules, BatchNorm and the head; false for the base convolutions."""
    owners = (m for m in network.modules() if isinstance(m, Calibration | nn.Linear))
    return any(parameter is own for owner in owners for own in owner.parameters())
