"""Judge the claims in papers/claims.yaml, and the papers' numbers, against a frame of runs."""

from itertools import product
from typing import Any, Literal

import pandas as pd
from pydantic import Field, field_validator

from clrepro.errors import UserError, choose
from clrepro.paths import papers_file, project_root
from clrepro.report import stats
from clrepro.report.frames import MEASURES, experiments, results
from clrepro.report.stats import Interval, Sample
from clrepro.settings.strict import Strict, read_yaml, validate

SHORTFALL = 4  # points by which a baseline may miss the paper's before its claims are flagged
# A claim with several comparisons takes the first of these that any comparison has.
PRECEDENCE = (
    *("contradicted", "lower", "higher", "not run", "too few runs", "inconclusive"),
    *("supported", "matches", ""),
)
PUBLISHED_COLUMNS = [
    *("claim", "experiment", "text", "test", "benchmark", "metric", "condition", "against"),
    *("estimate", "low", "high", "n", "diverged", "verdict", "claim_verdict"),
]
FINDING = ["claim", "benchmark", "metric", "condition"]  # one verdict for each of these

Titles = dict[str, str]  # by label


class Claim(Strict):
    id: str
    experiment: str
    text: str
    test: Literal["beats", "close", "steadier", "above", "below"]
    metrics: list[str] = Field(min_length=1)
    benchmarks: list[str]
    a: str = Field(min_length=1)
    b: list[str] = Field(default_factory=list)
    each: dict[str, list[Any]] = Field(default_factory=dict)
    bound: float = 0
    printed: str | None = None  # a label, whose number in the paper is the bound
    paired: bool = True
    ours: bool = False

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, given: list[str]) -> list[str]:
        return [choose("metric", name, MEASURES) for name in given]


class Claims(Strict):
    format: int = Field(default=1, ge=1, le=1)
    claims: list[Claim]
    headlines: list[dict[str, str]] = Field(default_factory=list)


def read_claims() -> Claims:
    """Ours, then those of any other papers/*claims*.yaml."""
    files = [papers_file("claims.yaml"), *sorted(project_root().glob("papers/*claims*.yaml"))]
    found = [validate(Claims, read_yaml(file), file.name) for file in dict.fromkeys(files)]
    claims = [claim for part in found for claim in part.claims]
    for name in {c.id for c in claims if sum(c.id == other.id for other in claims) > 1}:
        raise UserError(f"two claims in papers/ have the id {name}. Rename one.")
    return Claims(claims=claims, headlines=found[0].headlines)


def printed() -> pd.DataFrame:
    """The papers' numbers, for comparison only. Those with no `n` get no verdict."""
    file = papers_file("numbers.csv")
    try:
        numbers = pd.read_csv(file, comment="#", encoding="utf-8-sig").dropna(how="all")
        numbers = numbers.astype({"mean": float, "sd": float, "n": float})
        return numbers.set_index(["experiment", "benchmark", "label", "metric"]).sort_index()
    except (ValueError, KeyError) as error:
        raise UserError(
            f"cannot read {file} ({error}). Save it as UTF-8, with commas and decimal points."
        ) from None


def number_verdict(ours: Sample, theirs: Any) -> str:
    if pd.isna(theirs["n"]):
        return ""
    if ours.n < stats.FEWEST_RUNS:
        return "too few runs" if ours.n else "not run"
    other = Sample(theirs["mean"], theirs["sd"], int(theirs["n"]))
    return stats.match_verdict(stats.welch_interval(ours, other, 0.90))


def shortfalls(runs: pd.DataFrame) -> pd.DataFrame:
    """Our ACC less the paper's, for each row of NCCL's Tables 2 and 3 that these runs cover."""
    theirs = printed().query("metric == 'acc' and n > 0").groupby(["benchmark", "label"])["mean"]
    usual = runs[runs.sweep.isin(["", "memory=50"]) & (runs.caveat == "")]
    names = ["benchmark", "label", "benchmark_title", "title"]
    ours = usual.drop_duplicates([*names, "seed"]).groupby(names, sort=False).acc
    both = ours.agg(["mean", "count"]).join(theirs.first().rename("paper"), how="inner")
    return both.assign(gap=both["mean"] - both.paper).dropna().reset_index()


def judge(runs: pd.DataFrame, experiments: list[str]) -> pd.DataFrame:
    """A row for each comparison. Estimates are a − b; for `steadier`, var(a) / var(b); else a."""
    rows, titles = [], dict(zip(runs.label, runs.title, strict=True))
    for claim in (claim for claim in read_claims().claims if claim.experiment in experiments):
        own = runs[runs.experiment == claim.experiment]
        weak = shortfalls(own).query(f"gap < -{SHORTFALL} and label != 'nccl'")
        cases = product(claim.benchmarks, claim.metrics, product(*claim.each.values()))
        for benchmark, metric, values in cases:
            each = [f"{key}={value}" for key, value in zip(claim.each, values, strict=True)]
            here = own[own.benchmark == benchmark.lower()]
            case = _with_printed_bound(claim, benchmark, metric)
            found = [_compare(case, metric, here, each, b, titles) for b in claim.b or [""]]
            labels = [name.split()[0] for name in (claim.a, *claim.b)]
            short = weak[(weak.benchmark == benchmark) & weak.label.isin(labels)]
            shared = {
                **{"claim": claim.id, "benchmark": benchmark, "metric": metric},
                **case.model_dump(include={"experiment", "text", "test", "bound", "ours"}),
                "condition": " ".join(each),
                "place": " ".join([next(iter(here.benchmark_title), benchmark), *each]),
                "main": metric == claim.metrics[0],
                "claim_verdict": min((row["verdict"] for row in found), key=PRECEDENCE.index),
                "flag": ", ".join(f"{r.title} by {-r.gap:.1f}" for r in short.itertuples()),
            }
            rows += [shared | row for row in found]
    extra = ["place", "main", "ours", "bound", "flag", "first", "mean_a", "mean_b", "blocked_by"]
    return pd.DataFrame(rows, columns=[*PUBLISHED_COLUMNS, *extra])


def short_of_runs() -> set[tuple[str, str, str]]:
    """The experiment, benchmark and label of each cell in a claim that has too few runs."""
    judged = judge(results(), experiments("published"))
    claims = {claim.id: claim for claim in read_claims().claims}
    short = judged[judged.claim_verdict == "too few runs"]
    return {
        (row.experiment, row.benchmark, name.split()[0])
        for row in short.itertuples()
        for name in (claims[row.claim].a, *claims[row.claim].b)
    }


def paired_differences(a: pd.DataFrame, b: pd.DataFrame, metric: str) -> pd.Series:
    """a − b on the seeds that both have finished."""
    pairs = a.merge(b, on="seed")
    for row in pairs[pairs.stream_digest_x != pairs.stream_digest_y].itertuples():
        raise UserError(
            f"{row.label_x} and {row.label_y} on {row.benchmark_x} saw different tasks at seed "
            f"{row.seed}, so they cannot be paired. Give both the same stream settings."
        )
    return (pairs[f"{metric}_x"] - pairs[f"{metric}_y"]).dropna()


def _with_printed_bound(claim: Claim, benchmark: str, metric: str) -> Claim:
    if not claim.printed:
        return claim
    means = printed().groupby(["benchmark", "label", "metric"])["mean"].first()
    if (key := (benchmark.lower(), claim.printed.lower(), metric)) not in means.index:
        raise UserError(f"numbers.csv has no row for {', '.join(key)}. Give {claim.id} a bound.")
    return claim.model_copy(update={"bound": means[key]})


def _compare(
    claim: Claim, metric: str, runs: pd.DataFrame, each: list[str], other: str, titles: Titles
) -> dict[str, Any]:
    (a, first_name), (b, against) = (
        _cell(runs, name, each, titles) for name in (claim.a, other or claim.a)
    )
    row: dict[str, Any] = {
        "first": first_name,
        "against": against if other else "",
        "blocked_by": "",
    }
    if a.empty or b.empty:
        return row | vars(Interval()) | {"n": 0, "diverged": 0, "verdict": "not run"}
    first, second = Sample.of(a[metric]), Sample.of(b[metric])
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
            shared = set(a.dropna(subset=metric).seed) & set(b.dropna(subset=metric).seed)
            first, second = (Sample.of(c[c.seed.isin(shared)][metric]) for c in (a, b))
        verdict = stats.side_verdict(interval, 0, MEASURES[metric][1])
    else:
        interval = stats.mean_interval(first)
        verdict = stats.side_verdict(interval, claim.bound, 1 if claim.test == "above" else -1)
    lost = [int((cell.status != "ok").sum()) for cell in (a, b)]
    winner = {"supported": 0, "contradicted": 1 if other else None}.get(verdict)
    if winner is not None and lost[winner]:
        name, total = (first_name, against)[winner], len((a, b)[winner])
        verdict, row["blocked_by"] = (
            "inconclusive",
            f"{name} diverged in {lost[winner]} of {total} runs",
        )
    verdict = "too few runs" if n < stats.FEWEST_RUNS else verdict
    row |= {"n": n, "diverged": lost[0] + lost[1] * bool(other)}
    row |= {"mean_a": first.mean, "mean_b": second.mean}
    return row | vars(interval) | {"verdict": "" if a.caveat.iloc[0] else verdict}


def _cell(
    runs: pd.DataFrame, name: str, each: list[str], titles: Titles
) -> tuple[pd.DataFrame, str]:
    """The runs of the one cell that a label and swept values pick out, and what to call it."""
    label, *swept = name.lower().split()
    found = runs[runs.label == label]
    for wanted in [*each, *swept]:
        key = wanted.partition("=")[0] + "="
        found = found.loc[[key not in s or wanted in s.split() for s in found.sweep]]
    title = " ".join(swept) or titles.get(label, label)
    return found if found.sweep.nunique() == 1 else found[:0], title
