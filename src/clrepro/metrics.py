"""Both papers' metrics, as pure functions of the accuracy matrix.

R[i][j] is the accuracy on task j after training task i. Rows may stop at the diagonal. Each
function also takes a whole record, and gives NaN for a run that diverged.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from statistics import fmean
from typing import Any

from clrepro.errors import UserError

Matrix = Sequence[Sequence[float]]


class Unfinished(list[list[float]]):
    """The rows of a run that diverged. Its last row is not the end of the stream."""


def _metric(formula: Callable[[Matrix], float]) -> Callable[[Matrix | Mapping[str, Any]], float]:
    @wraps(formula)
    def checked(R: Matrix | Mapping[str, Any]) -> float:
        if isinstance(R, Mapping):
            return checked(R["accuracy"]) if R["status"] == "ok" else math.nan
        if isinstance(R, Unfinished):
            return math.nan
        if not len(R) or not len(R[-1]):
            raise UserError("the accuracy matrix is empty. Give it a row for each task.")
        return formula(R)

    return checked


@_metric
def average_accuracy(R: Matrix) -> float:
    """HM's A and NCCL's ACC: the mean accuracy after the last task."""
    return fmean(R[-1])


@_metric
def forgetting(R: Matrix) -> float:
    """HM's F: the mean fall, over all tasks but the last, from just after learning each."""
    return fmean(R[j][j] - R[-1][j] for j in range(_tasks(R, 2) - 1))


@_metric
def step_forgetting(R: Matrix) -> float:
    """HM's SF: the mean fall on earlier tasks during the last task."""
    return fmean(R[-2][j] - R[-1][j] for j in range(_tasks(R, 2) - 1))


@_metric
def forgetting_measure(R: Matrix) -> float:
    """FM as NCCL prints it: the mean distance, over all tasks, from the best accuracy."""
    return fmean(max(row[j] for row in R[j:]) - R[-1][j] for j in range(_tasks(R)))


@_metric
def cited_forgetting_measure(R: Matrix) -> float:
    """FM as NCCL's source defines it: without the last task or row, so it can be negative."""
    return fmean(max(row[j] for row in R[j:-1]) - R[-1][j] for j in range(_tasks(R, 2) - 1))


@_metric
def learning_accuracy(R: Matrix) -> float:
    """NCCL's LA: the mean accuracy on each task just after learning it."""
    return fmean(R[j][j] for j in range(_tasks(R)))


def average_anytime_accuracy(R: Matrix | Mapping[str, Any]) -> float:
    """AAA: the mean, over evaluations, of the accuracy on the tasks seen by then.

    Those are the ends of the tasks, or for a record with `evaluate_every` the ones within them.
    """
    if isinstance(R, Mapping) and R["status"] == "ok" and R["traces"].get("anytime"):
        return fmean(R["traces"]["anytime"])
    return _metric(lambda R: fmean(fmean(R[i][: i + 1]) for i in range(_tasks(R))))(R)


def _tasks(R: Matrix, fewest: int = 1) -> int:
    if len(R) != len(R[-1]) or any(len(row) <= i for i, row in enumerate(R)):
        raise UserError(
            "this metric needs a row for each task, which joint training and evaluate=final lack."
        )
    if len(R) < fewest:
        raise UserError("nothing can be forgotten in one task. Use at least two.")
    return len(R)
