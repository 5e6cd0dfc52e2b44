"""Estimate an image's rotation and polarity from its similarity to the archive (notebook 15).

There are eight orientations: `orientation % 4` anticlockwise quarter turns, with inverted grey
levels from 4 on. None is a reflection, which would swap left and right. No label is used.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.images import Grey
from radseek.features.vocabulary import Vectors
from radseek.fusion.patches import (
    INVERSION_MATRIX,
    PATCH_DIMENSION,
    ROTATION_MATRIX,
    extract_patches,
    resize_to_side,
)
from radseek.fusion.vlad import POSITION_WEIGHT, Codebook
from radseek.support.parallel import map_parallel
from radseek.support.vectors import normalize_l2

ORIENTATION_COUNT = 8
NEIGHBOUR_COUNT = 5
#: Subtracted from each orientation's score, as a prior in favour of the image as given. A long
#: bone looks much the same upside down, so a half turn has the largest penalty.
ORIENTATION_PENALTIES = np.array([0, 0.05, 0.09, 0.05, 0.05, 0.05, 0.09, 0.05])
#: A smaller sample cannot show that one of its own images is rotated.
MIN_IMAGES_TO_REESTIMATE = 20
_COMPONENT_COUNT = 384
_TRAINING_IMAGE_COUNT = 128  # for the codebook and the principal components
_ITERATION_COUNT = 3
_IMAGE_SIDE, _WORD_COUNT = 96, 64


def apply_orientation(image: Grey, orientation: int) -> Grey:
    """Rotate `image` by `orientation % 4` quarter turns, and invert it if `orientation >= 4`."""
    rotated = np.ascontiguousarray(np.rot90(image, orientation % 4))
    return 255 - rotated if orientation >= 4 else rotated


def extract_coarse_patches(image: Grey) -> Vectors:
    """Return the patches of a low-resolution copy: the input of `OrientationScorer`."""
    return extract_patches(resize_to_side(image, _IMAGE_SIDE, height_weight=0.5), step=4)


def compute_mean_top_k_similarity(cosines: NDArray) -> NDArray:
    """Return the mean of the `NEIGHBOUR_COUNT` largest values along the last axis."""
    return np.sort(cosines, axis=-1)[..., -NEIGHBOUR_COUNT:].mean(axis=-1)


def transform_patches(patches: Vectors, orientation: int) -> Vectors:
    """Derive the patches of `apply_orientation(image, orientation)` from those of `image`."""
    rotated = patches @ np.linalg.matrix_power(ROTATION_MATRIX, orientation % 4)
    return rotated @ INVERSION_MATRIX if orientation >= 4 else rotated


class OrientationScorer:
    """Scores each orientation of an image by its nearest neighbours in a sample of the archive."""

    sample_size = 600

    def fit(self, patches_by_image: Sequence[Vectors]) -> Self:
        """Fit on the `extract_coarse_patches` of the sample, and set its `sample_scores_`."""
        training_patches = [
            transform_patches(patches, index % ORIENTATION_COUNT)
            for index, patches in enumerate(patches_by_image[:_TRAINING_IMAGE_COUNT])
        ]
        codebook = Codebook.fit(training_patches, _WORD_COUNT, POSITION_WEIGHT, seed=0)
        # With one projection for each orientation, a single call of `encode` gives all eight.
        identity = np.eye(PATCH_DIMENSION, dtype=np.float32)
        matrices = np.stack([transform_patches(identity, i) for i in range(ORIENTATION_COUNT)])
        self.codebook_ = codebook._replace(axes=matrices @ codebook.axes)
        vectors = np.stack(list(map_parallel(self.codebook_.encode, patches_by_image, "Encoding")))
        self._fit_components(np.concatenate(vectors[:_TRAINING_IMAGE_COUNT]))
        embedded = self._embed(vectors)
        self._fit_references(embedded, self._embed(codebook.transform_flipped(vectors)))
        self.sample_scores_ = compute_mean_top_k_similarity(self._compute_cosines(embedded))
        return self

    def _fit_components(self, vectors: NDArray) -> None:
        """Fit a half-whitened PCA. Without it, an image's outline dominates its anatomy."""
        self.mean_ = vectors.mean(axis=0)
        centred = vectors - self.mean_
        eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T)
        variances = eigenvalues[-_COMPONENT_COUNT:].clip(min=1e-6)
        self.components_ = centred.T @ eigenvectors[:, -_COMPONENT_COUNT:] * variances**-0.75

    def _embed(self, vectors: NDArray) -> NDArray:
        return normalize_l2(np.tensordot(vectors - self.mean_, self.components_, axes=1))

    def _compute_cosines(self, embedded: NDArray) -> NDArray:
        return np.tensordot(embedded, self.references_.T, axes=1)

    def _fit_references(self, embedded: NDArray, flipped: NDArray) -> None:
        """Set `references_` to each image and its flip, in its iteratively estimated orientation.

        Both arguments have shape (image_count, ORIENTATION_COUNT, component_count).
        """
        rows, pairs = np.arange(len(embedded)), np.stack([embedded, flipped], axis=2)
        self.references_ = np.concatenate(pairs[:, 0])
        for _ in range(_ITERATION_COUNT if len(embedded) >= MIN_IMAGES_TO_REESTIMATE else 0):
            cosines = self._compute_cosines(embedded)
            cosines[rows, :, 2 * rows] = cosines[rows, :, 2 * rows + 1] = -1  # leave one out
            scores = compute_mean_top_k_similarity(cosines) - ORIENTATION_PENALTIES
            self.references_ = np.concatenate(pairs[rows, scores.argmax(axis=1)])

    def score_orientations(self, patches: Vectors) -> NDArray:
        """Return the unpenalised score of each orientation, given one image's coarse patches."""
        embedded = self._embed(self.codebook_.encode(patches))
        return compute_mean_top_k_similarity(self._compute_cosines(embedded))
