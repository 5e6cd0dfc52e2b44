import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radseek.curation.label_issues import compute_label_issue_scores, estimate_label_posterior
from radseek.support.vectors import softmax


def simulate_classifier(seed, class_size, class_count, noise):
    """Return true classes, and overconfident probabilities from scores with Gaussian noise."""
    truth = np.repeat(np.arange(class_count), class_size)
    errors = np.random.default_rng(seed).normal(0, noise, (len(truth), class_count))
    return truth, softmax(30 * (np.eye(class_count)[truth] + errors))


def test_confusion_of_similar_classes_ranks_below_confusion_of_unrelated_ones():
    class_means = np.array([[3, 1.5, 0, 0, 0], [1.5, 3, 0, 0, 0], *3 * np.eye(5)[2:]])
    y = np.append(np.repeat(np.arange(5), 20), [0, 2])
    logits = np.vstack([class_means[y[:-2]], 3 * np.eye(5)[[1, 3]]])
    scores = compute_label_issue_scores(softmax(logits), y)
    assert scores[-1] > scores[-2] > scores[:-2].max()


def test_corrects_label_that_is_written_by_default():
    truth = np.repeat(np.arange(4), 100)
    y = np.where(np.arange(400) % 5 < 2, 0, truth)
    proba = softmax(4 * (0.6 * np.eye(4)[truth] + 0.4 * np.eye(4)[0]))
    posterior = estimate_label_posterior(proba, y, np.bincount(y))
    assert (posterior.argmax(axis=1) == truth).all()
    assert posterior.sum(axis=1) == pytest.approx(1)


def test_keeps_labels_when_probabilities_are_uninformative():
    y = np.arange(30) % 3
    posterior = estimate_label_posterior(np.full((30, 3), 1 / 3), y, np.bincount(y))
    assert (posterior.argmax(axis=1) == y).all()


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([2, 5, 40]))
def test_weak_classifier_changes_at_most_one_percent_of_correct_labels(seed, class_size):
    truth, proba = simulate_classifier(seed, class_size, 10, noise=0.5)
    posterior = estimate_label_posterior(proba, truth, np.bincount(truth))
    assert np.mean(posterior.argmax(axis=1) != truth) <= 0.01


def test_posterior_of_changed_and_added_labels_is_not_overconfident():
    """It may be underconfident here, since it allows for heavier tails than Gaussian ones."""
    truth, proba = simulate_classifier(0, 300, 8, noise=0.4)
    rng = np.random.default_rng(1)
    y = np.where(rng.random(2400) < 0.3, rng.integers(8, size=2400), truth)
    y[::4] = -1
    posterior = estimate_label_posterior(proba, y, np.bincount(y[y >= 0]))
    is_correct, is_changed = posterior.argmax(axis=1) == truth, posterior.argmax(axis=1) != y
    for rows in (is_changed & (y >= 0), y < 0):
        assert rows.sum() > 200
        overconfidence = posterior.max(axis=1)[rows].mean() - is_correct[rows].mean()
        assert -0.15 < overconfidence < 0.02
