"""A joint histogram of colour and local contrast, for stained cells and other colour images."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from radseek.collection.reading.colour import Colour
from radseek.features.descriptor import Descriptor
from radseek.support.vectors import normalize_l2

#: The length of a vector. In a dot product it has twice the weight of a `Vlad` vector.
VECTOR_LENGTH = 2500
#: The number of bins for CIELAB's lightness, for its axes a and b, and for local contrast.
BIN_COUNTS = (8, 16, 16, 4)
_SIDE = 96  # pixels
_MAX_CHROMA = 64  # larger values of a and b fall in the outermost bins
_CONTRAST_EDGES = (0.6, 1.75, 4.5)  # in levels of lightness, which runs from 0 to 255
_CENTRE_SIGMA = 0.15  # of the Gaussian weights, as a fraction of the image's side

_gaussian = cv2.getGaussianKernel(_SIDE, _CENTRE_SIGMA * _SIDE)
_CENTRE_WEIGHTS = np.outer(_gaussian, _gaussian).ravel()


def assign_colour_bins(image: Colour) -> NDArray[np.intp]:
    """Return the flat bin index of each pixel of a reduced copy of `image`."""
    resized = cv2.resize(image, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(resized, cv2.COLOR_RGB2Lab)
    detail = lab[..., 0].astype(np.float32)
    detail -= cv2.GaussianBlur(detail, (0, 0), 1.5)
    contrast = cv2.GaussianBlur(np.abs(detail), (0, 0), 2)
    contrast, lab = (
        cv2.resize(values, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        for values in (contrast, lab)
    )
    lightness, a, b = lab.reshape(-1, 3).astype(int).T  # OpenCV adds 128 to a and b
    bins = (
        lightness * BIN_COUNTS[0] // 256,
        (a - 128 + _MAX_CHROMA) * BIN_COUNTS[1] // (2 * _MAX_CHROMA),
        (b - 128 + _MAX_CHROMA) * BIN_COUNTS[2] // (2 * _MAX_CHROMA),
        np.digitize(contrast.ravel(), _CONTRAST_EDGES),
    )
    return np.ravel_multi_index(bins, BIN_COUNTS, mode="clip")


class ColourHistogram(Descriptor):
    """Two square-rooted histograms: one of the whole image, and one weighted towards its centre.

    The dot product of two square-rooted histograms is their Hellinger kernel. Neither a flip nor
    a quarter turn changes them.
    """

    colour = True
    most_views = 2

    def describe(self, image: Colour) -> NDArray[np.int16]:
        """Return the feature vector of one RGB image."""
        bins, bin_count = assign_colour_bins(image), int(np.prod(BIN_COUNTS))
        histograms = [np.bincount(bins, weights, bin_count) for weights in (None, _CENTRE_WEIGHTS)]
        vector = normalize_l2(normalize_l2(np.sqrt(histograms)).ravel())
        return np.rint(VECTOR_LENGTH * vector).astype(np.int16)

    def transform_flipped(self, images: Sequence[Colour], vectors: NDArray) -> NDArray:
        """Return `vectors`, which a flip does not change."""
        return vectors
