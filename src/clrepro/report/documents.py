"""The text that is generated from results/: three CSVs, the report, and the README's findings."""

import re
from pathlib import Path

import pandas as pd

from clrepro.errors import UserError
from clrepro.records import Tuning, read_tunings
from clrepro.report import claims, formats, tables, verdicts
from clrepro.report.frames import MEASURES, experiments, results

# Generated text stands between <!-- begin NAME --> and <!-- end NAME --> in a written page.
BLOCK = r"(<!-- begin {0} -->\n).*?(<!-- end {0} -->)"
LATER_BLOCKS = {"studies", "advice"}  # pages of the first release lack them
# The experiment and benchmark that show it, a paper's method, and what to use in its place.
ADVICE = [
    ("hm_beyond_kfac", "mnist-perm", "hm", "kfac"),
    ("nccl_table2_benchmarks", "pmnist", "nccl", "derpp"),
]


def documents(root: Path) -> dict[Path, str]:
    runs, cells, names = results(), results(form="cells"), experiments("published")
    judged, tunings = claims.judge(runs, names), read_tunings(root.glob("results/tuning/*.json"))
    coverage = cells.groupby("experiment")[["runs", "seeds"]].sum().reset_index()
    coverage.columns = ["Experiment", "Runs published", "Runs in the full job"]
    titles = dict(zip(cells.label, cells.title, strict=True))
    places = dict(zip(cells.benchmark, cells.benchmark_title, strict=True))
    for t in tunings:
        t["title"] = titles.get(t["method"], t["method"])
        t["place"] = places.get(t["benchmark"], t["benchmark"])
    sections = {
        "claims": formats.markdown(verdicts.grid(judged[~judged.ours])),
        "questions": formats.markdown(verdicts.grid(judged[judged.ours])),
        "coverage": formats.markdown(coverage),
        "experiments": "\n\n".join(_section(name, cells, runs, judged) for name in names),
        "tuning": formats.markdown(_choices([t for t in tunings if t["choice"]])),
        "studies": "\n\n".join(_studies([t for t in tunings if not t["choice"]])),
    }
    report, readme = root / "docs" / "report.md", root / "README.md"
    return {
        root / "results" / "runs.csv": formats.csv(runs.drop(columns=["title", "benchmark_title"])),
        root / "results" / "summary.csv": formats.csv(tables.summary(cells, runs)),
        root / "results" / "claims.csv": formats.csv(judged[claims.PUBLISHED_COLUMNS]),
        root / "figures" / "macros.tex": tables.macros(cells, runs),
        report: fill(report, sections),
        readme: fill(readme, {"findings": _findings(runs, judged), "advice": _advice(runs)}),
    }


def fill(page: Path, blocks: dict[str, str]) -> str:
    text = page.read_text()
    for name, content in blocks.items():
        if block := re.search(BLOCK.format(name), text, re.DOTALL):
            text = f"{text[: block.end(1)]}{content}\n{text[block.start(2) :]}"
        elif name not in LATER_BLOCKS:
            raise UserError(f"{page} has lost its `begin {name}` or `end {name}` line. Restore it.")
    return text


def _section(name: str, cells: pd.DataFrame, runs: pd.DataFrame, judged: pd.DataFrame) -> str:
    index = f"[cells, settings and records](../results/experiments/{name}.json)"
    parts = [f"### `{name}`", f"[Notebook, with its figure](../notebooks/{name}.ipynb) · {index}"]
    if len(own := runs[runs.experiment == name]):
        metrics = [metric for metric in tables.metrics_of(name) if metric != "fm_cited"]
        parts.append(formats.markdown(tables.scores(own, metrics)))
    parts.append(formats.escape(tables.missing(cells[cells.experiment == name])))
    return "\n\n".join(filter(None, [*parts, verdicts.in_words(judged[judged.experiment == name])]))


def _findings(runs: pd.DataFrame, judged: pd.DataFrame) -> str:
    lines, main = [], judged[judged.main]
    for headline in claims.read_claims().headlines:
        own = main[(main[list(headline)] == pd.Series(headline)).all(axis="columns")]
        if own.n.any():
            first = own.iloc[0]
            name = f"[{formats.escape(first.text)}](notebooks/{first.experiment}.ipynb)"
            measure = f", by the {MEASURES[first.metric][0]}" * (first.metric != "acc")
            lines.append(f"{name}, on {first.place}{measure}: {verdicts.explain(own, brief=True)}")
    for title, own in claims.shortfalls(runs).groupby("benchmark_title", sort=False):
        nccl, others = own[own.label == "nccl"], own[own.label != "nccl"]
        text = "NCCL has no published run, and so no verdict"
        for _, row in nccl.iterrows():
            seeds = verdicts.over_seeds(row["count"])
            text = f"NCCL reaches {row['mean']:.1f}% {seeds}, for the paper's {row.paper:.1f}%"
        short = others[others.gap < -claims.SHORTFALL]
        text += f". Baselines that come within {claims.SHORTFALL} points of the paper's, or pass "
        text += f"them: {len(others) - len(short)} of the {len(others)} that we have run"
        misses = ", ".join(f"{r.title} by {-r.gap:.1f}" for r in short.itertuples())
        lines.append(f"On {title}, {text}." + (f" ⚑ Short: {misses}." if misses else ""))
    return "\n".join(f"- {line}" for line in lines)


def _advice(runs: pd.DataFrame) -> str:
    cells = runs[runs.status == "ok"].groupby(["experiment", "benchmark", "label"])
    names = {"title": "first", "benchmark_title": "first"}
    means = cells.agg({"acc": "mean", "parameters": "mean", **names})
    lines = []
    for experiment, benchmark, *labels in ADVICE:
        pair = means.reindex([(experiment, benchmark, label) for label in labels]).dropna()
        if len(pair) == len(labels):
            old, new = pair.iloc[0], pair.iloc[1]
            lines.append(
                f"In place of {old.title}, use [{new.title}](notebooks/{experiment}.ipynb): on "
                f"{new.benchmark_title} it reaches {new.acc:.1f}% against {old.acc:.1f}%, with "
                f"{new.parameters / old.parameters:.1f} times the storage."
            )
    return "\n".join(lines)


def _choices(tunings: list[Tuning]) -> pd.DataFrame:
    rows = []
    for t in tunings:
        length = f", {t['tasks']} tasks" if t["tasks"] else ""
        scores = [trial["score"] for trial in t["trials"]]
        score = next(x["score"] for x in t["trials"] if t["choice"].items() <= x.items())
        row = [t["place"] + length, t["title"]]
        row += [_spelt(t["choice"]), "diverged" if score is None else f"{100 * score:.1f}"]
        row += [t["seeds"], len(scores), scores.count(None), "yes" if t["on_edge"] else "no"]
        rows.append(row)
    columns = ["Benchmark", "Method", "Choice", "Score (%)", "Seeds", "Tried", "Diverged"]
    return pd.DataFrame(rows, columns=[*columns, "Untried neighbours"])


def _studies(tunings: list[Tuning]) -> list[str]:
    """Every score of the searches that choose nothing themselves, a table a search."""
    trials = pd.DataFrame(
        [t["search"], f"{t['title']} on {t['place']}", _spelt(_moved(trial, t)), trial["score"]]
        for t in tunings
        for trial in t["trials"]
    )
    parts = []
    for search, own in trials.groupby(0) if len(trials) else []:
        scores = 100 * own.pivot_table(3, index=2, columns=1, sort=False)
        if len(scores.columns) > 1:
            scores["Mean"] = scores.mean(axis="columns", skipna=False)
        text = scores.map("{:.1f}".format).replace("nan", "")
        parts.append(formats.markdown(text.rename_axis(search).reset_index()))
    return parts


def _moved(trial: dict[str, object], tuning: Tuning) -> dict[str, object]:
    """The first trial whole, and of each later one what differs from it."""
    first = tuning["trials"][0]
    return {key: value for key, value in trial.items() if trial is first or value != first[key]}


def _spelt(settings: dict[str, object]) -> str:
    pairs = ((key, f"{v:g}" if isinstance(v, float) else v) for key, v in settings.items())
    return ", ".join(f"{key} {value}" for key, value in pairs if key != "score")
