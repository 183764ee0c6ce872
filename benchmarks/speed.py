"""Time clrepro beside Avalanche, and measure how it grows. Writes speed.json and the docs' tables.

Usage: [TURNS=5] python benchmarks/speed.py AVALANCHE_PYTHON [avalanche] [fast] [growth] [costs]
With a GPU: CLREPRO_CUDA_GRAPHS=1 DEVICE=cuda python benchmarks/speed.py AVALANCHE_PYTHON gpu
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.utils.flop_counter import FlopCounterMode

from clrepro.files import read_json, write_json
from clrepro.models.learner import Learner
from clrepro.runs.compute import CPU, build_method, build_stream
from clrepro.runs.devices import hardware
from clrepro.runs.estimate import overview
from clrepro.runs.execute import sweep
from clrepro.runs.experiments import Plan
from clrepro.runs.identity import versions
from clrepro.runs.local import ONE_THREAD
from clrepro.runs.params import Execution
from clrepro.runs.spec import resolve
from clrepro.runs.store import Store

HERE = Path(__file__).parent
MEASUREMENTS = HERE / "speed.json"
TURNS = int(os.environ.get("TURNS", "5"))
DEVICE = os.environ.get("DEVICE", "cpu")
FINAL = {"evaluate": "final"}
AS_AVALANCHE = {"class_order": None, "statistics": "running", "init": "default"}
CIFAR_ER = ("split-cifar", "er", {"steps": 1, "tasks": 3} | AS_AVALANCHE)
# Title, benchmark, method, settings.
WORKLOADS = [
    ("Online EWC, ten MNIST-PERM tasks", "mnist-perm", "oewc", {"alpha": 1}),
    ("GEM, pMNIST, one update a batch", "pmnist", "gem", {"steps": 1}),
    ("ER, pMNIST, one update a batch", "pmnist", "er", {"steps": 1}),
    ("ER, three Split CIFAR-100 tasks, one update a batch", *CIFAR_ER),
]


def last_line(*command, imports="src"):
    path = os.pathsep.join(filter(None, [str(HERE.parent / imports), os.getenv("PYTHONPATH")]))
    env = os.environ | ONE_THREAD | {"PYTHONPATH": path}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def ours(benchmark, method, **settings):
    return last_line(
        sys.executable, HERE / "ours.py", benchmark, method, json.dumps(settings | FINAL)
    )


def avalanche(python, workload):
    script = HERE / "avalanche_side.py"
    return last_line(python, script, workload, DEVICE, imports="src/clrepro/models")


def quickest(runs):
    """Other tenants of a machine can only add time."""
    times = [run["train"] for run in runs]
    return runs[times.index(min(times))] | {"every_train": times}


def stream_of(spec):
    return build_stream(spec, Store().entry(spec).data)


@contextmanager
def workload_file(spec, stream):
    """Avalanche gets our tasks as tensors, already transformed, and our initial weights."""

    def tensors(samples):
        whole = samples.take(torch.arange(len(samples)))
        return whole.x, whole.y

    workload = {
        "method": spec.method,
        "seed": spec.seed,
        "settings": spec.settings,
        "weights": [p.detach() for p in build_method(spec).model.network.parameters()],
        "train": [tensors(stream.train(task)) for task in range(len(stream))],
        "test": [tensors(stream.test(task)) for task in range(len(stream))],
    }
    with TemporaryDirectory() as folder:
        torch.save(workload, file := Path(folder) / "workload.pt")
        del workload
        yield file


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def matrix_multiply_rate():
    """The best of several 1024³ float32 products, in operations a second."""
    a, b = torch.rand(2, 1024, 1024)
    return 2 * 1024**3 / min(seconds(lambda: a @ b.T) for _ in range(30))


def against_avalanche(python):
    rows = []
    for title, benchmark, method, settings in WORKLOADS:
        spec = resolve(benchmark, method, "paper", settings)
        s, stream = spec.typed_settings(), stream_of(spec)
        with workload_file(spec, stream) as file:
            pairs = [
                (ours(benchmark, method, **settings), avalanche(python, file)) for _ in range(TURNS)
            ]
        mine, theirs = map(quickest, zip(*pairs, strict=True))
        assert mine["passes"]["forward"] == theirs["passes"], f"unequal work: {mine}, {theirs}"

        batch = next(stream.train(0).batches(s.batch_size))
        model = build_method(spec).model
        with model.evaluating(), FlopCounterMode(display=False) as counter:  # counts the padding
            Learner.gradient(model, batch)
        mine["updates"] = sum(len(stream.train(t)) for t in range(s.tasks)) // s.batch_size
        operations = counter.get_total_flops() * mine["updates"] * mine["passes"]["backward"]
        row = {"title": title, "operations": operations}
        rows.append(row | {"ours": mine, "avalanche": theirs, "peak": matrix_multiply_rate()})
        print(rows[-1], file=sys.stderr)
    return rows


def fast(_):
    """The share of a whole run's time, evaluation included, that each fast path saves."""
    rows = []
    for path, benchmark, method, settings in [
        ("closed forms", "mnist-perm", "oewc", {"tasks": 2, "samples": 6000}),
        ("fused step", "pmnist", "er", {"tasks": 6}),
        ("permuted weights", "mnist-perm", "oewc", {}),
        ("factored G", "pmnist", "gem", {"tasks": 6}),
    ]:
        command = sys.executable, HERE / "ours.py", benchmark, method, json.dumps(settings)
        pairs = [(last_line(*command), last_line(*command, path)) for _ in range(TURNS)]
        times = (min(r["train"] + r["evaluate"] for r in side) for side in zip(*pairs, strict=True))
        run = " ".join([benchmark, method, *(f"{k}={v}" for k, v in settings.items())])
        rows.append({"path": path, "run": run} | dict(zip(["with", "without"], times, strict=True)))
    return rows


def gpu(python):
    """Three tasks of ER with graphs, without them and in Avalanche; then a whole run."""
    command = sys.executable, HERE / "ours.py", *CIFAR_ER[:2]
    short, spec = json.dumps(CIFAR_ER[2] | FINAL), resolve(*CIFAR_ER[:2], "paper", CIFAR_ER[2])
    with workload_file(spec, stream_of(spec)) as file:
        sides = {
            "graphs": lambda: last_line(*command, short),
            "whole": lambda: last_line(*command, "{}"),
            "plain": lambda: last_line(*command, short, "graphs"),
            "avalanche": lambda: avalanche(python, file),
        }
        return {name: quickest([run() for _ in range(TURNS)]) for name, run in sides.items()}


def growth(_):
    def sweep_seconds(jobs):
        spec = resolve("mnist-perm", "oewc", "paper", FINAL)
        with TemporaryDirectory() as empty:
            runs, store = [spec.with_seed(seed) for seed in range(8)], Store(runs=Path(empty))
            return seconds(lambda: sweep(runs, store, Execution(jobs=jobs, device="cpu")))

    def show_help():
        subprocess.run([sys.executable, "-m", "clrepro", "--help"], capture_output=True, check=True)

    def timed(benchmark, method, **settings):
        return quickest([ours(benchmark, method, **settings) for _ in range(2)])

    return {
        "oewc_10": timed("mnist-perm", "oewc"),
        "hm_10": timed("mnist-perm", "hm", meta_tasks=2),
        "kfac_10": timed("mnist-perm", "kfac"),
        "nccl_20": timed("pmnist", "nccl"),
        "derpp_20": timed("pmnist", "derpp"),
        "oewc_40": timed("mnist-perm", "oewc", tasks=40),
        "er_10": timed("pmnist", "er", tasks=10),
        "er_40": timed("pmnist", "er", tasks=40),
        "one_worker": sweep_seconds(1),
        "two_workers": sweep_seconds(2),
        "help": min(seconds(show_help) for _ in range(3)),
    }


def costs(_):
    """From `clrepro plan`, with an empty store."""
    with TemporaryDirectory() as empty:
        return overview(Plan.read("paper"), Store(runs=Path(empty)))


def machine():
    """Virtual machines give several generations of a processor one name."""
    if DEVICE != "cpu":
        return hardware(torch.device(DEVICE))
    narrow = torch.backends.cpu.get_cpu_capability() == "AVX2"
    return hardware(CPU) + " without AVX-512" * narrow


def main():
    parts = {"avalanche": against_avalanche, "fast": fast, "growth": growth, "costs": costs}
    torch.set_num_threads(1)
    for part in sys.argv[2:] or parts:
        measured = (parts | {"gpu": gpu})[part](sys.argv[1])
        here = {"machine": machine(), "versions": versions(), "measured": measured}
        write_json(MEASUREMENTS, read_json(MEASUREMENTS) | {part: here})
    subprocess.run([sys.executable, HERE / "write_tables.py"], check=True)


if __name__ == "__main__":
    main()
