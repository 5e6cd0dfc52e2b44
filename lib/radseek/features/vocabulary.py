"""Visual words: learning them by k-means, and assigning patches to them (notebook 02)."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from radseek.errors import InputError
from radseek.support.parallel import map_slices
lazy from radseek.features._sift_numba import find_closest_words, sum_by_word

Vectors = NDArray[np.float32]
Indices = NDArray[np.intp]

_AXIS_COUNT = 29  # with three further columns, a projection fills whole SIMD registers
_BATCH_SIZE = 1000  # patches; their lower bounds then fit in the processor's cache
_MIN_PATCHES_PER_THREAD = 5000


def compute_principal_axes(vocabulary: Vectors) -> Vectors:
    """Return the words' 29 leading uncentred principal axes, for `nearest_word`.

    Parameters
    ----------
    vocabulary : ndarray of shape (word_count, dimension)

    Returns
    -------
    ndarray of float32, shape (dimension, min(dimension, 29) + 3)
        The axes are columns. The last three columns are zero, for `project_for_lower_bound`.
    """
    words = vocabulary.astype(float)
    axes = np.linalg.eigh(words.T @ words).eigenvectors[:, -_AXIS_COUNT:]
    return np.ascontiguousarray(np.pad(axes, ((0, 0), (0, 3))), np.float32)


def project_for_lower_bound(vectors: Vectors, axes: Vectors) -> Vectors:
    """Project vectors to a few dimensions in which no distance is larger than the true one.

    Parameters
    ----------
    vectors : ndarray of float32, shape (vector_count, dimension)
    axes : ndarray of float32, shape (dimension, column_count)
        The result of `compute_principal_axes`.

    Returns
    -------
    ndarray of float32, shape (vector_count, column_count)
        The coordinates on the axes, the norm of the residual, the vector's squared norm, and 1.
    """
    projections, squared_norms = vectors @ axes, np.vecdot(vectors, vectors)
    # The factors are safety margins, so that rounding cannot raise a bound above its distance.
    projections[:, -3] = np.sqrt(1.0001 * squared_norms - np.vecdot(projections, projections))
    projections[:, -2], projections[:, -1] = 0.9999 * squared_norms, 1
    return projections


def nearest_word(patches: NDArray, vocabulary: Vectors, axes: Vectors | None = None) -> Indices:
    """Return the index of each patch's nearest word, by Euclidean distance.

    The result is exact. Lower bounds from `project_for_lower_bound` exclude most words at a quarter
    of the cost of the full distances.

    Parameters
    ----------
    patches : ndarray of shape (patch_count, dimension)
    vocabulary : ndarray of shape (word_count, dimension)
    axes : ndarray, optional
        `compute_principal_axes(vocabulary)`, to save recomputing it.

    Returns
    -------
    ndarray of int, shape (patch_count,)
        Of equally near words, the one with the lowest index.
    """
    vocabulary = np.ascontiguousarray(vocabulary, np.float32)
    axes = compute_principal_axes(vocabulary) if axes is None else axes
    # One product with this matrix gives every squared bound, as −2 p·w + |p|² + |w|².
    *coordinates, squared_norms, ones = project_for_lower_bound(vocabulary, axes).T
    bound_matrix = np.vstack([-2 * np.array(coordinates), ones, squared_norms])
    assignments = np.empty(len(patches), np.intp)
    for start in range(0, len(patches), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        batch = np.ascontiguousarray(patches[rows], np.float32)
        lower_bounds = project_for_lower_bound(batch, axes) @ bound_matrix
        assignments[rows] = find_closest_words(batch, vocabulary, lower_bounds)
    return assignments


def learn_vocabulary(patches: Vectors, words: int, seed: int, rounds: int = 10) -> Vectors:
    """Learn visual words by k-means, starting from random patches.

    The centres are rounded to integers, which keeps every sum exact. A seed therefore gives the
    same words on any processor and with any number of threads, unlike scikit-learn's `KMeans`.

    Parameters
    ----------
    patches : ndarray of float32, shape (patch_count, dimension)
        Integer values, such as SIFT descriptors.
    words : int
        The number of words. If there are fewer distinct patches, words are repeated.
    seed : int
    rounds : int, default=10
        The number of k-means iterations.

    Returns
    -------
    ndarray of float32, shape (words, dimension)
    """
    if words < 1:
        raise InputError(f"words must be an integer of 1 or more, got {words!r}.")
    if not len(patches):
        raise InputError("patches must have at least 1 row, got 0.")
    sample = patches[np.random.default_rng(seed).permutation(len(patches))[: 4 * words]]
    candidates = np.unique(sample, axis=0)
    order = np.random.default_rng(seed).permutation(len(candidates))
    vocabulary = candidates[np.resize(order, words)]

    def assign_words(axes: Vectors, rows: slice) -> Indices:
        return nearest_word(patches[rows], vocabulary, axes)

    for _ in range(rounds):
        assign_slice = partial(assign_words, compute_principal_axes(vocabulary))
        slices = map_slices(assign_slice, len(patches), _MIN_PATCHES_PER_THREAD)
        assignments = np.concatenate(slices)
        sums = sum_by_word(patches, assignments, words)
        counts = np.bincount(assignments, minlength=words)
        is_used = counts > 0
        vocabulary[is_used] = np.rint(sums[is_used] / counts[is_used, None])
    return vocabulary


def sample_rows(blocks: Sequence[NDArray], total: int, seed: int) -> Vectors:
    """Draw equally many random rows from each block, without replacement.

    Parameters
    ----------
    blocks : sequence of ndarray, each of shape (row_count, dimension)
        For example, the patches of each image. A block with too few rows gives all of them.
    total : int
        The approximate number of rows to draw in all.
    seed : int

    Returns
    -------
    ndarray of float32, shape (sample_size, dimension)
    """
    rng, rows_per_block = np.random.default_rng(seed), math.ceil(total / len(blocks))
    samples = [block[rng.permutation(len(block))[:rows_per_block]] for block in blocks]
    return np.concatenate(samples, dtype=np.float32)
