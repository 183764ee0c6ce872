"""Single, Independent, EWC, online EWC, IMM and HM."""

import numpy as np
import pytest
import torch
from helpers import METHODS, built, random_batch, teach, tiny

import clrepro
from clrepro import metrics
from clrepro.data.samples import Held
from clrepro.runs.compute import build_method


def theta_after(method, tasks, **changes):
    return teach(built(method, **changes), range(tasks)).model.theta


def run(method, benchmark="mnist-perm", **changes):
    spec = tiny(method, benchmark, **changes)
    return clrepro.run(spec.benchmark, method, **spec.settings)[0]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "ccll"])
def test_every_method_starts_from_the_same_weights(method):
    assert torch.equal(built(method).model.theta, built("single").model.theta)


@pytest.mark.parametrize("method", ["ewc", "oewc"])
def test_alpha_zero_is_single_and_a_positive_alpha_is_not(method):
    single = theta_after("single", 3)
    assert torch.equal(theta_after(method, 3, alpha=0), single)
    assert not torch.allclose(theta_after(method, 3, alpha=5), single, atol=1e-4)


def test_ewc_steps_along_the_sum_of_all_tasks_penalties():
    ewc, anchors, fishers = built("ewc", alpha=4, lr=0.1), [], []
    for task in range(3):
        teach(ewc, [task])
        anchors.append(ewc.model.theta.clone())
        fishers.append(ewc.model.fisher(Held(random_batch(ewc, 30, task))))
    theta, batch = ewc.model.theta.add_(0.05).clone(), random_batch(ewc, 10, 3)
    pull = sum(F * (theta - anchor) for F, anchor in zip(fishers, anchors, strict=True))
    expected = theta - 0.1 * (ewc.model.gradient(batch) + 4 * pull)
    ewc.update(batch)
    torch.testing.assert_close(ewc.model.theta, expected)


@pytest.mark.parametrize(("implicit", "expected"), [(False, 2.3), (True, 3 - 0.7 / 1.3)])
def test_penalised_step_by_hand(implicit, expected):
    # g + αF(θ − θ*) = 1 + 1.5·2·(3 − 1) = 7, and the implicit step divides by 1 + 0.1·1.5·2.
    oewc = built("oewc", lr=0.1, implicit=implicit)
    oewc.model.theta.fill_(3), oewc.anchor.fill_(1), oewc.fisher.fill_(2)
    oewc.descend(torch.ones_like(oewc.fisher), 1.5, oewc.drift())
    assert oewc.model.theta.unique().tolist() == pytest.approx([expected])


def test_online_ewc_equals_ewc_through_the_second_task_only():
    torch.testing.assert_close(theta_after("oewc", 2, alpha=5), theta_after("ewc", 2, alpha=5))
    assert not torch.allclose(theta_after("oewc", 3, alpha=5), theta_after("ewc", 3, alpha=5))


def test_hm_with_a_constant_output_is_online_ewc():
    hm = built("hm", meta_output="linear")
    hm.meta.phi.zero_()[-1] = 5
    torch.testing.assert_close(teach(hm, range(3)).model.theta, theta_after("oewc", 3, alpha=5))
    assert hm.traces["mean_alpha"] == [5, 5]


def test_the_meta_model_sees_the_two_inputs_of_equation_5():
    hm = built("hm")
    hm.fisher = torch.tensor([2.0, 1.0])
    assert [float(v) for v in hm.signals(torch.tensor([1.0, 3]), torch.tensor([3.0, 4]))] == [11, 5]


def test_batch_fisher_sums_squared_batch_gradients():
    oewc = built("oewc", fisher="batch")
    batch = random_batch(oewc, 10)
    torch.testing.assert_close(oewc.task_fisher(Held(batch)), oewc.model.gradient(batch) ** 2)


def meta_trainer(**changes):
    spec = tiny("hm", "mnist-perm", **changes).prerequisite()
    trainer = build_method(spec, meta_task=lambda task: Held(random_batch(trainer, 30, task)))
    return trainer


def test_the_meta_loss_is_least_at_the_weighted_median():
    trainer, rng = meta_trainer(meta_lr=0.001), np.random.default_rng(0)
    y = rng.normal(size=101)
    x = y * rng.normal(2, 1, size=101)
    order = np.argsort(x / y)
    weights = np.cumsum(np.abs(y[order]))
    median = (x / y)[order][np.searchsorted(weights, weights[-1] / 2)]
    x, y, inputs = torch.tensor(x).float(), torch.tensor(y).float(), torch.tensor([0.1, 2.0])
    below, least, above = (trainer.meta_loss(median + d, x, y) for d in (-0.01, 0, 0.01))
    assert below > least < above
    for _ in range(400):
        alpha = trainer.meta(*inputs)
        trainer.meta.phi.grad = trainer.meta.flat.gradient(trainer.meta_loss(alpha, x, y))
        trainer.optimiser.step()
    assert alpha.item() == pytest.approx(median, abs=0.05)


@pytest.mark.parametrize(("reading", "expected"), [("l1", 1 + 3), ("scalar", 10 / 5.001 - 1)])
def test_the_meta_loss_by_hand(reading, expected):
    x, y = torch.tensor([3.0, 1.0]), torch.tensor([2.0, -1.0])
    alpha = {"l1": 2, "scalar": 1}[reading]  # |4 − 3| + |−2 − 1|; the target is |x|² / (x·y)
    loss = meta_trainer(meta_loss=reading).meta_loss(alpha, x, y)
    assert loss.item() == pytest.approx(expected)


def test_the_meta_gradient_is_zero_on_a_tasks_first_step_only():
    trainer = teach(meta_trainer(), range(2), finish=False)
    phi, batch = trainer.meta.phi.clone(), random_batch(trainer, 10, 1)
    trainer.update(batch)
    assert torch.equal(trainer.meta.phi, phi)
    trainer.update(batch)
    assert not torch.equal(trainer.meta.phi, phi)


def test_meta_training_aims_at_the_gradient_of_the_union(monkeypatch):
    trainer = teach(meta_trainer(batch_size=30), range(2), finish=False)
    old, new, seen = random_batch(trainer, 30, 0), random_batch(trainer, 30, 1), []
    expected = trainer.model.gradient(old.union(new)) - trainer.model.gradient(new)
    monkeypatch.setattr(trainer, "meta_loss", lambda alpha, x, y: seen.append(x) or alpha)
    trainer.update(new)
    torch.testing.assert_close(seen[0], expected)


@pytest.mark.parametrize("reading", ["fresh", "literal"])
def test_only_the_literal_reading_accumulates_the_fisher(reading):
    trainer = teach(meta_trainer(meta_base=reading), range(2))
    earlier = trainer.fisher.clone()
    teach(trainer, [2], finish=False)
    latest = trainer.model.fisher(Held(random_batch(trainer, 30, 1)))
    torch.testing.assert_close(trainer.fisher, latest + earlier * (reading == "literal"))


def test_hm_uses_its_trained_meta_model_and_leaves_it_frozen(store_root):
    run("hm", meta_lr=0.1)
    trained, used = (
        clrepro.load_checkpoint(next(store_root.glob(f"runs/*_{name}_0_*/checkpoint.pt"))).meta.phi
        for name in ("hm-meta", "hm")
    )
    assert torch.equal(used, trained)
    assert not torch.equal(used, built("hm", "mnist-perm").meta.phi)


def test_hm_can_be_held_at_its_own_mean_alpha():
    mean = np.mean(run("hm")["traces"]["mean_alpha"])
    assert run("hm", control="mean")["traces"]["mean_alpha"] == pytest.approx([mean, mean])


def test_imm_trains_like_single_and_merges_by_mean_or_by_fisher():
    mean, mode, thetas, fishers = built("imm"), built("imm", merge="mode"), [], []
    for task in range(3):
        teach(mean, [task]), teach(mode, [task])
        thetas.append(mean.model.theta.clone())
        fishers.append(mean.model.fisher(Held(random_batch(mean, 30, task))) + 1e-8)
    thetas, fishers = torch.stack(thetas), torch.stack(fishers)
    assert torch.equal(thetas[-1], theta_after("single", 3))
    torch.testing.assert_close(mean.weights_for(0)["theta"], thetas.mean(0))
    weighted = (fishers * thetas).sum(0) / fishers.sum(0)
    torch.testing.assert_close(mode.weights_for(0)["theta"], weighted)


def test_equal_fishers_make_mode_equal_mean(monkeypatch):
    mode = built("imm", merge="mode")
    fisher = torch.rand_like(mode.model.theta)
    monkeypatch.setattr(mode, "task_fisher", lambda _: fisher)
    expected = teach(built("imm"), range(3)).weights_for(0)
    torch.testing.assert_close(teach(mode, range(3)).weights_for(0), expected)


@pytest.mark.parametrize("benchmark", ["mnist-perm", "split-cifar"])
def test_independent_forgets_nothing(benchmark):
    R = run("independent", benchmark, samples=200)["accuracy"]
    assert metrics.forgetting_measure(R) == 0
    assert metrics.average_accuracy(R) == metrics.learning_accuracy(R)


def test_the_shape_of_the_accuracy_matrix():
    def shape(method, **changes):
        return [len(row) for row in run(method, **changes)["accuracy"]]

    assert shape("single") == [1, 2, 3]
    assert shape("single", evaluate="all") == [3, 3, 3]
    assert shape("single", evaluate="final") == shape("multitask", epochs=2) == [3]


def test_a_huge_alpha_is_recorded_as_diverged_unless_the_step_is_implicit():
    record = run("oewc", alpha=1e12)
    assert record["status"] == "diverged"
    assert record["diverged"]["task"] == 2
    assert 2 <= record["diverged"]["step"] <= 4
    assert len(record["accuracy"]) == 1
    assert run("oewc", alpha=1e12, implicit=True)["status"] == "ok"


def test_hm_is_diverged_if_its_meta_training_is():
    assert run("hm", meta_lr=1e12, meta_output="linear")["diverged"]["during"] == "hm-meta"


def test_in_the_demo_tasks_are_learned_and_forgotten():
    R = clrepro.run("mnist-bperm", "single")[0]["accuracy"]
    assert metrics.learning_accuracy(R) > 0.75
    assert metrics.forgetting(R) > 0.1
