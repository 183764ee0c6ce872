"""The Python calls behind the command line, which notebooks use too."""

from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

from clrepro.errors import UserError
from clrepro.methods.base import Method
from clrepro.paths import results_root
from clrepro.runs.record import Record, spec_of
from clrepro.runs.spec import RunSpec, refresh_own_datasets, resolve
from clrepro.runs.store import Store
from clrepro.runs.sweep import sweep
from clrepro.runs.tuned import published_tunings, tuned_settings
from clrepro.settings.params import MAX_SEEDS, Execution
from clrepro.settings.strict import validate

__all__ = ["Method", "execution_of", "load_checkpoint", "run", "run_specs"]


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

    `seeds` is one seed or several. With `jobs`, that many worker processes train, else this one.
    """
    execution = execution_of(jobs, device)
    specs = run_specs(benchmark, method, profile, seeds, settings)
    return list(sweep(specs, Store(), execution, in_process=jobs is None).values())


def execution_of(jobs: int | None, device: str) -> Execution:
    return validate(Execution, {"jobs": jobs, "device": device}, "")


def run_specs(
    benchmark: str, method: str, profile: str, seeds: int | Iterable[int], settings: dict[str, Any]
) -> list[RunSpec]:
    refresh_own_datasets([benchmark])
    spec = resolve(benchmark, method, profile, settings)
    if spec.profile == "paper":
        tunings = published_tunings(results_root())
        tuned = tuned_settings(tunings, spec.benchmark, spec.method, spec.settings)
        spec = resolve(benchmark, method, profile, tuned | settings)
    chosen = list(islice(seeds, MAX_SEEDS + 1)) if isinstance(seeds, Iterable) else [seeds]
    if not 0 < len(chosen) <= MAX_SEEDS:
        raise UserError(f"give between 1 and {MAX_SEEDS} seeds.")
    if not all(isinstance(seed, Integral) and seed >= 0 for seed in chosen):
        raise UserError(f"seeds must be whole numbers from 0 up, got {chosen}.")
    return [spec.with_seed(int(seed)) for seed in chosen]


def load_checkpoint(source: str | Path | Record) -> Method:
    """Rebuild a trained method on the CPU, from a checkpoint file or from a record of `run`."""
    from clrepro.runs.checkpoint import read_checkpoint
    from clrepro.runs.compute import CPU, build_method

    if isinstance(source, dict):
        source = Store().entry(spec_of(source)).checkpoint_file
        if not source.exists():
            raise UserError("the store keeps the final model of seed 0 only. Run that seed here.")
    saved = read_checkpoint(Path(source), CPU)
    method = build_method(spec_of(saved["run"]))
    method.load_state_dict(saved["state"])
    return method
