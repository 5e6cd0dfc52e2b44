"""Divergences between histograms (Wu's equation 15; notebook 04)."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import rel_entr

from radseek.errors import InputError
from radseek.methods._jsd_numba import sum_entropy_terms
from radseek.methods.graph import Floats
from radseek.methods.propagation import normalise_rows
from radseek.support.parallel import map_slices

#: A function from query and gallery histograms to a (query_count, gallery_count) matrix.
type Divergence = Callable[[NDArray, NDArray], NDArray]

_MAX_TOTAL = 2**16 - 1  # the compiled loop stores counts as uint16
_MIN_PAIRS_PER_THREAD = 20_000
_NEGATIVE_TOLERANCE = 1e-9  # the rounding error that a custom divergence may have below 0


def validate_histograms(name: str, histograms: NDArray, bin_count: int) -> None:
    """Raise InputError unless `histograms` has `bin_count` columns of finite values of 0 or more.

    Parameters
    ----------
    name : str
        The name of the argument, for the error message.
    histograms : ndarray of shape (image_count, bin_count)
    bin_count : int
    """
    if histograms.ndim != 2 or histograms.shape[1] != bin_count:
        raise InputError(
            f"{name} must have shape (image_count, {bin_count}), got {histograms.shape}."
        )
    if not np.isfinite(histograms).all():
        raise InputError(f"{name} must be finite, got NaN or infinity.")
    if (minimum := histograms.min(initial=0)) < 0:
        raise InputError(
            f"Negative values in data: {name} must hold histograms, with values of 0 or more, "
            f'got {minimum:g}. Use a non-negative descriptor, or the method "fusion".'
        )


def jensen_shannon(queries: NDArray, gallery: NDArray) -> Floats:
    """Return equation 15, KL(p‖m) + KL(q‖m) with m = (p + q) / 2, for each pair of histograms.

    This is twice the usual Jensen-Shannon divergence, so it lies between 0 and 2 log 2. Each row is
    first divided by its sum, and a row of zeros counts as uniform.

    Parameters
    ----------
    queries : ndarray of shape (query_count, bin_count)
    gallery : ndarray of shape (gallery_count, bin_count)
        Non-negative counts or frequencies. Integer counts with one total are computed fastest.

    Returns
    -------
    ndarray of shape (query_count, gallery_count)
    """
    validate_histograms("gallery", gallery, gallery.shape[-1])
    validate_histograms("queries", queries, gallery.shape[1])
    total = int(gallery[0].sum(dtype=float))
    has_equal_totals = _has_integer_total(queries, total) and _has_integer_total(gallery, total)
    if has_equal_totals and 0 < total <= _MAX_TOTAL:
        return _compute_from_counts(queries, gallery, total)
    return _compute_from_frequencies(normalise_rows(queries), normalise_rows(gallery))


def compute_divergences(divergence: Divergence, queries: NDArray, gallery: NDArray) -> Floats:
    """Apply a divergence to feature vectors, and validate its arguments and its result.

    Parameters
    ----------
    divergence : callable
        `divergence(queries, gallery)` receives float64 histograms whose rows sum to 1. It must
        return finite values of 0 or more, with 0 for equal histograms.
    queries : ndarray of shape (query_count, bin_count)
    gallery : ndarray of shape (gallery_count, bin_count)
        Non-negative counts or frequencies.

    Returns
    -------
    ndarray of shape (query_count, gallery_count)
    """
    if divergence is jensen_shannon:  # it is much faster on unnormalised counts
        return jensen_shannon(queries, gallery)
    validate_histograms("gallery", gallery, gallery.shape[-1])
    validate_histograms("queries", queries, gallery.shape[1])
    values = np.asarray(divergence(normalise_rows(queries), normalise_rows(gallery)), dtype=float)
    if values.shape != (expected_shape := (len(queries), len(gallery))):
        raise InputError(
            f"divergence must return a matrix of shape {expected_shape}, with a row for each "
            f"query and a column for each gallery image, got shape {values.shape}."
        )
    is_valid = np.isfinite(values) & (values >= -_NEGATIVE_TOLERANCE)
    if not is_valid.all():
        raise InputError(
            f"divergence must return finite values of 0 or more, got {values[~is_valid][0]:g}. "
            "Check its sign, and how it treats a bin that is 0."
        )
    return values


def _has_integer_total(histograms: NDArray, total: int) -> bool:
    """Return whether every row holds integers that sum to `total`."""
    if histograms.dtype.kind == "f" and (histograms % 1).any():
        return False
    return bool((histograms.sum(axis=1, dtype=float) == total).all())


def _compute_from_counts(queries: NDArray, gallery: NDArray, total: int) -> Floats:
    """Compute equation 15 with a lookup table of n log n in place of each logarithm."""
    n_log_n = np.array([n * math.log(max(n, 1)) for n in range(2 * total + 1)])
    queries, gallery = (np.ascontiguousarray(counts, np.uint16) for counts in (queries, gallery))

    def compute_columns(rows: slice) -> Floats:
        entropy_terms = sum_entropy_terms(queries, gallery[rows], n_log_n)
        return (2 * np.log(2) - entropy_terms / total).clip(min=0)

    min_slice_size = 1 + _MIN_PAIRS_PER_THREAD // (len(queries) + 1)
    return np.hstack(map_slices(compute_columns, len(gallery), min_slice_size))


def _compute_from_frequencies(queries: Floats, gallery: Floats) -> Floats:
    """Compute equation 15 as written, one query at a time to limit memory."""
    divergences = np.empty((len(queries), len(gallery)))
    for index, query in enumerate(queries):
        sums = query + gallery
        # KL(p‖m) is half of KL(2p‖2m). Halving the sums could round a subnormal value to 0.
        terms = rel_entr(2 * query, sums) + rel_entr(2 * gallery, sums)
        divergences[index] = terms.sum(axis=1) / 2
    return divergences.clip(min=0)
