"""The one resolver: from a benchmark, a label and overrides, in any spelling, to what a run is."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import Field

from clrepro import plugins
from clrepro.data import catalog, own
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.errors import UserError, choose
from clrepro.fingerprint import checksum
from clrepro.methods import method_class, method_name
from clrepro.paths import bundle_root, papers_file, project_root, results_root
from clrepro.records import Record, Tuning, read_tunings
from clrepro.runs.params import Overrides, Variants
from clrepro.settings.common import PROFILES
from clrepro.settings.strict import Strict, read_yaml, spelt, validate

log = logging.getLogger(__name__)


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

    def file_name(self) -> str:
        settings = checksum(vars(self.with_seed(0)))[:8]
        return f"{self.benchmark}_{self.method}_{settings}_{self.seed}.json"

    def with_seed(self, seed: int) -> RunSpec:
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
        return validate(method_class(self.method).Settings, self.settings, str(self))

    def prerequisite(self) -> RunSpec | None:
        needed = method_class(self.method).prerequisite(self.benchmark, self.typed_settings())
        return (
            resolve(*needed[:2], self.profile, needed[2]).with_seed(self.seed) if needed else None
        )

    def chain(self) -> list[RunSpec]:
        """This run, after the runs that it builds on."""
        before = self.prerequisite()
        return [*before.chain(), self] if before else [self]


@dataclass(frozen=True)
class Choices:
    """What a project adds to the protocols: its variants, and the outcome of its searches."""

    variants: dict[str, Overrides] = field(default_factory=dict)
    tunings: list[Tuning] = field(default_factory=list)

    @classmethod
    def of_project(cls, profile: str, unpublished: bool = True) -> Choices:
        """A search that has finished here stands in place of a published one."""
        files = [*results_root().glob("tuning/*.json")] if profile == "paper" else []
        here = project_root().glob(f"build/{profile}/tuning/*.json") if unpublished else []
        variants: dict[str, Overrides] = {}
        for file in dict.fromkeys(root / "params.yaml" for root in (bundle_root(), project_root())):
            try:
                variants |= Variants.of(read_yaml(file)) if file.exists() else {}
            except UserError as error:
                log.warning("%s Its variants are left out.", error)
        return cls(variants, read_tunings(files) + read_tunings(here))

    def label(self, given: str) -> tuple[str, str, Overrides]:
        """The label as it is properly spelt, its method, and its variant's settings."""
        method = method_name(str(given).partition("/")[0])
        if "/" not in given:
            return method, method, {}
        label = choose("variant", given, self.variants)
        return label, method, spelt("setting", self.variants[label], _fields(method))

    def tuned(self, label: str, plain: RunSpec) -> Overrides:
        """The method's choice, then its variant's; for the usual length, then for this one."""
        # A meta-model from another benchmark is the one that was tuned there.
        place = plain.settings.get("meta_benchmark") or plain.benchmark
        here = [t for t in self.tunings if t["benchmark"] == place and t["choice"]]
        searched = dict.fromkeys(t["method"] for t in here)
        if label == plain.method or label not in searched:
            spelling = (name for name in searched if self._spells(plain, name))
            label = max(spelling, key=lambda name: len(self.variants[name]), default=label)
        settings: Overrides = {}
        for name in dict.fromkeys([plain.method, label]):
            for tasks in (None, plain.settings["tasks"]):
                for t in here:
                    settings |= t["choice"] if (t["method"], t["tasks"]) == (name, tasks) else {}
        return settings

    def _spells(self, plain: RunSpec, label: str) -> bool:
        """Whether a run has all of a variant's settings, however it was asked for."""
        if not (label.startswith(f"{plain.method}/") and label in self.variants):
            return False
        variant = self.label(label)[2]
        try:
            usual, varied = (
                _checked(plain.benchmark, plain.method, plain.profile, s).settings
                for s in ({}, variant)
            )
        except UserError:
            return False
        return usual != varied and all(plain.settings[key] == varied[key] for key in variant)


@plugins.pinned()
def resolve(
    benchmark: str,
    label: str,
    profile: str,
    overrides: Mapping[str, Any],
    choices: Choices | None = None,
) -> RunSpec:
    """The run of seed 0: the protocol, then tuned values, the variant's, and the overrides."""
    choices = choices or Choices()
    benchmark = choose("benchmark", benchmark, BENCHMARKS)
    profile = choose("profile", profile, PROFILES)
    label, method, variant = choices.label(label)
    try:
        given = variant | spelt("setting", overrides, _fields(method))
        for name in (name for name in variant if isinstance(given[name], list)):
            raise UserError(f"{label} sweeps {name}. Set {name} to one of its values.")
        spec = _checked(benchmark, method, profile, given)
        if tuned := choices.tuned(label, spec):
            spec = _checked(benchmark, method, profile, tuned | given)
        settings = spec.typed_settings().for_the_loop()
        BENCHMARKS[benchmark].check(settings, spec.facts)
        method_class(method).check_settings(settings)
    except UserError as error:
        raise UserError(f"{method} on {benchmark}: {error}") from None
    spec.prerequisite()
    return spec


def spec_of(record: Record) -> RunSpec:
    """Settings added since the record was made take their defaults, which keep old behaviour."""
    spec = RunSpec(*(record[key] for key in ("benchmark", "method", "seed", "profile", "settings")))
    choose("benchmark", spec.benchmark, BENCHMARKS)
    return replace(spec, settings=spec.typed_settings().model_dump())


def applicable(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `settings` that a method has."""
    fields = _fields(method)
    return {name: value for name, value in settings.items() if name in fields}


def refresh_own_datasets(benchmarks: Iterable[str]) -> list[str]:
    """Convert the user's datasets behind these benchmarks if they have changed, and name them."""
    datasets = (BENCHMARKS[choose("benchmark", name, BENCHMARKS)].dataset for name in benchmarks)
    names = [name for name in dict.fromkeys(datasets) if name.startswith(catalog.OWN)]
    for name in names:
        own.refresh(name)
    return names


class Layer(Strict):
    benchmarks: list[str]
    profile: str | None = None
    settings: Overrides = Field(default_factory=dict)
    methods: dict[str, Overrides] = Field(default_factory=dict)


class Protocols(Strict):
    """papers/protocols.yaml."""

    format: int = Field(default=1, ge=1, le=1)
    layers: list[Layer]
    experiments: dict[str, Overrides] = Field(default_factory=dict)

    def of(self, benchmark: str) -> list[Layer]:
        if BENCHMARKS[benchmark].dataset.startswith(catalog.OWN):
            benchmark = benchmark.partition("-")[0] + "-NAME"
        return [layer for layer in self.layers if benchmark in layer.benchmarks]


def protocols() -> Protocols:
    file = papers_file("protocols.yaml")
    return _protocols(file, file.read_bytes())


@cache
def _protocols(file: Any, _content: bytes) -> Protocols:
    return validate(Protocols, read_yaml(file), file.name)


def _checked(benchmark: str, method: str, profile: str, given: Overrides) -> RunSpec:
    kind, settings = method_class(method).Settings, Overrides()
    for layer in protocols().of(benchmark):
        if layer.profile in (None, profile):
            common = {k: v for k, v in layer.settings.items() if k not in kind.taken_over()}
            settings |= applicable(method, common) | layer.methods.get(method, {})
    if (dataset := BENCHMARKS[benchmark].dataset).startswith(catalog.OWN):
        settings |= _for_own_classes(benchmark, dataset, settings["tasks"], given)
    return RunSpec(benchmark, method, 0, profile, validate(kind, settings | given, "").model_dump())


def _for_own_classes(benchmark: str, dataset: str, most: int, given: Overrides) -> Overrides:
    if not BENCHMARKS[benchmark].split:
        return {}
    classes, asked = own.facts(dataset).classes, str(given.get("classes_per_task"))
    size = int(asked) if asked.isdecimal() and int(asked) else 5 if classes >= 20 else 2
    return {"classes_per_task": size, "tasks": max(1, min(most, classes // size))}


def _fields(method: str) -> Mapping[str, Any]:
    return method_class(method).Settings.model_fields
