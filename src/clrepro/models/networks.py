"""HM's MLP and CNN, and the choice of a backbone from settings."""

from itertools import pairwise

from torch import Tensor, nn

from clrepro import plugins
from clrepro.errors import UserError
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
        return MLP(channels * height * width, s.width, s.depth, outputs)
    if s.model == "cnn":
        return cnn(channels, width, outputs)
    if s.model == "resnet":
        return ResNet18(channels, s.width, outputs, imagenet=False)
    if s.model == "pretrained":
        return ResNet18(channels, 64, outputs, imagenet=True)
    file = plugins.found("models")[s.model]
    if not hasattr(module := plugins.load(file), "network"):
        raise UserError(f"{file} lacks `def network(shape, outputs)`. Add it.")
    return module.network(shape, outputs)


def paddle_init(layer: nn.Module) -> None:
    """PaddlePaddle's defaults. A convolution starts √6 times as large as PyTorch's."""
    if isinstance(layer, nn.Conv2d | nn.Linear):
        (nn.init.kaiming_normal_ if layer.weight.ndim == 4 else nn.init.xavier_uniform_)(
            layer.weight
        )
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def _glorot(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
