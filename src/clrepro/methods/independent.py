"""Independent: a fresh model for each task."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clrepro.methods.base import Method

if TYPE_CHECKING:
    from clrepro.data.samples import Source
    from clrepro.models.learner import Snapshot


class Independent(Method):
    title = "Independent"

    def setup(self) -> None:
        self.earlier: list[Snapshot] = []

    def begin_task(self, data: Source) -> None:
        if self.task:
            self.earlier.append(self.model.snapshot())
            self.model.restore(self.context.learner(self.context.network(self.task)).state())

    def weights_for(self, task: int) -> Snapshot | None:
        return self.earlier[task] if task < self.task else None
