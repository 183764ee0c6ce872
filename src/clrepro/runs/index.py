"""An experiment's index: its cells, the record files in each, and facts about its data.

build/<profile>/ and results/ hold these in one layout, so a notebook reads either.
"""

import hashlib
from pathlib import Path
from typing import Any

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
    place = {"benchmark": cell.benchmark, "label": cell.label, "sweep": cell.sweep}
    return place | {"settings": spec.settings, "departures": cell.departures, "runs": files}
