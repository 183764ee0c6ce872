"""CIFAR-10."""

from pathlib import Path

from torchvision.datasets import CIFAR10

from clrepro.data.arrays import Arrays
from clrepro.data.sources.cifar import load_cifar


def load(root: Path) -> Arrays:
    return load_cifar(root, "cifar10", CIFAR10)
