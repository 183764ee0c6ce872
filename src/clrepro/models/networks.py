"""HM's MLP and CNN, and the choice of a backbone from settings."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from clrepro import plugins
from clrepro.errors import UserError
from clrepro.models.learner import main_output
from clrepro.models.resnet import ResNet18
from clrepro.settings.common import CommonSettings


class MLP(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        sizes = [inputs, *[width] * depth, outputs]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.apply(_glorot)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, head = self.layers
        x = x.flatten(1)
        for layer in hidden:
            x = layer(x).relu()
        return head(x)


def cnn(channels: int, side: int, outputs: int) -> nn.Module:
    """Our reading of the "6 layers CNN" of HM's Fig. 3c."""
    side = ((side - 2) // 2 - 2) // 2 - 2
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 3), nn.MaxPool2d(2), nn.ReLU()),  # pool first: fewer ReLUs
        *(nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(64 * side * side, outputs)),
    ).apply(_glorot)


def backbone(s: CommonSettings, shape: tuple[int, int, int], outputs: int) -> nn.Module:
    """A randomly initialised network; the caller loads pretrained weights."""
    channels, height, width = shape
    if s.model == "mlp":
        network: nn.Module = MLP(channels * height * width, s.width, s.depth, outputs)
    elif s.model == "cnn":
        network = cnn(channels, width, outputs)
    elif s.model in ("resnet", "pretrained"):
        imagenet = s.model == "pretrained"
        network = ResNet18(channels, 64 if imagenet else s.width, outputs, imagenet)
    else:
        network = _own(plugins.found("models")[s.model], shape, outputs)
    return network.apply(_as_paddle) if s.init == "paddle" else network


def _own(file: Path, shape: tuple[int, int, int], outputs: int) -> nn.Module:
    """A user's network, after a trial pass, which also gives lazy layers their weights."""
    if not hasattr(module := plugins.load(file)[1], "network"):
        raise UserError(f"{file} lacks `def network(shape, outputs)`. Add it.")
    entered = ["network()"]
    try:
        network = module.network(shape, outputs)
        modes = {layer: layer.training for layer in network.modules()}
        hooks = [
            layer.register_forward_pre_hook(lambda *_, at=name: entered.append(f"layer '{at}'"))
            for name, layer in list(network.named_modules())[1:]
        ]
        with torch.no_grad():
            found = tuple(main_output(network.eval()(torch.zeros(2, *shape))).shape)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(
            f"{file} fails in or after {entered[-1]} on {shape} images: {cause}"
        ) from None
    if len(found) != 2 or found[1] < outputs:
        raise UserError(
            f"{file} gives outputs of shape {found} for 2 images. Make it (2, {outputs})."
        )
    for hook in hooks:
        hook.remove()
    for layer, training in modes.items():
        layer.training = training
    return network


def _as_paddle(layer: nn.Module) -> None:
    """PaddlePaddle's defaults. A convolution starts √6 times as large as PyTorch's."""
    if isinstance(layer, nn.Conv2d | nn.Linear):
        draw = nn.init.kaiming_normal_ if layer.weight.ndim == 4 else nn.init.xavier_uniform_
        draw(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def _glorot(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
