"""A Kronecker-factored penalty (Ritter, Botev and Barber, NeurIPS 2018), with an implicit step.

A linear layer W, with its bias as a last column, pays (α/2)·tr(DᵀG·D·A) for D = W − W*. A gathers
the layer's inputs a and G its output gradients δ. Other layers pay online EWC's diagonal penalty.
The step minimises that penalty plus ‖W − W_sgd‖²/2η, so it only shrinks D, whatever α is.
"""

from collections import defaultdict
from contextlib import ExitStack
from itertools import islice

import torch
from pydantic import Field
from torch import nn
from torch.nn.functional import cross_entropy, pad

from clrepro import Method, UserError

CHUNK, CHUNKS = 500, 20  # the factors see at most 10,000 samples of a task


class KFAC(Method):
    title = "K-FAC"

    class Settings(Method.Settings):
        alpha: float = Field(10.0, ge=0, le=1e30)  # chosen by the search kfac_strength
        rank: int | None = Field(None, ge=1)  # eigenvectors kept of each factor; None keeps all

    @classmethod
    def check_settings(cls, s):
        super().check_settings(s)
        if s.optimizer != "sgd" or s.momentum or s.weight_decay:
            raise UserError(
                "the implicit step is solved for plain SGD. Leave out optimizer, momentum and "
                "weight_decay."
            )

    def setup(self):
        self.kronecker = {}  # for a linear layer: W*, and the eigenpairs of A and of G
        self.diagonal = {}  # for another parameter: θ* and F

    def update(self, batch):
        network, strength = self.model.network, self.settings.lr * self.settings.alpha
        self.model.step(batch, self.settings.lr)
        with torch.no_grad():
            for name, (anchor, (u, U), (v, V)) in self.kronecker.items():
                layer = network.get_submodule(name)
                undone = 1 - 1 / (1 + strength * torch.outer(v, u))
                pull = V @ (undone * (V.T @ ((joined(layer) - anchor) @ U))) @ U.T
                layer.weight -= pull[:, : layer.in_features]
                if layer.bias is not None:
                    layer.bias -= pull[:, -1]
            for name, (anchor, fisher) in self.diagonal.items():
                network.get_parameter(name).lerp_(anchor, 1 - 1 / (1 + strength * fisher))

    def end_task(self, data):
        network, rank, covered = self.model.network, self.settings.rank, set()
        for name, (A, G) in self.factors(data).items():
            layer = network.get_submodule(name)
            if name in self.kronecker:  # A sums over the tasks, and G is their mean
                old_A, old_G = ((Q * values) @ Q.T for values, Q in self.kronecker[name][1:])
                A, G = old_A + A, (self.task * old_G + G) / (self.task + 1)
            self.kronecker[name] = joined(layer).detach(), leading(A, rank), leading(G, rank)
            covered |= set(layer.parameters())
        trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        if set(trained.values()) - covered:
            fishers = self.model.flat.views(self.model.fisher(data))
            for (name, parameter), fisher in zip(trained.items(), fishers, strict=True):
                if parameter not in covered:
                    earlier = self.diagonal[name][1] if name in self.diagonal else 0
                    self.diagonal[name] = parameter.detach().clone(), earlier + fisher

    def factors(self, data):
        """For each linear layer, A = mean of ‖δ‖²·aaᵀ and G = Σδδᵀ / Σ‖δ‖², at the true labels."""
        A, G, count = defaultdict(int), defaultdict(int), 0
        for batch in islice(data.batches(CHUNK, self.rng), CHUNKS):
            count += len(batch)
            for name, a, delta in self.signals(batch):
                scaled = a * delta.norm(dim=1, keepdim=True)
                A[name], G[name] = A[name] + scaled.T @ scaled, G[name] + delta.T @ delta
        return {name: (A[name] / count, G[name] / G[name].trace().clamp_min(1e-30)) for name in A}

    def signals(self, batch):
        """Each linear layer's name, inputs a, and per-sample output gradients δ."""
        calls = []

        def note(name):
            def hook(layer, inputs, output):
                a = pad(inputs[0].detach(), (0, int(layer.bias is not None)), value=1)
                calls.append((name, a.flatten(0, -2), output))
                return output.clone()  # an in-place ReLU may follow

            return hook

        with self.model.evaluating(), ExitStack() as hooks:
            for name, layer in self.model.network.named_modules():
                if type(layer) is nn.Linear and all(p.requires_grad for p in layer.parameters()):
                    hooks.enter_context(layer.register_forward_hook(note(name)))
            loss = cross_entropy(self.model.logits(batch), batch.y, reduction="sum")
        outputs = [output for *_, output in calls]
        deltas = torch.autograd.grad(loss, outputs, materialize_grads=True) if calls else []
        return [(name, a, d.flatten(0, -2)) for (name, a, _), d in zip(calls, deltas, strict=True)]


def joined(layer):
    return torch.column_stack(list(layer.parameters()))


def leading(matrix, rank):
    """The largest eigenvalues, none below 0, and their vectors."""
    values, vectors = torch.linalg.eigh(matrix.double().nan_to_num(0, 0, 0))
    kept = slice(-rank if rank else None, None)
    return values[kept].clamp_min(0).to(matrix.dtype), vectors[:, kept].to(matrix.dtype)
