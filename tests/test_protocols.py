"""The settings that every method has: scenarios, optimisers, augmentation, averaging, BatchNorm."""

import numpy as np
import pytest
import torch
from helpers import (
    METHODS,
    built,
    finish,
    outcome,
    random_batch,
    same_state,
    stop_in_task_3,
    teach,
    tiny,
)

import clrepro
from clrepro import UserError, metrics
from clrepro.data.samples import Held
from clrepro.data.transforms import crop_and_flip
from clrepro.runs.compute import build_stream
from clrepro.runs.spec import resolve
from clrepro.runs.store import Store

NEW = [
    {"scenario": "class"},
    {"optimizer": "adam", "weight_decay": 0.01, "lr": 0.001},
    {"augment": "crop-flip", "pixels": "standardised", "evaluate_every": 3},
    {"average": 0.9},
    {"memory_total": 12},
    {"replay_from": "all"},
]
OTHER = [{"scenario": "domain"}, {"momentum": 0.9, "lr": 0.01}, {"statistics": "recomputed"}]


def stream(benchmark, **changes):
    spec = resolve(benchmark, "single", "demo", changes)
    return build_stream(spec, Store().entry(spec).data)


def whole(samples):
    return samples.take(torch.arange(len(samples)))


@pytest.mark.parametrize("groups", [NEW, OTHER], ids=["class-adam", "domain-momentum"])
@pytest.mark.parametrize("method", [*METHODS, "er-ace"])
def test_every_method_resumes_exactly_under_all_that_it_accepts(
    method, groups, new_store, monkeypatch
):
    benchmark = "mnist-rota" if method == "hm" else "split-cifar"
    settings = {"epochs": 3} if method in ("multitask", "offline") else {}
    for group in groups:
        try:
            spec = tiny(method, benchmark, **settings | group)
            settings |= group
        except UserError:
            continue
    assert settings.keys() & {"optimizer", "momentum"}
    unbroken, weights = finish(spec)
    new_store()
    stop_in_task_3(spec, "cpu", monkeypatch)
    assert finish(spec)[0] == unbroken
    assert same_state(outcome(spec)[1], weights)


def test_split_cifar_takes_consecutive_labels_and_other_orders_on_request():
    assert stream("split-cifar").classes[:10].tolist() == list(range(10))
    orders = [stream("split-cifar", class_order=order).classes.tolist() for order in (None, 0, "1")]
    assert len({*map(tuple, orders), tuple(range(100))}) == 4
    assert all(sorted(order) == list(range(100)) for order in orders)


@pytest.mark.parametrize(
    ("scenario", "labels", "logits"),
    [("task", {0, 1}, 2), ("domain", {0, 1}, 2), ("class", {4, 5}, 10)],
)
def test_labels_and_logits_of_each_scenario(scenario, labels, logits):
    batch = whole(stream("split-mnist", scenario=scenario).train(2))
    model = built("single", "split-mnist", scenario=scenario).model
    assert (set(batch.y.tolist()), model.predict(batch).shape[1]) == (labels, logits)
    elsewhere = batch[:]
    elsewhere.task = batch.task * 0
    assert torch.equal(model.predict(elsewhere), model.predict(batch)) == (scenario != "task")


def test_the_class_scenario_predicts_among_the_classes_seen_and_only_replay_keeps_them():
    def R(method, **changes):
        return clrepro.run("split-mnist", method, scenario="class", **changes)[0]["accuracy"]

    assert R("single", lr=1e-9, evaluate="all")[0][1:] == [0, 0, 0, 0]
    assert metrics.average_accuracy(R("single")) < 0.25
    assert metrics.average_accuracy(R("er", memory_total=200)) > 0.7


def test_momentum_weight_decay_and_adam_by_hand():
    model = built("single", momentum=0.5, weight_decay=0.1).model
    model.theta.fill_(1)
    for _ in range(2):  # velocities 2 + 0.1, then 0.5·2.1 + 2 + 0.1·0.79
        model.descend(torch.full_like(model.theta, 2), 0.1)
    assert model.theta.unique().tolist() == pytest.approx([1 - 0.21 - 0.3129])
    model = built("single", optimizer="adam").model
    model.theta.zero_()
    model.descend(torch.full_like(model.theta, -7), 0.1)
    assert model.theta.unique().tolist() == pytest.approx([0.1])


@pytest.mark.parametrize("method", ["er", "gem", "agem", "mir", "oewc", "nccl", "ctn"])
def test_every_step_goes_through_the_optimiser_once(method):
    learner = teach(built(method, optimizer="adam", lr=1e-3, steps=2), range(2))
    assert learner.model.optimizer.state[learner.model.theta]["step"] == 2 * 3 * 2


def test_no_optimiser_moves_cclls_frozen_base():
    ccll = teach(built("ccll", momentum=0.9, weight_decay=0.1), [0])
    kernel = ccll.model.network.conv1.weight.clone()
    assert torch.equal(teach(ccll, [1]).model.network.conv1.weight, kernel)


def test_crop_and_flip_gives_each_shift_and_side_with_zero_fill():
    torch.manual_seed(0)
    image = torch.arange(1.0, 25).view(2, 3, 4)
    padded = torch.nn.functional.pad(image, [1] * 4)
    crops = [padded[:, i : i + 3, j : j + 4] for i in range(3) for j in range(3)]
    expected = {str(view) for crop in crops for view in (crop, crop.flip(2))}
    assert set(map(str, crop_and_flip(image.expand(400, -1, -1, -1), 1))) == expected


def test_replayed_samples_are_augmented_and_stored_ones_are_not():
    er = teach(built("er", "split-mnist", augment="crop-flip", tasks=2), [0, 1], finish=False)
    before, seen = er.memory.past.x.clone(), []
    er.model.network.register_forward_pre_hook(lambda _, x: seen.append(x[0]))
    er.update(batch := random_batch(er, 10, 1))
    er.model.predict(batch)
    assert (seen[0] == 0).flatten(1).any(1)[10:].any()  # only the fill is exactly 0
    assert torch.equal(seen[1], batch.x)
    assert torch.equal(er.memory.past.x, before)


def test_the_average_by_hand():
    method = built("single", average=0.5)
    for value in (1, 2, 4):
        method.model.theta.fill_(value)
        method.weight_average.add()
    expected = (0.25 * 1 + 0.5 * 2 + 4) / 1.75
    assert method.weights_for(0)["theta"].unique().tolist() == pytest.approx([expected])


@pytest.mark.parametrize("changes", [{"average": 0.9}, {"evaluate_every": 1}])
def test_evaluation_leaves_training_alone(changes):
    plain, other = (finish(tiny("er", "split-cifar", **c)) for c in ({}, changes))
    assert same_state(plain[1], other[1])
    assert (plain[0]["accuracy"] == other[0]["accuracy"]) == ("average" not in changes)


def test_anytime_accuracy():
    assert metrics.average_anytime_accuracy([[80, 5], [60, 90]]) == (80 + 75) / 2
    record, _ = finish(tiny("er", "split-cifar", evaluate_every=2))
    trace = record["traces"]["anytime"]
    assert trace[1::2] == pytest.approx([np.mean(row) for row in record["accuracy"]])
    assert metrics.average_anytime_accuracy(record) == pytest.approx(np.mean(trace))


def test_standardised_pixels():
    x = whole(stream("cifar-perm", pixels="standardised", samples=None).train(0)).x
    torch.testing.assert_close(x.mean((0, 2, 3)), torch.zeros(3), atol=1e-3, rtol=0)
    torch.testing.assert_close(x.std((0, 2, 3)), torch.ones(3), atol=1e-3, rtol=0)


def test_a_fixed_total_is_shared_equally():
    er = teach(built("er", memory_total=12), range(3))
    assert er.memory.everything.task.bincount().tolist() == [4, 4, 4]
    assert len(er.memory.slots) == 12


@pytest.mark.parametrize(("method", "held"), [("single", 50), ("er", 10)])
def test_statistics_are_those_of_the_samples_that_may_be_held(method, held):
    spec = tiny(method, "split-cifar", statistics="recomputed", tasks=1, samples=60)
    finish(spec)
    network = clrepro.load_checkpoint(Store().entry(spec).checkpoint_file).model.network
    tasks = build_stream(spec, Store().entry(spec).data)
    newest = next(tasks.train(0).batches(60, tasks.order(0, 0))).x[-held:]
    first = network.conv1(newest).detach()
    torch.testing.assert_close(network.bn1.running_mean, first.mean((0, 2, 3)))
    torch.testing.assert_close(network.bn1.running_var, first.var((0, 2, 3)))
    assert network.bn1.momentum == 0.1


def test_paddles_convolutions_start_root_six_times_as_large():
    ours, theirs = (
        built("single", "split-cifar", width=20, init=init).model.network.layer4[1].conv2.weight
        for init in ("default", "paddle")
    )
    assert (theirs.std() / ours.std()).item() == pytest.approx(6**0.5, rel=0.01)


def test_cclls_gate_starts_neutral_and_its_modules_have_their_own_rate():
    ccll = built("ccll", lr=0.01, module_lr=0.5)
    module, h = ccll.model.network.bn1, torch.randn(4, 2, 5, 5)
    torch.testing.assert_close(module(h), module.norm(h + module.spatial(h)) / 2)
    for ccll.task, rate in enumerate([0.01, 0.5]):
        batch, bias = random_batch(ccll, 6), ccll.model.network.fc.bias
        expected = bias - rate * ccll.model.gradient(batch)[-len(bias) :]
        ccll.update(batch)
        torch.testing.assert_close(bias, expected)


@pytest.mark.parametrize("start", ["fresh", "previous"])
def test_where_independent_starts_a_task(start):
    method = teach(built("independent", start=start), [0])
    last, method.task = method.model.theta.clone(), 1
    method.begin_task(Held(random_batch(method, 4)))
    assert torch.equal(method.model.theta, last) == (start == "previous")
