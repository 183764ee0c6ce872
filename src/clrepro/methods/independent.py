"""Independent: a model of its own for each task."""

from typing import Literal

from clrepro.data.samples import Source
from clrepro.methods.base import Method
from clrepro.models.learner import Snapshot


class Independent(Method):
    title = "Independent"
    needs_task = True

    class Settings(Method.Settings):
        start: Literal["fresh", "previous"] = "fresh"  # GEM's code copies the previous task's model

    settings: Settings

    def setup(self) -> None:
        self.earlier: list[Snapshot] = []

    def begin_task(self, data: Source) -> None:
        if self.task:
            self.earlier.append(self.model.snapshot())
            fresh = self.context.learner(self.context.network(self.task))
            self.model.restart(fresh.state() if self.settings.start == "fresh" else None)

    def weights_for(self, task: int) -> Snapshot | None:
        return self.earlier[task] if task < self.task else None
