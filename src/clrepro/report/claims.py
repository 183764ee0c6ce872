"""Judge the claims of claims.yaml, and the papers' numbers, against an experiment's records."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from clrepro.errors import UserError
from clrepro.report import stats
from clrepro.report.measures import MEASURES
from clrepro.report.papers import Printed
from clrepro.report.results import Cell, Results, title_of
from clrepro.report.stats import Interval, Sample
from clrepro.settings.strict import Strict, validate
from clrepro.settings.yaml_text import read_yaml

# A claim with several comparisons takes the first of these that any comparison has.
PRECEDENCE = (
    *("contradicted", "lower", "higher", "not run", "too few runs", "inconclusive"),
    *("supported", "matches", ""),
)


class Claim(Strict):
    id: str
    experiment: str
    text: str
    test: Literal["beats", "close", "steadier", "above", "below"]
    metrics: list[str]
    benchmarks: list[str]
    a: str
    b: list[str] = Field(default_factory=list)
    each: dict[str, list[Any]] = Field(default_factory=dict)
    bound: float = 0
    paired: bool = True
    ours: bool = False


@dataclass(frozen=True)
class Comparison:
    against: str  # empty for a claim about one cell
    interval: Interval
    n: int
    diverged: int
    verdict: str


@dataclass(frozen=True)
class Finding:
    """One claim on one benchmark and metric."""

    claim: Claim
    benchmark: str
    metric: str
    condition: str
    comparisons: list[Comparison]

    @property
    def verdict(self) -> str:
        return min((comparison.verdict for comparison in self.comparisons), key=PRECEDENCE.index)


@cache
def claims() -> list[Claim]:
    path = Path(__file__).with_name("claims.yaml")
    return [validate(Claim, claim, path.name) for claim in read_yaml(path)]


def findings(results: Results) -> Iterator[Finding]:
    for claim in (claim for claim in claims() if claim.experiment == results.experiment):
        cases = product(claim.benchmarks, claim.metrics, product(*claim.each.values()))
        for benchmark, metric, values in cases:
            each = dict(zip(claim.each, values, strict=True))
            comparisons = [
                _compare(claim, metric, results, benchmark, each, b) for b in claim.b or [""]
            ]
            condition = " ".join(f"{key}={value}" for key, value in each.items())
            yield Finding(claim, benchmark, metric, condition, comparisons)


def number_verdict(ours: Sample, theirs: Printed) -> str:
    if theirs.n is None:
        return ""
    difference = stats.welch_interval(ours, Sample(theirs.mean, theirs.sd or 0, theirs.n), 0.90)
    return _too_few(ours.n) or stats.match_verdict(difference)


def paired_differences(a: Cell, b: Cell, metric: str) -> list[float]:
    streams = {record["seed"]: record["provenance"]["stream"] for record in a.records}
    for record in b.records:
        if streams.get(record["seed"]) not in (None, record["provenance"]["stream"]):
            raise UserError(
                f"{a.label} and {b.label} on {a.benchmark} saw different tasks at seed "
                f"{record['seed']}, so they cannot be paired. Give both the same stream settings."
            )
    first, second = a.values(metric), b.values(metric)
    return [first[seed] - second[seed] for seed in first if seed in second]


def _compare(
    claim: Claim, metric: str, results: Results, benchmark: str, each: dict[str, Any], other: str
) -> Comparison:
    a, b = (_find(results, benchmark, name, each) for name in (claim.a, other or claim.a))
    label, _, swept = other.partition(" ")
    against = (swept or title_of(label)) if other else ""
    if not (a and b and a.records and b.records):
        return Comparison(against, Interval(), 0, 0, "not run")

    first, second = a.sample(metric), b.sample(metric)
    n = min(first.n, second.n)
    if claim.test == "close":
        interval = stats.welch_interval(first, second, 0.90)
        verdict = stats.match_verdict(interval)
    elif claim.test == "steadier":
        interval = stats.variance_ratio_interval(first, second)
        verdict = stats.side_verdict(interval, 1, -1)
    elif claim.test == "beats":
        interval = stats.welch_interval(first, second, 0.95)
        if claim.paired:
            differences = Sample.of(paired_differences(a, b, metric))
            interval, n = stats.mean_interval(differences), differences.n
        verdict = stats.side_verdict(interval, 0, MEASURES[metric].sign)
    else:
        interval = stats.mean_interval(first)
        verdict = stats.side_verdict(interval, claim.bound, 1 if claim.test == "above" else -1)
    winner = {"supported": a, "contradicted": b if other else None}.get(verdict)
    if winner and winner.diverged:
        verdict = "inconclusive"
    verdict = "too few runs" if n < stats.FEWEST_RUNS else verdict
    diverged = a.diverged + (b.diverged if other else 0)
    return Comparison(against, interval, n, diverged, "" if results.caveat else verdict)


def _find(results: Results, benchmark: str, name: str, each: dict[str, Any]) -> Cell | None:
    label, *pairs = name.split()
    found = results.select(benchmark, label, **each, **dict(pair.split("=") for pair in pairs))
    return found[0] if len(found) == 1 else None


def _too_few(n: int) -> str:
    return "not run" if not n else "too few runs" if n < stats.FEWEST_RUNS else ""
