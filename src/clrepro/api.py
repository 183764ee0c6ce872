"""The Python calls behind the command line, which notebooks use too."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

from clrepro.errors import UserError, choose
from clrepro.methods.base import Method
from clrepro.methods.state import restore
from clrepro.paths import project_root
from clrepro.records import Record
from clrepro.runs.compute import build_method, read_checkpoint
from clrepro.runs.execute import sweep
from clrepro.runs.params import MAX_SEEDS, Execution
from clrepro.runs.spec import Choices, RunSpec, refresh_own_datasets, resolve, spec_of
from clrepro.runs.store import Store
from clrepro.settings.common import PROFILES
from clrepro.settings.strict import validate


def run(
    benchmark: str,
    method: str,
    *,
    profile: str = "demo",
    seeds: int | Iterable[int] = 0,
    jobs: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> list[Record]:
    """Return one record per seed, training the runs that the store lacks.

    `method` may be a label such as "hm/literal". `seeds` is one seed or several. With `jobs`, that
    many worker processes train, else this one.
    """
    execution = execution_of(jobs, device)
    specs = run_specs(benchmark, method, profile, seeds, settings)
    return list(sweep(specs, Store(), execution, in_process=jobs is None).values())


def execution_of(jobs: int | None, device: str) -> Execution:
    return validate(Execution, {"jobs": jobs, "device": device}, "")


def run_specs(
    benchmark: str,
    label: str,
    profile: str,
    seeds: int | Iterable[int],
    settings: Mapping[str, Any],
) -> list[RunSpec]:
    chosen = list(islice(seeds, MAX_SEEDS + 1)) if isinstance(seeds, Iterable) else [seeds]
    if not 0 < len(chosen) <= MAX_SEEDS:
        raise UserError(f"give between 1 and {MAX_SEEDS} seeds.")
    if not all(isinstance(seed, Integral) and seed >= 0 for seed in chosen):
        raise UserError(f"seeds must be whole numbers from 0 up, got {chosen}.")
    refresh_own_datasets([benchmark])
    choices = Choices.of_project(choose("profile", profile, PROFILES))
    spec = resolve(benchmark, label, profile, settings, choices)
    return [spec.with_seed(int(seed)) for seed in chosen]


def load_checkpoint(source: str | Path | Record) -> Method:
    """Rebuild a trained method on the CPU, from a checkpoint file or from a record of `run`.

    A relative path is looked for here, and then in the project's folder.
    """
    if isinstance(source, dict):
        source = Store().checkpoint_of(source)
    if not (files := [f for f in (Path(source), project_root() / source) if f.exists()]):
        raise UserError(f"{source} does not exist. `make repro` writes build/demo/checkpoints/.")
    saved = read_checkpoint(files[0])
    return restore(build_method(spec_of(saved["run"])), saved["state"])
