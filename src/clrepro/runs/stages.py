"""The stages of dvc.yaml that train. `build` is build/<profile>."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from clrepro.data import own
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import OWN, REAL
from clrepro.data.prepare import converter
from clrepro.errors import UserError
from clrepro.files import read_json, replacing_folder, stage_output, write_json
from clrepro.fingerprint import checksum
from clrepro.records import FORMAT, Record, index_file
from clrepro.runs.execute import sweep
from clrepro.runs.experiments import Cell, Plan
from clrepro.runs.identity import code_digest, code_has_changed
from clrepro.runs.params import Execution
from clrepro.runs.search import Climb, climbs, tune
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store

# There is a data stage and a tune stage for each of these. All of a user's datasets share one.
GROUPS = [*REAL, OWN.rstrip("/")]


def plan_stage(build: Path) -> None:
    """Write all that each later stage depends on, so that an edit reruns only what it must."""
    plan = Plan.read(unpublished=False).checked()  # searches come later in the pipeline
    reused = plan.reused()
    with replacing_folder(build / "plan") as folder:
        for group in GROUPS:
            write_json(folder / "data" / f"{group}.json", _data_needs(plan, group))
            write_json(folder / "tuning" / f"{group}.json", _tuning_needs(plan, group))
        for name in plan.params.experiments:
            write_json(folder / f"{name}.json", _training_needs(plan, name, reused))


def data_stage(build: Path, group: str) -> None:
    """The store converts a dataset once; the copy here is the one that DVC caches."""
    needs, store = read_json(build / "plan" / "data" / f"{group}.json"), Store()
    with stage_output(build / "data" / group) as folder:
        for dataset in needs["datasets"]:
            store.dataset(dataset, needs["profile"])
            source = store.dataset_folder(dataset, needs["profile"])
            shutil.copytree(source, folder / dataset.partition("/")[2], dirs_exist_ok=True)


def tune_stage(build: Path, group: str) -> None:
    plan, store, searches = Plan.read(unpublished=False), Store(build / "data"), []
    _as_planned(build / "plan" / "tuning" / f"{group}.json", _tuning_needs(plan, group))
    records_of = partial(sweep, store=store, execution=plan.params.execution, title="tuning")
    for name, methods in _climbs(plan, group).items():
        searches += tune(name, plan.params.tuning[name], methods, records_of)
    write_json(build / "tuning" / f"{group}.json", {"format": FORMAT, "searches": searches})


def train_stage(build: Path, name: str) -> None:
    untuned = Plan.read(unpublished=False)
    reused = untuned.reused()
    _as_planned(build / "plan" / f"{name}.json", _training_needs(untuned, name, reused))
    collect(Plan.read(), name, build, Store(build / "data"), reused)


def train_live(name: str, root: Path) -> None:
    """An experiment at the demo's size, on this machine and without the pipeline."""
    plan = Plan.read("demo")
    params = plan.params.model_copy(update={"execution": Execution()})
    collect(Plan(params, plan.choices), name, root, Store(), {})


def collect(plan: Plan, name: str, root: Path, store: Store, reused: dict[RunSpec, Record]) -> None:
    """Gather an experiment's records and checkpoints under `root`, training what is missing."""
    params, wanted = plan.params, plan.runs(name)
    datasets = {BENCHMARKS[b].dataset for b in params.experiments[name].benchmark_names()}
    facts = {d: store.dataset(d, params.profile) for d in sorted(datasets - {*params.skip})}
    reused = {
        spec: reused[spec]
        for spec in wanted
        if spec in reused and reused[spec]["provenance"]["data"] == facts[spec.dataset]["digest"]
    }
    trained = sweep([spec for spec in wanted if spec not in reused], store, params.execution, name)
    with stage_output(root / "runs" / name) as folder:
        for spec, record in (reused | trained).items():
            write_json(folder / spec.file_name(), record, indent=None)
    cells = []
    with stage_output(root / "checkpoints" / name) as folder:
        for cell in plan.cells(name):
            _keep_checkpoints(
                cell, [spec for spec in cell.runs() if spec in trained], store, folder
            )
            files = [f"runs/{name}/{spec.file_name()}" for spec in cell.runs()]
            stale = any(code_has_changed(reused[spec]) for spec in cell.runs() if spec in reused)
            cells.append(cell.describe(files) | ({"stale": True} if stale else {}))
    write_json(index_file(root, name), plan.index(name, facts, cells))


def _keep_checkpoints(cell: Cell, specs: list[RunSpec], store: Store, folder: Path) -> None:
    """Every meta-model, and the final model of seed 0, outside sweeps."""
    name = f"{cell.spec.benchmark}_{cell.label.replace('/', '-')}"
    for spec in [] if cell.sweep else specs:
        for entry in store.entry(spec).chain():
            kind = "_meta" if entry.spec.method == "hm-meta" else ""
            if (kind or entry.spec == spec) and entry.checkpoint_file.exists():
                shutil.copyfile(entry.checkpoint_file, folder / f"{name}{kind}_{spec.seed}.pt")


def _data_needs(plan: Plan, group: str) -> dict[str, Any]:
    profile = plan.params.profile
    if group in REAL:
        datasets = {} if group in plan.params.skip else {group: converter(group, profile)}
    else:
        datasets = {name: checksum(own.refresh(name)) for name in plan.own_datasets()}
    return {"profile": profile, "datasets": datasets}


def _tuning_needs(plan: Plan, group: str) -> dict[str, Any]:
    return {
        name: [plan.params.tuning[name].model_dump(), [_made_by(c.start) for c in methods]]
        for name, methods in _climbs(plan, group).items()
    }


def _training_needs(plan: Plan, name: str, reused: dict[RunSpec, Record]) -> dict[str, Any]:
    benchmarks = plan.params.experiments[name].benchmark_names()
    return {
        "benchmarks": {b: BENCHMARKS[b].dataset in plan.params.skip for b in benchmarks},
        "cells": [[cell.describe([]), _made_by(cell.spec)] for cell in plan.cells(name)],
        "counted by": None if plan.cells(name) else code_digest("nccl"),
        "reused": checksum([reused[spec] for spec in plan.runs(name) if spec in reused]),
    }


def _made_by(spec: RunSpec) -> list[str]:
    return [f"{s.file_name()} {code_digest(s.method, s.settings['model'])}" for s in spec.chain()]


def _as_planned(file: Path, needs: dict[str, Any]) -> None:
    """DVC would file this stage's output under the plan as it was."""
    if read_json(file) != needs:
        raise UserError(
            "settings or code have changed since the plan stage. Run `dvc repro` again."
        )


def _climbs(plan: Plan, group: str) -> dict[str, list[Climb]]:
    params, found = plan.params, {}
    for name in [] if group in params.skip else params.retune:
        methods = climbs(params.tuning[name], params.profile, plan.choices)
        if here := [climb for climb in methods if climb.start.dataset.partition("/")[0] == group]:
            found[name] = here
    return found
