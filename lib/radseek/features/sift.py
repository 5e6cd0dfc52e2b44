"""Dense upright SIFT (Wu, section 3; notebook 02).

Neighbouring patches overlap, so the gradients are pooled once, into cells of 4 × 4 pixels, and each
patch is a block of 4 × 4 cells. `_sift_numba` has compiled forms of both steps. They sum in the
same order as these, and so give identical results.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from radseek.errors import InputError
from radseek.features.grey import Grey
lazy from radseek.features import _sift_numba

Float32Array = NDArray[np.float32]

CELL, PATCH = 4, 16  # the side of a cell and of a patch, in pixels
DIRECTIONS = 8  # the number of bins in a cell's histogram
#: A patch is flat if its gradients are weaker than a ramp of this many grey levels per pixel.
FLAT_THRESHOLD = 0.05

# Binomial approximations of Lowe's Gaussian blur and window. Their sums are exact in float32.
BLUR_KERNEL = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1], np.float32) / 256
WINDOW = (np.outer([3, 4, 4, 3], [3, 4, 4, 3]).repeat(DIRECTIONS) / 16).astype(np.float32)
#: A cell's linear interpolation weights for the eight pixels around its centre, along one axis.
POOLING_WEIGHTS = np.array([1, 3, 5, 7, 7, 5, 3, 1], np.float32) / 8
# The norm of a windowed patch whose grey level rises by 1 per pixel.
_UNIT_RAMP_NORM = 2 * CELL**2 * 50 / 16

# The compiled loops are over ten times as fast, but take a third of a second to load. So a process
# uses NumPy for this many pixels first, and a search for one image never loads Numba.
_COMPILE_THRESHOLD_PIXELS = 6_000_000
_processed_pixel_count = 0


def compute_gradient_direction(dx: Float32Array, dy: Float32Array) -> Float32Array:
    """Return the gradient's angle in units of 45 degrees, from 0 to 8.

    It is a polynomial approximation of `arctan2`, accurate to 0.1 degree and identical on every
    processor.

    Parameters
    ----------
    dx, dy : ndarray of float32
        The gradient's components to the right and upwards.

    Returns
    -------
    ndarray of float32, of the shape of `dx`
    """
    abs_dx, abs_dy = abs(dx), abs(dy)
    ratio = np.minimum(abs_dx, abs_dy) / np.maximum(np.maximum(abs_dx, abs_dy), 1e-9)
    angle = ratio + ratio * (1 - ratio) * (0.3116 + 0.0844 * ratio)
    # Reflect the angle out of the first octant: to `limit - angle` wherever the mask is True.
    for limit, mask in ((2, abs_dy > abs_dx), (4, dx < 0), (8, dy < 0)):
        angle = abs(np.float32(limit) * mask - angle)
    return np.asarray(angle, np.float32)


def pool_gradients(blurred: Float32Array) -> Float32Array:
    """Return a histogram of gradient directions for each cell of 4 × 4 pixels.

    Each pixel's gradient magnitude is interpolated linearly between the two nearest directions and
    the four nearest cells.

    Parameters
    ----------
    blurred : ndarray of float32, shape (height + 2, width + 2)
        The result of `blur`.

    Returns
    -------
    ndarray of float32, shape (height // 4, width // 4, 8)
    """
    dx, dy = blurred[1:-1, 2:] - blurred[1:-1, :-2], blurred[:-2, 1:-1] - blurred[2:, 1:-1]
    magnitude, angle = np.sqrt(dx * dx + dy * dy).T, compute_gradient_direction(dx, dy).T
    lower_bins, upper_votes = angle.astype(np.uint8), magnitude * (angle - np.floor(angle))
    votes = np.zeros((*angle.shape, DIRECTIONS), np.float32)
    pixel_offsets = np.arange(0, votes.size, DIRECTIONS).reshape(angle.shape)
    for bins, vote in ((lower_bins, magnitude - upper_votes), (lower_bins + 1, upper_votes)):
        votes.ravel()[pixel_offsets + (bins & (DIRECTIONS - 1))] = vote
    return _pool_first_axis(_pool_first_axis(votes).swapaxes(0, 1))


def _pool_first_axis(votes: Float32Array) -> Float32Array:
    """Sum pixels into cells along the first axis, weighted by `POOLING_WEIGHTS`."""
    cells = np.zeros((len(votes) // CELL, *votes.shape[1:]), np.float32)
    padded = np.pad(votes, ((2, 2), (0, 0), (0, 0)))
    for offset, weight in enumerate(POOLING_WEIGHTS):
        cells += weight * padded[offset::CELL][: len(cells)]
    return cells


def describe_patches(cells: Float32Array, stride: int, min_norm: float) -> NDArray[np.uint8]:
    """Return the SIFT descriptor of each block of 4 × 4 cells.

    As in Lowe's SIFT, a block is windowed, clipped at 0.2 of its norm, and scaled to a norm of 512.

    Parameters
    ----------
    cells : ndarray of float32, shape (cell_row_count, cell_column_count, 8)
        The result of `pool_gradients`.
    stride : int
        The distance between neighbouring blocks, in cells.
    min_norm : float
        A block whose norm does not exceed this is flat, and its descriptor is zero.

    Returns
    -------
    ndarray of uint8, shape (row_count, column_count, 128)
    """
    blocks = sliding_window_view(cells, (4, 4, DIRECTIONS))[::stride, ::stride]
    patches = blocks.reshape(*blocks.shape[:2], 128) * WINDOW
    norms = _compute_norms(patches)
    # Normalising a flat patch would amplify its noise into texture.
    is_textured = norms > np.float64(min_norm)
    clipped = np.minimum(patches[is_textured], 0.2 * norms[is_textured, None])
    scaled = clipped * (512 / _compute_norms(clipped)[:, None])
    descriptors = np.zeros(patches.shape, np.uint8)
    descriptors[is_textured] = np.minimum(scaled + 0.5, 255)
    return descriptors


def _compute_norms(patches: Float32Array) -> Float32Array:
    """Return Euclidean norms along the last axis, summed in the order of `_sift_numba`."""
    rows = np.split(patches * patches, 4, axis=-1)
    return np.sqrt((rows[0] + rows[1] + rows[2] + rows[3]).cumsum(axis=-1)[..., -1])


def rescale(image: Grey, width: int, height: int) -> Grey:
    """Resize an image for SIFT: quickly, and identically on every processor.

    It leaves more aliasing than `words.resize`, which `blur` then removes.

    Parameters
    ----------
    image : ndarray of uint8, with two dimensions
    width, height : int
        The new size in pixels.

    Returns
    -------
    ndarray of uint8, shape (height, width)
    """
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = np.asarray(cv2.pyrDown(image))  # interpolation alone would skip pixels
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR_EXACT))


def blur(image: Grey) -> Float32Array:
    """Pad an image by one pixel on each side, and smooth it with `BLUR_KERNEL`.

    Parameters
    ----------
    image : ndarray of shape (height, width)

    Returns
    -------
    ndarray of float32, shape (height + 2, width + 2)
    """
    image = image if image.dtype == np.uint8 else image.astype(np.float32)
    padded = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.sepFilter2D(padded, cv2.CV_32F, BLUR_KERNEL, BLUR_KERNEL), np.float32)


def dense_sift(
    image: Grey, step: int = 8, flat: float = FLAT_THRESHOLD, compiled: bool = False
) -> NDArray[np.uint8]:
    """Return the upright SIFT descriptors of 16 × 16 patches on a regular grid.

    Parameters
    ----------
    image : ndarray of shape (height, width)
        Grey levels from 0 to 255. Each side must have at least 16 pixels.
    step : int, default=8
        The distance between neighbouring patches, in pixels. It must be a multiple of 4.
    flat : float, default=0.05
        A patch with weaker gradients than a ramp of this many grey levels per pixel is zero.
    compiled : bool, default=False
        Whether to use Numba from the first image on. The result is the same either way.

    Returns
    -------
    ndarray of uint8, shape (row_count, column_count, 128)
        A 512 × 512 image gives the paper's 63 × 63 patches.
    """
    global _processed_pixel_count
    if image.ndim != 2 or min(image.shape) < PATCH:
        raise InputError(
            f"image must be greyscale and at least {PATCH} x {PATCH} pixels, "
            f"got shape {image.shape}."
        )
    if step < CELL or step % CELL:
        raise InputError(f"step must be a positive multiple of {CELL}, got {step}.")
    stride, min_norm = step // CELL, flat * _UNIT_RAMP_NORM
    _processed_pixel_count += image.size
    if _processed_pixel_count < _COMPILE_THRESHOLD_PIXELS and not compiled:
        return describe_patches(pool_gradients(blur(image)), stride, min_norm)
    cells = _sift_numba.pool_gradients(blur(image))
    return _sift_numba.describe_patches(cells, WINDOW, stride, min_norm)
