"""Approximate nearest-neighbour search with an inverted file index.

k-means divides the vectors into cells, and a query probes only the cells nearest to it. Up to
`PROBES * CELL_SIZE` vectors that is every cell, and the answer is exact.
"""

import numpy as np
from numpy.typing import NDArray

from radseek.support.vectors import iter_slices, normalize_l2, sample_evenly

CELL_SIZE = 256  # vectors, on average
PROBES = 32  # cells searched per query
_KMEANS_ITERATIONS = 4
_QUERY_BATCH_SIZE = 8192
_MEMBER_BATCH_SIZE = 2048  # bounds the memory that the search of a large cell takes


class InvertedFileIndex:
    """An index of `vectors` for maximum dot product search. `groups` holds an integer for each."""

    def __init__(self, vectors: NDArray, groups: NDArray) -> None:
        self.vectors, self.groups = vectors, groups.astype(np.int32)
        self.centres = normalize_l2(sample_evenly(vectors, 1 + (len(vectors) - 1) // CELL_SIZE))
        for _ in range(_KMEANS_ITERATIONS):
            self.centres = normalize_l2(
                np.stack([vectors[rows].sum(axis=0) for rows in self._assign_cells()])
            )
        self.cells = self._assign_cells()

    def _assign_cells(self) -> list[NDArray]:
        """Return, for each centre, the indices of the vectors that are nearest to it."""
        batches = (
            self.vectors[batch] for batch in iter_slices(len(self.vectors), _QUERY_BATCH_SIZE)
        )
        cell = np.concatenate([(vectors @ self.centres.T).argmax(axis=1) for vectors in batches])
        return [np.flatnonzero(cell == index) for index in range(len(self.centres))]

    def find_nearest(
        self, queries: NDArray, neighbour_count: int
    ) -> tuple[NDArray[np.intp], NDArray]:
        """Return the indices and dot products of each query's nearest vectors, unsorted.

        `queries` has one row per indexed vector, and query i excludes the group of vector i. If too
        few products are positive, the remaining columns have the index -1 and the product 0.
        """
        batches = iter_slices(len(queries), _QUERY_BATCH_SIZE)
        results = [
            self._search_batch(queries[batch], self.groups[batch], neighbour_count)
            for batch in batches
        ]
        rows, products = map(np.concatenate, zip(*results, strict=True))
        return rows, products

    def _search_batch(
        self, queries: NDArray, groups: NDArray, neighbour_count: int
    ) -> tuple[NDArray, NDArray]:
        centre_similarity, probe_count = queries @ self.centres.T, min(PROBES, len(self.centres))
        is_probed = (
            centre_similarity
            >= np.partition(centre_similarity, -probe_count, axis=1)[:, [-probe_count]]
        )
        rows = np.full((len(queries), neighbour_count), -1)
        best_products = np.zeros(rows.shape, np.float32)
        for cell, query_indices in zip(self.cells, map(np.flatnonzero, is_probed.T), strict=True):
            for members in (cell[batch] for batch in iter_slices(len(cell), _MEMBER_BATCH_SIZE)):
                products = queries[query_indices] @ self.vectors[members].T
                products[groups[query_indices, None] == self.groups[members]] = 0
                for _ in range(neighbour_count):  # the cell's best match replaces the worst so far
                    top = np.arange(len(query_indices)), products.argmax(axis=1)
                    worst_columns = best_products[query_indices].argmin(axis=1)
                    is_better = products[top] > best_products[query_indices, worst_columns]
                    replaced = query_indices[is_better], worst_columns[is_better]
                    rows[replaced], best_products[replaced] = (
                        members[top[1][is_better]],
                        products[top][is_better],
                    )
                    products[top] = 0
        return rows, best_products
