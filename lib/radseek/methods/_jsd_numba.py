"""The compiled loop of `similarity.jensen_shannon` for integer counts."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Counts = NDArray[np.uint16]
Floats = NDArray[np.float64]

# The number of gallery images in a block, chosen so that its sums fit in the processor's cache.
_BLOCK_SIZE = 128


@njit(cache=True, nogil=True)
def sum_entropy_terms(queries: Counts, gallery: Counts, n_log_n: Floats) -> Floats:
    """Sum t[a + b] − t[a] − t[b] over the words of each pair of images.

    Here a and b are the two images' counts of a word, and t is the lookup table `n_log_n`.
    The result has shape (query_count, gallery_count).
    """
    result = np.empty((len(queries), len(gallery)))
    terms_by_count = np.empty((len(n_log_n) // 2 + 1, _BLOCK_SIZE))
    for start in range(0, len(gallery), _BLOCK_SIZE):
        block = gallery[start : start + _BLOCK_SIZE]
        sums = np.zeros((len(queries), len(block)))
        cached_word_by_count = np.full(len(terms_by_count), -1)
        for word in range(queries.shape[1]):
            for i, a in enumerate(queries[:, word]):
                if a == 0:
                    continue
                # Queries with the same count of this word reuse one row of terms.
                if cached_word_by_count[a] != word:
                    cached_word_by_count[a] = word
                    for j, b in enumerate(block[:, word]):
                        terms_by_count[a, j] = n_log_n[a + b] - n_log_n[a] - n_log_n[b]
                for j in range(len(block)):
                    sums[i, j] += terms_by_count[a, j]
        result[:, start : start + _BLOCK_SIZE] = sums
    return result
