"""The compiled loops of `wavelet`. Notebook 05 writes both in plain NumPy."""

import numba
import numpy as np
from numpy.typing import NDArray


@numba.njit(cache=True, nogil=True)
def filter_and_downsample(padded: NDArray, filters: NDArray) -> NDArray:
    """Apply the low- and high-pass `filters` along both axes, keeping every second value.

    `filters` has shape (2, tap_count). The result holds the bands LL, LH, HL and HH.
    """
    tap_count = filters.shape[1]
    height = (padded.shape[0] - tap_count) // 2 + 1
    width = (padded.shape[1] - tap_count) // 2 + 1
    bands = np.zeros((4, height, width), np.float32)
    for row in range(height):
        for vertical_filter in range(2):
            filtered_row = np.zeros(padded.shape[1], np.float32)
            for tap in range(tap_count):
                weight, source = filters[vertical_filter, tap], padded[2 * row + tap]
                for column in range(len(filtered_row)):
                    filtered_row[column] += weight * source[column]
            for horizontal_filter in range(2):
                target = bands[2 * horizontal_filter + vertical_filter, row]
                for tap in range(tap_count):
                    weight, shifted = filters[horizontal_filter, tap], filtered_row[tap:]
                    for column in range(width):
                        target[column] += weight * shifted[2 * column]
    return bands


@numba.njit(cache=True, nogil=True)
def compute_cell_histograms(values: NDArray, grid_size: int, bin_count: int) -> NDArray:
    """Return the relative frequency of each integer below `bin_count` in each cell of a grid.

    The result has shape (grid_size, grid_size, bin_count).
    """
    height, width = values.shape
    histograms = np.zeros((grid_size, grid_size, bin_count))
    for i, j in np.ndindex(grid_size, grid_size):
        rows = slice(i * height // grid_size, (i + 1) * height // grid_size)
        cell = values[rows, j * width // grid_size : (j + 1) * width // grid_size]
        for value in cell.flat:
            histograms[i, j, value] += 1
        histograms[i, j] /= cell.size
    return histograms
