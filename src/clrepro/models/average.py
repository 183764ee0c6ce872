"""A running average of a learner's weights, for evaluation."""

from clrepro.data.samples import Batch
from clrepro.models.learner import Learner, Snapshot


class Average:
    """Σ dⁿ⁻ᵏ·θₖ / Σ dⁿ⁻ᵏ over the batches so far, so the initial weights have no share."""

    def __init__(self, model: Learner, decay: float | None) -> None:
        self.model, self.decay = model, decay
        self.weights: Snapshot | None = None
        self.batches = 0

    def add(self) -> None:
        if self.decay is None:
            return
        self.weights, self.batches = self.weights or self.model.snapshot(), self.batches + 1
        share = (1 - self.decay) / (1 - self.decay**self.batches)
        for name, vector in self.model.vectors().items():
            self.weights[name].lerp_(vector, share)

    def fit_statistics(self, held: Batch) -> None:
        """No batch has passed through these weights, so the live BatchNorm statistics misfit."""
        if self.weights:
            with self.model.temporarily(
                {name: self.weights[name] for name in self.model.vectors()}
            ):
                self.model.recompute_statistics(held)
                self.weights = self.model.snapshot()
