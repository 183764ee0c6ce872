"""Compare ResNet ER's accuracy with Avalanche's over seeds. Writes agreement.json and its table.

Usage: python benchmarks/agreement.py AVALANCHE_PYTHON
"""

import subprocess
import sys

import torch
from speed import CIFAR_ER, FINAL, HERE, avalanche, machine, stream_of, workload_file

from clrepro.files import write_json
from clrepro.metrics import average_accuracy
from clrepro.runs import provenance
from clrepro.runs.compute import compute
from clrepro.runs.spec import resolve
from clrepro.runs.store import Store

SEEDS = range(10)


def pair(python, seed):
    benchmark, method, settings = CIFAR_ER
    spec = resolve(benchmark, method, "paper", settings | FINAL).with_seed(seed)
    record = compute(Store().entry(spec), "cpu")
    with workload_file(spec, stream_of(spec)) as file:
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
