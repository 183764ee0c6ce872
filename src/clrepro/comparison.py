"""`clrepro compare`: one method beside others, with paired differences."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from clrepro.api import execution_of, run_specs
from clrepro.errors import UserError
from clrepro.methods import method_class
from clrepro.records import Record, read_record
from clrepro.report import formats, frames, stats, tables
from clrepro.report.claims import paired_differences
from clrepro.report.formats import Bold
from clrepro.runs.execute import sweep
from clrepro.runs.experiments import published_runs
from clrepro.runs.identity import code_has_changed
from clrepro.runs.spec import Choices, RunSpec, applicable
from clrepro.runs.store import Store
from clrepro.settings.common import CommonSettings
from clrepro.settings.strict import spelt

SEEDS_WITH_NOTHING_PUBLISHED = 5
# A published run that differs in one of these solved another problem.
PROBLEM = (
    *("tasks", "samples", "test_samples", "stream", "block", "max_angle", "plain_first", "pixels"),
    *("classes_per_task", "class_order", "scenario"),
)


def compare(
    benchmark: str,
    method: str,
    *,
    profile: str = "paper",
    seeds: int | Iterable[int] | None = None,
    against: str | Iterable[str] = (),
    jobs: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> pd.DataFrame:
    """Train what is missing, and return a row for `method`, then one for each other.

    The others are the published ones, or else those in `against`, which take `settings` too.
    `attrs` has the result as text: a table in `md`, `latex` and `csv`.
    """
    (spec,) = run_specs(benchmark, method, profile, 0, settings)
    choices, published = Choices.of_project(spec.profile), published_runs()
    label = choices.label(method)[0]
    settings = spelt("setting", settings, spec.settings)
    rivals = [
        choices.label(name)[0]
        for name in (against.split(",") if isinstance(against, str) else against)
        if name
    ]
    others = {} if rivals else _published(spec, label)
    if seeds is None:
        known = {record["seed"] for records in others.values() for record in records}
        seeds = sorted(known) or range(SEEDS_WITH_NOTHING_PUBLISHED)
    wanted = {label: run_specs(benchmark, label, profile, seeds, settings)}
    chosen = [run.seed for run in wanted[label]]
    for name in rivals:
        own = applicable(name.partition("/")[0], settings)
        wanted.setdefault(name, run_specs(benchmark, name, profile, chosen, own))
    runs = [run for group in wanted.values() for run in group]
    found = {
        r: published[r][1] for r in runs if r in published and not code_has_changed(published[r][1])
    }
    missing = [run for run in runs if run not in found]
    found |= sweep(missing, Store(), execution_of(jobs, device), in_process=jobs is None)
    records = {name: [found[run] for run in group] for name, group in wanted.items()}
    records |= {name: [r for r in group if r["seed"] in chosen] for name, group in others.items()}
    return _compared(spec, {name: group for name, group in records.items() if group}, settings)


def _published(spec: RunSpec, label: str) -> dict[str, list[Record]]:
    """The baselines in the experiment that has most of them for this problem."""
    best: dict[str, list[Record]] = {}
    usual, problem = CommonSettings().model_dump(), vars(spec.typed_settings().for_the_loop())
    for name in frames.experiments("published") if spec.profile == "paper" else []:
        cells = [
            cell
            for cell in frames.read_index("published", name)["cells"]
            if (cell["benchmark"], cell["sweep"]) == (spec.benchmark, {}) and cell["runs"]
            if cell["label"] != label
            if all((usual | cell["settings"])[key] == problem[key] for key in PROBLEM)
        ]
        if _breadth(cells) > len({name.partition("/")[0] for name in best}):
            root = frames.root_of("published")
            best = {c["label"]: [read_record(root / run) for run in c["runs"]] for c in cells}
    if not best:
        raise UserError(
            f"results/ has no baseline on {spec.benchmark} with this profile and these settings. "
            "Name the methods to train beside yours, as in --against er,derpp."
        )
    return best


def _breadth(cells: list[dict[str, Any]]) -> int:
    return len({cell["label"].partition("/")[0] for cell in cells})


def _compared(
    spec: RunSpec, records: dict[str, list[Record]], settings: dict[str, Any]
) -> pd.DataFrame:
    cells = {
        label: pd.DataFrame(map(frames.measures, group), columns=frames.COLUMNS["runs"]).assign(
            label=label, benchmark=spec.benchmark
        )
        for label, group in records.items()
    }
    ours, level = next(iter(cells.values())), 1 - 0.05 / max(1, len(cells) - 1)  # Bonferroni
    rows, texts = [], []
    for label, cell in cells.items():
        title = frames.title_of(label, method_class(label.partition("/")[0]).title)
        scores, lost = stats.Sample.of(cell.acc), int((cell.status != "ok").sum())
        row = {"label": label, "title": title, "n": scores.n, "diverged": lost}
        row |= {"acc": scores.mean, "sd": scores.sd}
        difference = verdict = ""
        if cell is not ours:
            pairs = stats.Sample.of(paired_differences(ours, cell, "acc"))
            interval = stats.mean_interval(pairs, level)
            verdict = stats.side_verdict(interval, 0, 1)
            winner = {"supported": ours, "contradicted": cell}.get(verdict)
            verdict = "inconclusive" if winner is None or (winner.status != "ok").any() else verdict
            verdict = "too few runs" if pairs.n < stats.FEWEST_RUNS else verdict
            difference = f"{pairs.mean:+.2f}" * bool(pairs.n)
            difference += f" [{interval.low:+.2f}, {interval.high:+.2f}]" * (pairs.n > 1)
            row |= {"difference": pairs.mean, "low": interval.low, "high": interval.high}
            row["verdict"] = verdict = verdict * (spec.profile == "paper")
        rows.append(row)
        shown = [tables.mean_and_sd(cell, metric) for metric in ("acc", "f", "aaa")]
        texts.append([title, tables.count(cell), *shown, difference.replace("-", "−"), verdict])
    frame, first = pd.DataFrame(rows), rows[0]["title"]
    if frame.acc.notna().any():
        texts[frame.acc.idxmax()][2] = Bold(texts[frame.acc.idxmax()][2])
    columns = ["Method", "Seeds", "ACC", "F", "AAA", "Difference in ACC", "Verdict"]
    table = pd.DataFrame(texts, columns=columns, dtype=object)
    changes = ", ".join(f"{key}={spec.settings[key]}" for key in settings)
    digest = next(iter(records.values()))[0]["provenance"]["data"]
    note = [
        frames.DEMO * (spec.profile == "demo"),
        frames.benchmark_title(spec.benchmark, spec.profile, digest)
        + f" with {changes}" * bool(changes)
        + ".",
        f"Mean ± SD in percent. Differences are {first} less the row, paired by seed, with 95% "
        "intervals"
        + f" after Bonferroni's correction for {len(cells) - 1} comparisons" * (len(cells) > 2)
        + ".",
        f"A verdict is on the claim that {first} is better." * (spec.profile == "paper"),
    ]
    table, text = table.iloc[:, : 7 if spec.profile == "paper" else 6], " ".join(note).strip()
    frame.attrs = {
        "md": f"{formats.markdown(table)}\n\n{formats.escape(text)}\n",
        "latex": formats.floating(table, text),
        "csv": formats.csv(frame.assign(caveat="demo") if spec.profile == "demo" else frame),
    }
    return frame
