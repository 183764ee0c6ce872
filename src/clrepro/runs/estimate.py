"""`clrepro plan`: the runs that are done and left, and how long those will take here."""

from collections import defaultdict
from statistics import fmean

from tabulate import tabulate

from clrepro.runs import local
from clrepro.runs.plan import Plan
from clrepro.runs.probe import measure, this_hardware
from clrepro.runs.record import Record
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store
from clrepro.runs.work import Speed, work_of


class Estimator:
    """Times each network once, and corrects that by what finished runs of the method took here."""

    def __init__(self, device: str, finished: dict[RunSpec, Record]) -> None:
        self.device = device
        self.speeds: dict[tuple[object, ...], Speed] = {}
        self.ratios: dict[tuple[object, ...], list[float]] = defaultdict(list)
        here = this_hardware(device)
        for spec, record in finished.items():
            if record["status"] == "ok" and record["provenance"]["hardware"] == here:
                ratio = sum(record["seconds"].values()) / self._modelled(spec)
                self.ratios[(*_network(spec), spec.method)].append(ratio)

    def seconds(self, spec: RunSpec) -> float:
        return self._modelled(spec) * fmean(self.ratios.get((*_network(spec), spec.method), [1]))

    def _modelled(self, spec: RunSpec) -> float:
        if _network(spec) not in self.speeds:
            self.speeds[_network(spec)] = measure(spec, self.device)
        return self.speeds[_network(spec)].seconds(work_of(spec))


def overview(plan: Plan, store: Store) -> str:
    execution = plan.params.execution
    groups = {
        name: list(dict.fromkeys(part for spec in specs for part in spec.chain()))
        for name, specs in plan.runs_to_train().items()
        if specs
    }
    everything = list(dict.fromkeys(spec for specs in groups.values() for spec in specs))
    entries = {spec: store.entry(spec) for spec in everything if store.has_data_for(spec)}
    finished = {spec: record for spec, entry in entries.items() if (record := entry.record())}
    estimator = Estimator(execution.device, finished)
    seconds = {
        spec: estimator.seconds(spec)
        * (1 - (entries[spec].fraction_done() if spec in entries else 0))
        for spec in everything
        if spec not in finished
    }
    rows = []
    for name, specs in (groups | {"all, shared runs once": everything}).items():
        left = [seconds[spec] for spec in specs if spec in seconds]
        rows.append([name, len(specs) - len(left), len(left), duration(sum(left))])
    workers = local.workers(execution)
    wall = max(sum(seconds.values()) / workers, max(seconds.values(), default=0))
    lines = [
        tabulate(rows, ["Experiment", "Done", "Left", "One worker"], "github"),
        f"\nProfile {plan.params.profile}: about {duration(wall)} of training with {workers} "
        f"workers, measured on {this_hardware(execution.device)}. Meta-training counts as runs.",
    ]
    if plan.params.retune:
        lines.append("The searches under `retune` come on top: their runs depend on their scores.")
    return "\n".join(lines)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _network(spec: RunSpec) -> tuple[object, ...]:
    return spec.facts.shape, *(spec.settings[key] for key in ("model", "width", "depth"))
