import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from radseek.evaluation.metrics import (
    average_precision,
    compute_calibration_error,
    precision_at,
    ranked_hits,
)


@given(st.integers(0, 1000))
def test_average_precision_agrees_with_scikit_learn(seed):
    scores, labels = np.random.default_rng(seed).random((1, 30)), np.arange(30) % 3
    precisions = average_precision(ranked_hits(scores, np.array([1]), labels))
    assert precisions[0] == pytest.approx(average_precision_score(labels == 1, scores[0]))


def test_precision_counts_missing_ranks_as_irrelevant():
    assert precision_at(np.array([[True, False, True]]), 4) == [0.5]


def test_calibration_error_by_hand():
    confidence, is_correct = np.array([0.95, 0.95, 0.55, 0.55]), np.array([True, False, True, True])
    assert compute_calibration_error(confidence, is_correct) == pytest.approx(0.45)
