"""Both papers' metrics, as pure functions of the accuracy matrix.

R[i][j] is the accuracy on task j after training task i. Rows may stop at the diagonal.
"""

from collections.abc import Sequence
from statistics import fmean

Matrix = Sequence[Sequence[float]]


def average_accuracy(R: Matrix) -> float:
    """HM's A and NCCL's ACC: the mean accuracy after the last task."""
    return fmean(R[-1])


def forgetting(R: Matrix) -> float:
    """HM's F: the mean fall, over all tasks but the last, from just after learning each."""
    return fmean(R[j][j] - R[-1][j] for j in range(_tasks(R) - 1))


def step_forgetting(R: Matrix) -> float:
    """HM's SF: the mean fall on earlier tasks during the last task."""
    return fmean(R[-2][j] - R[-1][j] for j in range(_tasks(R) - 1))


def forgetting_measure(R: Matrix) -> float:
    """FM as NCCL prints it: the mean distance, over all tasks, from the best accuracy."""
    return fmean(max(row[j] for row in R[j:]) - R[-1][j] for j in range(_tasks(R)))


def cited_forgetting_measure(R: Matrix) -> float:
    """FM as NCCL's source defines it: without the last task or row, so it can be negative."""
    return fmean(max(row[j] for row in R[j:-1]) - R[-1][j] for j in range(_tasks(R) - 1))


def learning_accuracy(R: Matrix) -> float:
    """NCCL's LA: the mean accuracy on each task just after learning it."""
    return fmean(R[j][j] for j in range(_tasks(R)))


def _tasks(R: Matrix) -> int:
    if len(R) != len(R[-1]):
        raise ValueError("this metric needs a row for each task, which joint training lacks")
    return len(R)
