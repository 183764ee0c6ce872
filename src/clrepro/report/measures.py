"""The numbers that figures and claims take from a record, with their names and units."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from clrepro import metrics
from clrepro.runs.record import Record

WATCHED_TASKS = (2, 8, 18, 24)  # HM's Fig. 5, counted from 1


@dataclass(frozen=True)
class Measure:
    title: str
    of: Callable[[Record], float | None]  # None where the run does not define it
    sign: int = 1  # 1 if higher is better, else -1
    percent: bool = True


def _sequential(metric: Callable[[metrics.Matrix], float]) -> Callable[[Record], float | None]:
    """Needs a row for each of at least two tasks, which joint training lacks."""
    return lambda record: metric(record["accuracy"]) if len(record["accuracy"]) > 1 else None


def _mean_step_forgetting(R: metrics.Matrix) -> float:
    return fmean(metrics.step_forgetting([row[:k] for row in R[:k]]) for k in range(2, len(R) + 1))


def _watched(record: Record) -> float | None:
    final = record["accuracy"][-1]
    return fmean(final[t - 1] for t in WATCHED_TASKS) if len(final) >= WATCHED_TASKS[-1] else None


def _alpha_rise(record: Record) -> float | None:
    """α over each task's last tenth, less α over its first tenth, relative to the task's mean."""
    rises = []
    for alphas in record["traces"].get("alpha", []):
        tenth = max(1, len(alphas) // 10)
        rises.append((fmean(alphas[-tenth:]) - fmean(alphas[:tenth])) / (abs(fmean(alphas)) or 1))
    return fmean(rises) if rises else None


def _alpha_span(record: Record) -> float | None:
    values = [alpha for alphas in record["traces"].get("alpha", []) for alpha in alphas]
    return max(values) / max(min(values), 1e-12) if values else None


def _mean_alpha(record: Record) -> float | None:
    return fmean(means) if (means := record["traces"].get("mean_alpha")) else None


MEASURES = {
    "acc": Measure("ACC", lambda record: metrics.average_accuracy(record["accuracy"])),
    "f": Measure("F", _sequential(metrics.forgetting), -1),
    "sf": Measure("mean SF", _sequential(_mean_step_forgetting), -1),
    "fm": Measure("FM", _sequential(metrics.forgetting_measure), -1),
    "fm_cited": Measure("FM as cited", _sequential(metrics.cited_forgetting_measure), -1),
    "la": Measure("LA", _sequential(metrics.learning_accuracy)),
    "first": Measure("accuracy on task 1", lambda record: record["accuracy"][-1][0]),
    "first_loss": Measure("fall on task 1", _sequential(lambda R: R[0][0] - R[-1][0])),
    "watched": Measure("accuracy on tasks 2, 8, 18 and 24", _watched),
    "alpha_rise": Measure("rise of α within a task, % of its mean", _alpha_rise),
    "alpha_span": Measure("largest α / smallest α", _alpha_span, -1, percent=False),
    "mean_alpha": Measure("mean α", _mean_alpha, percent=False),
    "trainable": Measure("trainable parameters", lambda r: r["cost"]["trainable"], -1, False),
    "stored": Measure("stored values", lambda r: r["cost"]["stored"], -1, False),
    "parameters": Measure(
        "trainable and stored", lambda r: r["cost"]["trainable"] + r["cost"]["stored"], -1, False
    ),
}
