"""From an experiment in params.yaml to its cells: one method at one setting, over seeds."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.errors import UserError, choose
from clrepro.methods import method_class, method_names
from clrepro.runs.spec import RunSpec, applicable, resolve
from clrepro.runs.tuned import Tuning, tuned_settings
from clrepro.settings.params import Overrides, Params

# Where a paper's experiment departs from its benchmark's protocol. Any other change is labelled.
PAPERS_OWN = {
    "hm_fig3_bperm": {"tasks": 2, "plain_first": True},
    "hm_fig5_forty_tasks": {"tasks": 40, "meta_tasks": 50},
}


@dataclass(frozen=True)
class Cell:
    benchmark: str
    label: str  # "method" or "method/variant"
    sweep: Overrides  # the swept settings, at this cell's values
    overrides: Overrides
    seeds: int  # 0 where the dataset is skipped
    departures: Overrides  # from the papers' protocol

    @property
    def method(self) -> str:
        return self.label.partition("/")[0]

    def spec(self, profile: str, tunings: list[Tuning]) -> RunSpec:
        tuned = tuned_settings(tunings, self.benchmark, self.label, self.overrides)
        return resolve(self.benchmark, self.method, profile, tuned | self.overrides)

    def runs(self, profile: str, tunings: list[Tuning]) -> list[RunSpec]:
        spec = self.spec(profile, tunings)
        return [spec.with_seed(seed) for seed in range(self.seeds)]


def parse_label(given: str, variants: dict[str, Overrides]) -> tuple[str, str, Overrides]:
    """The label as it is properly spelt, its method, and its variant's settings."""
    method = choose("method", given.partition("/")[0], method_names())
    if "/" not in given:
        return method, method, {}
    label = choose("variant", given, variants)
    return label.lower(), method, variants[label]


def cells(params: Params, name: str) -> list[Cell]:
    try:
        return _cells(params, name)
    except UserError as error:
        raise UserError(f"params.yaml: {name}: {error}") from None


def _cells(params: Params, name: str) -> list[Cell]:
    experiment, demo = params.experiments[name], params.profile == "demo"
    labels = [parse_label(given, params.variants) for given in experiment.methods]
    if repeated := {label for label, *_ in labels if sum(label == x[0] for x in labels) > 1}:
        raise UserError(f"methods lists {min(repeated)} twice. Remove one.")
    methods = [method for _, method, _ in labels]
    everywhere = _spelt(params.settings, method_names() if params.settings else [])
    found = []
    for given, own in experiment.benchmarks.items():
        benchmark = choose("benchmark", given, BENCHMARKS)
        seeds = _seeds(experiment.demo.seeds if demo else experiment.seeds, benchmark)
        seeds = min(seeds, params.seeds or seeds)
        settings = experiment.settings | own | (experiment.demo.settings if demo else {})
        settings = _spelt(settings, methods) | _for_benchmark(everywhere, benchmark)
        for label, method, variant in labels:
            overrides = applicable(method, settings) | variant
            swept = {key: value for key, value in overrides.items() if isinstance(value, list)}
            if empty := [key for key, values in swept.items() if not values]:
                raise UserError(f"{empty[0]} is an empty list. Give it a value.")
            for values in product(*swept.values()):
                sweep = dict(zip(swept, values, strict=True))
                spec = resolve(benchmark, method, params.profile, overrides | sweep)
                skipped = any(run.dataset in params.skip for run in spec.chain())
                departures = _departures(name, spec, variant | sweep)
                count = 0 if skipped else seeds
                found.append(Cell(benchmark, label, sweep, overrides | sweep, count, departures))
    return found


def _departures(experiment: str, spec: RunSpec, named: Overrides) -> Overrides:
    """`named` holds the settings that a cell's label and sweep already show."""
    own = applicable(spec.method, PAPERS_OWN.get(experiment, {}))
    protocol = resolve(spec.benchmark, spec.method, spec.profile, own | named).settings
    return {key: value for key, value in spec.settings.items() if value != protocol[key]}


def _seeds(given: int | dict[str, int], benchmark: str) -> int:
    if isinstance(given, int):
        return given
    counts = {choose("benchmark", name, BENCHMARKS): count for name, count in given.items()}
    if benchmark not in counts:
        raise UserError(f"seeds has no number for {benchmark}. Add one.")
    return counts[benchmark]


def _spelt(settings: Overrides, methods: list[str]) -> dict[str, Any]:
    """Check that each key is a setting of at least one of the methods."""
    known = [key for method in methods for key in method_class(method).Settings.model_fields]
    return {choose("setting", key, known): value for key, value in settings.items()}


def _for_benchmark(settings: Overrides, benchmark: str) -> Overrides:
    family = BENCHMARKS[benchmark].family
    only = {"block": "bperm", "max_angle": "rota", "class_order": "split"}
    return {key: value for key, value in settings.items() if only.get(key, family) == family}
