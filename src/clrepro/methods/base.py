"""What every method is: typed settings, `observe(batch)`, and optional hooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from clrepro.data.draws import generator
from clrepro.data.samples import Batch, Source
from clrepro.errors import UserError
from clrepro.methods.context import Context
from clrepro.models.average import Average
from clrepro.models.learner import Learner, Snapshot
from clrepro.settings.common import CommonSettings


class Method:
    """Attributes are checkpointed at each task boundary, unless their name starts with "_"."""

    class Settings(CommonSettings):
        pass

    title: ClassVar[str]
    joint: ClassVar[bool] = False  # learn the union of all tasks at once
    needs_task: ClassVar[bool] = False  # at test time

    def __init_subclass__(cls) -> None:
        cls.title = vars(cls).get("title", cls.__name__)

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings: Method.Settings = settings
        self.context = context
        self.model = self.build_model()
        self.model.use_optimizer(context.settings)
        self.weight_average = Average(self.model, context.settings.average)
        self.task = 0
        self.rng = generator(context.seed)
        self.traces: dict[str, list[Any]] = {}  # goes into the run record
        with context.seeded("setup"):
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

    def samples_held(self, recent: Batch) -> Batch:
        """From which BatchNorm's statistics may be recomputed: the last few, or a memory."""
        return recent

    def end_task(self, data: Source) -> None:
        """Called after the task's last batch, before evaluation."""

    def weights_for(self, task: int) -> Snapshot | None:
        """Parts of `model.snapshot()` to evaluate a task with, in place of the live ones."""
        return self.weight_average.weights

    @classmethod
    def check_settings(cls, s: Any) -> None:
        """Refuse combinations without a meaning."""
        if cls.needs_task and s.scenario != "task":
            raise UserError(
                f"{cls.title} needs each test sample's task, which scenario={s.scenario} "
                "withholds. Use scenario=task."
            )
        if s.momentum and s.optimizer == "adam":
            raise UserError("momentum is a setting of optimizer=sgd. Adam has its own.")
        if s.average is not None and cls.weights_for is not Method.weights_for:
            raise UserError(
                f"{cls.title} chooses the weights that it evaluates. Leave average out."
            )

    @classmethod
    def prerequisite(cls, benchmark: str, settings: Any) -> tuple[str, str, dict[str, Any]] | None:
        """A run whose final state this method needs: its benchmark, method and settings."""
        return None

    @classmethod
    def reduces_to(cls, settings: Any) -> str | None:
        """The other method that these settings turn this one into. No search may choose them."""
        return None

    @contextmanager
    def starting(self, task: int) -> Iterator[None]:
        self.task = task
        self.rng = generator(self.context.seed, self.settings.stream, "method", task)
        with self.context.seeded("method", task):
            yield
