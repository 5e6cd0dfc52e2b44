"""The bag of visual words (Wu, section 3; notebook 02)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from radseek.features.descriptor import Descriptor
from radseek.features.grey import Grey
from radseek.features.sift import FLAT_THRESHOLD, dense_sift, rescale
from radseek.features.vocabulary import (
    compute_principal_axes,
    learn_vocabulary,
    nearest_word,
    sample_rows,
)
from radseek.support.parallel import map_parallel

SIDE = 512  # pixels; every image is resized to a square of this size
_TRAINING_PATCH_COUNT = 50_000


def resize(image: Grey, width: int, height: int) -> Grey:
    """Resize an image by antialiased bilinear interpolation.

    Parameters
    ----------
    image : ndarray of uint8, with two dimensions
    width, height : int
        The new size in pixels. The aspect ratio is not preserved.

    Returns
    -------
    ndarray of uint8, shape (height, width)
    """
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


class VisualWords(Descriptor):
    """The histogram of an image's 63 × 63 SIFT patches over a vocabulary of visual words.

    Parameters
    ----------
    words : int, default=500
        The size of the vocabulary.
    flat : float, default=0.05
        The threshold for flat patches. See `dense_sift`.
    seed : int, default=0
        The seed of the patch sample and of k-means.

    Attributes
    ----------
    vocabulary_ : ndarray of float32, shape (words, 128)
    axes_ : ndarray of float32
        The vocabulary's principal axes, which speed up `nearest_word`.
    """

    sample_size = 100

    def __init__(self, words: int = 500, flat: float = FLAT_THRESHOLD, seed: int = 0) -> None:
        self.words, self.flat, self.seed = words, flat, seed

    def extract_patches(self, image: Grey) -> NDArray[np.uint8]:
        """Resize an image to 512 × 512 pixels, and return its SIFT descriptors.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width)

        Returns
        -------
        ndarray of uint8, shape (3969, 128)
            In row-major order of the patches.
        """
        square = rescale(image, SIDE, SIDE)
        return dense_sift(square, flat=self.flat, compiled=True).reshape(-1, 128)

    def fit(self, X: Sequence[Grey], y: object = None) -> Self:
        """Learn the vocabulary from about 50,000 patches of the images. See `Descriptor.fit`."""
        patches_by_image = list(map_parallel(self.extract_patches, X, "Sampling"))
        patches = sample_rows(patches_by_image, _TRAINING_PATCH_COUNT, self.seed)
        self.vocabulary_ = learn_vocabulary(patches, self.words, self.seed)
        self.axes_ = compute_principal_axes(self.vocabulary_)
        return self

    def assign_words(self, image: Grey) -> NDArray[np.intp]:
        """Return the index of each patch's nearest word.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width)

        Returns
        -------
        ndarray of int, shape (3969,)
            In the order of `extract_patches`.
        """
        return nearest_word(self.extract_patches(image), self.vocabulary_, self.axes_)

    def describe(self, image: Grey) -> NDArray[np.uint16]:
        """Return the count of each word. The counts sum to 3,969. See `Descriptor.describe`."""
        return np.bincount(self.assign_words(image), minlength=self.words).astype(np.uint16)
