"""The text files that are generated from results/: two CSVs, the report, and the README's table."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.errors import UserError
from clrepro.report import summary, tables
from clrepro.report.claims import findings
from clrepro.report.overview import overview
from clrepro.report.results import Results, title_of
from clrepro.runs.tuned import published_tunings
from clrepro.settings.params import read_params

# Generated text stands between <!-- begin NAME --> and <!-- end NAME --> in a written page.
BLOCK = r"(<!-- begin {0} -->\n).*?(<!-- end {0} -->)"
UNJUDGED = ("not run", "too few runs")


def published_results(root: Path) -> list[Results]:
    """In the order of params.yaml, which is the papers'."""
    order = list(read_params(root / "params.yaml").experiments)
    names = {file.stem for file in root.glob("results/experiments/*.json")}
    names_in_order = [name for name in order if name in names] + sorted(names - {*order})
    return [Results.load(root / "results", name) for name in names_in_order]


def documents(root: Path, everything: list[Results]) -> dict[Path, str]:
    ran = [results for results in everything if results.cells]
    sections = {
        "claims": tables.markdown(overview(ran, ours=False)),
        "questions": tables.markdown(overview(ran, ours=True)),
        "coverage": tables.markdown(_coverage(ran)),
        "experiments": "\n\n".join(map(_section, everything)),
        "tuning": tables.markdown(_tuning(root)),
    }
    report, readme = root / "docs" / "report.md", root / "README.md"
    return {
        root / "results" / "summary.csv": tables.csv(pd.concat(map(summary.summary, ran))),
        root / "results" / "claims.csv": tables.csv(pd.concat(map(summary.claim_rows, ran))),
        report: fill(report, sections),
        readme: fill(readme, {"findings": _headlines(ran)}),
    }


def fill(page: Path, blocks: dict[str, str]) -> str:
    text = page.read_text(encoding="utf-8")
    for name, content in blocks.items():
        if not (block := re.search(BLOCK.format(name), text, re.DOTALL)):
            raise UserError(f"{page} has lost its `begin {name}` or `end {name}` line. Restore it.")
        text = f"{text[: block.end(1)]}{content}\n{text[block.start(2) :]}"
    return text


def _coverage(ran: list[Results]) -> pd.DataFrame:
    rows = [
        [
            results.experiment,
            sum(len(cell.records) for cell in results.cells),
            sum(cell.seeds for cell in results.cells),
        ]
        for results in ran
    ]
    return pd.DataFrame(rows, columns=["Experiment", "Runs published", "Runs in the full job"])


def _section(results: Results) -> str:
    name = results.experiment
    cells = f"[cells, settings and records](../results/experiments/{name}.json)"
    parts = [f"### `{name}`", f"[Notebook](../notebooks/{name}.ipynb) · {cells}"]
    if not results.cells:
        return "\n\n".join(
            [*parts, f"This table counts, and judges nothing: [see it](../figures/{name}.md)."]
        )
    if finished := [cell for cell in results.cells if cell.records]:
        metrics = [metric for metric in summary.metrics_of(name) if metric != "fm_cited"]
        shown = replace(results, cells=finished)
        figure = f"{name}_plot" if name == "nccl_table3_ccll" else name
        parts += [
            f"![{name}](../figures/{figure}.png)",
            tables.markdown(tables.beside_the_paper(shown, metrics)),
        ]
        if name == "nccl_table2_benchmarks":
            parts.append(tables.markdown(tables.costs(shown)))
    return "\n\n".join([*parts, tables.markdown(summary.claim_table(results))])


def _tuning(root: Path) -> pd.DataFrame:
    rows = [
        [
            BENCHMARKS[t["benchmark"]].title + (f", {t['tasks']} tasks" if t["tasks"] else ""),
            title_of(t["method"]),
            ", ".join(f"{key} {value:g}" for key, value in t["choice"].items()),
            _best_score(t["trials"]),
            len(t["trials"]),
            sum(trial["score"] is None for trial in t["trials"]),
            "yes" if t["on_edge"] else "no",
        ]
        for t in published_tunings(root / "results")
    ]
    columns = ["Benchmark", "Method", "Choice", "Score (%)", "Tried", "Diverged"]
    return pd.DataFrame(rows, columns=[*columns, "Untried neighbours"])


def _best_score(trials: list[dict[str, float | None]]) -> str:
    scores = [score for trial in trials if (score := trial["score"]) is not None]
    return f"{100 * max(scores):.1f}" if scores else "diverged"


def _headlines(ran: list[Results]) -> str:
    verdicts = [finding.verdict for results in ran for finding in findings(results)]
    lacking = f"{sum(v in UNJUDGED for v in verdicts)} of the report's {len(verdicts)} tests"
    table = tables.markdown(overview(ran, ours=False))
    return f"{table}\n\n{lacking} still lack the runs for a verdict."
