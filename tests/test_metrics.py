import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clrepro import UserError, metrics

WORKED = [[80], [90, 70], [60, 75, 85], [50, 78, 65, 95]]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (metrics.average_accuracy, 72),
        (metrics.forgetting, 14),
        (metrics.step_forgetting, 9),
        (metrics.forgetting_measure, 15),
        (metrics.cited_forgetting_measure, 19),
        (metrics.learning_accuracy, 82.5),
    ],
)
def test_worked_case_with_or_without_future_tasks(metric, expected):
    square = [row + [99] * (4 - len(row)) for row in WORKED]
    assert metric(WORKED) == pytest.approx(expected)
    assert metric(square) == pytest.approx(expected)


def test_the_definitions_of_forgetting_disagree_on_three_tasks():
    R = [[60], [90, 70], [30, 82, 50]]
    assert metrics.forgetting(R) == (30 - 12) / 2
    assert metrics.forgetting_measure(R) == (60 + 0 + 0) / 3
    assert metrics.cited_forgetting_measure(R) == (60 - 12) / 2


def test_joint_training_has_no_learning_accuracy():
    with pytest.raises(ValueError, match="a row for each task"):
        metrics.learning_accuracy([[0.5, 0.6, 0.7]])


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(0, 100), min_size=10, max_size=10))
def test_forgetting_is_the_gap_between_learning_and_final_accuracy(v):
    R = [v[:1], v[1:3], v[3:6], v[6:]]
    gap = metrics.learning_accuracy(R) - metrics.average_accuracy(R)
    assert metrics.forgetting(R) * 3 / 4 == pytest.approx(gap)
    assert metrics.forgetting_measure(R) >= gap - 1e-9


@pytest.mark.parametrize(
    ("metric", "R", "message"),
    [
        (metrics.forgetting, [[0.9]], "in one task"),
        (metrics.step_forgetting, [[0.9]], "in one task"),
        (metrics.cited_forgetting_measure, [[0.9]], "in one task"),
        (metrics.average_accuracy, [], "is empty"),
        (metrics.learning_accuracy, [[1], [1], [1, 1, 1]], "a row for each task"),
    ],
)
def test_a_matrix_that_defines_no_value_gets_a_message(metric, R, message):
    with pytest.raises(UserError, match=message):
        metric(R)
