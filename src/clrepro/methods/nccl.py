"""NCCL: replay trains the base; a consolidation loss trains its calibrators (Yin et al., 2021).

Only inner passes update BatchNorm statistics, and outer batches are drawn apart from inner ones.
So with frozen calibrators nothing else changes. notebooks/nccl_method.ipynb has the same method
in plain autograd.
"""

from typing import Literal

import torch
from torch import Tensor

from clrepro.data.samples import Batch, Source
from clrepro.methods.er_distill import ERDistill
from clrepro.methods.replay import kl_divergence
from clrepro.models.calibration import CalibratedLearner
from clrepro.settings.common import Count, Weight


class NCCL(ERDistill):
    title = "NCCL"

    class Settings(ERDistill.Settings):
        outer_lr: Weight = 0.1  # 0 freezes the calibrators
        beta: Weight = 10.0  # the weight of Eq. 5's term (b), per sample
        calibrate: Literal["both", "weights", "features"] = "both"
        importance: Literal["step", "task", "none"] = "step"  # Λ; reading N1
        anchor: Literal["task", "step"] = "task"  # N2
        kl: Literal["current-stored", "stored-current"] = "current-stored"  # N3
        initial_lambda: Weight = 1.0  # N4
        lambda_position: Literal["before-norm", "after-norm"] = "before-norm"  # N5
        inner_steps: Count = 1  # N6: of the `steps` updates, how many come between outer steps
        current: Literal["incoming", "memory"] = "memory"  # N7
        inner_loss: Literal["sum", "union"] = "sum"  # N9
        distill: Weight = 0.0  # N9
        outer_batch: Literal["replay", "all"] = "replay"  # N10
        logits: Literal["once", "refresh"] = "once"  # N11
        layers: Literal["literal", "blocks", "all"] = "literal"  # N12

    settings: Settings
    model: CalibratedLearner

    def build_model(self) -> CalibratedLearner:
        s = self.settings
        initial_lambda = 0.0 if s.calibrate == "weights" else s.initial_lambda
        after_norm = s.lambda_position == "after-norm"
        return CalibratedLearner(super().build_model(), s.layers, initial_lambda, after_norm)

    def setup(self) -> None:
        self.anchor = self.model.calibrated_weights()  # θ̃ᵗ
        self.fisher: Tensor | None = None  # Λ, when taken at the end of a task

    def begin_task(self, data: Source) -> None:
        super().begin_task(data)
        self._outer_rng = self.rng.spawn(1)[0]
        self._terms: list[Tensor] = []

    def observe(self, batch: Batch) -> None:
        """Algorithm 1, lines 6-16. `update` is the inner step."""
        s = self.settings
        self.remember(batch)
        for step in range(s.steps):
            if s.anchor == "step" and step % s.inner_steps == 0:
                self.anchor = self.model.calibrated_weights()
            self.update(self.current_batch(batch))
            due = (step + 1) % s.inner_steps == 0 or step + 1 == s.steps
            if due and s.outer_lr and len(self.memory.past):
                size = len(self.memory.past) if s.outer_batch == "all" else s.replay
                self.outer_step(self.memory.sample(size, self._outer_rng))

    def combine(self, batch: Batch, old: Batch) -> Batch:
        return batch.plus(old) if self.settings.inner_loss == "sum" else batch.union(old)

    def outer_step(self, old: Batch) -> None:
        s = self.settings
        with self.model.keeping_statistics():
            to_psi, to_lambda = self.consolidation_gradients(old)
        if s.calibrate != "features":
            self.model.phi_psi.sub_(to_psi, alpha=s.outer_lr)  # Eq. 10
        if s.calibrate != "weights":
            self.model.phi_lam.sub_(to_lambda, alpha=s.outer_lr)  # Eq. 11

    def consolidation_gradients(self, old: Batch) -> tuple[Tensor, Tensor]:
        """∇ψ and ∇λ of Eq. 5: ½(θ̃ − θ̃ᵗ)ᵀΛ(θ̃ − θ̃ᵗ) + β·KL, with Λ held constant."""
        s, terms = self.settings, old.x.new_zeros(2)  # (a) and (b), for the traces

        def distillation(logits: Tensor) -> Tensor:
            assert old.stored is not None
            p, q = (logits, old.stored) if s.kl == "current-stored" else (old.stored, logits)
            kl = kl_divergence(p, q, s.temperature)
            terms[1] = s.beta * kl.detach()
            return kl

        g, to_lambda = self.model.gradients(old, distillation)  # Eq. 6
        importance = g * g if s.importance == "step" else self.fisher
        g *= s.beta
        if importance is not None:
            drift = self.model.calibrated_weights().sub_(self.anchor)
            pull = importance * drift
            terms[0] = pull.dot(drift) / 2
            g += pull
        self._terms.append(terms)
        return self.model.psi_gradient(g), s.beta * to_lambda

    def end_task(self, data: Source) -> None:
        s = self.settings
        self.store_logits(self.memory.current if s.logits == "once" else self.memory.everything)
        self.anchor = self.model.calibrated_weights()
        if s.importance == "task" and len(self.memory.everything):
            self.fisher = self.model.sampled_fisher(self.memory.everything, self.rng)
        if self._terms:
            means = torch.stack(self._terms).mean(0).tolist()
            for name, mean in zip(("term_a", "term_b"), means, strict=True):
                self.traces.setdefault(name, []).append(mean)
