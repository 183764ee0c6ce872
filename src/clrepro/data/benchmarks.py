"""The benchmarks: which dataset each draws on, and how its tasks differ."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clrepro import plugins
from clrepro.data import draws
from clrepro.data.catalog import OWN, DatasetFacts
from clrepro.errors import UserError
from clrepro.settings.common import CommonSettings

MAX_WEIGHTS = 200_000_000
SPLIT_SETTINGS = ("classes_per_task", "class_order", "scenario")


@dataclass(frozen=True)
class Benchmark:
    dataset: str
    family: Literal["perm", "rota", "bperm", "split"]
    title: str
    held_out: float = 1 / 6  # the share of training images that scores a tuning stream
    spare_classes: int = 0  # kept apart for tuning
    shuffle_classes: bool = True

    @property
    def split(self) -> bool:
        return self.family == "split"

    def outputs(self, s: CommonSettings, data: DatasetFacts) -> tuple[int, int | None]:
        """The network's outputs, and how many of them are each task's own."""
        if self.split and s.scenario == "domain":
            return s.classes_per_task, None
        own = s.classes_per_task if self.split and s.scenario == "task" else None
        return data.classes - self.spare_classes, own

    def class_order(self, s: CommonSettings, classes: int) -> draws.Indices:
        """One split for all seeds, as in the NCCL paper. Tuning gets the spare classes, if any."""
        order = np.arange(classes)
        if isinstance(s.class_order, int):
            order = draws.generator("classes", s.class_order).permutation(classes)
        elif s.class_order is None and self.shuffle_classes:
            order = draws.generator("classes").permutation(classes)
        return (
            order[-self.spare_classes :] if self.spare_classes and s.stream == "tuning" else order
        )

    def samples(self, s: CommonSettings, data: DatasetFacts) -> tuple[int, int]:
        """Training and test samples per task, on average."""
        share = s.classes_per_task / data.classes if self.split else 1
        train, test = round(data.train * share), round(data.test * share)
        if s.stream == "tuning":
            test = round(train * self.held_out)
            train -= test
        return min(train, s.samples or train), min(test, s.test_samples or test)

    def check(self, s: CommonSettings, data: DatasetFacts) -> None:
        """Refuse settings that this benchmark cannot honour."""
        for name, family in (("block", "bperm"), ("max_angle", "rota")):
            if (getattr(s, name) is None) == (self.family == family):
                raise UserError(f"{name} is a setting of the {family} benchmarks, which need it.")
        for name in () if self.split else SPLIT_SETTINGS:
            if getattr(s, name) != CommonSettings.model_fields[name].default:
                raise UserError(f"{name} is a setting of the split benchmarks.")
        if s.augment != "none" and self.family in ("perm", "bperm"):
            raise UserError("cropping and flipping scramble a permuted image. Leave augment out.")
        if s.pixels != "unit" and s.model == "pretrained":
            raise UserError("the pretrained model standardises its own input. Leave pixels out.")
        side, sizes = data.shape[-1], data.block_sizes
        if s.block and s.block not in sizes:
            nearest = min(sizes, key=lambda size: abs(size - (s.block or 0)))
            raise UserError(
                f"block {s.block} does not divide the {side}-pixel image into several blocks. "
                f"The nearest size that does is {nearest}; all are {sizes}."
            )
        if self.split and s.stream == "meta":
            raise UserError(
                "a split benchmark has no tasks to spare for meta-training. "
                "Set meta_benchmark to another, such as cifar-perm."
            )
        if self.split:
            classes = (
                s.stream == "tuning" and self.spare_classes
            ) or data.classes - self.spare_classes
            if s.tasks > (most := classes // s.classes_per_task):
                raise UserError(f"tasks is {s.tasks}, but the classes make at most {most} tasks.")
        if s.model in ("resnet", "pretrained") and min(s.batch_size, s.samples or 2) < 2:
            raise UserError("BatchNorm needs batch_size and samples of at least 2.")
        lone = [name for name in ("memory", "replay", "reference") if getattr(s, name, 2) == 1]
        if lone and s.model == "pretrained" and side <= 32:  # its last feature map is one pixel
            raise UserError(f"BatchNorm needs {lone[0]} of at least 2 on images this small.")
        if (weights := _weights(s, data)) > MAX_WEIGHTS:
            raise UserError(
                f"the network would have about {weights:,} weights, over the limit of "
                f"{MAX_WEIGHTS:,}. Lower width or depth."
            )
        if s.model == "pretrained" and data.shape[0] != 3:
            raise UserError("the pretrained model needs colour images. Use model=resnet.")


def _weights(s: CommonSettings, data: DatasetFacts) -> int:
    if s.model == "mlp":
        return s.width * (math.prod(data.shape) + (s.depth - 1) * s.width + data.classes)
    return 2724 * s.width**2 if s.model == "resnet" else 0


BUILT_IN = {
    "mnist-perm": Benchmark("mnist", "perm", title="MNIST-PERM"),
    "mnist-rota": Benchmark("mnist", "rota", title="MNIST-ROTA"),
    "mnist-bperm": Benchmark("mnist", "bperm", title="MNIST-BPERM"),
    "cifar-perm": Benchmark("cifar10", "perm", title="CIFAR-PERM"),
    "cifar-rota": Benchmark("cifar10", "rota", title="CIFAR-ROTA"),
    "cifar-bperm": Benchmark("cifar10", "bperm", title="CIFAR-BPERM"),
    "cifar-perm-long": Benchmark("cifar10", "perm", title="CIFAR-PERM-long"),
    "pmnist": Benchmark("mnist", "perm", title="pMNIST"),
    "split-cifar": Benchmark("cifar100", "split", title="Split CIFAR-100", held_out=0.1),
    "split-miniimagenet": Benchmark(
        "miniimagenet", "split", title="Split miniImageNet", held_out=0.1, spare_classes=15
    ),
    "split-core50": Benchmark(
        "core50", "split", title="Split CORe50", held_out=0.05, shuffle_classes=False
    ),
}
# A user's dataset may have given a benchmark one of these names first, and keeps it.
LATER = {
    "split-mnist": Benchmark("mnist", "split", title="Split MNIST", shuffle_classes=False),
    "split-cifar10": Benchmark(
        "cifar10", "split", title="Split CIFAR-10", held_out=0.1, shuffle_classes=False
    ),
}


class _Benchmarks(Mapping[str, Benchmark]):
    """Those above, and a split and a permuted one for each dataset under plugins/datasets."""

    def __getitem__(self, name: str) -> Benchmark:
        return BUILT_IN.get(name) or (LATER | self._own())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN | LATER | self._own())

    def __len__(self) -> int:
        return len(BUILT_IN | LATER | self._own())

    def _own(self) -> dict[str, Benchmark]:
        own = {}
        for name, path in plugins.found("datasets").items():
            if f"split-{name}" in BUILT_IN:
                raise UserError(f"{path} has the name of a built-in benchmark. Rename it.")
            own[f"split-{name}"] = Benchmark(
                OWN + name, "split", title=f"Split {name}", held_out=0.25
            )
            own[f"perm-{name}"] = Benchmark(
                OWN + name, "perm", title=f"Permuted {name}", held_out=0.25
            )
        return own


BENCHMARKS = _Benchmarks()
