"""Compare ER's accuracy with Avalanche's over seeds. Writes agreement.json and its table.

Usage: python benchmarks/agreement.py AVALANCHE_PYTHON [BENCHMARK]...
"""

import subprocess
import sys

import torch
from speed import CIFAR_ER, FINAL, HERE, avalanche, machine, stream_of, workload_file

from clrepro.files import read_json, write_json
from clrepro.metrics import average_accuracy
from clrepro.runs.compute import compute
from clrepro.runs.identity import versions
from clrepro.runs.spec import resolve
from clrepro.runs.store import Store

SEEDS = range(10)
CLASS_ER = {"scenario": "class", "memory": 40, "replay": 10}
WORKLOADS = {
    "Task-incremental ER, three Split CIFAR-100 tasks": CIFAR_ER,
    "Class-incremental ER, Split MNIST, 40 memories a task": ("split-mnist", "er", CLASS_ER),
}


def pair(python, seed, benchmark, method, settings):
    spec = resolve(benchmark, method, "paper", settings | FINAL).with_seed(seed)
    compute(entry := Store().entry(spec), "cpu")
    record = entry.record()
    with workload_file(spec, stream_of(spec)) as file:
        theirs = avalanche(python, file)
    assert abs(record["cost"]["passes"]["forward"] - theirs["passes"]) < 0.01, "unequal work"
    ours = average_accuracy(record["accuracy"])
    print(f"seed {seed}: {ours:.1%} / {theirs['accuracy']:.1%}", file=sys.stderr)
    return {"seed": seed, "ours": ours, "avalanche": theirs["accuracy"]}


def main():
    torch.set_num_threads(1)
    for title, workload in WORKLOADS.items():
        if workload[0] in (sys.argv[2:] or workload):
            pairs = [pair(sys.argv[1], seed, *workload) for seed in SEEDS]
            measured = {"machine": machine(), "versions": versions(), "pairs": pairs}
            file = HERE / "agreement.json"
            write_json(file, read_json(file) | {title: measured})
    subprocess.run([sys.executable, HERE / "write_tables.py"], check=True)


if __name__ == "__main__":
    main()
