"""CIFAR-100, with its fine labels."""

from pathlib import Path

from torchvision.datasets import CIFAR100

from clrepro.data.arrays import Arrays
from clrepro.data.sources.cifar import load_cifar


def load(root: Path) -> Arrays:
    return load_cifar(root, "cifar100", CIFAR100)
