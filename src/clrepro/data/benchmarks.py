"""The benchmarks: which dataset each draws on, and how its tasks differ."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from clrepro import plugins
from clrepro.data.catalog import OWN, DatasetFacts
from clrepro.errors import UserError
from clrepro.settings.common import CommonSettings


@dataclass(frozen=True)
class Benchmark:
    title: str
    dataset: str
    family: Literal["perm", "rota", "bperm", "split"]
    held_out: float = 1 / 6  # the share of training images that scores a tuning stream
    spare_classes: int = 0  # kept apart for tuning
    shuffle_classes: bool = True

    @property
    def split(self) -> bool:
        return self.family == "split"

    def outputs(self, data: DatasetFacts) -> int:
        return data.classes - self.spare_classes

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
        if s.classes_per_task != 5 and not self.split:
            raise UserError("classes_per_task is a setting of the split benchmarks.")
        if s.class_order is not None and not self.split:
            raise UserError("class_order is a setting of the split benchmarks.")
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
            classes = (s.stream == "tuning" and self.spare_classes) or self.outputs(data)
            if s.tasks > (most := classes // s.classes_per_task):
                raise UserError(f"tasks is {s.tasks}, but the classes make at most {most} tasks.")
        if s.model in ("resnet", "pretrained") and min(s.batch_size, s.samples or 2) < 2:
            raise UserError("BatchNorm needs batch_size and samples of at least 2.")
        lone = [name for name in ("memory", "replay", "reference") if getattr(s, name, 2) == 1]
        if lone and s.model == "pretrained" and side <= 32:  # its last feature map is one pixel
            raise UserError(f"BatchNorm needs {lone[0]} of at least 2 on images this small.")
        if s.model == "pretrained" and data.shape[0] != 3:
            raise UserError("the pretrained model needs colour images. Use model=resnet.")


BUILT_IN = {
    "mnist-perm": Benchmark("MNIST-PERM", "mnist", "perm"),
    "mnist-rota": Benchmark("MNIST-ROTA", "mnist", "rota"),
    "mnist-bperm": Benchmark("MNIST-BPERM", "mnist", "bperm"),
    "cifar-perm": Benchmark("CIFAR-PERM", "cifar10", "perm"),
    "cifar-rota": Benchmark("CIFAR-ROTA", "cifar10", "rota"),
    "cifar-bperm": Benchmark("CIFAR-BPERM", "cifar10", "bperm"),
    "pmnist": Benchmark("pMNIST", "mnist", "perm"),
    "split-cifar": Benchmark("Split CIFAR-100", "cifar100", "split", held_out=0.1),
    "split-miniimagenet": Benchmark(
        "Split miniImageNet", "miniimagenet", "split", held_out=0.1, spare_classes=15
    ),
    "split-core50": Benchmark(
        "Split CORe50", "core50", "split", held_out=0.05, shuffle_classes=False
    ),
}


class _Benchmarks(Mapping[str, Benchmark]):
    """Those above, and a split and a permuted one for each dataset under plugins/datasets."""

    def __getitem__(self, name: str) -> Benchmark:
        return BUILT_IN.get(name) or self._own()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN | self._own())

    def __len__(self) -> int:
        return len(BUILT_IN) + len(self._own())

    def _own(self) -> dict[str, Benchmark]:
        own = {}
        for name, path in plugins.found("datasets").items():
            if f"split-{name}" in BUILT_IN:
                raise UserError(f"{path} has the name of a built-in benchmark. Rename it.")
            own[f"split-{name}"] = Benchmark(f"Split {name}", OWN + name, "split", held_out=0.25)
            own[f"perm-{name}"] = Benchmark(f"Permuted {name}", OWN + name, "perm", held_out=0.25)
        return own


BENCHMARKS = _Benchmarks()
