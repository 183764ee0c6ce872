"""Compare ResNet ER's accuracy with Avalanche's over seeds. Writes agreement.json and its table.

Usage: python benchmarks/agreement.py AVALANCHE_PYTHON
"""

import subprocess
import sys

import torch
from speed import FINAL, HERE, avalanche, machine, workload_file

import clrepro
from clrepro.data.arrays import Arrays
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.stream import Stream
from clrepro.files import write_json
from clrepro.metrics import average_accuracy
from clrepro.runs import provenance
from clrepro.runs.compute import CPU
from clrepro.runs.spec import resolve
from clrepro.runs.store import Store

BENCHMARK, METHOD = "split-cifar", "er"
SETTINGS = {"steps": 1, "tasks": 3} | FINAL
SEEDS = range(10)


def pair(python, seed):
    [record] = clrepro.run(BENCHMARK, METHOD, profile="paper", seeds=seed, device="cpu", **SETTINGS)
    spec = resolve(BENCHMARK, METHOD, "paper", SETTINGS).with_seed(seed)
    data = Arrays.open(Store().entry(spec).data)
    stream = Stream(BENCHMARKS[BENCHMARK], data, spec.typed_settings(), seed, CPU)
    with workload_file(spec, stream) as file:
        theirs = avalanche(python, file)
    assert record["cost"]["passes"]["forward"] == theirs["passes"], "unequal work"
    ours = average_accuracy(record["accuracy"])
    print(f"seed {seed}: {ours:.1%} / {theirs['accuracy']:.1%}", file=sys.stderr)
    return {"seed": seed, "ours": ours, "avalanche": theirs["accuracy"]}


def main():
    torch.set_num_threads(1)
    pairs = [pair(sys.argv[1], seed) for seed in SEEDS]
    measured = {"machine": machine(), "versions": provenance.versions(), "pairs": pairs}
    write_json(HERE / "agreement.json", measured)
    subprocess.run([sys.executable, HERE / "write_tables.py"], check=True)


if __name__ == "__main__":
    main()
