"""Process a large array in batches of rows, without copying the whole array."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from radseek.support.vectors import iter_slices

_BATCH_SIZE = 128  # rows; a batch fits in the CPU cache

type RowLocation = tuple[NDArray, int]  # a block of rows, and a row's index in that block


class ChunkedArray:
    """An array whose rows are spread over blocks, such as mapped files. Indexing copies them."""

    def __init__(self, locations: list[RowLocation]) -> None:
        self._locations, self.shape = locations, (len(locations), *locations[0][0].shape[1:])

    def __len__(self) -> int:
        return len(self._locations)

    def __getitem__(self, indices: NDArray) -> NDArray:
        result = np.array([block[row] for block, row in self._get_locations(indices)])
        return result.reshape(*indices.shape, *self.shape[1:])

    def get_read_only(self, indices: NDArray) -> NDArray:
        """Return `self[indices]`, as a view if the rows are consecutive in one block."""
        locations = self._get_locations(indices)
        first_block, start = locations[0]
        if all(
            block is first_block and row == expected_row
            for expected_row, (block, row) in enumerate(locations, start)
        ):
            return first_block[start : start + len(locations)]
        return self[indices]

    def _get_locations(self, indices: NDArray) -> list[RowLocation]:
        return [self._locations[index] for index in indices.ravel().tolist()]


def iter_row_batches(
    array: NDArray | ChunkedArray, indices: NDArray
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield batches of `indices`, each with its rows of `array`, which must not be modified."""
    read = array.get_read_only if isinstance(array, ChunkedArray) else array.__getitem__
    return (
        (indices[batch], read(indices[batch])) for batch in iter_slices(len(indices), _BATCH_SIZE)
    )


def compute_row_products(
    array: NDArray | ChunkedArray, indices: NDArray, matrix: NDArray
) -> NDArray[np.float32]:
    """Return `array @ matrix` in the rows at `indices`, and 0 in the other rows."""
    matrix = np.ascontiguousarray(matrix, np.float32)
    result = np.zeros((*array.shape[:-1], matrix.shape[1]), np.float32)
    for batch, rows in iter_row_batches(array, indices):
        result[batch] = np.tensordot(rows, matrix, axes=1)
    return result
