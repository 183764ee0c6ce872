"""A GPU computes what the CPU does, repeats itself, and hands its checkpoints to the CPU."""

import pytest
import torch
from helpers import EVERY_KIND, finish, same_state, stop_in_task_3, taught_in_doubles, tiny

from clrepro.models.fast import graphs
from clrepro.runs import compute
from clrepro.runs.store import Store

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_RESNETS = ("gem", "agem", "mer", "er", "er-distill", "derpp")
SPECS = [
    *EVERY_KIND,
    *(tiny(method, "split-cifar") for method in ON_RESNETS),
    tiny("offline", "split-cifar", epochs=3),
    tiny("nccl", "split-cifar", width=8),  # with cuDNN, which the narrower ResNets do without
    tiny("oewc", "mnist-rota"),
    tiny("single", "cifar-bperm", model="cnn"),
]


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_cuda_takes_the_steps_that_the_cpu_takes(spec):
    """In double precision, since BatchNorm on so few values magnifies rounding."""
    if spec.method == "hm-meta":
        pytest.skip("needs a stream; the interruption test runs it")
    on_cpu, on_gpu = (taught_in_doubles(spec, device) for device in ("cpu", "cuda"))
    assert (on_gpu - on_cpu).norm() < 1e-4 * on_cpu.norm()


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_cuda_ends_the_same_after_an_interruption(spec, new_store, monkeypatch):
    unbroken, weights = finish(spec, "cuda")
    new_store()
    stop_in_task_3(spec, "cuda", monkeypatch)
    record, state = finish(spec, "cuda")
    assert record == unbroken
    assert same_state(state, weights)


@pytest.mark.parametrize(
    "spec",
    [
        *(tiny(name, "split-cifar", width=8) for name in (*ON_RESNETS, "mir", "ccll", "oewc")),
        tiny("ctn", "split-cifar", width=8, memory=25),  # θ and the controller meet at one size
        tiny("nccl", "split-cifar", width=8, importance="task", lambda_position="after-norm"),
        tiny("nccl", "split-cifar", width=8, anchor="step", augment="crop-flip", average=0.9),
        tiny("er", "split-cifar", optimizer="adam", lr=0.001, evaluate_every=2),
    ],
    ids=str,
)
def test_graphs_change_no_bit_of_a_run(spec, new_store, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    monkeypatch.setenv("CLREPRO_CUDA_GRAPHS", "1")
    monkeypatch.setattr(graphs, "PLAIN_CALLS", 1)
    record, state = finish(spec, "cuda")
    assert len(replays) > 20
    new_store()
    monkeypatch.setattr(compute, "Graphs", lambda: None)
    plain, weights = finish(spec, "cuda")
    assert record == plain
    assert same_state(state, weights)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_goes_on_on_another_device(first, second, monkeypatch):
    spec = tiny("nccl", "split-cifar")
    stop_in_task_3(spec, first, monkeypatch)
    assert Store().entry(spec).has_checkpoint()
    record, _ = finish(spec, second)
    assert (record["status"], len(record["accuracy"])) == ("ok", 3)
