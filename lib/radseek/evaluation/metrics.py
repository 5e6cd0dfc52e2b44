"""Ranking and calibration metrics.

`hits` is a boolean array with one row per query and one column per rank. It is True where the
result at that rank is relevant.
"""

import numpy as np
from numpy.typing import NDArray

Hits = NDArray[np.bool_]
Floats = NDArray[np.float64]


def ranked_hits(similarity: NDArray, query_labels: NDArray, gallery_labels: NDArray) -> Hits:
    """Rank the gallery for each query and flag the results that have the query's label.

    Parameters
    ----------
    similarity : ndarray of shape (query_count, gallery_count)
        Larger values rank first. Ties keep the gallery's order.
    query_labels : ndarray of shape (query_count,)
    gallery_labels : ndarray of shape (gallery_count,)

    Returns
    -------
    hits : ndarray of bool, shape (query_count, gallery_count)
    """
    is_relevant = query_labels[:, None] == gallery_labels[None, :]
    return np.take_along_axis(is_relevant, np.argsort(-similarity, axis=1, kind="stable"), axis=1)


def precision_at(hits: Hits, k: int) -> Floats:
    """Return the fraction of each query's first `k` results that are relevant.

    Parameters
    ----------
    hits : ndarray of bool, shape (query_count, result_count)
    k : int
        The cutoff. Ranks beyond `result_count` count as irrelevant.

    Returns
    -------
    ndarray of shape (query_count,)
    """
    return hits[:, :k].sum(axis=1) / k


def compute_precision_curve(hits: Hits) -> Floats:
    """Return the precision at every rank.

    Parameters
    ----------
    hits : ndarray of bool, shape (query_count, result_count)

    Returns
    -------
    ndarray of shape (query_count, result_count)
        Column `i` is the precision of the first `i + 1` results.
    """
    return hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)


def average_precision(hits: Hits) -> Floats:
    """Return each query's mean precision at its relevant results. The mean over queries is mAP.

    Parameters
    ----------
    hits : ndarray of bool, shape (query_count, result_count)

    Returns
    -------
    ndarray of shape (query_count,)
        0 for a query with no relevant result.
    """
    return (compute_precision_curve(hits) * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1)


def compute_calibration_error(confidence: Floats, is_correct: Hits, bins: int = 10) -> float:
    """Return the expected calibration error: the weighted gap between confidence and accuracy.

    Parameters
    ----------
    confidence : ndarray of shape (sample_count,)
        The probability of each predicted class.
    is_correct : ndarray of bool, shape (sample_count,)
    bins : int, default=10
        The number of equal-width confidence bins.

    Returns
    -------
    float
    """
    bin_indices = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(bin_indices, confidence - is_correct)).sum() / len(is_correct))
