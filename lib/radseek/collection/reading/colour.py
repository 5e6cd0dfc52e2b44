"""Extract the colour of an image, which is kept beside its grey pixels.

Colour is not contrast-stretched, so that a stain has the same RGB values in every image.
"""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

#: RGB values, of shape (height, width, 3).
type Colour = NDArray[np.uint8]

#: Colour is detected on a grid of at most this many pixels a side.
SAMPLE_SIDE = 96
# An image has colour if this fraction of its pixels have channels that differ by more than
# `_MAX_TINT` of 255 levels. JPEG compression and scanners tint a grey image by less.
_MIN_COLOUR_FRACTION = 0.005
_MAX_TINT = 16


def has_colour(sample: Colour) -> bool:
    """Return whether a sample of an image's pixels has more than a faint tint."""
    red, green, blue = np.moveaxis(sample, -1, 0)
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return bool(np.mean(chroma > _MAX_TINT) >= _MIN_COLOUR_FRACTION)


def _find_white_level(values: NDArray) -> float:
    """Return the value of full intensity. A 16-bit file may use only 10, 12 or 14 of its bits."""
    if values.dtype == np.uint8:
        return 255
    highest = float(values.max(where=np.isfinite(values), initial=0))
    if values.dtype.kind == "f" and highest < 2:
        return 1
    return 2 ** max(8, math.ceil(math.log2(highest + 1))) - 1


def _convert_to_uint8(values: NDArray, white_level: float) -> Colour:
    if values.dtype == np.uint8:
        return values
    levels = np.nan_to_num(values.astype(np.float32), copy=False)
    levels = levels.clip(0, white_level, out=levels)
    levels *= 255 / white_level
    return levels.round(out=levels).astype(np.uint8)


def extract_colour(values: NDArray, alpha: NDArray | None = None) -> Colour | None:
    """Return RGB `values` in 8 bits and composited over black, or None if they have no colour."""
    values = values[..., :3]
    if alpha is not None and alpha.min() < alpha.max():
        opacity = alpha.astype(np.float32) / np.float32(alpha.max())
        values = (values * opacity[..., None]).astype(values.dtype)
    row_step, column_step = (math.ceil(side / SAMPLE_SIDE) for side in values.shape[:2])
    sample = values[::row_step, ::column_step]
    if not has_colour(_convert_to_uint8(sample, _find_white_level(sample))):
        return None
    return _convert_to_uint8(values, _find_white_level(values))


def resize_colour(colour: Colour | None, size: tuple[int, int]) -> Colour | None:
    """Resample `colour` to `size` with the filter of the grey pixels, so that the two align."""
    if colour is None:
        return None
    return np.array(Image.fromarray(colour).resize(size, Image.Resampling.HAMMING, reducing_gap=2))
