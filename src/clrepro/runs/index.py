"""An experiment's index: its cells, the record files in each, and facts about its data.

build/<profile>/ and results/ hold these in one layout, so a notebook reads either.
"""

import hashlib
from pathlib import Path
from typing import Any

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.runs.experiments import Cell
from clrepro.runs.spec import RunSpec

FORMAT = 1

Index = dict[str, Any]


def index_file(root: Path, experiment: str) -> Path:
    return root / "experiments" / f"{experiment}.json"


def run_name(spec: RunSpec) -> str:
    """A file name that tells runs apart by their settings."""
    settings = hashlib.sha256(spec.with_seed(0).identity().encode()).hexdigest()[:8]
    return f"{spec.benchmark}_{spec.method}_{settings}_{spec.seed}"


def cell_entry(cell: Cell, spec: RunSpec, files: list[str]) -> dict[str, Any]:
    """`files` are relative to the folder that holds experiments/."""
    return {
        "benchmark": cell.benchmark,
        "label": cell.label,
        "sweep": cell.sweep,
        "settings": spec.settings,
        "departures": cell.departures,
        "seeds": cell.seeds,
        "runs": files,
    }


def describe(
    profile: str, benchmarks: list[str], datasets: dict[str, Any], cells: list[dict[str, Any]]
) -> Index:
    used = dict.fromkeys(BENCHMARKS[name].dataset for name in benchmarks)
    content = {
        "format": FORMAT,
        "profile": profile,
        "benchmarks": benchmarks,
        "datasets": {name: datasets[name] for name in used if name in datasets},
        "cells": cells,
    }
    if not cells:  # an experiment with no runs describes its benchmarks
        from clrepro.runs.parameter_counts import parameter_counts

        content["parameters"] = {name: parameter_counts(name) for name in benchmarks}
    return content
