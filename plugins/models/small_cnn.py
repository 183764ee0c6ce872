"""An example of a network of your own: `--set model=small-cnn`."""

from torch import nn


def network(shape, outputs):
    channels, height, width = shape
    return nn.Sequential(
        nn.Conv2d(channels, 8, kernel_size=4, stride=4),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * (height // 4) * (width // 4), outputs),
    )
