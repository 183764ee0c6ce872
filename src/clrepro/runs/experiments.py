"""From params.yaml to its experiments' cells: one method at one setting, over seeds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from clrepro import plugins
from clrepro.data.benchmarks import BENCHMARKS, SPLIT_SETTINGS
from clrepro.errors import UserError, choose
from clrepro.methods import every_method, method_class
from clrepro.paths import project_root, results_root
from clrepro.records import FORMAT, Record, read_record
from clrepro.runs.compute import build_method
from clrepro.runs.identity import protocol_is_edited
from clrepro.runs.params import Overrides, Params, read_params
from clrepro.runs.search import climbs
from clrepro.runs.spec import (
    Choices,
    RunSpec,
    applicable,
    protocols,
    refresh_own_datasets,
    resolve,
    spec_of,
)
from clrepro.settings.strict import spelt

MAX_CELLS = 1000  # in one experiment
FAMILY_OF = {"block": "bperm", "max_angle": "rota"} | dict.fromkeys(SPLIT_SETTINGS, "split")


@dataclass(frozen=True)
class Cell:
    spec: RunSpec  # of seed 0
    label: str  # "method" or "method/variant"
    sweep: Overrides  # the swept settings, at this cell's values
    seeds: int  # 0 where the dataset is skipped
    departures: Overrides  # from the papers' protocol

    def runs(self) -> list[RunSpec]:
        return [self.spec.with_seed(seed) for seed in range(self.seeds)]

    def describe(self, files: list[str]) -> dict[str, Any]:
        """For an index. `files` are relative to the folder that holds experiments/."""
        return {
            "benchmark": self.spec.benchmark,
            "label": self.label,
            "title": method_class(self.spec.method).title,
            "sweep": self.sweep,
            "settings": self.spec.settings,
            "departures": self.departures,
            "seeds": self.seeds,
            "runs": files,
        }


@dataclass(frozen=True)
class Plan:
    params: Params
    choices: Choices

    @classmethod
    def read(cls, profile: str | None = None, unpublished: bool = True) -> Plan:
        """With `unpublished`, the searches that have finished here count too."""
        params = read_params(project_root() / "params.yaml", profile)
        plan = cls(params, Choices.of_project(params.profile, unpublished))
        plan.own_datasets()
        return plan

    def checked(self) -> Plan:
        """Whole, so that a mistake in the last experiment does not wait for the first to train."""
        for name in self.params.retune:
            try:
                climbs(self.params.tuning[name], self.params.profile, self.choices)
            except UserError as error:
                raise UserError(f"params.yaml: tuning: {name}: {error}") from None
        for name in self.params.experiments:
            self.cells(name)
        return self

    def own_datasets(self) -> list[str]:
        searched = [b for name in self.params.retune for b in self.params.tuning[name].benchmarks]
        used = [b for experiment in self.params.experiments.values() for b in experiment.benchmarks]
        return refresh_own_datasets([*used, *searched])

    def cells(self, name: str) -> list[Cell]:
        try:
            if name not in self._known:
                self._known[name] = self._cells(choose("experiment", name, self.params.experiments))
        except UserError as error:
            raise UserError(f"params.yaml: {name}: {error}") from None
        return self._known[name]

    def runs(self, *names: str) -> list[RunSpec]:
        """Of these experiments, or of all."""
        cells = (cell for name in names or self.params.experiments for cell in self.cells(name))
        return list(dict.fromkeys(spec for cell in cells for spec in cell.runs()))

    def published(self) -> dict[RunSpec, Record]:
        return {s: r for s, (_, r) in published_runs().items() if s.profile == self.params.profile}

    def reused(self) -> dict[RunSpec, Record]:
        """The published runs, if params.yaml asks for them in place of training."""
        return self.published() if self.params.reuse else {}

    def runs_to_train(self, *names: str) -> list[RunSpec]:
        reused = self.reused()
        return [spec for spec in self.runs(*names) if spec not in reused]

    def index(self, name: str, datasets: dict[str, Any], cells: list[Any]) -> dict[str, Any]:
        benchmarks = self.params.experiments[name].benchmark_names()
        used = dict.fromkeys(BENCHMARKS[benchmark].dataset for benchmark in benchmarks)
        facts = {name: dict(datasets[name]) for name in used if name in datasets}
        for info in facts.values():
            info.pop("converter", None)
        index = {"format": FORMAT, "profile": self.params.profile, "benchmarks": benchmarks}
        index |= {"datasets": facts, "cells": cells}
        if not cells:  # an experiment with no runs describes its benchmarks
            index["parameters"] = {name: parameter_counts(name) for name in benchmarks}
        return index

    @cached_property
    def _known(self) -> dict[str, list[Cell]]:
        return {}

    @plugins.pinned()  # or each look at a plugin's settings would check all its files for edits
    def _cells(self, name: str) -> list[Cell]:
        params, found = self.params, list[Cell]()
        experiment, demo = params.experiments[name], params.profile == "demo"
        labels = [self.choices.label(given) for given in experiment.methods]
        for label in {label for label, *_ in labels if sum(label == x[0] for x in labels) > 1}:
            raise UserError(f"methods lists {label} twice. Remove one.")
        known = [
            key for _, method, _ in labels for key in method_class(method).Settings.model_fields
        ]
        kinds = every_method().values() if params.settings else []
        everywhere = spelt(
            "setting", params.settings, [k for c in kinds for k in c.Settings.model_fields]
        )
        for benchmark, own in spelt("benchmark", experiment.benchmarks, BENCHMARKS).items():
            settings, family = Overrides(), BENCHMARKS[benchmark].family
            for layer in (experiment.settings, own, experiment.demo.settings if demo else {}):
                settings |= spelt("setting", layer, known)
            settings |= {k: v for k, v in everywhere.items() if FAMILY_OF.get(k, family) == family}
            for label, method, variant in labels:
                seeds = _seeds(
                    experiment.demo.seeds if demo else experiment.seeds, benchmark, label, labels
                )
                overrides = applicable(method, settings) | variant
                for sweep in _swept(overrides, MAX_CELLS - len(found)):
                    spec = resolve(
                        benchmark, label, params.profile, overrides | sweep, self.choices
                    )
                    skipped = any(run.dataset in params.skip for run in spec.chain())
                    count = 0 if skipped else min(seeds, params.seeds or seeds)
                    departures = _departures(name, spec, overrides | sweep, variant | sweep)
                    shown = {key: spec.settings[key] for key in sweep}
                    found.append(Cell(spec, label, shown, count, departures))
        return found

    def whole(self) -> Plan:
        """A cap on seeds or a skipped dataset changes what is run here, not what a cell is."""
        update: dict[str, Any] = {"seeds": None, "skip": [], "settings": {}}
        return replace(self, params=self.params.model_copy(update=update))


@plugins.pinned()
def published_runs() -> dict[RunSpec, tuple[Path, Record]]:
    records = {file: read_record(file) for file in sorted(results_root().glob("runs/*.json"))}
    return {spec_of(record): (file, record) for file, record in records.items()}


def parameter_counts(benchmark: str) -> dict[str, int]:
    """Of live models at the papers' scale, for NCCL's Table 1."""
    counts = {}
    for name, method in {"backbone": "single", "nccl": "nccl", "nccl_blocks": "nccl"}.items():
        settings = {"layers": "blocks"} if name == "nccl_blocks" else {}
        model = build_method(resolve(benchmark, method, "paper", settings)).model
        counts[name] = sum(vector.numel() for vector in model.vectors().values())
    return counts


def _swept(overrides: Overrides, room: int) -> list[Overrides]:
    lists = {key: value for key, value in overrides.items() if isinstance(value, list)}
    for key in (key for key, values in lists.items() if not values):
        raise UserError(f"{key} is an empty list. Give it a value.")
    if math.prod(map(len, lists.values())) > room:
        raise UserError(
            f"its sweeps make over the limit of {MAX_CELLS:,} cells. Shorten the lists."
        )
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _departures(experiment: str, spec: RunSpec, given: Overrides, named: Overrides) -> Overrides:
    """`named` holds what a cell's label and sweep already show. Tuning is no departure."""
    papers = applicable(spec.method, protocols().experiments.get(experiment, {}))
    ours, theirs = (
        resolve(spec.benchmark, spec.method, spec.profile, settings).settings
        for settings in (given, papers | named)
    )
    edited = {"protocols.yaml": "edited"} if protocol_is_edited(spec.benchmark) else {}
    return edited | {key: value for key, value in ours.items() if value != theirs[key]}


def _seeds(given: int | dict[str, int], benchmark: str, label: str, labels: list[Any]) -> int:
    """A number for a label stands before one for its benchmark."""
    if isinstance(given, int):
        return given
    counts = spelt("benchmark or method", given, [*BENCHMARKS, *(name for name, *_ in labels)])
    if not (count := counts.get(label) or counts.get(benchmark)):
        raise UserError(f"seeds has no number for {benchmark}. Add one.")
    return count
