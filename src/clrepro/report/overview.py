"""The verdicts at a glance: one row a claim, with the benchmarks on which it holds or fails."""

from collections.abc import Iterable

import pandas as pd

from clrepro.report.claims import Finding, findings
from clrepro.report.results import Results

COLUMNS = {
    "Holds": ("supported", "matches"),
    "Inconclusive": ("inconclusive", "too few runs"),
    "Fails": ("contradicted", "lower", "higher"),
}


def overview(everything: Iterable[Results], ours: bool) -> pd.DataFrame:
    """The papers' claims or our own questions that have runs, each on its first metric."""
    claims: dict[str, list[tuple[str, Finding]]] = {}
    for results in everything:
        for finding in findings(results):
            claim = finding.claim
            wanted = claim.ours == ours and finding.metric == claim.metrics[0]
            if wanted and finding.verdict != "not run":
                place = f"{results.title(finding.benchmark)} {finding.condition}".strip()
                claims.setdefault(claim.text, []).append((place, finding))
    rows = [_row(text, judged) for text, judged in claims.items()]
    return pd.DataFrame(rows, columns=["Question" if ours else "Claim", *COLUMNS, "Seeds"])


def _row(text: str, judged: list[tuple[str, Finding]]) -> list[str]:
    places = [
        "; ".join(place + _cause(finding) for place, finding in judged if finding.verdict in group)
        for group in COLUMNS.values()
    ]
    counts = sorted(c.n for _, finding in judged for c in finding.comparisons if c.n) or [0]
    return [text, *places, "–".join(map(str, dict.fromkeys([counts[0], counts[-1]])))]


def _cause(finding: Finding) -> str:
    """Names the comparisons that decide the verdict, unless all of them do."""
    if finding.verdict == "too few runs":
        return " (too few runs)"
    group = next(group for group in COLUMNS.values() if finding.verdict in group)
    deciding = [c.against for c in finding.comparisons if c.verdict in group]
    return f" vs {', '.join(deciding)}" if len(deciding) < len(finding.comparisons) else ""
