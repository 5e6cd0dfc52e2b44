"""Outlier scores, for images that do not belong in an archive."""

import numpy as np
from numpy.typing import NDArray
lazy import cv2

from radseek.support.neighbours import InvertedFileIndex

OUTLIER_THRESHOLD = 4.0  # on the sum of two robust z-scores
_NEIGHBOUR_COUNT = 3
_MAD_TO_STD = 1.48  # the ratio of the two for a normal distribution
_MIN_STD = 0.25  # bounds the z-scores in an archive of nearly identical images


def compute_neighbour_similarity(vectors: NDArray, groups: NDArray) -> NDArray:
    """Return each vector's mean dot product with its nearest neighbours in other groups."""
    neighbour_count = min(_NEIGHBOUR_COUNT, len(vectors))
    _, products = InvertedFileIndex(vectors, groups).find_nearest(vectors, neighbour_count)
    return products.mean(axis=1, dtype=float)


def compute_roughness(thumbnail: NDArray[np.uint8]) -> float:
    """Return the mean change under a median filter, relative to the image's contrast.

    It is low for radiographs, and high for photographs, forms and charts.
    """
    residuals = cv2.absdiff(thumbnail, cv2.medianBlur(thumbnail, 3))
    return float(residuals.mean() / (thumbnail.std() + 1))


def _compute_log_z_scores(values: NDArray) -> NDArray:
    """Return the robust z-scores of `log(values)`, with negative ones replaced by 0."""
    deviations = np.log(values) - np.median(np.log(values))
    return np.maximum(deviations, 0) / max(_MAD_TO_STD * np.median(np.abs(deviations)), _MIN_STD)


def compute_outlier_scores(neighbour_similarity: NDArray, roughness: NDArray) -> NDArray:
    """Return a score for each image, to compare with `OUTLIER_THRESHOLD`.

    Isolation alone would miss a photograph, and roughness alone would miss a rare body part.
    """
    isolation = 1 / np.maximum(neighbour_similarity, 0.01)
    return _compute_log_z_scores(isolation) + _compute_log_z_scores(np.maximum(roughness, 1e-4))
