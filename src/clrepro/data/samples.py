"""Batches, and the views of a dataset that they are cut from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from clrepro.data.transforms import Transform


@dataclass(slots=True)
class Batch:
    """Images, labels that index the model's logits, and task indices."""

    x: Tensor
    y: Tensor
    task: Tensor
    weight: Tensor | None = None  # of each sample's cross-entropy; None takes the mean
    stored: Tensor | None = None  # the logits that a memory holds for these samples

    def __len__(self) -> int:
        return self.y.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> Batch:
        stored = None if self.stored is None else _select(self.stored, rows)
        x, y, task = _select(self.x, rows), _select(self.y, rows), _select(self.task, rows)
        return Batch(x, y, task, stored=stored)

    def plus(self, other: Batch, weight: float = 1.0) -> Batch:
        """One batch, for one pass, whose loss is CE(self) + weight · CE(other)."""
        if not len(other):
            return self
        weights = torch.cat([self._weights(1.0), other._weights(weight)])
        return concatenate([self, other], weights)

    def union(self, other: Batch) -> Batch:
        """One batch whose loss is the mean over the samples of both."""
        return concatenate([self, other])

    def split(self, row: int) -> tuple[Batch, Batch]:
        """Two batches whose losses add up to this one's."""
        first, rest = self._weights(1.0).tensor_split([row])
        return replace(self[:row], weight=first), replace(self[row:], weight=rest)

    def _weights(self, factor: float) -> Tensor:
        if self.weight is None:
            return _filled(len(self), factor / len(self), self.x.device)
        return self.weight * factor


@lru_cache
def _filled(size: int, value: float, device: torch.device) -> Tensor:
    return torch.full((size,), value, device=device)


def concatenate(batches: Sequence[Batch], weight: Tensor | None = None) -> Batch:
    x, y, task = zip(*[(batch.x, batch.y, batch.task) for batch in batches], strict=True)
    return Batch(torch.cat(x), torch.cat(y), torch.cat(task), weight)


def _select(values: Tensor, rows: slice | Tensor) -> Tensor:
    return values[rows] if isinstance(rows, slice) else values.index_select(0, rows)


class Source:
    """Anything that batches can be cut from."""

    chunk = 200  # samples transformed at once, to spread the cost of a call over small batches

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, positions: Tensor) -> Batch:
        raise NotImplementedError

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        """Every sample once, shuffled if `rng` is given."""
        count = len(self)
        order = torch.from_numpy(rng.permutation(count)) if rng else torch.arange(count)
        starts = list(range(0, count, size))
        if size > 1 and count > 1 and count % size == 1:
            starts.pop()  # BatchNorm cannot train on a lone sample: it joins the last batch
        bounds = [*starts, count]
        per_chunk = max(1, self.chunk // size)
        for first in range(0, len(starts), per_chunk):
            cuts = bounds[first : first + per_chunk + 1]
            chunk = self.take(order[cuts[0] : cuts[-1]])
            for start, stop in pairwise(cuts):
                yield chunk[start - cuts[0] : stop - cuts[0]]


@dataclass
class Samples(Source):
    """One task's training or test set: rows of a shared uint8 dataset, and a transform."""

    images: Tensor
    rows: Tensor
    labels: Tensor
    task: int
    transform: Transform

    def __len__(self) -> int:
        return self.rows.shape[0]

    def take(self, positions: Tensor) -> Batch:
        positions = positions.to(self.rows.device, non_blocking=True)
        pixels = self.images.index_select(0, self.rows.index_select(0, positions))
        y = self.labels.index_select(0, positions)
        return Batch(self.transform(pixels.float().div_(255)), y, torch.full_like(y, self.task))


@dataclass
class Held(Source):
    """Samples that are already a batch, such as a memory."""

    batch: Batch

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, positions: Tensor) -> Batch:
        return self.batch[positions.to(self.batch.y.device, non_blocking=True)]


class Union(Source):
    """Several tasks as one, for joint training."""

    chunk = 1000

    def __init__(self, tasks: Sequence[Samples]) -> None:
        self.tasks = tasks
        self.starts = torch.tensor([0, *map(len, tasks)]).cumsum(0)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def take(self, positions: Tensor) -> Batch:
        ascending, origin = positions.sort()
        groups = ascending.tensor_split(torch.searchsorted(ascending, self.starts[1:-1]))
        parts = zip(self.tasks, groups, self.starts, strict=False)
        batch = concatenate(
            [task.take(group - start) for task, group, start in parts if len(group)]
        )
        return batch[origin.argsort().to(batch.y.device, non_blocking=True)]
