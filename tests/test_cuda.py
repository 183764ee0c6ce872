"""A GPU computes what the CPU does, repeats itself, and hands its checkpoints to the CPU."""

import pytest
import torch
from helpers import EVERY_KIND, outcome, same_state, tiny

from clrepro.methods.base import Method
from clrepro.runs.compute import build_method
from clrepro.runs.store import Store
from clrepro.runs.sweep import sweep
from clrepro.settings.params import Execution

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


def finish(spec, device):
    sweep([spec], Store(), Execution(device=device), in_process=True)
    return outcome(spec)


def stop_in_task_3(spec, device, monkeypatch):
    sweep(spec.chain()[:-1], Store(), Execution(device=device), in_process=True)
    starting = Method.starting

    def interrupt(self, task):
        if task == 2:
            raise KeyboardInterrupt
        return starting(self, task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Method, "starting", interrupt)
        finish(spec, device)


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_cuda_takes_the_steps_that_the_cpu_takes(spec, new_store):
    share = 0.05
    if spec.settings["model"] == "resnet":  # BatchNorm on so few values magnifies rounding
        spec, share = tiny(spec.method, spec.benchmark, lr=1e-4, width=8), 0.5
    on_cpu = finish(spec, "cpu")[1]["theta"]
    new_store()
    record, state = finish(spec, "cuda")
    assert record["provenance"]["device"] == "cuda"
    travelled = (on_cpu - build_method(spec).model.theta).norm()
    assert (state["theta"] - on_cpu).norm() < share * travelled


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_cuda_ends_the_same_after_an_interruption(spec, new_store, monkeypatch):
    unbroken, weights = finish(spec, "cuda")
    new_store()
    stop_in_task_3(spec, "cuda", monkeypatch)
    record, state = finish(spec, "cuda")
    assert record == unbroken
    assert same_state(state, weights)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_goes_on_on_another_device(first, second, monkeypatch):
    spec = tiny("nccl", "split-cifar")
    stop_in_task_3(spec, first, monkeypatch)
    assert Store().entry(spec).has_checkpoint()
    record, _ = finish(spec, second)
    assert (record["status"], len(record["accuracy"])) == ("ok", 3)
