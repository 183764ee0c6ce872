"""Independent: a model of its own for each task."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from clrepro.methods.base import Method

if TYPE_CHECKING:
    from clrepro.data.samples import Source
    from clrepro.models.learner import Snapshot


class Independent(Method):
    title = "Independent"

    class Settings(Method.Settings):
        start: Literal["fresh", "previous"] = "fresh"  # GEM's code copies the previous task's model

    settings: Settings

    def setup(self) -> None:
        self.earlier: list[Snapshot] = []

    def begin_task(self, data: Source) -> None:
        if self.task:
            self.earlier.append(self.model.snapshot())
        if self.task and self.settings.start == "fresh":
            self.model.restore(self.context.learner(self.context.network(self.task)).state())

    def weights_for(self, task: int) -> Snapshot | None:
        return self.earlier[task] if task < self.task else None
