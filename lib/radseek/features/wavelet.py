"""Ko's WCS-LBP: centre-symmetric local binary patterns of wavelet bands (notebook 05)."""

import cv2
import numpy as np
import pywt
from numpy.typing import NDArray

from radseek.features._wavelet_numba import compute_cell_histograms, filter_and_downsample
from radseek.features.descriptor import Descriptor
from radseek.features.grey import Grey

SIDE = 512  # pixels; every image is resized to a square of this size
GRID_SIZE = 4
PATTERN_COUNT = 16


def decompose_one_level(image: NDArray, wavelet: str = "haar") -> NDArray:
    """Compute one level of the two-dimensional wavelet transform.

    The values are half those of PyWavelets' periodic `dwt2`, so LL keeps the image's grey scale.
    Haar's taps are then ±1/2 and its sums exact, so rounding never decides a CS-LBP bit.

    Parameters
    ----------
    image : ndarray of shape (height, width)
    wavelet : str, default="haar"
        A name that PyWavelets knows.

    Returns
    -------
    ndarray of float32, shape (4, height // 2, width // 2)
        The bands LL, LH, HL and HH.
    """
    low_pass, high_pass = np.array(pywt.Wavelet(wavelet).filter_bank[:2])[:, ::-1]
    filters = (np.array([low_pass, high_pass]) / low_pass.sum()).astype(np.float32)
    return filter_and_downsample(np.pad(image, len(low_pass) // 2 - 1, mode="wrap"), filters)


def compute_sub_images(image: NDArray, wavelet: str = "haar") -> list[NDArray]:
    """Return the three sub-images of the paper's Figure 1.

    Parameters
    ----------
    image : ndarray of shape (height, width)
    wavelet : str, default="haar"

    Returns
    -------
    list of 3 ndarray of float32
        The energy |LH| + |HL| + |HH| at level 1, the energy at level 2, and LL at level 2. Their
        sides are a half, a quarter and a quarter of the image's.
    """
    level1_low, *level1_details = decompose_one_level(image, wavelet)
    level2_low, *level2_details = decompose_one_level(level1_low, wavelet)
    energies = [abs(lh) + abs(hl) + abs(hh) for lh, hl, hh in (level1_details, level2_details)]
    return [*energies, level2_low]


def compute_cs_lbp(image: NDArray, threshold: float = 0.0) -> NDArray[np.uint8]:
    """Return the centre-symmetric local binary pattern of each interior pixel.

    Bits 0 to 3 compare the east, south-east, south and south-west neighbour with the opposite one.

    Parameters
    ----------
    image : ndarray of float, shape (height, width)
    threshold : float, default=0.0
        A bit is set if the difference exceeds this.

    Returns
    -------
    ndarray of uint8, shape (height - 2, width - 2)
        Patterns from 0 to 15.
    """
    east = image[1:-1, 2:] - image[1:-1, :-2] > threshold
    south_east = image[2:, 2:] - image[:-2, :-2] > threshold
    south = image[2:, 1:-1] - image[:-2, 1:-1] > threshold
    south_west = image[2:, :-2] - image[:-2, 2:] > threshold
    bits = [bit.view(np.uint8) for bit in (east, south_east, south, south_west)]
    return bits[0] + 2 * bits[1] + 4 * bits[2] + 8 * bits[3]


def compute_grid_histograms(patterns: NDArray) -> NDArray:
    """Return the histogram of patterns in each cell of a 4 × 4 grid.

    Parameters
    ----------
    patterns : ndarray of uint8, shape (height, width)
        The result of `compute_cs_lbp`.

    Returns
    -------
    ndarray of shape (4, 4, 16)
        Each cell's histogram sums to 1.
    """
    return compute_cell_histograms(patterns, GRID_SIZE, PATTERN_COUNT)


class WaveletPatterns(Descriptor):
    """WCS-LBP: histograms of 16 patterns, in 16 cells of each of 3 wavelet sub-images.

    Parameters
    ----------
    wavelet : str, default="haar"
        A name that PyWavelets knows. The paper does not name its wavelet.
    lbp_threshold : float, default=0.0
        The threshold of `compute_cs_lbp`, as a fraction of 255.
    """

    def __init__(self, wavelet: str = "haar", lbp_threshold: float = 0.0) -> None:
        self.wavelet = wavelet
        self.lbp_threshold = lbp_threshold

    def compute_patterns(self, image: Grey) -> list[NDArray[np.uint8]]:
        """Resize an image to 512 × 512 pixels, and return the patterns of its sub-images.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width)

        Returns
        -------
        list of 3 ndarray of uint8
            Of shapes (254, 254), (126, 126) and (126, 126).
        """
        square = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR_EXACT)
        return [
            compute_cs_lbp(sub_image, 255 * self.lbp_threshold)
            for sub_image in compute_sub_images(square, self.wavelet)
        ]

    def describe(self, image: Grey) -> NDArray:
        """Return 768 values, by sub-image, cell and pattern. See `Descriptor.describe`."""
        return np.ravel(
            [compute_grid_histograms(patterns) for patterns in self.compute_patterns(image)]
        )
