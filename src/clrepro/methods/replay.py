"""What the methods with an episodic memory share."""

from typing import Any, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from clrepro.data.samples import Batch, Source
from clrepro.errors import UserError
from clrepro.methods.base import Method
from clrepro.settings.common import Count


class Episodic(Method):
    stores_logits: ClassVar[bool] = False

    class Settings(Method.Settings):
        memory: int = Field(default=50, ge=0, le=1_000_000)  # samples per task
        memory_total: Count | None = None  # instead: samples in all, shared equally by the tasks
        keep: Literal["ring", "reservoir"] = "ring"  # reading N8
        current: Literal["incoming", "memory"] = "incoming"  # N7: where a step's batch comes from

    settings: Settings

    def __init__(self, settings: Settings, context: Any) -> None:
        # Before `setup`, so that a plugin's own need not call this class's.
        self.memory = context.memory(
            settings.memory_total or self.episodic_slots(settings),
            self.stores_logits,
            reservoir=settings.keep == "reservoir",
            shared=bool(settings.memory_total),
        )
        super().__init__(settings, context)

    @staticmethod
    def episodic_slots(s: Settings) -> int:
        return s.memory

    def begin_task(self, data: Source) -> None:
        self.memory.begin_task(len(data))

    def observe(self, batch: Batch) -> None:
        self.remember(batch)
        for _ in range(self.settings.steps):
            self.update(self.current_batch(batch))

    def remember(self, batch: Batch) -> None:
        if len(self.memory.bounds) < self.task + 2:
            raise UserError(
                f"{self.title}.begin_task must call super().begin_task(data). Add that."
            )
        self.memory.add(batch, self.rng)

    def current_batch(self, incoming: Batch) -> Batch:
        if self.settings.current == "incoming":
            return incoming
        return self.memory.sample(self.settings.batch_size, self.rng, "current")

    def samples_held(self, recent: Batch) -> Batch:
        return self.memory.everything if len(self.memory.everything) > 1 else recent

    @classmethod
    def check_settings(cls, s: Any) -> None:
        super().check_settings(s)
        if s.memory_total and s.memory_total < 2 * s.tasks:
            raise UserError(
                f"memory_total gives a task under two samples. Use {2 * s.tasks} or more."
            )
        if s.current == "memory" and s.memory < 2 and not s.memory_total:
            raise UserError(
                f"memory is {s.memory}, but current=memory trains on samples drawn from it. "
                "Set memory to 2 or more, or current=incoming."
            )


class Replay(Episodic):
    """Trains on the current batch and a replay batch in one pass, which BatchNorm sees whole."""

    class Settings(Episodic.Settings):
        replay: Count = 40
        replay_from: Literal["past", "all"] = "past"  # "all" includes the current task

    settings: Settings

    def replay_batch(self, size: int | None = None) -> Batch:
        return self.memory.sample(size or self.settings.replay, self.rng, self.settings.replay_from)

    def update(self, batch: Batch) -> None:
        """CE(incoming) + CE(replay)."""
        self.model.step(batch.plus(self.replay_batch()), self.settings.lr)


def kl_divergence(p_logits: Tensor, q_logits: Tensor, temperature: float) -> Tensor:
    """KL(p ‖ q) between softened predictions, summed over classes and averaged over samples."""
    log_p, log_q = (p_logits / temperature).log_softmax(1), (q_logits / temperature).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum() / len(log_p)
