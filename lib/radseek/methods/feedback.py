"""Ko's relevance feedback (equations 5 and 6), two baselines and a control (notebook 08).

The candidates are the images that a keyword search returned. `marked` holds the row index of every
candidate that the user has judged so far, and `relevant` holds those judgements.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from radseek.errors import InputError

#: Added to each standard deviation, to bound the weight of a feature that barely varies.
DEVIATION_FLOOR = 0.5


def update_confidence(scores: ArrayLike, p_relevant: NDArray, alpha: float = 0.2) -> NDArray:
    """Apply equation 5 to the candidates classified as relevant, and equation 6 to the others.

    Equation 5 is Cf ← α Cf + (1 − α) p(relevant). Equation 6 is Cf ← α Cf − (1 − α) p(irrelevant).

    Parameters
    ----------
    scores : array-like of shape (candidate_count,)
        The confidence Cf before this round.
    p_relevant : ndarray of shape (candidate_count,)
        A probability of 0.5 or more classifies a candidate as relevant.
    alpha : float, default=0.2
        The weight of the previous confidence.

    Returns
    -------
    ndarray of shape (candidate_count,)
    """
    signed_probability = np.where(p_relevant >= 0.5, p_relevant, -(1 - p_relevant))
    return alpha * np.asarray(scores) + (1 - alpha) * signed_probability


def forest_relevance(X: NDArray, marked: ArrayLike, relevant: ArrayLike, seed: int = 0) -> NDArray:
    """Return p(relevant | L) from a forest of the paper's size, trained on the judged candidates.

    Parameters
    ----------
    X : ndarray of shape (candidate_count, feature_count)
        The candidates' standardised vectors.
    marked : array-like of int, shape (judgement_count,)
    relevant : array-like of bool, shape (judgement_count,)
    seed : int, default=0

    Returns
    -------
    ndarray of shape (candidate_count,)
        If the judgements are all the same, no forest can be trained. The judged candidates then get
        0 or 1, and the others 0.5.
    """

    def fit_and_predict(X_train: NDArray, y_train: NDArray) -> NDArray:
        forest = RandomForestClassifier(120, criterion="entropy", max_depth=20, random_state=seed)
        return forest.fit(X_train, y_train).predict_proba(X)[:, 1]

    return _predict_relevance(fit_and_predict, X, marked, relevant)


def apply_forest_feedback(
    X: NDArray,
    scores: ArrayLike,
    marked: ArrayLike,
    relevant: ArrayLike,
    alpha: float = 0.2,
    seed: int = 0,
) -> NDArray:
    """Run one round of the paper's feedback: `forest_relevance`, then `update_confidence`.

    Parameters
    ----------
    X, marked, relevant, seed
        As in `forest_relevance`.
    scores, alpha
        As in `update_confidence`.

    Returns
    -------
    ndarray of shape (candidate_count,)
        The new confidence.
    """
    return update_confidence(scores, forest_relevance(X, marked, relevant, seed), alpha)


def apply_svm_feedback(
    X: NDArray, scores: ArrayLike, marked: ArrayLike, relevant: ArrayLike, alpha: float = 0.2
) -> NDArray:
    """Run one round of feedback with an SVM instead of the forest.

    Parameters
    ----------
    X, scores, marked, relevant, alpha
        As in `apply_forest_feedback`.

    Returns
    -------
    ndarray of shape (candidate_count,)
        The new confidence.
    """

    def fit_and_predict(X_train: NDArray, y_train: NDArray) -> NDArray:
        svm = SVC(C=10, class_weight="balanced").fit(X_train, y_train)
        # Ten judgements are too few for Platt scaling, so margins of ±1 map to 0.88 and 0.12.
        return expit(2 * svm.decision_function(X))

    p_relevant = _predict_relevance(fit_and_predict, X, marked, relevant)
    return update_confidence(scores, p_relevant, alpha)


def compute_reweighting_scores(X: NDArray, marked: ArrayLike, relevant: ArrayLike) -> NDArray:
    """Score candidates by their weighted distance from the mean of the relevant ones.

    A feature's weight is the inverse of its standard deviation among the relevant candidates. As in
    the paper, this baseline ignores the confidence.

    Parameters
    ----------
    X, marked, relevant
        As in `forest_relevance`.

    Returns
    -------
    ndarray of shape (candidate_count,)
        A larger score ranks first. Relevant candidates come first, and irrelevant ones last.
    """
    rows, is_relevant = _validate_judgements(marked, relevant)
    X_relevant = X[np.sort(rows[is_relevant])].astype(float)
    if len(X_relevant) == 0:
        return _encode_judgements(len(X), rows, is_relevant)
    weights = 1 / (X_relevant.std(axis=0) + DEVIATION_FLOOR)
    distances = np.sqrt((weights * (X - X_relevant.mean(axis=0)) ** 2).sum(axis=1))
    scores = 1 - minmax_scale(distances)
    # The classifiers are trained on the judged candidates, so this baseline uses them too.
    scores[rows] = np.where(is_relevant, 2, -1)
    return scores


def apply_judgements_only(scores: ArrayLike, marked: ArrayLike, relevant: ArrayLike) -> NDArray:
    """Move the judged candidates to the top or bottom, as a control that learns nothing.

    Parameters
    ----------
    scores, marked, relevant
        As in `apply_forest_feedback`.

    Returns
    -------
    ndarray of shape (candidate_count,)
        `scores`, with inf for a relevant candidate and -inf for an irrelevant one.
    """
    rows, is_relevant = _validate_judgements(marked, relevant)
    new_scores = np.array(scores, float)
    new_scores[rows] = np.where(is_relevant, np.inf, -np.inf)
    return new_scores


def _validate_judgements(marked: ArrayLike, relevant: ArrayLike) -> tuple[NDArray, NDArray]:
    """Return the row indices and the judgements as arrays, or raise InputError."""
    rows, is_relevant = np.asarray(marked, int), np.asarray(relevant, bool)
    if is_relevant.shape != rows.shape:
        raise InputError(
            f"relevant must have the shape of marked, {rows.shape}, got {is_relevant.shape}."
        )
    return rows, is_relevant


def _predict_relevance(
    fit_and_predict: Callable[[NDArray, NDArray], NDArray],
    X: NDArray,
    marked: ArrayLike,
    relevant: ArrayLike,
) -> NDArray:
    """Return `fit_and_predict(X_train, y_train)`, if the judgements include both classes."""
    rows, is_relevant = _validate_judgements(marked, relevant)
    order = np.argsort(rows, kind="stable")  # the order of the judgements must have no effect
    rows, is_relevant = rows[order], is_relevant[order]
    if is_relevant.any() and not is_relevant.all():
        return fit_and_predict(X[rows], is_relevant)
    return _encode_judgements(len(X), rows, is_relevant)


def _encode_judgements(candidate_count: int, rows: NDArray, is_relevant: NDArray) -> NDArray:
    """Return 1 for a relevant candidate, 0 for an irrelevant one, and 0.5 for the others."""
    p_relevant = np.full(candidate_count, 0.5)
    p_relevant[rows] = is_relevant
    return p_relevant
