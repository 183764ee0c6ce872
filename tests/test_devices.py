"""What a run would choose on a GPU, checked without one."""

import pytest
import torch
from helpers import tiny

from clrepro.runs import compute, local
from clrepro.runs.devices import pick_device
from clrepro.runs.store import Store
from clrepro.settings.params import Execution


def test_workers_take_the_gpus_in_turn_and_do_not_crowd_them(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(local.shutil, "which", lambda _: "nvidia-smi")
    monkeypatch.setattr(local.joblib, "cpu_count", lambda: 64)
    assert [pick_device("auto", slot).index for slot in range(3)] == [0, 1, 0]
    counts = [local.workers(Execution(device=device)) for device in ("auto", "cuda:1", "cpu")]
    assert counts == [8, 4, 64]


@pytest.mark.parametrize("method", ["agem", "ctn", "nccl", "ccll"])
@pytest.mark.parametrize(("width", "with_cudnn"), [(2, False), (20, True)])
def test_cudnn_is_used_only_on_aligned_weights(method, width, with_cudnn, monkeypatch):
    """The stem takes 108·width bytes, so what follows it is aligned if 4 divides the width."""
    cudnn, train, seen = torch.backends.cudnn, compute.train, []

    def watched(*arguments):
        seen.append(cudnn.enabled and cudnn.deterministic)
        train(*arguments)

    monkeypatch.setattr(compute, "train", watched)
    compute.compute(Store().entry(tiny(method, "split-cifar", width=width, tasks=1)), "cpu")
    assert seen == [with_cudnn]
    assert cudnn.enabled
