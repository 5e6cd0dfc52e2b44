import numpy as np
import pytest

from radseek.errors import InputError
from radseek.methods.feedback import (
    apply_forest_feedback,
    apply_judgements_only,
    apply_svm_feedback,
    compute_reweighting_scores,
    update_confidence,
)

IS_RELEVANT = np.arange(40) % 2 == 1
X = np.random.default_rng(0).normal(size=(40, 12)) + 3 * IS_RELEVANT[:, None]
SCORES = np.linspace(2, 1, 40)


def apply_reweighting(X, scores, marked, relevant):
    return compute_reweighting_scores(X, marked, relevant)


parametrize_methods = pytest.mark.parametrize(
    "refine", [apply_forest_feedback, apply_svm_feedback, apply_reweighting]
)


def test_equations_5_and_6_match_worked_example():
    # 0.2 × 1.5 + 0.8 × 0.9, and 0.2 × 1.5 - 0.8 × 0.7
    np.testing.assert_allclose(update_confidence([1.5, 1.5], np.array([0.9, 0.3])), [1.02, -0.26])


@parametrize_methods
def test_feedback_ranks_unjudged_relevant_images_first(refine):
    scores = refine(X, SCORES, np.arange(6), IS_RELEVANT[:6])
    assert scores[IS_RELEVANT].min() > scores[~IS_RELEVANT].max()


@parametrize_methods
def test_feedback_order_has_no_effect(refine):
    expected = refine(X, SCORES, [0, 1, 2, 3], [False, True, False, True])
    np.testing.assert_array_equal(expected, refine(X, SCORES, [3, 0, 2, 1], [1, 0, 0, 1]))


@pytest.mark.parametrize("refine", [apply_forest_feedback, apply_svm_feedback])
def test_alpha_of_one_ignores_feedback(refine):
    np.testing.assert_array_equal(refine(X, SCORES, [0, 1], [False, True], alpha=1), SCORES)


@parametrize_methods
def test_irrelevant_feedback_ranks_last_and_preserves_other_order(refine):
    order = np.argsort(-refine(X, SCORES, [0, 2], [False, False]), kind="stable")
    assert order.tolist() == [1, *range(3, 40), 0, 2]


@parametrize_methods
def test_single_relevant_feedback_ranks_first(refine):
    assert refine(X, SCORES, [5], [True]).argmax() == 5


@parametrize_methods
def test_empty_feedback_preserves_order(refine):
    assert np.argsort(-refine(X, SCORES, [], []), kind="stable").tolist() == list(range(40))


@parametrize_methods
def test_irrelevant_feedback_ranks_below_similar_relevant_images(refine):
    scores = refine(X, np.ones(40), [1, 3, 5, 7], [True, True, True, False])
    assert scores[7] < scores[[1, 3, 5]].min()


def test_reweighting_favours_low_variance_feature():
    vectors = np.array([[0, -3], [0, 3], [0, 2], [2, 0]], float)
    scores = compute_reweighting_scores(vectors, [0, 1], [True, True])
    assert scores[2] > scores[3]


def test_control_moves_only_judged_images():
    order = np.argsort(-apply_judgements_only([5, 4, 3, 2, 1], [0, 3], [False, True]))
    assert order.tolist() == [3, 1, 2, 4, 0]


@parametrize_methods
def test_rejects_feedback_of_wrong_length(refine):
    with pytest.raises(InputError, match=r"shape of marked, \(2,\), got \(3,\)"):
        refine(X, SCORES, [0, 1], [True, False, True])
