import numpy as np
from sklearn.metrics import roc_auc_score

from radseek.fusion.adaptation import (
    apply_pseudo_labels,
    compute_adapted_scores,
    compute_committee_scores,
    compute_margin,
    remove_class_bias,
)
from radseek.fusion.model import Fusion, TrainingMetadata
from radseek.fusion.nystrom import NystromProjection

CENTRES = np.random.default_rng(0).normal(size=(2, 4, 300))


def make_domain(seed, class_size, shift):
    """Return four classes, whose centres are moved by `shift` towards those of another domain."""
    y = np.repeat(np.arange(4), class_size)
    centres = (1 - shift) * CENTRES[0] + shift * CENTRES[1]
    return (centres[y] + np.random.default_rng(seed).normal(0, 1.5, (len(y), 300)))[:, None], y


def compute_errors(X, y):
    """Return the error rate before and after adaptation."""
    gallery, labels = make_domain(1, 20, 0)
    projection, rows = NystromProjection.fit(gallery, 100), np.arange(80)
    metadata = TrainingMetadata(labels.astype(str), np.full(80, ""), rows, rows)
    model = Fusion().fit_coordinates(projection, projection.transform(gallery), metadata)
    both_scores = model.compute_subclass_scores(X), compute_adapted_scores(model, projection, X)
    return [(scores.argmax(axis=1) != y).mean() for scores in both_scores]


def test_adaptation_halves_error_under_domain_shift():
    before, after = compute_errors(*make_domain(2, 50, 0.75))
    assert before > 0.1 and after < before / 2


def test_adaptation_does_not_increase_mean_error_on_single_class_batches():
    for shift in (0, 0.65, 0.75):
        domains = [make_domain(seed, 20, shift) for seed in range(2, 12)]
        errors = [compute_errors(X[y == label], label) for X, y in domains for label in range(4)]
        before, after = np.mean(errors, axis=0)
        assert after <= before


def test_query_does_not_learn_from_its_own_pseudo_label():
    rng = np.random.default_rng(0)
    scores, vectors, indices = rng.random((6, 2)), rng.normal(size=(6, 9)), np.arange(4)
    targets, covariance = np.eye(2)[[0, 1, 1, 0]], vectors @ vectors.T
    expected = apply_pseudo_labels(scores, covariance, indices[1:], targets[1:])[0]
    assert np.allclose(apply_pseudo_labels(scores, covariance, indices, targets)[0], expected)


def test_removes_offset_common_to_all_classes():
    scores = np.eye(3).repeat(30, axis=0)
    assert np.allclose(remove_class_bias(scores + np.array([0.2, -0.1, -0.1])), scores)


def test_committee_margin_is_smallest_on_the_errors_under_domain_shift():
    (gallery, labels), (X, y) = make_domain(1, 20, 0), make_domain(2, 50, 0.75)
    vectors = np.concatenate([gallery, X])
    projection, rows = NystromProjection.fit(vectors, 300), np.arange(280)
    metadata = TrainingMetadata(np.r_[labels.astype(str), [""] * 200], np.full(280, ""), rows, rows)
    Z = projection.transform(vectors)
    model = Fusion().fit_coordinates(projection, Z, metadata)
    scores = model.scores_[80:]
    is_wrong = scores.argmax(axis=1) != y
    ridge_auroc, committee_auroc = (
        roc_auc_score(is_wrong, -compute_margin(values))
        for values in (scores, compute_committee_scores(model, Z[80:], scores))
    )
    assert committee_auroc > ridge_auroc
