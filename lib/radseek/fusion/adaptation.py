"""Domain adaptation by class-balanced self-training on a batch of queries (notebook 15).

Ridge regression is the mean of a Gaussian process, whose posterior covariance says how the errors
on two queries are correlated. The most confident predictions become pseudo-labels, and that
covariance carries their residuals to the other queries, so the model is never refitted.

Throughout, `scores` has shape (query_count, class_count).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.fusion.model import Fusion
from radseek.fusion.nystrom import NystromProjection

#: The fraction of each predicted class that is pseudo-labelled, in each round.
PSEUDO_LABEL_FRACTIONS = (0.3, 0.5, 0.7, 0.85, 0.9)
#: The ridge penalty of a pseudo-label is PENALTY + BATCH_PENALTY / query_count. It is larger in
#: a small batch, which has too few pseudo-labels to average out a wrong one.
PENALTY, BATCH_PENALTY = 0.03, 4
MAX_BATCH_SIZE = 1500  # the time is cubic in the number of queries


def remove_class_bias(scores: NDArray) -> NDArray:
    """Subtract the per-class offset that a domain shift adds to the scores of every query.

    The offset is the mean score, with each predicted class weighted about equally. The correction
    fades when few classes are present: a batch of chests has a high mean score for "chest" anyway.
    """
    is_predicted = scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
    class_sizes = is_predicted.sum(axis=0)
    presence = class_sizes / (class_sizes + 3)  # one or two predictions may be errors
    class_means = is_predicted.T @ scores / np.maximum(class_sizes, 1)[:, None]
    bias = presence @ class_means / presence.sum()
    return scores - min(1, presence.mean() / 0.6) ** 2 * (bias - bias.mean())


def compute_margin(scores: NDArray) -> NDArray:
    """Return the difference between the two largest scores of each query."""
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return first - second


def select_pseudo_labels(scores: NDArray, fraction: float) -> NDArray[np.intp]:
    """Return the indices of the `fraction` of each predicted class with the largest margins.

    Selecting within each class keeps an easy class from absorbing a hard one.
    """
    margins = pd.Series(compute_margin(scores)).groupby(scores.argmax(axis=1))
    ranks = margins.rank("first", ascending=False) - 1
    return np.flatnonzero(ranks < fraction * margins.transform("size"))


def apply_pseudo_labels(
    scores: NDArray, covariance: NDArray, indices: NDArray, targets: NDArray
) -> NDArray:
    """Return the scores after conditioning on the one-hot `targets` of the queries at `indices`.

    `covariance` is the posterior covariance, of shape (query_count, query_count). A pseudo-labelled
    query gets its leave-one-out score, so that it cannot confirm its own pseudo-label.
    """
    penalty = PENALTY + BATCH_PENALTY / len(scores)
    inverse = np.linalg.inv(covariance[np.ix_(indices, indices)] + penalty * np.eye(len(indices)))
    dual_weights = inverse @ (targets - scores[indices])
    updated = scores + covariance[:, indices] @ dual_weights
    updated[indices] = targets - dual_weights / np.diag(inverse)[:, None]
    return updated


def adapt_scores(scores: NDArray, covariance: NDArray) -> NDArray:
    """Return the scores after one round of self-training for each of `PSEUDO_LABEL_FRACTIONS`."""
    adapted = remove_class_bias(scores)
    for fraction in PSEUDO_LABEL_FRACTIONS:
        indices = select_pseudo_labels(adapted, fraction)
        targets = adapted[indices].argmax(axis=1)[:, None] == np.arange(scores.shape[1])
        adapted = remove_class_bias(apply_pseudo_labels(scores, covariance, indices, targets))
    return adapted


def compute_committee_scores(model: Fusion, Z: NDArray, scores: NDArray) -> NDArray:
    """Return the mean of unlabelled gallery images' `scores` before and after self-training.

    Its margin is small where either model is unsure, and also where the two disagree. `Z` holds the
    images' coordinates, of shape (image_count, augmentation_count, coordinate_count).
    """
    z = _average_augmentations(model, Z)
    covariance = model.ridge_.penalty * (z @ model.ridge_.inverse.astype(np.float32) @ z.T)
    adapted = adapt_scores(scores, covariance)
    return (scores + adapted / _compute_margin_growth(scores, adapted)) / 2


def _average_augmentations(model: Fusion, vectors: NDArray) -> NDArray:
    """Average over axis 1. With mirror classes that would merge left and right, so take index 0."""
    mirror_index = model.mirror_subclass_index_
    has_mirror_classes = (mirror_index != np.arange(len(mirror_index))).any()
    return vectors[:, 0] if has_mirror_classes else vectors.mean(axis=1)


def _compute_margin_growth(scores: NDArray, adapted: NDArray) -> float:
    """Return the factor, at least 1, by which self-training widened the median margin."""
    before, after = np.median(compute_margin(scores)), np.median(compute_margin(adapted))
    return float(max(after / max(before, 1e-9), 1))


def compute_adapted_scores(model: Fusion, projection: NystromProjection, X: NDArray) -> NDArray:
    """Return the model's subclass scores for the queries `X`, after adapting to them.

    `X` has shape (query_count, augmentation_count, feature_count), and `projection` is the one
    that `model` was fitted with.
    """
    vectors = _average_augmentations(model, projection.normalizer.normalize(X))
    explained = model.ridge_.compute_explained_kernel(vectors @ projection.basis)
    scores = model.compute_subclass_scores(X)
    adapted = adapt_scores(scores, vectors @ vectors.T - explained)
    # Self-training widens every margin without adding a true label, which would make the
    # probabilities overconfident. Most of that growth is divided out.
    return adapted / _compute_margin_growth(scores, adapted) ** (2 / 3)
