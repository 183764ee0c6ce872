"""Experience replay: a step on CE(incoming) + CE(replay)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clrepro.methods.replay import Replay

if TYPE_CHECKING:
    from clrepro.data.samples import Batch


class ER(Replay):
    title = "ER"

    def update(self, batch: Batch) -> None:
        self.model.step(batch.plus(self.replay_batch()), self.settings.lr)
