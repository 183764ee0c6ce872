"""What a run would choose on a GPU, checked without one."""

import pytest
import torch
from helpers import METHODS, random_batch, same_state, taught_in_doubles, teach, tiny

from clrepro import train
from clrepro.data.samples import Held
from clrepro.models.fast import graphs
from clrepro.runs import compute, local
from clrepro.runs.devices import pick_device
from clrepro.runs.params import Execution
from clrepro.runs.store import Store


def test_workers_take_the_gpus_in_turn_and_do_not_crowd_them(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(local.joblib, "cpu_count", lambda: 64)
    assert [pick_device("auto", slot).index for slot in range(3)] == [0, 1, 0]
    counts = [local.workers(Execution(device=device)) for device in ("auto", "cuda:1", "cpu")]
    assert counts == [8, 4, 64]


@pytest.mark.parametrize("method", ["agem", "ctn", "nccl", "ccll"])
@pytest.mark.parametrize(("width", "with_cudnn"), [(2, False), (20, True)])
def test_cudnn_is_used_only_on_aligned_weights(method, width, with_cudnn, monkeypatch):
    """The stem takes 108·width bytes, so what follows it is aligned if 4 divides the width."""
    cudnn, seen = torch.backends.cudnn, []

    def watched(*arguments):
        seen.append(cudnn.enabled and cudnn.deterministic)
        train.train(*arguments)

    monkeypatch.setattr(compute, "train", watched)
    compute.compute(Store().entry(tiny(method, "split-cifar", width=width, tasks=1)), "cpu")
    assert seen == [with_cudnn]
    assert cudnn.enabled


def test_a_gpu_that_is_counted_but_cannot_be_used_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto").type == "cpu"


# GEM solves its quadratic program on the host.
@pytest.mark.parametrize("name", [*(name for name in METHODS if name != "gem"), "er-ace"])
def test_a_step_never_waits_for_the_device(name):
    """A tensor on the meta device has no values, so reading one fails."""
    benchmark = "mnist-rota" if name == "hm" else "split-cifar"
    method = compute.build_method(tiny(name, benchmark, augment="crop-flip"), torch.device("meta"))
    watch = train._Watch(method)
    for method.task in range(2):
        data = Held(random_batch(method, 20, method.task))
        if name != "ccll":  # whose hook, between tasks, selects by a mask
            method.begin_task(data)
        for batch in data.batches(10):
            method.observe(batch)
            assert watch.after_step() is None
    assert method.model.passes["backward"] > 0
    with pytest.raises(RuntimeError, match="meta"):
        watch.first_failure()


@pytest.mark.parametrize("name", ["ctn", "nccl", "mir", "derpp"])
def test_a_pass_that_is_split_for_graphs_takes_the_same_steps(name, monkeypatch):
    monkeypatch.setattr(graphs, "PLAIN_CALLS", 10**6)
    spec = tiny(name, "split-cifar", augment="crop-flip")
    whole, split = compute.build_method(spec), compute.build_method(spec)
    split.model.use_graphs(calls := graphs.Graphs())
    assert same_state(teach(whole, range(2)).model.state(), teach(split, range(2)).model.state())
    assert whole.model.passes == split.model.passes
    assert calls.calls
    assert not calls.awaiting_backward


def test_a_divergence_that_is_noticed_late_keeps_its_step():
    method = compute.build_method(tiny("nccl"))
    watch = train._Watch(method)
    watch.patience = 2 * 5
    found = []
    for step in range(1, 6):
        method.model.phi[0] = torch.inf if step >= 3 else 1
        found.append(watch.after_step())
    assert found == [None, None, None, None, 3]


@pytest.mark.parametrize("name", ["gem", "nccl", "ccll"])
def test_the_cuda_tests_measure_runs_on_the_cpu_too(name):
    moved = taught_in_doubles(tiny(name, "split-cifar"), "cpu")
    assert moved.dtype == torch.float64
    assert moved.norm() > 0
