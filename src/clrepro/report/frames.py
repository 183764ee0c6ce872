"""The tidy frames from which every figure, table, test and sentence is computed."""

import math
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from clrepro import metrics
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import is_stand_in
from clrepro.errors import UserError, choose
from clrepro.paths import project_root, results_root
from clrepro.records import Record, index_file, read_record, read_versioned

PROFILES = ("published", "live", "demo", "paper")
FORMS = ("runs", "tasks", "traces", "cells")
WATCHED_TASKS = (2, 8, 18, 24)  # HM's Fig. 5, counted from 1

# Each measure's name, and 1 if higher is better or else -1.
MEASURES = {
    "acc": ("ACC", 1),
    "f": ("F", -1),
    "sf": ("mean SF", -1),
    "fm": ("FM", -1),
    "fm_cited": ("FM as cited", -1),
    "la": ("LA", 1),
    "aaa": ("AAA", 1),
    "first": ("accuracy on task 1", 1),
    "first_loss": ("fall on task 1", 1),
    "watched": ("accuracy on tasks 2, 8, 18 and 24", 1),
    "alpha_rise": ("rise of α within a task, % of its mean", 1),
    "alpha_span": ("largest α / smallest α", -1),
    "mean_alpha": ("mean α", 1),
    "trainable": ("trainable parameters", -1),
    "stored": ("stored values", -1),
    "parameters": ("trainable and stored", -1),
}
CELL = ["experiment", "benchmark", "label", "sweep"]  # these tell cells apart
NAMES = [*CELL, "method", "title", "benchmark_title", "caveat"]
COLUMNS = {
    "runs": ["seed", "status", *MEASURES, "stored_mb", "forward", "backward", "seconds"],
    "tasks": ["seed", "after", "task", "accuracy"],
    "traces": ["seed", "trace", "position", "step", "value"],
    "cells": ["seeds", "runs", "diverged"],
}
COLUMNS["runs"] += ["stream_digest", "record"]
VARIANT_TITLES = {
    "imm": "IMM (mean)",
    "hm/adam": "HM (Adam)",
    "hm/batch-fisher": "HM (batch Fisher)",
    "hm/from-cifar": "HM (from CIFAR-10)",
    "hm/from-mnist": "HM (from MNIST)",
    "nccl/task-fisher": "NCCL (task Fisher)",
    "nccl/best": "NCCL (best reading)",
    "nccl/best-frozen": "NCCL (best reading, frozen)",
    "nccl/aided": "NCCL (best reading, aided)",
    "nccl/separate": "NCCL (separate passes)",
    "ctn/separate": "CTN (separate passes)",
    "oewc/decades": "OEWC (explicit step)",
    "oewc/implicit-decades": "OEWC (implicit step)",
    "kfac/decades": "K-FAC (implicit step)",
    "ccll": "CCLL (frozen base)",
    "ccll/trained": "CCLL (trained base)",
}
# By digest, the copies of a dataset whose pixels are not the usual ones (docs/data.md).
COPIES = {"e6bf2018f5e6997f": " (JPEG copy)"}
DEMO = "DEMO: reduced runs, on sample or stand-in data. Not a replication."


def results(
    profile: str = "published", form: str = "runs", experiment: str | None = None
) -> pd.DataFrame:
    """A row for each run of each experiment, with accuracies in percent.

    The other forms have a row for each accuracy on one task ("tasks"), each traced value ("traces")
    or each planned cell ("cells"). docs/reference.md lists the columns.
    """
    form, rows = choose("form", form, FORMS), []
    root = root_of(profile)
    for name in [experiment] if experiment else experiments(profile):
        index = read_index(profile, name)
        caveat, swept = _caveat(index), {key: 0 for cell in index["cells"] for key in cell["sweep"]}
        for cell in index["cells"]:
            names = {"experiment": name, "caveat": caveat} | _names(cell, index)
            names |= {key: cell["settings"].get(key) for key in ("tasks", *swept)}
            records = {file: read_record(root / file) for file in cell["runs"]}
            rows += [names | row for row in _rows(form, cell, records)]
    columns = [*NAMES, *COLUMNS[form], "tasks", *(key for row in rows for key in row)]
    frame = pd.DataFrame(rows, columns=list(dict.fromkeys(columns)))
    return frame.astype(dict.fromkeys(MEASURES, float)) if form == "runs" else frame


def root_of(profile: str) -> Path:
    profile, build = choose("profile", profile, PROFILES), project_root() / "build"
    return {"published": results_root(), "live": build / "live"}.get(profile, build / profile)


def experiments(profile: str) -> list[str]:
    if not (names := sorted(file.stem for file in root_of(profile).glob("experiments/*.json"))):
        read_index(profile, "*")
    return names


def read_index(profile: str, experiment: str) -> dict[str, Any]:
    if not (file := index_file(root_of(profile), experiment)).exists():
        remedy = "clrepro publish" if profile == "published" else f"make repro PROFILE={profile}"
        raise UserError(f"{file} does not exist. Make it with `{remedy}`.")
    return read_versioned(file)


def title_of(label: str, method_title: str) -> str:
    variant = label.partition("/")[2].replace("-", " ").replace("class il", "class-IL")
    return VARIANT_TITLES.get(label, method_title + (f" ({variant})" if variant else ""))


def benchmark_title(benchmark: str, profile: str, digest: str = "") -> str:
    """Says so where the data stand in for the real ones, or are an unusual copy."""
    if not (known := BENCHMARKS.get(benchmark)):
        return benchmark  # a user's dataset that is not on this machine
    return known.title + " stand-in" * is_stand_in(known.dataset, profile) + COPIES.get(digest, "")


def measures(record: Record) -> dict[str, Any]:
    """One run's row. A run that diverged has no measures, and some others lack a few."""
    row = {"seed": record["seed"], "status": record["status"]}
    row["stream_digest"] = record["provenance"]["stream"]
    if record["status"] != "ok":
        return row
    R, cost, traces = record["accuracy"], record["cost"], record["traces"]
    shares = {"acc": metrics.average_accuracy(R), "first": R[-1][0]}
    if len(R) > 1:  # not joint training
        steps = (metrics.step_forgetting([r[:k] for r in R[:k]]) for k in range(2, len(R) + 1))
        shares |= {"f": metrics.forgetting(R), "sf": fmean(steps), "first_loss": R[0][0] - R[-1][0]}
        shares |= {"fm": metrics.forgetting_measure(R), "la": metrics.learning_accuracy(R)}
        shares["fm_cited"] = metrics.cited_forgetting_measure(R)
    if len(R) > 1 or traces.get("anytime"):
        shares["aaa"] = metrics.average_anytime_accuracy(record)
    if len(R[-1]) >= WATCHED_TASKS[-1]:
        shares["watched"] = fmean(R[-1][task - 1] for task in WATCHED_TASKS)
    if record["method"] == "hm" and (alphas := traces.get("alpha")):
        shares["alpha_rise"] = fmean(map(_rise, alphas))
        row["alpha_span"] = max(map(max, alphas)) / max(min(map(min, alphas)), 1e-12)
        row["mean_alpha"] = fmean(traces["mean_alpha"])
    row |= {name: 100 * share for name, share in shares.items()}
    row |= {"trainable": cost["trainable"], "stored": cost["stored"]}
    row |= {
        "parameters": cost["trainable"] + cost["stored"],
        "stored_mb": cost["stored_bytes"] / 1e6,
    }
    row |= {way: count * record["settings"]["epochs"] for way, count in cost["passes"].items()}
    return row | {"seconds": record["seconds"]["train"]}


def _rise(alphas: list[float]) -> float:
    """α over a task's last tenth, less α over its first tenth, relative to the task's mean."""
    tenth = max(1, len(alphas) // 10)
    return (fmean(alphas[-tenth:]) - fmean(alphas[:tenth])) / (abs(fmean(alphas)) or 1)


def _names(cell: dict[str, Any], index: dict[str, Any]) -> dict[str, Any]:
    method, known = cell["label"].partition("/")[0], BENCHMARKS.get(cell["benchmark"])
    digest = index["datasets"].get(known and known.dataset, {}).get("digest", "")
    return {
        "benchmark": cell["benchmark"],
        "label": cell["label"],
        "sweep": " ".join(f"{key}={_short(value)}" for key, value in cell["sweep"].items()),
        "method": method,
        "title": title_of(cell["label"], cell.get("title", method)),
        "benchmark_title": benchmark_title(cell["benchmark"], index["profile"], digest),
    }


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _rows(form: str, cell: dict[str, Any], records: dict[str, Record]) -> Iterator[dict[str, Any]]:
    finished = [record for record in records.values() if record["status"] == "ok"]
    if form == "cells":
        yield {
            "seeds": cell["seeds"],
            "runs": len(records),
            "diverged": len(records) - len(finished),
        }
    if form == "runs":
        yield from (measures(record) | {"record": file} for file, record in records.items())
    for record in finished if form == "tasks" else []:
        R, seed = record["accuracy"], record["seed"]
        for after, row in enumerate(R, len(R[-1]) - len(R) + 1):
            for task, share in enumerate(row, 1):
                yield {"seed": seed, "after": after, "task": task, "accuracy": 100 * share}
    for record in finished if form == "traces" else []:
        for trace, entries in record["traces"].items():
            for position, entry in enumerate(
                entries if isinstance(entries, list) else [entries], 1
            ):
                place = {"seed": record["seed"], "trace": trace, "position": position}
                for step, value in enumerate(entry if isinstance(entry, list) else [entry]):
                    yield place | {"step": step, "value": math.nan if value is None else value}


def _caveat(index: dict[str, Any]) -> str:
    """Why an experiment's results are no replication; empty if they are one."""
    cells = index["cells"]
    changes = sorted({f"{k}={v}" for cell in cells for k, v in cell["departures"].items()})
    stale = sorted({cell["label"] for cell in cells if cell.get("stale")})
    notes = [f"OFF PROTOCOL: {', '.join(changes)}. Not a replication."] * bool(changes)
    if stale:
        notes.append(
            f"OTHER CODE: {', '.join(stale)} shows published runs, and its code has changed since. "
            "Set reuse: false to train it."
        )
    return DEMO if index["profile"] == "demo" else " ".join(notes)
