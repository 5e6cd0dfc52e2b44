"""Contrast stretching that ignores outliers, such as a marker or a dead pixel (notebook 01)."""

import cv2
import numpy as np
from numpy.typing import NDArray

from radseek.errors import InputError

_TAIL_FRACTION = 0.02  # of the pixels, at each end of the histogram; the rest are the bulk
_OUTLIER_DISTANCE = 3  # from the bulk, in multiples of the bulk's range
_MIN_BULK_LEVELS = 24  # with fewer, the bulk is background and the tails are the content
_SAMPLE_SIDE = 128
_STRIP_PIXELS = 1_000_000


def _subsample(values: NDArray) -> NDArray:
    row_step, column_step = (max(1, side // _SAMPLE_SIDE) for side in values.shape)
    return values[::row_step, ::column_step]


def _extract_bulk(sample: NDArray) -> NDArray:
    """Return the sorted values of `sample`, without the two tails."""
    values = np.sort(sample, axis=None, kind="stable")
    tail_count = int(_TAIL_FRACTION * len(values))
    return values[tail_count : len(values) - tail_count]


def _find_outlier_limits(
    bulk: NDArray, lowest: float, highest: float
) -> tuple[float, float] | None:
    """Return the limits beyond which values are outliers, or None if the image has no outliers."""
    margin = _OUTLIER_DISTANCE * (float(bulk[-1]) - float(bulk[0]))
    lower_limit, upper_limit = float(bulk[0]) - margin, float(bulk[-1]) + margin
    is_within_limits = lower_limit <= lowest and highest <= upper_limit
    if is_within_limits or len(np.unique(bulk)) < _MIN_BULK_LEVELS:
        return None
    return lower_limit, upper_limit


def compute_intensity_range(values: NDArray) -> tuple[float, float]:
    """Return the minimum and maximum of a 2-D array, excluding outliers."""
    lowest, highest = float(values.min()), float(values.max())
    bulk = _extract_bulk(_subsample(values))
    if (limits := _find_outlier_limits(bulk, lowest, highest)) is None:
        return lowest, highest
    lower_limit, upper_limit = limits
    # A marker's blurred edge takes every intermediate value, so the outlier mask is dilated.
    is_outlier = (values < lower_limit) | (values > upper_limit)
    is_inlier = cv2.dilate(is_outlier.view(np.uint8), np.ones((7, 7), np.uint8)) == 0
    low, high = (
        values.min(where=is_inlier, initial=bulk[0]),
        values.max(where=is_inlier, initial=bulk[-1]),
    )
    return float(low), float(high)


def _scale_to_uint8(values: NDArray, low: float, high: float) -> NDArray[np.uint8]:
    levels = np.subtract(values, low, dtype=np.float64)
    levels *= 255 / (high - low)
    # A little over a half, so that ties round alike whether stored as integers or as floats.
    levels += 0.501
    return levels.clip(0, 255, out=levels).astype(np.uint8)


def replace_non_finite(values: NDArray) -> NDArray:
    """Return `values` with NaN and infinities replaced by the lowest finite value."""
    if values.dtype.kind != "f" or (is_finite := np.isfinite(values)).all():
        return values
    return np.where(is_finite, values, values[is_finite].min() if is_finite.any() else 0)


def stretch_contrast(values: NDArray) -> NDArray[np.uint8]:
    """Map `compute_intensity_range(values)` linearly to 0-255. Non-finite values become 0."""
    values = replace_non_finite(values)
    low, high = compute_intensity_range(values)
    if low == high:
        raise InputError("blank, with one shade throughout; remove it or export it again")
    if values.dtype == np.uint8:
        if (low, high) == (0, 255):
            return values
        return np.asarray(cv2.LUT(values, _scale_to_uint8(np.arange(256), low, high)))
    # In strips, because float64 for a whole 16-bit image would take four times its memory.
    strips = np.array_split(values, 1 + values.size // _STRIP_PIXELS)
    return np.concatenate([_scale_to_uint8(strip, low, high) for strip in strips])


def stretch_indexed(table: NDArray, indices: NDArray) -> NDArray[np.uint8]:
    """Return `stretch_contrast(table[indices])`, by stretching the table instead of the image.

    `indices` must refer to the minimum and the maximum of `table`, whose entries must be finite.
    """
    low, high = float(table.min()), float(table.max())
    has_outliers = _find_outlier_limits(_extract_bulk(table[_subsample(indices)]), low, high)
    if low == high or has_outliers or indices.dtype not in (np.uint8, np.uint16):
        return stretch_contrast(table[indices])
    return np.asarray(cv2.LUT(indices, _scale_to_uint8(table, low, high)))
