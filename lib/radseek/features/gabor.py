"""Gabor texture features, the global baseline in Wu's experiments (notebook 04)."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from radseek.features.descriptor import Descriptor
from radseek.features.grey import Grey
from radseek.features.words import resize

SIDE, MARGIN = 96, 16  # pixels: the size of the resized image, and its padding
FREQUENCIES = (0.32, 0.16, 0.08, 0.04)  # cycles per pixel
ANGLES = np.arange(6) * np.pi / 6


def _build_filter_spectrum(frequency: float, angle: float) -> NDArray[np.float64]:
    """Return a Gabor filter's spectrum: a Gaussian with a half-height bandwidth of one octave."""
    v, u = np.meshgrid(*[fft.fftfreq(SIDE + 2 * MARGIN)] * 2, indexing="ij")
    du, dv = u - frequency * np.cos(angle), v - frequency * np.sin(angle)
    sigma = frequency / (3 * np.sqrt(2 * np.log(2)))
    spectrum = np.exp(-(du**2 + dv**2) / (2 * sigma**2))
    spectrum[0, 0] = 0  # no response to the mean brightness
    return spectrum


#: The filters' spectra, ordered by `FREQUENCIES` and then by `ANGLES`.
FILTER_BANK = [
    _build_filter_spectrum(frequency, angle) for frequency in FREQUENCIES for angle in ANGLES
]


def compute_gabor_responses(image: Grey) -> list[NDArray[np.float64]]:
    """Resize an image to 96 × 96 pixels, and return the magnitude of each filter's response.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width)

    Returns
    -------
    list of 24 ndarray, each of shape (96, 96)
        In the order of `FILTER_BANK`.
    """
    # Symmetric padding keeps the circular convolution from joining opposite edges of the image.
    spectrum = fft.fft2(np.pad(resize(image, SIDE, SIDE), MARGIN, "symmetric") / 255)
    interior = slice(MARGIN, -MARGIN)
    return [
        np.abs(fft.ifft2(spectrum * filter_spectrum)[interior, interior])
        for filter_spectrum in FILTER_BANK
    ]


class Gabor(Descriptor):
    """The mean and standard deviation of the Gabor responses at 4 scales and 6 orientations."""

    def describe(self, image: Grey) -> NDArray[np.float64]:
        """Return 48 values: a mean and a deviation for each filter. See `Descriptor.describe`."""
        responses = compute_gabor_responses(image)
        return np.ravel([(response.mean(), response.std()) for response in responses])
