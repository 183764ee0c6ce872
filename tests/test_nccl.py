import pytest
import torch
from helpers import built, random_batch, same_state, teach
from torch import nn
from torch.func import functional_call
from torch.nn import functional

from clrepro.methods.replay import kl_divergence
from clrepro.runs.compute import build_method
from clrepro.runs.spec import resolve

BENCHMARKS = ["pmnist", "split-cifar"]


def mid_stream(benchmark="pmnist", **changes):
    """NCCL at the start of task 2, moved off its anchor and its initial calibrators."""
    nccl = teach(built("nccl", benchmark, **changes), range(2), finish=False)
    generator = torch.Generator().manual_seed(0)
    for vector in nccl.model.vectors().values():
        vector.mul_(1 + 0.3 * torch.rand(len(vector), generator=generator))
    return nccl


class Literal:
    """Eqs. 1-4 as the paper writes them, for autograd."""

    def __init__(self, nccl):
        model = self.model = nccl.model
        self.theta = model.theta.clone().requires_grad_()
        self.phi = model.phi.clone().requires_grad_()
        factors = model.calibrators.views(self.phi)
        kind = nn.Linear if nccl.settings.model == "mlp" else nn.Conv2d
        layers = {name: m for name, m in model.network.named_modules() if isinstance(m, kind)}
        if nccl.settings.lambda_position == "after-norm":
            outputs = [m for m in model.network.modules() if isinstance(m, nn.BatchNorm2d)]
        else:
            outputs = layers.values()
        self.lambdas = dict(zip(outputs, factors[len(layers) :], strict=True))
        names = [name for name, _ in model.network.named_parameters()]
        weights = dict(zip(names, model.flat.views(self.theta), strict=True))
        for name, psi in zip(layers, factors, strict=False):
            tiled = psi[:, None] if kind is nn.Linear else psi[:, :, None, None]
            weights[f"{name}.weight"] = tiled * weights[f"{name}.weight"]  # Eq. 1
        self.weights = weights

    def logits(self, batch):
        def calibrate(layer, _, h):
            return self.lambdas[layer].view(-1, *[1] * (h.ndim - 2)) * h + h  # Eqs. 3-4

        hooks = [layer.register_forward_hook(calibrate) for layer in self.lambdas]
        outputs = functional_call(self.model.network, self.weights, batch.x)
        for hook in hooks:
            hook.remove()
        return self.model.plain._own_head(outputs, batch.task)

    def calibrated_gradient(self, loss):
        pieces = torch.autograd.grad(loss, list(self.weights.values()), retain_graph=True)
        return self.model.flat.join(pieces)


def assert_near(found, expected):
    assert expected.norm() > 0
    assert (found - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize(
    ("benchmark", "position"),
    [("pmnist", "before-norm"), ("split-cifar", "before-norm"), ("split-cifar", "after-norm")],
)
def test_logits_and_inner_gradient_equal_the_literal_equations(benchmark, position):
    nccl = mid_stream(benchmark, lambda_position=position)
    literal, batch = Literal(nccl), random_batch(nccl, 10, 1)
    logits = literal.logits(batch)
    (expected,) = torch.autograd.grad(functional.cross_entropy(logits, batch.y), literal.theta)
    assert_near(nccl.model.logits(batch), logits)
    assert_near(nccl.model.gradient(batch), expected)


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_equation_6_agrees_with_autograd(benchmark):
    nccl = mid_stream(benchmark)
    literal, old = Literal(nccl), nccl.memory.past
    kl = kl_divergence(literal.logits(old), old.stored, 5)
    expected = literal.calibrated_gradient(kl)
    found, _ = nccl.model.gradients(old, lambda logits: kl_divergence(logits, old.stored, 5))
    assert_near(found, expected)
    tiled_psi = nccl.model.calibrated_weights() / nccl.model.theta
    by_chain_rule = torch.autograd.grad(kl, literal.theta)[0] / tiled_psi
    assert_near(found[tiled_psi.isfinite()], by_chain_rule[tiled_psi.isfinite()])


@pytest.mark.parametrize("benchmark", BENCHMARKS)
@pytest.mark.parametrize(
    "changes",
    [
        {"beta": 0},  # term (a) alone
        {"beta": 0, "importance": "task"},
        {"importance": "none"},  # term (b) alone
        {"importance": "none", "kl": "stored-current"},
        {"beta": 0.01},
    ],
)
def test_each_term_of_equation_5_has_its_own_gradient(benchmark, changes):
    nccl = mid_stream(benchmark, **changes)
    s, literal, old = nccl.settings, Literal(nccl), nccl.memory.past
    pair = [literal.logits(old), old.stored]
    kl = kl_divergence(*(pair if s.kl == "current-stored" else pair[::-1]), 5)
    importance = {"step": literal.calibrated_gradient(kl) ** 2, "task": nccl.fisher}
    loss = s.beta * kl
    if s.importance != "none":
        views = (nccl.model.flat.views(v) for v in (importance[s.importance], nccl.anchor))
        parts = zip(literal.weights.values(), *views, strict=True)
        loss = loss + sum((Lambda * (w - anchor) ** 2).sum() / 2 for w, Lambda, anchor in parts)
    found = torch.cat(nccl.consolidation_gradients(old))
    assert_near(found, torch.autograd.grad(loss, literal.phi)[0])


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_the_inner_step_moves_only_the_base_and_the_outer_only_the_calibrators(benchmark):
    def moved(step):
        before = nccl.model.snapshot()
        step()
        return {
            name for name, now in nccl.model.state().items() if not torch.equal(now, before[name])
        }

    nccl = mid_stream(benchmark)
    inner = moved(lambda: nccl.update(random_batch(nccl, 10, 1)))
    assert inner & {"theta", "calibrators"} == {"theta"}
    assert moved(lambda: nccl.outer_step(nccl.memory.past)) == {"calibrators"}


def test_the_first_task_has_no_outer_step():
    assert (teach(built("nccl"), [0]).model.phi == 1).all()


@pytest.mark.parametrize(("inner_steps", "order"), [(1, "ioioioio"), (2, "iioiio"), (3, "iiioio")])
def test_steps_are_interleaved(inner_steps, order, monkeypatch):
    nccl, calls = mid_stream(steps=4, inner_steps=inner_steps), []
    monkeypatch.setattr(nccl, "update", lambda _: calls.append("i"))
    monkeypatch.setattr(nccl, "outer_step", lambda _: calls.append("o"))
    nccl.observe(random_batch(nccl, 10, 1))
    assert "".join(calls) == order


def test_frozen_calibrators_at_the_identity_leave_er_with_the_same_sampling():
    nccl = teach(built("nccl", outer_lr=0, initial_lambda=0, lr=0.05), range(3))
    er = teach(built("er", current="memory", lr=0.05), range(3))
    torch.testing.assert_close(nccl.model.theta, er.model.theta)


def test_freezing_changes_nothing_but_the_calibrators():
    frozen, barely = (teach(built("nccl", "split-cifar", outer_lr=r), range(2)) for r in (0, 1e-30))
    assert same_state(frozen.model.state(), barely.model.state())


def test_initial_calibration_doubles_each_layer():
    nccl, plain = built("nccl"), built("single")
    batch = random_batch(plain, 4)
    torch.testing.assert_close(nccl.model.predict(batch), 8 * plain.model.predict(batch))


def test_an_ablation_holds_its_calibrator_at_the_identity():
    weights, features = (
        teach(built("nccl", calibrate=c), range(2)) for c in ("weights", "features")
    )
    assert (weights.model.phi_lam == 0).all()
    assert (weights.model.phi_psi != 1).any()
    assert (features.model.phi_psi == 1).all()
    assert (features.model.phi_lam != 1).any()


@pytest.mark.parametrize(
    "reading",
    [
        {"importance": "step"},
        {"anchor": "step"},
        {"kl": "stored-current"},
        {"current": "incoming"},
        {"keep": "reservoir"},
        {"inner_loss": "union"},
        {"distill": 10},
        {"outer_batch": "all"},
        {"logits": "refresh"},
    ],
)
def test_each_reading_changes_the_outcome(reading):
    default, other = (
        teach(built("nccl", **{"importance": "task"} | r), range(3)) for r in ({}, reading)
    )
    assert not torch.equal(default.model.phi, other.model.phi)


def test_block_convolutions_alone():
    nccl = build_method(resolve("split-core50", "nccl", "paper", {"layers": "blocks"}))
    assert len(nccl.model.psi) == 16
    assert len(nccl.model.phi_psi) == 1_220_608
