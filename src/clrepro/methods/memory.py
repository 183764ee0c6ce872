"""Episodic memory with a fixed number of slots for each task, or for all together."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clrepro.data.samples import Batch

FIELDS = ("x", "y", "task", "stored")


class Memory:
    """Tasks lie end to end in one batch, so a replay batch is a single gather."""

    def __init__(
        self, capacity: int, empty: Batch, reservoir: bool = False, shared: bool = False
    ) -> None:
        self.shared = shared  # `capacity` is for all tasks together, else for each
        self.capacity, self.reservoir = capacity, reservoir  # a ring keeps the newest samples
        self.slots = empty
        self.bounds = [0]  # task j occupies bounds[j] to bounds[j + 1]
        self.seen = 0  # samples of the current task

    def begin_task(self, most_samples: int) -> None:
        share = self.capacity // len(self.bounds) if self.shared else self.capacity
        spans = [slice(start, min(stop, start + share)) for start, stop in pairwise(self.bounds)]
        self.bounds = list(accumulate([0, *(span.stop - span.start for span in spans), 0]))
        self.seen = 0
        for name, values in self._fields().items():
            room = values.new_zeros(min(share, most_samples), *values.shape[1:])
            setattr(self.slots, name, torch.cat([*(values[span] for span in spans), room]))

    def add(self, batch: Batch, rng: np.random.Generator, logits: Tensor | None = None) -> None:
        start = self.bounds[-2]
        if not (room := len(self.slots) - start):
            return
        new = Batch(batch.x, batch.y, batch.task, stored=logits)
        first = start + self.seen % room
        targets: slice | Tensor = slice(first, first + len(new))
        if self.reservoir or first + len(new) > start + room:
            winners = self._winners(len(new), room, rng)
            new = new[self._index(list(winners.values()))]
            targets = start + self._index(list(winners))
        for name in FIELDS:
            if (values := getattr(new, name)) is not None:
                getattr(self.slots, name)[targets] = values
        self.seen += len(batch)
        self.bounds[-1] = start + min(self.seen, room)

    @property
    def current(self) -> Batch:
        return self.slots[self.bounds[-2] : self.bounds[-1]]

    @property
    def past(self) -> Batch:
        return self.slots[: self.bounds[-2]]

    @property
    def everything(self) -> Batch:
        return self.slots[: self.bounds[-1]]

    def past_tasks(self) -> list[Batch]:
        spans = pairwise(self.bounds[:-1])
        return [self.slots[start:stop] for start, stop in spans if stop > start]

    def sample(self, size: int, rng: np.random.Generator, tasks: str = "past") -> Batch:
        """Uniform and without replacement, from the "past" tasks, the "current" one or "all"."""
        start = self.bounds[-2] if tasks == "current" else 0
        stop = self.bounds[-2] if tasks == "past" else self.bounds[-1]
        rows = start + rng.choice(stop - start, min(size, stop - start), replace=False)
        return self.slots[self._index(rows)]

    def state_dict(self) -> dict[str, Any]:
        return {"slots": self._fields(), "bounds": self.bounds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.slots = Batch(**state["slots"])
        self.bounds = state["bounds"]

    def _winners(self, count: int, room: int, rng: np.random.Generator) -> dict[int, int]:
        """Which of `count` arrivals takes which slot. Where two want one, the later wins."""
        arrivals = np.arange(self.seen, self.seen + count)
        slots = arrivals % room
        if self.reservoir:
            slots = np.where(arrivals < room, arrivals, rng.integers(arrivals + 1))
        return {slot: row for row, slot in enumerate(slots.tolist()) if slot < room}

    def _fields(self) -> dict[str, Any]:
        return {name: v for name in FIELDS if (v := getattr(self.slots, name)) is not None}

    def _index(self, rows: Any) -> Tensor:
        indices = torch.from_numpy(np.asarray(rows, dtype=np.int64))
        return indices.to(self.slots.y.device, non_blocking=True)
