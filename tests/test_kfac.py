"""The Kronecker-factored penalty, against dense algebra on tiny layers."""

import pytest
import torch
from helpers import (
    built,
    copy_project,
    finish,
    random_batch,
    same_state,
    stop_in_task_3,
    teach,
    tiny,
)
from torch.nn.functional import cross_entropy

from clrepro import UserError
from clrepro.data.samples import Held

SMALL = {"width": 3, "depth": 2, "lr": 0.1}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path, "plugins/methods"))


def weights(layer):
    return torch.cat([layer.weight, layer.bias[:, None]], 1).detach()


def dense(pair):
    values, vectors = pair
    return vectors @ values.diag() @ vectors.T


@pytest.mark.parametrize("rank", [None, 2])
def test_the_step_solves_the_dense_implicit_equation(rank):
    kfac = teach(built("kfac", alpha=200, rank=rank, **SMALL), range(2))
    teach(kfac, [2], finish=False).update(random_batch(kfac, 10, 2, seed=1))
    plain, batch = built("single", **SMALL), random_batch(kfac, 10, 2)
    plain.model.theta.copy_(kfac.model.theta)
    plain.update(batch), kfac.update(batch)
    for name in ("layers.1", "layers.2"):
        anchor, A, G = kfac.kronecker[name]
        free, held = (weights(m.model.network.get_submodule(name)) - anchor for m in (plain, kfac))
        system = torch.eye(free.numel()) + 0.1 * 200 * torch.kron(dense(G), dense(A))
        torch.testing.assert_close(held.flatten(), torch.linalg.solve(system, free.flatten()))
    assert held.norm() < 0.9 * free.norm()


def test_for_one_sample_the_factors_are_the_whole_fisher():
    kfac = built("kfac", width=8, depth=2)
    one, layer = random_batch(kfac, 1), kfac.model.network.layers[1]
    parts = torch.autograd.grad(cross_entropy(kfac.model.logits(one), one.y), [*layer.parameters()])
    g = torch.column_stack(parts).flatten()
    A, G = kfac.factors(Held(one))["layers.1"]
    assert g.norm() > 0.01
    torch.testing.assert_close(torch.kron(G, A), torch.outer(g, g))


def test_inputs_sum_over_tasks_and_gradients_average():
    kfac, each = built("kfac", **SMALL), []
    for kfac.task in range(3):
        data = Held(random_batch(kfac, 20, kfac.task))
        each.append(kfac.factors(data)["layers.2"])
        kfac.end_task(data)
    _, A, G = kfac.kronecker["layers.2"]
    torch.testing.assert_close(dense(A), sum(a for a, _ in each))
    torch.testing.assert_close(dense(G), sum(g for _, g in each) / 3)


def test_no_strength_diverges_and_none_is_plain_sgd():
    huge = teach(built("kfac", alpha=1e30, **SMALL), range(3))
    assert huge.model.theta.norm() < 10
    none, plain = (teach(m, range(3)) for m in (built("kfac", alpha=0), built("single")))
    torch.testing.assert_close(none.model.theta, plain.model.theta)


def test_other_layers_take_online_ewcs_implicit_step():
    settings = {"model": "cnn", "alpha": 1000, "steps": 1}
    kfac, oewc = built("kfac", **settings), built("oewc", implicit=True, **settings)
    for method in (kfac, oewc):
        teach(method, [0], size=10).update(random_batch(method, 10, 1))
    assert [*kfac.kronecker] == ["9"]
    torch.testing.assert_close(kfac.model.network[0].weight, oewc.model.network[0].weight)


def test_the_low_rank_form_stores_no_more_than_hm_and_resumes(new_store, monkeypatch):
    size = {"width": 50, "depth": 4}
    spec = tiny("kfac", "mnist-perm", rank=40, **size)
    record, state = finish(spec)
    assert record["cost"]["stored"] <= finish(tiny("hm", "mnist-perm", **size))[0]["cost"]["stored"]
    new_store()
    stop_in_task_3(spec, "cpu", monkeypatch)
    assert same_state(finish(spec)[1], state)


def test_adam_is_refused():
    with pytest.raises(UserError, match="solved for plain SGD"):
        tiny("kfac", optimizer="adam")
