"""Dense RootSIFT patches with their positions, and the effect of flips and rotations on them.

A flip, a quarter turn or an inversion of the image only permutes a patch's columns or changes
their signs. Each is therefore a matrix, and SIFT need not be recomputed (notebooks 09 and 15).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from radseek.collection.images import Grey
from radseek.features.sift import CELL, DIRECTIONS, PATCH, dense_sift, rescale
from radseek.features.vocabulary import Vectors

SIFT_COLUMNS, POSITION_COLUMNS = slice(0, 128), slice(128, 130)
PATCH_DIMENSION = 130
#: In grey levels per pixel. Patches with a weaker gradient mostly describe the scanner's noise.
_MIN_GRADIENT = 1.0


def resize_to_side(image: Grey, side: float, height_weight: float = 0.8) -> Grey:
    """Resize to whole SIFT cells, keeping the aspect ratio. A square becomes `side` x `side`.

    The result has `height**height_weight * width**(1 - height_weight) == side`. By default the
    height dominates, so two exposures side by side are each about as large as one alone.
    """
    aspect = np.clip(image.shape[1] / image.shape[0], 1 / 8, 8)
    size = (side * aspect**height_weight, side * aspect ** (height_weight - 1))
    return rescale(image, *(max(PATCH, CELL * round(length / CELL)) for length in size))


def extract_patches(image: Grey, step: int) -> Vectors:
    """Return one row for each textured patch on a grid of `step` pixels.

    A row holds 128 RootSIFT values (the square root of L1-normalised SIFT), and then the patch's
    position (y, x), each from -0.5 to 0.5.
    """
    sift = dense_sift(image, step, _MIN_GRADIENT)
    totals = sift.sum(axis=2, dtype=np.uint16)
    y, x = np.nonzero(totals)
    patches = np.empty((len(y), PATCH_DIMENSION), np.float32)
    np.divide(sift[y, x], totals[y, x, None], patches[:, SIFT_COLUMNS], dtype=np.float32)
    patches[:, POSITION_COLUMNS] = 0
    np.sqrt(patches, out=patches)
    patches[:, POSITION_COLUMNS] = (np.column_stack([y, x]) + 0.5) / totals.shape - 0.5
    return patches


def _build_patch_matrix(
    permute_bins: Callable[[NDArray], NDArray], position_matrix: list[list[int]]
) -> Vectors:
    """Build the matrix that permutes a patch's 4 x 4 x 8 SIFT bins and transforms its position."""
    source_columns = permute_bins(np.arange(128).reshape(4, 4, DIRECTIONS)).ravel()
    matrix = np.zeros((PATCH_DIMENSION, PATCH_DIMENSION), np.float32)
    matrix[SIFT_COLUMNS, SIFT_COLUMNS] = np.eye(128)[:, source_columns]
    matrix[POSITION_COLUMNS, POSITION_COLUMNS] = position_matrix
    return matrix


#: `patches @ FLIP_MATRIX` are the patches of the horizontally flipped image, and likewise for an
#: anticlockwise quarter turn and for inverted grey levels.
FLIP_MATRIX = _build_patch_matrix(
    lambda bins: np.roll(bins[:, ::-1, ::-1], 5, axis=2), [[1, 0], [0, -1]]
)
ROTATION_MATRIX = _build_patch_matrix(
    lambda bins: np.roll(np.rot90(bins), 2, axis=2), [[0, 1], [-1, 0]]
)
INVERSION_MATRIX = _build_patch_matrix(lambda bins: np.roll(bins, 4, axis=2), [[1, 0], [0, 1]])
