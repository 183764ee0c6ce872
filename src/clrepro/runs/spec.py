"""What a run is: a benchmark, a method, a seed and fully resolved settings."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from clrepro import settings as settings_package
from clrepro.data import catalog, own
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.errors import UserError, choose
from clrepro.methods import method_class, method_names
from clrepro.settings.params import PROFILES
from clrepro.settings.strict import validate
from clrepro.settings.yaml_text import read_yaml


@dataclass(frozen=True)
class RunSpec:
    benchmark: str
    method: str
    seed: int
    profile: str
    settings: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.identity())

    def __str__(self) -> str:
        return f"{self.benchmark} {self.method} seed {self.seed}"

    def identity(self) -> str:
        return json.dumps(vars(self), sort_keys=True)

    def with_seed(self, seed: int) -> "RunSpec":
        return replace(self, seed=seed)

    @property
    def dataset(self) -> str:
        return BENCHMARKS[self.benchmark].dataset

    @property
    def facts(self) -> catalog.DatasetFacts:
        if self.dataset.startswith(catalog.OWN):
            return own.facts(self.dataset)
        return catalog.facts(self.dataset, self.profile)

    def typed_settings(self) -> Any:
        return method_class(self.method).Settings.model_validate(self.settings)

    def prerequisite(self) -> "RunSpec | None":
        needed = method_class(self.method).prerequisite(self.benchmark, self.typed_settings())
        if needed is None:
            return None
        benchmark, method, settings = needed
        return resolve(benchmark, method, self.profile, settings).with_seed(self.seed)

    def chain(self) -> list["RunSpec"]:
        """This run, after the runs that it builds on."""
        before = self.prerequisite()
        return [*before.chain(), self] if before else [self]


def resolve(benchmark: str, method: str, profile: str, overrides: Mapping[str, Any]) -> RunSpec:
    """The run of seed 0 with the protocol's settings, changed by `overrides`, and checked."""
    benchmark, method = (
        choose("benchmark", benchmark, BENCHMARKS),
        choose("method", method, method_names()),
    )
    profile = choose("profile", profile, PROFILES)
    where = f"{method} on {benchmark}"
    given = _protocol(benchmark, method, profile) | dict(overrides)
    settings = validate(method_class(method).Settings, given, where)
    spec = RunSpec(benchmark, method, 0, profile, settings.model_dump())
    try:
        BENCHMARKS[benchmark].check(settings, spec.facts)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    spec.prerequisite()
    return spec


def applicable(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `settings` that a method has."""
    fields = method_class(method).Settings.model_fields
    return {name: value for name, value in settings.items() if name in fields}


def refresh_own_datasets(benchmarks: Iterable[str]) -> list[str]:
    """Convert the user's datasets behind these benchmarks if they have changed, and name them."""
    datasets = (BENCHMARKS[choose("benchmark", name, BENCHMARKS)].dataset for name in benchmarks)
    names = [name for name in dict.fromkeys(datasets) if name.startswith(catalog.OWN)]
    for name in names:
        own.refresh(name)
    return names


def _protocol(benchmark: str, method: str, profile: str) -> dict[str, Any]:
    if (dataset := BENCHMARKS[benchmark].dataset).startswith(catalog.OWN):
        if not BENCHMARKS[benchmark].split:
            # At pMNIST's rates the MLP stays at chance on photographs, whose inputs are dense.
            return _protocol("pmnist", method, profile) | applicable(method, {"lr": 0.01})
        classes = own.facts(dataset).classes
        per_task = 5 if classes >= 20 else 2
        like_cifar = _layered("split-NAME", method, profile)
        tasks = min(like_cifar["tasks"], classes // per_task)
        return like_cifar | {"classes_per_task": per_task, "tasks": tasks}
    return _layered(benchmark, method, profile)


def _layered(benchmark: str, method: str, profile: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for layer in _layers():
        if benchmark in layer["benchmarks"] and layer.get("profile", profile) == profile:
            settings |= applicable(method, layer.get("settings", {}))
            settings |= layer.get("methods", {}).get(method, {})
    return settings


@cache
def _layers() -> list[dict[str, Any]]:
    return read_yaml(Path(settings_package.__file__).with_name("protocols.yaml"))
