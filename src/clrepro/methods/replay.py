"""What the methods with an episodic memory share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from clrepro.errors import UserError
from clrepro.methods.base import Method
from clrepro.settings.common import Count

if TYPE_CHECKING:
    from torch import Tensor

    from clrepro.data.samples import Batch, Source


class Episodic(Method):
    stores_logits: ClassVar[bool] = False

    class Settings(Method.Settings):
        memory: int = Field(default=50, ge=0, le=1_000_000)  # samples per task
        keep: Literal["ring", "reservoir"] = "ring"  # reading N8
        current: Literal["incoming", "memory"] = "incoming"  # N7: where a step's batch comes from

        @model_validator(mode="after")
        def _memory_to_draw_from(self) -> Self:
            if self.current == "memory" and self.memory < 2:
                raise UserError(
                    f"memory is {self.memory}, but current=memory trains on samples drawn from "
                    "it. Set memory to 2 or more, or current=incoming."
                )
            return self

    settings: Settings

    def setup(self) -> None:
        reservoir = self.settings.keep == "reservoir"
        self.memory = self.context.memory(self.episodic_slots(), reservoir, self.stores_logits)

    def episodic_slots(self) -> int:
        return self.settings.memory

    def begin_task(self, data: Source) -> None:
        self.memory.begin_task(len(data))

    def observe(self, batch: Batch) -> None:
        self.remember(batch)
        for _ in range(self.settings.steps):
            self.update(self.current_batch(batch))

    def remember(self, batch: Batch) -> None:
        self.memory.add(batch, self.rng)

    def current_batch(self, incoming: Batch) -> Batch:
        if self.settings.current == "incoming":
            return incoming
        return self.memory.sample(self.settings.batch_size, self.rng, current=True)

    def held(self, recent: Batch) -> Batch:
        return self.memory.everything if len(self.memory.everything) > 1 else recent

    def store_logits(self, batch: Batch) -> None:
        """Write the evaluation-mode logits of a view of the memory into it."""
        if len(batch) and batch.stored is not None:
            batch.stored.copy_(self.model.predict(batch))


class Replay(Episodic):
    """Trains on the current batch and a replay batch in one pass, which BatchNorm sees whole."""

    class Settings(Episodic.Settings):
        replay: Count = 40

    settings: Settings

    def replay_batch(self) -> Batch:
        return self.memory.sample(self.settings.replay, self.rng)

    @classmethod
    def passes(cls, settings: Any) -> list[float]:
        return [settings.batch_size + settings.replay] * settings.steps


def kl_divergence(p_logits: Tensor, q_logits: Tensor, temperature: float) -> Tensor:
    """KL(p ‖ q) between softened predictions, summed over classes and averaged over samples."""
    log_p, log_q = (p_logits / temperature).log_softmax(1), (q_logits / temperature).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum() / len(log_p)
