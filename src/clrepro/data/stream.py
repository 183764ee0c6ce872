"""A task stream. It depends on the seed and the stream's settings, never on the method."""

import hashlib
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import torch

from clrepro.data import draws
from clrepro.data.arrays import Arrays
from clrepro.data.benchmarks import Benchmark
from clrepro.data.draws import Indices
from clrepro.data.samples import Samples
from clrepro.data.transforms import Permutation, Rotation, Standardised, Transform
from clrepro.settings.common import CommonSettings


class Stream:
    """Tasks are made on demand as views of one dataset, so many cost no more memory than few."""

    def __init__(
        self,
        benchmark: Benchmark,
        data: Arrays,
        settings: CommonSettings,
        seed: int,
        device: torch.device,
    ) -> None:
        self.benchmark, self.settings, self.seed, self.device = benchmark, settings, seed, device
        self.transforms = list(islice(self._transforms(data.train_images.shape[-1]), len(self)))
        self.classes = benchmark.class_order(settings, int(data.train_labels.max()) + 1)
        images = torch.from_numpy(data.train_images).to(device)
        if settings.pixels == "standardised":
            moments = _channel_moments(images)
            self.transforms = [Standardised(first, *moments) for first in self.transforms]
        everything = np.arange(len(data.train_labels))
        if settings.stream == "test":
            test_images = torch.from_numpy(data.test_images).to(device)
            self._train = images, data.train_labels, everything
            self._test = test_images, data.test_labels, np.arange(len(data.test_labels))
        else:  # only a test stream may touch the test set
            held_out = self._held_out(data.train_labels)
            kept = np.setdiff1d(everything, held_out) if settings.stream == "tuning" else everything
            self._train = images, data.train_labels, kept
            self._test = images, data.train_labels, held_out

    def __len__(self) -> int:
        return self.settings.tasks

    def train(self, task: int) -> Samples:
        rng = draws.generator(self.seed, self.settings.stream, "samples", task)
        return self._samples(*self._train, task, self.settings.samples, rng)

    def test(self, task: int) -> Samples:
        rng = draws.generator("test samples")
        return self._samples(*self._test, task, self.settings.test_samples, rng)

    def order(self, task: int, epoch: int) -> np.random.Generator:
        """The generator that shuffles one epoch."""
        return draws.generator(self.seed, self.settings.stream, "order", task, epoch)

    def digest(self) -> str:
        """Equal for two runs exactly when they see the same tasks and samples."""
        digest = hashlib.sha256(f"{self.seed} {self.settings.stream}".encode())
        for task, transform in enumerate(self.transforms):
            digest.update(transform.fingerprint)
            for samples in (self.train(task), self.test(task)):
                digest.update(samples.rows.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def _samples(
        self,
        images: torch.Tensor,
        labels: Indices,
        rows: Indices,
        task: int,
        limit: int | None,
        rng: np.random.Generator,
    ) -> Samples:
        if self.benchmark.split:
            size = self.settings.classes_per_task
            own = self.classes[task * size : (task + 1) * size]
            rows = rows[np.isin(labels[rows], own)]
            labels = (labels[:, None] == own).argmax(1)
            labels += task * size if self.settings.scenario == "class" else 0
        if limit and limit < len(rows):
            rows = rng.choice(rows, limit, replace=False)
        tensors = (torch.from_numpy(array).to(self.device) for array in (rows, labels[rows]))
        return Samples(images, next(tensors), next(tensors), task, self.transforms[task])

    def _transforms(self, side: int) -> Iterator[Transform]:
        s = self.settings
        rng = draws.generator(self.seed, s.stream, "transforms")
        drawn: Iterator[Transform]
        if self.benchmark.split:
            drawn = (Transform() for _ in range(len(self)))
        elif s.max_angle:
            drawn = (
                Rotation(a, side, self.device) for a in draws.angles(s.max_angle, s.stream, rng)
            )
        else:
            block = s.block or 1
            orders = draws.permutations((side // block) ** 2, s.stream, rng)
            drawn = (Permutation(draws.pixel_order(order, block), self.device) for order in orders)
        return chain([Transform()], drawn) if s.plain_first else drawn

    def _held_out(self, labels: Indices) -> Indices:
        """The same share of each class, and the same images for every seed."""
        rng = draws.generator("held out")
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        share = self.benchmark.held_out
        picks = [rng.choice(rows, round(len(rows) * share), replace=False) for rows in classes]
        return np.sort(np.concatenate(picks))


def _channel_moments(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From a count of each grey level, which is exact and needs no copy in floats."""
    counts = torch.stack(
        [channel.flatten().bincount(minlength=256) for channel in images.unbind(1)]
    )
    shares, levels = (
        counts / counts.sum(1, keepdim=True),
        torch.linspace(0, 1, 256).to(images.device),
    )
    mean = shares @ levels
    sd = (shares @ levels.square() - mean.square()).clamp(min=1e-6).sqrt()
    return mean.view(-1, 1, 1), sd.view(-1, 1, 1)
