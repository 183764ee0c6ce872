"""The tidy tables behind every figure: one row a cell and metric, or a comparison."""

import math

import pandas as pd

from clrepro.report import papers, stats
from clrepro.report.claims import Comparison, Finding, findings, number_verdict
from clrepro.report.measures import MEASURES
from clrepro.report.results import Results

COLUMNS = (
    "experiment benchmark method variant metric n diverged mean sd ci_low ci_high paper verdict"
)
METRICS = {
    "hm_fig3": ["first", "first_loss"],
    "hm_fig5": ["acc", "f", "watched"],
    "hm_fig7": ["sf", "alpha_rise"],
    "hm": ["acc", "f"],
    "nccl": ["acc", "fm", "fm_cited", "la"],
}


def metrics_of(experiment: str) -> list[str]:
    return next((names for key, names in METRICS.items() if experiment.startswith(key)), ["acc"])


def summary(results: Results) -> pd.DataFrame:
    name = results.experiment
    rows = []
    for cell in results.cells:
        for metric in metrics_of(name):
            sample = cell.sample(metric)
            if cell.finished and not sample.n:
                continue  # such as forgetting under joint training
            interval = stats.mean_interval(sample)
            theirs = papers.printed(name, cell.benchmark, cell.label, metric)
            verdict = number_verdict(sample, theirs) if theirs and not results.caveat else ""
            rows.append(
                [
                    *(name, cell.benchmark, cell.method, cell.variant, metric),
                    *(sample.n, cell.diverged, sample.mean, sample.sd, interval.low, interval.high),
                    theirs.mean if theirs else math.nan,
                    verdict if sample.n else cell.absence(),
                ]
            )
    return pd.DataFrame(rows, columns=COLUMNS.split())


def claim_rows(results: Results) -> pd.DataFrame:
    """Estimates are a − b; for `steadier`, var(a) / var(b); for a claim with no b, a itself."""
    return pd.DataFrame(
        {
            "claim": finding.claim.id,
            "experiment": results.experiment,
            "text": finding.claim.text,
            "test": finding.claim.test,
            "benchmark": finding.benchmark,
            "metric": finding.metric,
            "condition": finding.condition,
            "against": comparison.against,
            **vars(comparison.interval),
            "n": comparison.n,
            "diverged": comparison.diverged,
            "verdict": comparison.verdict,
            "claim_verdict": finding.verdict,
        }
        for finding in findings(results)
        for comparison in finding.comparisons
    )


def claim_table(results: Results) -> pd.DataFrame:
    """The same for reading: one row a claim. A demo lists only what it has run."""
    table = pd.DataFrame(
        [
            finding.claim.text + (" (our question)" if finding.claim.ours else ""),
            f"{results.title(finding.benchmark)} {finding.condition}".strip(),
            MEASURES[finding.metric].title,
            evidence(finding),
            finding.verdict,
        ]
        for finding in findings(results)
        if not (results.caveat and all(c.verdict == "not run" for c in finding.comparisons))
    )
    table = table.reindex(columns=range(5))
    table.columns = ["Claim", "Benchmark", "Metric", "Evidence [interval], n", "Verdict"]
    return table.drop(columns="Verdict") if results.caveat else table


def evidence(finding: Finding) -> str:
    ran = [comparison for comparison in finding.comparisons if comparison.verdict != "not run"]
    return "; ".join(_evidence(comparison, finding.claim.test) for comparison in ran)


def _evidence(comparison: Comparison, test: str) -> str:
    interval, style = comparison.interval, "+,.2f" if test in ("beats", "close") else ",.2f"
    text = "no value" if math.isnan(interval.estimate) else f"{interval.estimate:{style}}"
    if not math.isnan(interval.low):
        text += f" [{interval.low:{style}}, {interval.high:{style}}]"
    text += f", n = {comparison.n}" + (f" + {d} diverged" if (d := comparison.diverged) else "")
    kind = "variance ratio to" if test == "steadier" else "vs"
    return f"{kind} {comparison.against}: {text}" if comparison.against else text
