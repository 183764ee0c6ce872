"""Tiny runs, and random batches for driving a method by hand."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML

from clrepro import load_checkpoint
from clrepro.data.samples import Batch, Held, _filled
from clrepro.methods import BUILT_IN
from clrepro.methods.base import Method
from clrepro.runs.compute import build_method
from clrepro.runs.devices import safe_kernels
from clrepro.runs.execute import sweep
from clrepro.runs.params import Execution
from clrepro.runs.spec import applicable, resolve
from clrepro.runs.store import Store

REPOSITORY = Path(__file__).parent.parent
METHODS = [name for name in BUILT_IN if name != "hm-meta"]
TINY = {"tasks": 3, "samples": 40, "test_samples": 50, "batch_size": 10, "meta_tasks": 2}
TINY |= {"memory": 10, "replay": 5, "candidates": 12, "reference": 8}


def tiny(method, benchmark="pmnist", **changes):
    """A run of a fraction of a second. CCLL needs a ResNet, so it gets a split benchmark."""
    benchmark = "split-cifar" if method == "ccll" else benchmark
    width = 2 if benchmark == "split-cifar" else 12
    return resolve(benchmark, method, "demo", applicable(method, TINY | {"width": width}) | changes)


EVERY_KIND = [
    *(
        tiny(method, **{"epochs": 3} if method in ("multitask", "offline") else {})
        for method in METHODS
    ),
    *(tiny(method, "split-cifar") for method in ("independent", "ctn", "nccl", "mir", "oewc")),
    tiny("imm", merge="mode"),
    tiny("nccl", importance="task", keep="reservoir"),
    tiny("hm", meta_optimiser="adam", meta_base="literal", meta_tasks=4).prerequisite(),
]


def outcome(spec):
    """All of a finished run but its times, and its final weights."""
    entry = Store().entry(spec)
    return entry.record() | {"seconds": None}, load_checkpoint(entry.checkpoint_file).model.state()


def finish(spec, device="cpu"):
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


def built(method, benchmark="pmnist", **changes):
    return build_method(tiny(method, benchmark, **changes))


def random_batch(method, size, task=0, seed=0):
    generator = torch.Generator().manual_seed(1000 * task + seed)
    x = torch.rand(size, *method.context.shape, generator=generator)
    classes = min(5, method.context.head_size or method.context.outputs)
    parts = x, torch.randint(classes, (size,), generator=generator), torch.full((size,), task)
    return Batch(*(part.to(method.context.device) for part in parts))


def teach(method, tasks, size=30, finish=True):
    """What the loop does, on random tasks. Without `finish` the last task is only begun."""
    for task in tasks:
        data = Held(random_batch(method, size, task))
        with method.starting(task):
            method.begin_task(data)
            if task == tasks[-1] and not finish:
                break
            for batch in data.batches(method.settings.batch_size):
                method.observe(batch)
            method.end_task(data)
    return method


def taught_in_doubles(spec, device):
    """How far three random tasks move the weights."""
    torch.set_default_dtype(torch.float64)
    _filled.cache_clear()
    try:
        method = build_method(spec, torch.device(device))
        start = method.model.theta.clone()
        with safe_kernels(method.model.network.parameters()):
            return (teach(method, range(3)).model.theta - start).cpu()
    finally:
        torch.set_default_dtype(torch.float32)
        _filled.cache_clear()


def same_state(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def arguments(spec):
    """The `clrepro run` arguments for a run."""
    settings = {key: value for key, value in spec.settings.items() if value is not None}
    return ["run", spec.benchmark, spec.method, *(f"--set={k}={v}" for k, v in settings.items())]


def clrepro(*words, **options):
    command = [sys.executable, "-m", "clrepro", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def copy_project(folder, *names):
    for name in names:
        if (REPOSITORY / name).is_dir():
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPOSITORY / name, folder / name, ignore=ignored)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    return folder


def edit_params(folder, change, file="params.yaml"):
    """Apply `change` to a parsed YAML file of a project."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False
    params = yaml.load(folder / file)
    change(params)
    yaml.dump(params, folder / file)


def documented(language, page="*"):
    """The fenced blocks of one language in the README and the manual."""
    pages = sorted([*REPOSITORY.glob(f"{page}.md"), *REPOSITORY.glob(f"docs/{page}.md")])
    text = "\n".join(path.read_text() for path in pages)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def documented_commands(start, page="*"):
    lines = (line for block in documented("sh", page) for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines if line.startswith(start)]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
