"""What every method is: typed settings, `observe(batch)`, and optional hooks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

from clrepro.data.draws import generator
from clrepro.settings.common import CommonSettings

if TYPE_CHECKING:
    from clrepro.context import Context
    from clrepro.data.samples import Batch, Source
    from clrepro.models.learner import Learner, Snapshot


class Method:
    """Attributes are checkpointed at each task boundary, unless their name starts with "_".

    They may be tensors, numbers, lists and dicts of those, or objects with a `state_dict`.
    """

    class Settings(CommonSettings):
        pass

    title: ClassVar[str]
    joint: ClassVar[bool] = False  # learn the union of all tasks at once

    def __init_subclass__(cls) -> None:
        cls.title = vars(cls).get("title", cls.__name__)

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings: Method.Settings = settings
        self.context = context
        self.model = self.build_model()
        self.task = 0
        self.rng = generator(context.seed)
        self.traces: dict[str, list[Any]] = {}  # goes into the run record
        self.setup()

    def build_model(self) -> Learner:
        return self.context.learner(self.context.network())

    def setup(self) -> None:
        """Create the method's own state."""

    def begin_task(self, data: Source) -> None:
        """Called with the training set of task number `self.task`."""

    def observe(self, batch: Batch) -> None:
        for _ in range(self.settings.steps):
            self.update(batch)

    def update(self, batch: Batch) -> None:
        """One of the `steps` updates that an incoming batch is allowed."""
        self.model.descend(self.model.gradient(batch), self.settings.lr)

    def held(self, recent: Batch) -> Batch:
        """The samples for `statistics=recomputed`: the task's last few, unless more are kept."""
        return recent

    def end_task(self, data: Source) -> None:
        """Called after the task's last batch, before evaluation."""

    def weights_for(self, task: int) -> Snapshot | None:
        """The weights with which to evaluate a task, if not the current ones."""
        return None

    @classmethod
    def prerequisite(cls, benchmark: str, settings: Any) -> tuple[str, str, dict[str, Any]] | None:
        """A run whose final state this method needs: its benchmark, method and settings."""
        return None

    @classmethod
    def reduces_to(cls, settings: Any) -> str | None:
        """The other method that these settings turn this one into. No search may choose them."""
        return None

    @classmethod
    def passes(cls, settings: Any) -> list[float]:
        """Roughly, the sizes of the gradient passes per incoming batch, for time estimates."""
        return [settings.batch_size] * settings.steps

    @contextmanager
    def starting(self, task: int) -> Iterator[None]:
        self.task = task
        self.rng = generator(self.context.seed, self.settings.stream, "method", task)
        with self.context.seeded("method", task):
            yield

    def own_state(self) -> dict[str, Any]:
        """What the method keeps beside the model."""
        shared = ("settings", "context", "model", "task", "rng", "traces")
        return {
            name: value.state_dict() if hasattr(value, "state_dict") else value
            for name, value in vars(self).items()
            if name not in shared and not name.startswith("_")
        }

    def state_dict(self) -> dict[str, Any]:
        loop = {"task": self.task, "traces": self.traces, "passes": dict(self.model.passes)}
        return loop | {"model": self.model.state(), "method": self.own_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.task, self.traces = state["task"], state["traces"]
        self.model.restore(state["model"])
        self.model.passes.update(state["passes"])
        for name, value in state["method"].items():
            if hasattr(getattr(self, name, None), "load_state_dict"):
                getattr(self, name).load_state_dict(value)
            else:
                setattr(self, name, value)
