"""Small operations on arrays that several methods share."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def normalize_l2(vectors: NDArray) -> NDArray:
    """Scale each vector along the last axis to unit length. A zero vector stays zero."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(norms, 1e-12)[..., None]


def softmax(scores: NDArray) -> NDArray:
    """Convert scores along the last axis to probabilities."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def iter_slices(row_count: int, batch_size: int) -> Iterator[slice]:
    """Yield consecutive slices of `batch_size` rows that cover `row_count` rows."""
    return (slice(start, start + batch_size) for start in range(0, row_count, batch_size))


def sample_evenly(rows: NDArray, max_count: int) -> NDArray:
    """Return `max_count` evenly spaced rows, or all rows if there are no more than that."""
    return rows[np.linspace(0, len(rows), min(max_count, len(rows)), endpoint=False).astype(int)]
