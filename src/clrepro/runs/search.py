"""Search each method's settings on tuning streams, all with the same number of configurations.

Every setting moves on a ladder of half decades (…, 0.1, 0.3, 1, 3, …) through its starting value,
or along the values that the search lists for it. The next configuration is an untried neighbour of
the best so far, so the grid grows past any edge that wins.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from clrepro.errors import UserError, choose
from clrepro.methods import every_method, method_class
from clrepro.metrics import average_accuracy, forgetting
from clrepro.records import Record, Tuning
from clrepro.runs.params import Overrides, Search
from clrepro.runs.spec import Choices, RunSpec, applicable, resolve
from clrepro.settings.strict import spelt

Rungs = tuple[int, ...]  # one configuration: steps from the start along each axis
SCORES = {"accuracy": average_accuracy, "forgetting": forgetting}


@dataclass
class Climb:
    """One method's search on one benchmark."""

    label: str
    start: RunSpec
    axes: list[str]
    values: dict[str, list[Any]]
    taken_over: Overrides  # from the search of another benchmark
    scores: dict[Rungs, float | None] = field(default_factory=dict)  # None: some seed diverged
    cliffs: set[Rungs] = field(default_factory=set)  # where every seed diverged
    commits: set[str] = field(default_factory=set)

    def settings(self, rungs: Rungs) -> Overrides:
        steps = zip(self.axes, rungs, strict=True)
        return self.taken_over | {axis: self._value(axis, rung) for axis, rung in steps}

    def spec(self, rungs: Rungs) -> RunSpec:
        s = self.start
        return resolve(s.benchmark, s.method, s.profile, s.settings | self.settings(rungs))

    def ranked(self) -> list[Rungs]:
        """Best first. Among diverged configurations the smallest values lead."""
        return sorted(
            self.scores, key=lambda r: (self.scores[r] is None, -(self.scores[r] or 0), sum(r))
        )

    def choice(self, step_back: bool) -> Rungs:
        """Next to a cliff some seeds diverge, though the few of a search may not."""
        if step_back:
            for rungs in (r for r in self.ranked() if self.scores[r] is not None):
                if all(math.dist(rungs, cliff) > 1 for cliff in self.cliffs):
                    return rungs
        return self.ranked()[0]

    def next(self) -> Rungs:
        """The start, if there is nothing else to try."""
        around = (neighbour for rungs in self.ranked() for neighbour in self.untried(rungs))
        return next(around, (0,) * len(self.axes))

    def on_edge(self) -> bool:
        return any(True for _ in self.untried(self.ranked()[0]))

    def untried(self, rungs: Rungs) -> Iterator[Rungs]:
        """Valid neighbours that have no score yet."""
        moves = [(axis, step) for axis in range(len(rungs)) for step in (-1, 1)]
        for axis, step in sorted(moves, key=lambda move: self._explored(*move)):
            neighbour = (*rungs[:axis], rungs[axis] + step, *rungs[axis + 1 :])
            if neighbour not in self.scores and self._valid(neighbour):
                yield neighbour

    def _explored(self, axis: int, step: int) -> int:
        """Try first the direction that has lost least often."""
        best = self.ranked()[0]
        return sum((rungs[axis] - best[axis]) * step > 0 for rungs in self.scores)

    def _valid(self, rungs: Rungs) -> bool:
        try:
            return _reduces_to(self.spec(rungs)) in (None, _reduces_to(self.start))
        except UserError:
            return False

    def _value(self, axis: str, rung: int) -> Any:
        start = self.start.settings[axis]
        if not (listed := self.values.get(axis)):
            return ladder(start, rung)
        if start not in listed:
            raise UserError(f"{self.label} starts from {axis} {start}. Add that to its values.")
        if not 0 <= listed.index(start) + rung < len(listed):
            raise UserError(f"{axis} has no more values.")
        return listed[listed.index(start) + rung]


def _reduces_to(spec: RunSpec) -> str | None:
    return method_class(spec.method).reduces_to(spec.typed_settings())


def ladder(start: float, rung: int) -> float:
    """1, 3, 10, 30, … times the start; from a start of 3 it is 3, 10, 30, …"""
    if math.isclose(math.log10(start / 3), round(math.log10(start / 3)), abs_tol=1e-9):
        start, rung = start / 3, rung + 1
    return float(f"{start * 3 ** (rung % 2) * 10 ** (rung // 2):.3g}")


def climbs(search: Search, profile: str, choices: Choices) -> list[Climb]:
    """A search starts from the protocol, whatever has been tuned on its benchmark before."""
    labels = [choices.label(given) for given in search.axes]
    settings = [key for kind in every_method().values() for key in kind.Settings.model_fields]
    common: Overrides = {"stream": "tuning"}
    common |= {"evaluate": "final"} if search.score == "accuracy" else {}
    common |= {"tasks": search.tasks} if search.tasks else {}
    common |= spelt("setting", search.settings, settings)
    values, found = spelt("setting", search.values, settings), []
    for benchmark in search.benchmarks:
        for (label, method, variant), axes in zip(labels, search.axes.values(), strict=True):
            given = applicable(method, common) | variant
            tuned = _tuned_on(search.start_from, label, profile, choices)
            taken_over = {key: value for key, value in tuned.items() if key not in given}
            start = resolve(benchmark, method, profile, taken_over | given)
            numbers = [k for k, v in start.settings.items() if isinstance(v, float) and v > 0]
            known = [*numbers, *applicable(method, values)]
            axes = [choose(f"{label} axis", axis, known) for axis in axes]
            found.append(Climb(label, start, axes, values, taken_over))
            found[-1].spec((0,) * len(axes))  # a start that is not among its values fails here
    return found


def _tuned_on(benchmark: str | None, label: str, profile: str, choices: Choices) -> Overrides:
    if not benchmark:
        return {}
    tuned = choices.tuned(label, resolve(benchmark, label, profile, {}, choices))
    if not tuned and profile == "paper":  # the demo has no published searches
        raise UserError(
            f"{label} starts from its tuned values on {benchmark}, and has none. Run and publish "
            f"that search first, or leave {label} out of this one."
        )
    return tuned


def tune(
    name: str,
    search: Search,
    group: Sequence[Climb],
    records_of: Callable[[list[RunSpec]], dict[RunSpec, Record]],
) -> list[Tuning]:
    active = list(group)
    for tried in range(1, max(search.configurations, search.most_configurations) + 1):
        steps = [(climb, climb.next()) for climb in active]
        runs = [[c.spec(r).with_seed(seed) for seed in range(search.seeds)] for c, r in steps]
        records = records_of([spec for specs in runs for spec in specs])
        for (climb, rungs), specs in zip(steps, runs, strict=True):
            climb.scores[rungs] = _score(search, [records[spec] for spec in specs])
            if all(records[spec]["status"] != "ok" for spec in specs):
                climb.cliffs.add(rungs)
            climb.commits |= {str(records[spec]["provenance"]["commit"]) for spec in specs}
        if tried >= search.configurations:  # one winner on an edge extends its whole benchmark
            extended = {climb.start.benchmark for climb in active if climb.on_edge()}
            active = [climb for climb in active if climb.start.benchmark in extended]
    return [_describe(name, search, climb) for climb in group]


def _score(search: Search, records: list[Record]) -> float | None:
    if any(record["status"] != "ok" for record in records):
        return None
    return round(fmean(map(SCORES[search.score], records)), 6)


def _describe(name: str, search: Search, climb: Climb) -> dict[str, Any]:
    return {
        "search": name,
        "benchmark": climb.start.benchmark,
        "method": climb.label,
        "tasks": search.tasks,
        "profile": climb.start.profile,
        "seeds": search.seeds,
        "score": search.score,
        "settings": climb.start.settings,
        "commits": sorted(climb.commits),
        "choice": climb.settings(climb.choice(search.step_back)) if search.apply else {},
        "on_edge": climb.on_edge(),
        "trials": [climb.settings(r) | {"score": score} for r, score in climb.scores.items()],
    }
