"""Time one run of ours in a process of its own, with an empty store. Prints one JSON line.

Usage: [DEVICE=cpu] python ours.py BENCHMARK METHOD SETTINGS_JSON [FAST_PATH_TO_LEAVE_OUT]
"""

import json
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from clrepro.methods import context, gem
from clrepro.metrics import average_accuracy
from clrepro.models.fast import mlp
from clrepro.models.learner import Learner
from clrepro.runs import compute
from clrepro.runs.spec import resolve
from clrepro.runs.store import Store


def peak_megabytes():
    """Linux only. `getrusage` would count the parent's memory too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


# Each fast path, as the module or class, the name, and what stands in for it.
WITHOUT = {
    "closed forms": (context, "MLPLearner", Learner),
    "fused step": (mlp.MLPLearner, "step", Learner.step),
    "permuted weights": (mlp, "_permutation", lambda _: None),
    "factored G": (gem, "Factored", lambda *_: None),
    "graphs": (compute, "Graphs", lambda: None),
}


def main():
    for name in sys.argv[4:]:
        setattr(*WITHOUT[name])
    benchmark, method, settings = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    with TemporaryDirectory() as empty:
        entry = Store(runs=Path(empty)).entry(resolve(benchmark, method, "paper", settings))
        compute.compute(entry, os.environ.get("DEVICE", "cpu"))
        record = entry.record()
    result = record["seconds"] | {
        "accuracy": average_accuracy(record["accuracy"]),
        "passes": record["cost"]["passes"],
        "peak_mb": peak_megabytes(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
