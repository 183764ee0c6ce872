"""ResNet18, reduced or as for ImageNet. Layers have torchvision's names, so its weights load."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SD = (0.229, 0.224, 0.225)


class Shortcut(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        # Not by the layer's own stride: oneDNN's strided 1×1 kernel crashes on few channels.
        # Nor by a slice, whose gradient is not channels-last.
        return functional.conv2d(functional.avg_pool2d(x, 1, self.stride[0]), self.weight)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            shortcut = Shortcut(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))
        self.activation: nn.Module = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return self.activation(residual.add_(self.downsample(x)))


class ResNet18(nn.Module):
    mean: Tensor
    sd: Tensor

    def __init__(self, channels: int, width: int, outputs: int, imagenet: bool) -> None:
        super().__init__()
        self.imagenet = imagenet
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("sd", torch.tensor(IMAGENET_SD).view(3, 1, 1), persistent=False)
        kernel, stride = (7, 2) if imagenet else (3, 1)
        self.conv1 = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = _stage(width, width, 1)
        self.layer2 = _stage(width, 2 * width, 2)
        self.layer3 = _stage(2 * width, 4 * width, 2)
        self.layer4 = _stage(4 * width, 8 * width, 2)
        self.fc = nn.Linear(8 * width, outputs)

    def features(self, x: Tensor) -> Tensor:
        if self.imagenet:
            x = (x - self.mean) / self.sd
        # ReLU commutes with max-pooling, and after it has a quarter of the pixels to do.
        x = self.maxpool(self.bn1(self.conv1(x))).relu_()
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))

    def classify(self, features: Tensor) -> Tensor:
        return self.fc(features.mean((2, 3)))

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.features(x))

    def load_all_but_head(self, weights: Path) -> None:
        head = {f"fc.{name}": value for name, value in self.fc.state_dict().items()}
        self.load_state_dict(load_file(weights) | head)


def _stage(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(Block(inputs, outputs, stride), Block(outputs, outputs, 1))
