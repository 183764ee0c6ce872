"""What is known of each dataset before it is loaded, so that settings can be checked at once."""

from dataclasses import dataclass

OWN = "own/"  # starts the name of a user's dataset


@dataclass(frozen=True)
class DatasetFacts:
    classes: int
    shape: tuple[int, int, int]  # channels, height, width
    train: int
    test: int
    title: str

    @property
    def block_sizes(self) -> list[int]:
        """The sides of the squares that cut an image into several blocks."""
        side = self.shape[-1]
        return [size for size in range(1, side) if side % size == 0]


REAL = {
    "mnist": DatasetFacts(10, (1, 28, 28), 60_000, 10_000, title="MNIST"),
    "cifar10": DatasetFacts(10, (3, 32, 32), 50_000, 10_000, title="CIFAR-10"),
    "cifar100": DatasetFacts(100, (3, 32, 32), 50_000, 10_000, title="CIFAR-100"),
    "miniimagenet": DatasetFacts(100, (3, 84, 84), 50_000, 10_000, title="miniImageNet"),
    "core50": DatasetFacts(50, (3, 84, 84), 119_894, 44_972, title="CORe50"),
}
DEMO = {
    "mnist": DatasetFacts(10, (1, 28, 28), 4_000, 1_000, title="MNIST sample"),
    "cifar10": DatasetFacts(10, (3, 32, 32), 4_000, 1_000, title="CIFAR-10 stand-in"),
    "cifar100": DatasetFacts(100, (3, 20, 20), 6_000, 2_000, title="CIFAR-100 stand-in"),
    "miniimagenet": DatasetFacts(100, (3, 20, 20), 6_000, 2_000, title="miniImageNet stand-in"),
    "core50": DatasetFacts(50, (3, 20, 20), 3_000, 1_000, title="CORe50 stand-in"),
}


def facts(dataset: str, profile: str) -> DatasetFacts:
    return (DEMO if profile == "demo" else REAL)[dataset]


def is_stand_in(dataset: str, profile: str) -> bool:
    """The demo's digits are real MNIST, and a user's dataset is the same in every profile."""
    return profile == "demo" and not dataset.startswith(("mnist", OWN))
