"""What each kind of stage in dvc.yaml does. `build` is build/<profile>."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import REAL
from clrepro.data.prepare import INFO
from clrepro.files import read_json, replacing_folder, write_json
from clrepro.paths import project_root
from clrepro.runs import index, tuned
from clrepro.runs.code import code_digest
from clrepro.runs.experiments import Cell
from clrepro.runs.plan import Plan
from clrepro.runs.record import Record
from clrepro.runs.search import climbs, tune
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store
from clrepro.runs.sweep import sweep
from clrepro.settings.params import Execution, Search


def plan_stage(build: Path) -> None:
    """Split params.yaml into one file per later stage, so that an edit reruns only what it must."""
    plan = Plan.read()
    params = plan.params
    with replacing_folder(build / "plan") as folder:
        write_json(folder / "execution.json", params.execution.model_dump())
        for dataset in REAL:
            wanted = {"profile": params.profile, "skip": dataset in params.skip}
            write_json(folder / "data" / f"{dataset}.json", wanted)
            write_json(folder / "tuning" / f"{dataset}.json", _tuning_plan(plan, dataset))
        for name, cells in plan.cells.items():
            content = {
                "profile": params.profile,
                "benchmarks": params.experiments[name].benchmark_names(),
                "cells": [asdict(cell) for cell in cells],
                "code": {cell.method: code_digest(cell.method) for cell in cells},
            }
            write_json(folder / f"{name}.json", content)


def _tuning_plan(plan: Plan, dataset: str) -> dict[str, Any]:
    params = plan.params
    searches: dict[str, Any] = {}
    code: dict[str, str] = {}
    for name in [] if dataset in params.skip else params.retune:
        search = params.tuning[name]
        own = [
            c for c in climbs(search, params.profile, params.variants) if c.start.dataset == dataset
        ]
        if own:
            benchmarks = list(dict.fromkeys(climb.start.benchmark for climb in own))
            searches[name] = search.model_dump() | {"benchmarks": benchmarks}
            code |= {climb.start.method: code_digest(climb.start.method) for climb in own}
    kept = [t for t in plan.published_tunings() if BENCHMARKS[t["benchmark"]].dataset == dataset]
    retuning = {"searches": searches, "variants": params.variants if searches else {}, "code": code}
    return {"profile": params.profile, "kept": kept} | retuning


def data_stage(build: Path, dataset: str) -> None:
    """The store converts a dataset once; the copy here is the one that DVC caches."""
    wanted, store = read_json(build / "plan" / "data" / f"{dataset}.json"), Store()
    with replacing_folder(build / "data" / dataset) as folder:
        if wanted["skip"]:
            (folder / "skipped").touch()
        else:
            store.dataset(dataset, wanted["profile"])
            source = store.dataset_folder(dataset, wanted["profile"])
            shutil.copytree(source, folder, dirs_exist_ok=True)


def tune_stage(build: Path, dataset: str) -> None:
    plan = read_json(build / "plan" / "tuning" / f"{dataset}.json")
    store, execution = Store(build / "data"), _execution(build)
    searches = plan["kept"]
    for name, given in plan["searches"].items():
        search = Search(**given)
        group = climbs(search, plan["profile"], plan["variants"])
        searches += tune(name, search, group, lambda runs: sweep(runs, store, execution, "tuning"))
    write_json(build / "tuning" / f"{dataset}.json", {"format": tuned.FORMAT, "searches": searches})


def train_stage(build: Path, experiment: str) -> None:
    plan, store = read_json(build / "plan" / f"{experiment}.json"), Store(build / "data")
    profile, cells = plan["profile"], [Cell(**cell) for cell in plan["cells"]]
    datasets = list(dict.fromkeys(BENCHMARKS[name].dataset for name in plan["benchmarks"]))
    tunings = tuned.read_tunings(build / "tuning" / f"{name}.json" for name in datasets)
    runs = [cell.runs(profile, tunings) for cell in cells]
    records = sweep(
        [spec for specs in runs for spec in specs], store, _execution(build), experiment
    )

    with replacing_folder(build / "runs" / experiment) as folder:
        (folder / ".keep").touch()  # DVC warns of an empty folder
        for spec, record in records.items():
            write_json(folder / f"{index.run_name(spec)}.json", record, indent=None)
    with replacing_folder(build / "checkpoints" / experiment) as folder:
        (folder / ".keep").touch()
        for cell, specs in zip(cells, runs, strict=True):
            _keep_checkpoints(cell, {spec: records[spec] for spec in specs}, store, folder)
    entries = [
        index.cell_entry(
            cell,
            cell.spec(profile, tunings),
            [f"runs/{experiment}/{index.run_name(spec)}.json" for spec in specs],
        )
        for cell, specs in zip(cells, runs, strict=True)
    ]
    infos = {name: build / "data" / name / INFO for name in datasets}
    facts = {name: read_json(file) for name, file in infos.items() if file.exists()}
    content = index.describe(profile, plan["benchmarks"], facts, entries)
    write_json(index.index_file(build, experiment), content)


def _keep_checkpoints(
    cell: Cell, records: dict[RunSpec, Record], store: Store, folder: Path
) -> None:
    """Every meta-model, and the final model of seed 0 outside sweeps."""
    name = f"{cell.benchmark}_{cell.label.replace('/', '-')}"
    for spec in [] if cell.sweep else records:
        for entry in store.entry(spec).chain():
            kind = "_meta" if entry.spec.method == "hm-meta" else ""
            if (kind or entry.spec == spec) and entry.checkpoint_file.exists():
                shutil.copyfile(entry.checkpoint_file, folder / f"{name}{kind}_{spec.seed}.pt")


def _execution(build: Path) -> Execution:
    return Execution(**read_json(build / "plan" / "execution.json"))


def notebook_stage(build: Path, experiment: str) -> None:
    from clrepro.report.notebooks import execute

    name = f"{experiment}.ipynb"
    figures = build / "figures" / experiment
    source = project_root() / "notebooks" / name
    execute(source, build / "notebooks" / name, profile=build.name, output=figures.as_posix())
