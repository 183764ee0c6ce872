"""What is known of each dataset before it is loaded, so that settings can be checked at once."""

from dataclasses import dataclass

OWN = "own/"  # starts the name of a user's dataset


@dataclass(frozen=True)
class DatasetFacts:
    title: str
    classes: int
    shape: tuple[int, int, int]  # channels, height, width
    train: int
    test: int

    @property
    def block_sizes(self) -> list[int]:
        """The sides of the squares that cut an image into several blocks."""
        side = self.shape[-1]
        return [size for size in range(1, side) if side % size == 0]


REAL = {
    "mnist": DatasetFacts("MNIST", 10, (1, 28, 28), 60_000, 10_000),
    "cifar10": DatasetFacts("CIFAR-10", 10, (3, 32, 32), 50_000, 10_000),
    "cifar100": DatasetFacts("CIFAR-100", 100, (3, 32, 32), 50_000, 10_000),
    "miniimagenet": DatasetFacts("miniImageNet", 100, (3, 84, 84), 50_000, 10_000),
    "core50": DatasetFacts("CORe50", 50, (3, 84, 84), 119_895, 44_971),
}
DEMO = {
    "mnist": DatasetFacts("MNIST sample", 10, (1, 28, 28), 4_000, 1_000),
    "cifar10": DatasetFacts("CIFAR-10 stand-in", 10, (3, 32, 32), 4_000, 1_000),
    "cifar100": DatasetFacts("CIFAR-100 stand-in", 100, (3, 20, 20), 6_000, 2_000),
    "miniimagenet": DatasetFacts("miniImageNet stand-in", 100, (3, 20, 20), 6_000, 2_000),
    "core50": DatasetFacts("CORe50 stand-in", 50, (3, 20, 20), 3_000, 1_000),
}


def facts(dataset: str, profile: str) -> DatasetFacts:
    return (DEMO if profile == "demo" else REAL)[dataset]


def is_stand_in(dataset: str, profile: str) -> bool:
    """The demo's digits are real MNIST, and a user's dataset is the same in every profile."""
    return profile == "demo" and not dataset.startswith(("mnist", OWN))
