"""Gather an experiment's records and checkpoints in a folder, training what the store lacks."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.files import stage_output, write_json
from clrepro.runs import index
from clrepro.runs.experiments import Cell
from clrepro.runs.record import Record
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store
from clrepro.runs.sweep import sweep
from clrepro.runs.tuned import Tuning
from clrepro.settings.params import Execution


@dataclass(frozen=True)
class Order:
    """What to collect."""

    experiment: str
    profile: str
    benchmarks: list[str]
    cells: list[Cell]
    tunings: list[Tuning]
    skip: list[str]
    reused: dict[RunSpec, Record]  # published runs that stand in for training


def collect(order: Order, root: Path, store: Store, execution: Execution) -> None:
    name, profile = order.experiment, order.profile
    datasets = dict.fromkeys(BENCHMARKS[benchmark].dataset for benchmark in order.benchmarks)
    facts = {d: store.dataset(d, profile) for d in datasets if d not in order.skip}
    runs = [cell.runs(profile, order.tunings) for cell in order.cells]
    wanted = [spec for specs in runs for spec in specs]
    reused = {
        spec: record
        for spec in wanted
        if (record := order.reused.get(spec))
        and record["provenance"]["data"] == facts[spec.dataset]["digest"]
    }
    trained = sweep([spec for spec in wanted if spec not in reused], store, execution, name)

    with stage_output(root / "runs" / name) as folder:
        for spec, record in (reused | trained).items():
            write_json(folder / f"{index.run_name(spec)}.json", record, indent=None)
    with stage_output(root / "checkpoints" / name) as folder:
        for cell, specs in zip(order.cells, runs, strict=True):
            _keep_checkpoints(cell, [spec for spec in specs if spec in trained], store, folder)
    entries = []
    for cell, specs in zip(order.cells, runs, strict=True):
        files = [f"runs/{name}/{index.run_name(spec)}.json" for spec in specs]
        entries.append(index.cell_entry(cell, cell.spec(profile, order.tunings), files))
    write_json(
        index.index_file(root, name), index.describe(profile, order.benchmarks, facts, entries)
    )


def _keep_checkpoints(cell: Cell, specs: list[RunSpec], store: Store, folder: Path) -> None:
    """Every meta-model, and the final model of seed 0, outside sweeps."""
    name = f"{cell.benchmark}_{cell.label.replace('/', '-')}"
    for spec in [] if cell.sweep else specs:
        for entry in store.entry(spec).chain():
            kind = "_meta" if entry.spec.method == "hm-meta" else ""
            if (kind or entry.spec == spec) and entry.checkpoint_file.exists():
                shutil.copyfile(entry.checkpoint_file, folder / f"{name}{kind}_{spec.seed}.pt")
