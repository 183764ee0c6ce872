"""The memory, ER, ER with distillation, DER++, MER, MIR, A-GEM and GEM."""

import gc

import numpy as np
import pytest
import torch
from helpers import built, random_batch, same_state, teach
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch.nn import functional

from clrepro.data.samples import Batch
from clrepro.methods import agem, gem
from clrepro.methods.memory import Memory
from clrepro.methods.replay import kl_divergence
from clrepro.methods.state import state_of

REPLAYING = ["er", "er-distill", "derpp", "mer", "mir", "agem", "gem", "ctn", "nccl"]


def theta_after(method, **changes):
    return teach(built(method, **{"lr": 0.05} | changes), range(3)).model.theta


def filled(capacity, tasks, size=4, reservoir=False, seed=0):
    """A memory of samples that are their own numbers."""
    none = torch.arange(0)
    memory, rng = Memory(capacity, Batch(none, none, none), reservoir), np.random.default_rng(seed)
    for numbers in map(torch.tensor, tasks):
        memory.begin_task(len(numbers))
        for part in numbers.split(size):
            memory.add(Batch(part, part, part), rng)
    return memory


@pytest.mark.parametrize("size", [1, 4, 9])
def test_a_ring_keeps_each_tasks_newest_samples(size):
    memory = filled(3, [range(10), [20, 21], range(30, 37)], size)
    assert [sorted(task.y.tolist()) for task in memory.past_tasks()] == [[7, 8, 9], [20, 21]]
    assert sorted(memory.current.y.tolist()) == [34, 35, 36]


def test_replay_draws_from_earlier_tasks_without_replacement():
    memory, rng = filled(3, [range(3), range(3, 6), range(6, 9)]), np.random.default_rng(0)
    assert sorted(memory.sample(40, rng).y.tolist()) == list(range(6))
    assert sorted(memory.sample(40, rng, "current").y.tolist()) == [6, 7, 8]


def test_a_reservoir_keeps_every_sample_equally_often():
    kept = [filled(3, [range(12)], reservoir=True, seed=seed).current.y for seed in range(600)]
    np.testing.assert_allclose(np.bincount(torch.cat(kept)) / 600, 0.25, atol=0.06)


@pytest.mark.parametrize("method", ["er", "er-distill", "derpp", "mir", "agem", "gem"])
def test_an_empty_memory_gives_single(method):
    torch.testing.assert_close(theta_after(method, memory=0), theta_after("single"))


@pytest.mark.parametrize("method", REPLAYING)
def test_a_memory_larger_than_a_task_holds_the_task(method):
    learner = teach(built(method, memory=1_000_000), range(2))
    held_out = len(learner.semantic.everything) if method == "ctn" else 0
    assert len(learner.memory.everything) + held_out == 60


def test_er_steps_on_the_sum_of_two_losses():
    er = teach(built("er", replay=10), range(2), finish=False)
    batch = random_batch(er, 10, 1)
    g = er.model.gradient(batch) + er.model.gradient(er.memory.past)
    expected = er.model.theta - er.settings.lr * g
    er.update(batch)
    torch.testing.assert_close(er.model.theta, expected)


def test_kl_divergence_by_hand():
    p, q = torch.tensor([[0.5, 0.5]]), torch.tensor([[0.9, 0.1]])
    expected = 0.5 * np.log(0.5 / 0.9) + 0.5 * np.log(0.5 / 0.1)
    assert kl_divergence(5 * p.log(), 5 * q.log(), 5).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "changes", "term"),
    [
        (
            "er-distill",
            {"distill": 7},
            lambda z, stored: (
                7
                * functional.kl_div(
                    (z / 5).log_softmax(1), (stored / 5).softmax(1), reduction="batchmean"
                )
            ),
        ),
        ("derpp", {"logit_weight": 7}, lambda z, stored: 7 * functional.mse_loss(z, stored)),
    ],
)
def test_stored_logits_add_their_own_term(method, changes, term):
    learner = teach(built(method, replay=10, **changes), range(2), finish=False)
    model, old, batch = learner.model, learner.memory.past, random_batch(learner, 10, 1)
    model.theta.mul_(1.5)
    loss = sum(functional.cross_entropy(model.logits(b), b.y) for b in (batch, old))
    g = model.flat.gradient(loss + term(model.logits(old), old.stored))
    expected = model.theta - learner.settings.lr * g
    learner.update(batch)
    torch.testing.assert_close(model.theta, expected)


def test_distillation_stores_logits_at_a_tasks_end_and_derpp_on_entry():
    distilling, derpp = teach(built("er-distill"), [0]), teach(built("derpp"), [0], finish=False)
    held = distilling.memory.current
    torch.testing.assert_close(held.stored, distilling.model.predict(held))
    batch = random_batch(derpp, 10)
    on_entry = derpp.model.predict(batch)
    derpp.observe(batch)
    assert torch.equal(derpp.memory.current.stored, on_entry)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("er-distill", {"distill": 0}),
        ("derpp", {"logit_weight": 0, "label_weight": 1}),
        ("mer", {"gamma": 1}),
        ("mir", {"candidates": 5}),
    ],
)
def test_settings_that_leave_er(method, changes):
    assert torch.equal(theta_after(method, **changes), theta_after("er"))
    assert not torch.equal(theta_after(method), theta_after("er"))


def test_mer_with_gamma_zero_never_moves():
    assert torch.equal(theta_after("mer", gamma=0), built("single").model.theta)


def test_mir_scores_without_touching_weights_or_statistics():
    mir = teach(built("mir", "split-cifar"), range(2), finish=False)
    before = mir.model.snapshot()
    scores = mir.interference(random_batch(mir, 10, 1), mir.memory.past)
    assert scores.abs().min() > 0
    assert same_state(mir.model.state(), before)


def test_mir_replays_the_samples_whose_loss_would_rise_most():
    mir = teach(built("mir", replay=3), range(2), finish=False)
    model, old, batch = mir.model, mir.memory.past, random_batch(mir, 10, 1)
    theta, g, lr = model.theta.clone(), model.gradient(batch), mir.settings.lr
    with model.temporarily({"theta": theta - lr * g}):
        after = functional.cross_entropy(model.predict(old), old.y, reduction="none")
    rise = after - functional.cross_entropy(model.predict(old), old.y, reduction="none")
    expected = theta - lr * (g + model.gradient(old[rise.argsort()[-3:]]))
    mir.update(batch)
    torch.testing.assert_close(model.theta, expected)


def test_agem_projects_only_a_gradient_that_conflicts():
    r = torch.tensor([2.0, 0.0])
    assert agem.project(torch.tensor([-3.0, 1.0]), r).tolist() == [0, 1]
    assert agem.project(torch.tensor([3.0, 1.0]), r).tolist() == [3, 1]


def test_gem_with_one_row_and_no_margin_is_agem():
    g, r = torch.tensor([-3.0, 1.0, 2.0]), torch.tensor([2.0, 1.0, 0.5])
    torch.testing.assert_close(gem.project(g, r[None], 0, 0), agem.project(g, r))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 6))
def test_gem_solves_its_quadratic_program(seed, rows):
    rng = np.random.default_rng(seed)
    G, g = rng.normal(size=(rows, 12)), rng.normal(size=12)
    g *= -np.sign(G[0] @ g)
    P, q = G @ G.T + 1e-3 * np.eye(rows), G @ g
    options = {"jac": lambda v: P @ v + q, "bounds": [(0.5, None)] * rows, "tol": 1e-12}
    v = minimize(lambda v: v @ P @ v / 2 + q @ v, np.ones(rows), **options).x
    found = gem.project(torch.tensor(g).float(), torch.tensor(G).float(), 0.5, 1e-3).numpy()
    np.testing.assert_allclose(found, g + G.T @ v, atol=2e-3)
    assert (G @ found >= -1e-3 * v - 1e-4).all()


@pytest.mark.parametrize("ridge", [0, 1e-3])
@pytest.mark.parametrize("margin", [0, 0.5])
@pytest.mark.parametrize("factors", [(1, 1, 1), (1, -1), (1, 0), (1e12, 1e12), (1e9, -1e9, 1e-9)])
def test_gem_copes_with_degenerate_memory_gradients(factors, margin, ridge):
    r, other, g = torch.randn(3, 50, generator=torch.Generator().manual_seed(0))
    G, g = torch.stack([*(factor * r for factor in factors), other]), -g * g.dot(r).sign()
    projected = gem.project(g, G, margin, ridge).double()
    # The constraints hold to a thousandth of the lengths that went into the sum.
    G, size = G.double(), g.norm() + margin * G.double().norm(dim=1).sum()
    assert projected.isfinite().all()
    assert (G @ projected >= -1e-3 * G.norm(dim=1) * size).all()


def test_agem_steps_at_right_angles_to_a_conflicting_memory():
    learner = teach(built("agem", reference=10), range(2), finish=False)
    batch, before = learner.memory.past, learner.model.theta.clone()
    r = learner.model.gradient(batch)
    batch.y = (batch.y + 5) % 10
    assert torch.cosine_similarity(learner.model.gradient(batch), r, 0) < -0.1
    learner.update(batch)
    assert torch.cosine_similarity(before - learner.model.theta, r, 0).abs() < 1e-4
    assert not torch.equal(before, learner.model.theta)


def test_gem_keeps_each_past_tasks_memory_loss_from_rising():
    learner = teach(built("gem", margin=0, lr=0.05), range(3), finish=False)
    G = torch.stack([learner.model.gradient(task) for task in learner.memory.past_tasks()])
    batch, before = learner.memory.past[:10], learner.model.theta.clone()
    batch.y = (batch.y + 5) % 10
    assert (G @ learner.model.gradient(batch)).min() < -0.01
    learner.update(batch)
    assert (G @ (before - learner.model.theta) / 0.05).min() > -0.005
    assert learner.traces["projections"][-1] == 1


def live_tensors():
    gc.collect()
    return sum(type(thing) is torch.Tensor for thing in gc.get_objects())


@pytest.mark.parametrize("method", ["er", "derpp", "mir", "agem", "nccl", "ewc", "hm"])
def test_work_and_live_tensors_stay_flat_over_fifty_tasks(method):
    learner, samples, tensors = built(method, tasks=50), [], []
    for tasks in (range(10), [10], range(11, 49), [49]):
        learner.model.passes.clear()
        teach(learner, tasks, size=20)
        samples.append(dict(learner.model.passes))
        tensors.append(live_tensors() if len(tasks) == 1 else None)
    assert samples[3] == samples[1]
    assert tensors[3] == tensors[1]
    kept = [
        *vars(learner).values(),
        *state_of(learner)["method"].get("memory", {"slots": {}})["slots"].values(),
    ]
    assert not any(value.requires_grad for value in kept if isinstance(value, torch.Tensor))


@pytest.mark.parametrize("method", ["er-distill", "ctn", "nccl"])
def test_a_separate_pass_has_nothing_to_distil_until_the_weights_move(method):
    def pull(replay_pass):
        """How far distillation moves the first step of task 2, which replays all of task 1."""
        ends = []
        for distill in (0, 100):
            settings = {"replay": 10, "replay_pass": replay_pass, "distill": distill}
            learner = teach(built(method, "split-cifar", **settings), range(2), finish=False)
            learner.update(random_batch(learner, 10, 1))
            ends.append(learner.model.theta)
        return torch.dist(*ends)

    assert pull("separate") < 1e-4
    assert pull("joint") > 1e-2


def test_a_separate_pass_adds_the_gradients_of_two_batches():
    settings = {"replay": 10, "replay_pass": "separate", "distill": 0, "lr": 0.1}
    method = teach(built("er-distill", "split-cifar", **settings), range(2), finish=False)
    batch, model = random_batch(method, 10, 1), method.model
    expected = model.theta - 0.1 * (model.gradient(batch) + model.gradient(method.memory.past))
    method.update(batch)
    torch.testing.assert_close(model.theta, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("inner_loss", ["sum", "union"])
def test_without_batchnorm_a_separate_pass_changes_nothing(inner_loss):
    joint, separate = (
        teach(built("nccl", replay_pass=kind, inner_loss=inner_loss, distill=10), range(3))
        for kind in ("joint", "separate")
    )
    torch.testing.assert_close(separate.model.theta, joint.model.theta, atol=1e-5, rtol=0)
