"""Active learning by uncertainty-weighted greedy facility location (notebook 16)."""

import numpy as np
from numpy.typing import NDArray

from radseek.support.vectors import sample_evenly

CANDIDATE_POOL_SIZE = 1000
_MAX_GREEDY_STEPS = 200  # further images are selected by uncertainty alone
_MAX_LABELLED_SAMPLE = 3000  # labelled images from which the initial coverage is computed


def compute_margin_uncertainty(proba: NDArray) -> NDArray:
    """Return about 1 minus the difference between each row's two largest probabilities."""
    if proba.shape[1] < 2:
        return np.ones(len(proba))
    second, first = np.partition(proba, -2, axis=1)[:, -2:].T
    return 1.01 - (first - second)  # never 0, since a model is also confident on unseen classes


def select_greedy_cover(
    similarities: NDArray, coverage: NDArray, uncertainty: NDArray, count: int
) -> list[int]:
    """Return `count` indices, each of which in turn adds most to the weighted coverage.

    An image's `coverage` is its largest similarity to a labelled image, and its weight is its
    `uncertainty`. `similarities` has shape (image_count, image_count).
    """
    selected: list[int] = []
    for _ in range(count):
        gains = uncertainty @ np.maximum(similarities - coverage[:, None], 0)
        gains[selected] = -1
        selected.append(int(gains.argmax()))
        coverage = np.maximum(coverage, similarities[:, selected[-1]])
    return selected


def select_samples_to_label(
    embedding: NDArray, is_labelled: NDArray, uncertainty: NDArray, count: int
) -> NDArray:
    """Return the indices of up to `count` unlabelled images, the most informative first.

    In a large archive the candidates are the most uncertain images and an even sample of the rest.
    """
    unlabelled = np.flatnonzero(~is_labelled)
    ranked = unlabelled[np.argsort(-uncertainty[unlabelled], kind="stable")]
    is_uncertainty_informative = len(unlabelled) and np.ptp(uncertainty[unlabelled])
    top_count = CANDIDATE_POOL_SIZE // 2 if is_uncertainty_informative else 0
    pool = np.concatenate(
        [ranked[:top_count], sample_evenly(ranked[top_count:], CANDIDATE_POOL_SIZE - top_count)]
    )
    vectors = embedding[pool]
    labelled_vectors = embedding[sample_evenly(np.flatnonzero(is_labelled), _MAX_LABELLED_SAMPLE)]
    coverage = (vectors @ labelled_vectors.T).max(axis=1, initial=0)
    step_count = min(count, len(pool), _MAX_GREEDY_STEPS)
    weights = uncertainty[pool].astype(np.float32)
    selected = pool[select_greedy_cover(vectors @ vectors.T, coverage, weights, step_count)]
    return np.concatenate([selected, ranked[~np.isin(ranked, selected)]])[:count]
