"""What each kind of stage in dvc.yaml does. `build` is build/<profile>."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clrepro.data import own
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import OWN, REAL
from clrepro.files import read_json, replacing_folder, stage_output, write_json
from clrepro.paths import project_root
from clrepro.runs import tuned
from clrepro.runs.code import code_digest
from clrepro.runs.collect import Order, collect
from clrepro.runs.experiments import Cell
from clrepro.runs.index import run_name
from clrepro.runs.plan import Plan
from clrepro.runs.record import spec_of
from clrepro.runs.search import climbs, tune
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store
from clrepro.runs.sweep import sweep
from clrepro.settings.params import Execution, Search

# There is a data stage and a tune stage for each of these. All of a user's datasets share one.
GROUPS = [*REAL, OWN.rstrip("/")]


def plan_stage(build: Path) -> None:
    """Split params.yaml into one file per later stage, so that an edit reruns only what it must."""
    plan = Plan.read()
    # Without the outcome of `retune`, which comes later in the pipeline.
    params, runs, reused = plan.params, plan.runs(plan.published_tunings()), plan.reused()
    with replacing_folder(build / "plan") as folder:
        write_json(folder / "execution.json", params.execution.model_dump())
        for group in GROUPS:
            write_json(folder / "data" / f"{group}.json", _data_plan(plan, group))
            write_json(folder / "tuning" / f"{group}.json", _tuning_plan(plan, group))
        for name, cells in plan.cells.items():
            benchmarks = params.experiments[name].benchmark_names()
            content = {
                "profile": params.profile,
                "benchmarks": benchmarks,
                "skip": [
                    d for d in params.skip if d in {BENCHMARKS[b].dataset for b in benchmarks}
                ],
                "cells": [asdict(cell) for cell in cells],
                "code": _code(runs[name]),
                "reused": [reused[spec] for spec in runs[name] if spec in reused],
            }
            write_json(folder / f"{name}.json", content)


def data_stage(build: Path, group: str) -> None:
    """The store converts a dataset once; the copy here is the one that DVC caches."""
    plan, store = read_json(build / "plan" / "data" / f"{group}.json"), Store()
    with stage_output(build / "data" / group) as folder:
        for dataset in plan["datasets"]:
            store.dataset(dataset, plan["profile"])
            source = store.dataset_folder(dataset, plan["profile"])
            shutil.copytree(source, folder / dataset.partition("/")[2], dirs_exist_ok=True)


def tune_stage(build: Path, group: str) -> None:
    plan = read_json(build / "plan" / "tuning" / f"{group}.json")
    store, execution = Store(build / "data"), _execution(build)
    searches = plan["kept"]
    for name, given in plan["searches"].items():
        search = Search(**given)
        methods = climbs(search, plan["profile"], plan["variants"])
        searches += tune(
            name, search, methods, lambda runs: sweep(runs, store, execution, "tuning")
        )
    write_json(build / "tuning" / f"{group}.json", {"format": tuned.FORMAT, "searches": searches})


def train_stage(build: Path, experiment: str) -> None:
    plan = read_json(build / "plan" / f"{experiment}.json")
    groups = dict.fromkeys(map(_group_of, plan["benchmarks"]))
    order = Order(
        experiment,
        plan["profile"],
        plan["benchmarks"],
        [Cell(**cell) for cell in plan["cells"]],
        tuned.read_tunings(build / "tuning" / f"{group}.json" for group in groups),
        plan["skip"],
        {spec_of(record): record for record in plan["reused"]},
    )
    collect(order, build, Store(build / "data"), _execution(build))


def notebook_stage(build: Path, experiment: str) -> None:
    """Execute the notebook, and lay out what `dvc metrics` shows."""
    from clrepro.report.notebooks import execute
    from clrepro.report.results import Results

    name, figures = f"{experiment}.ipynb", build / "figures" / experiment
    source = project_root() / "notebooks" / name
    execute(source, build / "notebooks" / name, profile=build.name, output=figures.as_posix())
    with stage_output(build / "metrics" / experiment) as folder:
        for cell in Results.load(build, experiment).cells:
            if cell.records:
                file = "-".join([cell.method, *cell.variant.split()])
                write_json(folder / cell.benchmark / f"{file}.json", cell.headline())


def _data_plan(plan: Plan, group: str) -> dict[str, Any]:
    """A user's datasets come with their digests, so that a changed file reruns the stage."""
    datasets: dict[str, str | None]
    if group in REAL:
        datasets = {} if group in plan.params.skip else {group: None}
    else:
        datasets = {name: own.refresh(name)["digest"] for name in plan.own_datasets}
    return {"profile": plan.params.profile, "datasets": datasets}


def _tuning_plan(plan: Plan, group: str) -> dict[str, Any]:
    params, searches, starts = plan.params, {}, []
    for name in [] if group in params.skip else params.retune:
        search = params.tuning[name]
        everything = [climb.start for climb in climbs(search, params.profile, params.variants)]
        if here := [spec for spec in everything if _group_of(spec.benchmark) == group]:
            benchmarks = list(dict.fromkeys(spec.benchmark for spec in here))
            searches[name] = search.model_dump() | {"benchmarks": benchmarks}
            starts += here
    return {
        "profile": params.profile,
        "kept": [t for t in plan.published_tunings() if _group_of(t["benchmark"]) == group],
        "searches": searches,
        "variants": params.variants if searches else {},
        "code": _code(starts),
    }


def _code(specs: list[RunSpec]) -> list[str]:
    """Changes with the code behind the runs, and with the settings that they resolve to."""
    return [
        f"{run_name(s)} {code_digest(s.method, s.settings['model'])}" for s in specs if not s.seed
    ]


def _group_of(benchmark: str) -> str:
    return BENCHMARKS[benchmark].dataset.partition("/")[0]


def _execution(build: Path) -> Execution:
    return Execution(**read_json(build / "plan" / "execution.json"))
