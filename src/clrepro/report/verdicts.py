"""Judged claims in plain words, as Markdown."""

import re
from typing import Any

import pandas as pd

from clrepro.report import stats
from clrepro.report.claims import FINDING, SHORTFALL
from clrepro.report.formats import escape
from clrepro.report.frames import MEASURES

GRID = {
    "supported, matches": ("supported", "matches"),
    "inconclusive": ("inconclusive",),
    "contradicted, higher, lower": ("contradicted", "higher", "lower"),
    "too few runs": ("too few runs",),
}


def in_words(judged: pd.DataFrame) -> str:
    """Each claim, then a line for each benchmark and metric that has runs."""
    parts = []
    for text, claim in judged.groupby("text", sort=False):
        lines = [
            f"- {escape(first.place)}, {MEASURES[first.metric][0]}: {explain(finding)}"
            for _, finding in claim.groupby(FINDING, sort=False)
            if (first := finding.iloc[0]) is not None and finding.n.any()
        ]
        question = " (our question)" * bool(claim.ours.iloc[0])
        parts += [f"**{escape(str(text))}**{question}", "\n".join(lines)] if lines else []
    return "\n\n".join(parts)


def explain(finding: pd.DataFrame, brief: bool = False) -> str:
    """One verdict, the comparison that decided it, and why."""
    verdict, ran = finding.claim_verdict.iloc[0], finding[finding.n > 0]
    if not verdict or (verdict == "not run" and (ran.verdict == "").all()):
        return "; ".join(map(evidence, ran.itertuples())) + "."
    deciding = finding[finding.verdict == verdict]
    text = f"***{verdict}***. "
    if verdict == "not run":
        text += f"It lacks runs of {escape(', '.join(deciding.against))}."
    else:
        row = min(deciding.itertuples(), key=_favour)
        text += f"{evidence(row)}: {_why(row)}."
        finding = finding.drop(row.Index)
    for word, others in finding[(finding.n > 0) & (not brief)].groupby("verdict", sort=False):
        text += f" Against {escape(', '.join(others.against))}: *{word}*."
    if flag := deciding.flag.iloc[0]:
        text += f" ⚑ Over {SHORTFALL} points below the paper's ACC: {escape(flag)}."
    return text


def _favour(row: Any) -> float:
    """How well a comparison suits its claim. The least favourable is the one to quote."""
    if row.test == "beats":
        return float(row.estimate * MEASURES[row.metric][1])
    return -float(abs(row.estimate))


def over_seeds(count: int) -> str:
    return f"over {count} seed{'s' * (count != 1)}"


def evidence(row: Any) -> str:
    style = "+,.1f" if row.test in ("beats", "close") else ",.2f"
    interval = f" [{row.low:{style}}, {row.high:{style}}]" if pd.notna(row.low) else ""
    first, other = escape(row.first), escape(row.against)
    if row.test == "steadier":
        text = f"{first} has {row.estimate:{style}}{interval} times the variance of {other}"
    elif other:
        text = f"{row.mean_a:,.1f} for {first} against {row.mean_b:,.1f} for {other}, "
        text += f"a difference of {row.estimate:{style}}{interval}"
    else:
        text = f"{first} has {row.estimate:{style}}{interval}"
    lost = f", with {row.diverged} diverged left out" if row.diverged and not row.blocked_by else ""
    text += f" {over_seeds(row.n)}{lost}"
    return re.sub(r"(?<![^ \[])-(?=\d)", "−", text)  # the sign of a number


def _why(row: Any) -> str:
    if row.verdict == "too few runs":
        return f"a verdict needs {stats.FEWEST_RUNS}"
    if row.blocked_by:
        return f"the interval is clear, but {escape(row.blocked_by)}, so it cannot be called better"
    if row.test == "close":
        place = {"matches": "within", "inconclusive": "partly outside"}.get(row.verdict, "outside")
        return f"the interval lies {place} ±{stats.MARGIN:g} points"
    bound = {"beats": 0, "steadier": 1}.get(row.test, row.bound)
    side = "lies above" if row.low > bound else "lies below"
    return f"the interval {'includes' if row.verdict == 'inconclusive' else side} {bound:g}"


def grid(judged: pd.DataFrame) -> pd.DataFrame:
    """A row a claim, on its first metric, with each benchmark under its verdict."""
    rows, shown = [], judged[judged.main & (judged.claim_verdict != "not run")]
    for text, claim in shown.groupby("text", sort=False):
        findings = [finding for _, finding in claim.groupby(FINDING, sort=False)]
        places = [
            "; ".join(_place(f, words) for f in findings if f.claim_verdict.iloc[0] in words)
            for words in GRID.values()
        ]
        seeds = claim.n[claim.n > 0].agg(["min", "max"]).dropna().astype(int).unique()
        rows.append([text, *places, "–".join(map(str, seeds))])
    return pd.DataFrame(rows, columns=["Claim", *GRID, "Seeds"])


def _place(finding: pd.DataFrame, words: tuple[str, ...]) -> str:
    """Names the comparisons that decide the verdict, unless all of them do."""
    deciding, first = finding[finding.verdict.isin(words)], finding.iloc[0]
    against = f" vs {', '.join(deciding.against)}" if len(deciding) < len(finding) else ""
    return first.place + against + " ⚑" * bool(first.flag)
