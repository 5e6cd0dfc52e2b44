"""The results of decoding an image file, and the preprocessing that all formats share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from radseek.collection.contrast import stretch_contrast
from radseek.collection.reading.colour import Colour
from radseek.errors import InputError

MAX_IMAGE_SIDE = 512
MAX_PIXELS = 120_000_000

DAMAGED = "truncated or damaged; copy or export it again"
TOO_LARGE = f"larger than {MAX_PIXELS // 10**6} megapixels; shrink it"

#: The label fields that are typed by hand, and so may name the patient.
FREE_TEXT_FIELDS = "SeriesDescription", "StudyDescription", "ProtocolName"
#: The DICOM fields that may be read as labels. They describe the examination, not the patient.
LABEL_FIELDS = (
    *("BodyPartExamined", "AnatomicRegionSequence", "ViewPosition", "ViewCodeSequence"),
    *("Laterality", "ImageLaterality", "Modality", *FREE_TEXT_FIELDS),
)


class NotAnImageError(InputError):
    """A file of an unknown format, or a DICOM object that has no pixel data."""


class UnknownFormatError(NotAnImageError):
    """A file whose signature matches no supported image format."""


class Header(NamedTuple):
    """The fields used from a DICOM header. Only `body_part` and `view` may be stored verbatim."""

    body_part: str = ""
    view: str = ""
    patient: str = ""
    issuer: str = ""
    study: str = ""
    identifiers: frozenset[str] = frozenset()  # from `identifiers.list_identifiers`


class DecodedImage(NamedTuple):
    """A preprocessed image: upright, 8-bit, at full contrast, at most 512 pixels a side."""

    pixels: NDArray[np.uint8]
    size: tuple[int, int]  # the width and height of the upright original
    header: Header = Header()
    colour: Colour | None = None  # aligned with `pixels`; None for a grey image


class FullResolutionImage(NamedTuple):
    """A file's upright greyscale values at their original size and bit depth."""

    values: NDArray  # 2-D and finite; larger is brighter; not clipped by any window
    window: tuple[float, float]  # the values to show as black and as white at first
    pixel_aspect: float = 1  # a pixel's height divided by its width
    colour: Colour | None = None  # aligned with `values`; None for a grey image


def check_size(width: int, height: int, frame_count: int = 1) -> None:
    """Raise InputError if an image has too many pixels, or more than one frame."""
    if width * height > MAX_PIXELS:
        raise InputError(TOO_LARGE)
    if frame_count > 1:
        raise InputError("holds several frames; save the one you want as a file of its own")


def convert_to_grey(values: NDArray) -> NDArray:
    """Return the ITU-R 601 luma of RGB `values`, or 2-D `values` unchanged."""
    if values.ndim == 2:
        return values
    if values.dtype == np.uint8:
        return np.asarray(Image.fromarray(values[..., :3]).convert("L"))
    return values[..., :3] @ np.array([299, 587, 114])


def compute_preprocessed_size(size: tuple[int, int], pixel_aspect: float = 1) -> tuple[int, int]:
    """Return the preprocessed width and height, in square pixels, for an original of `size`."""
    width, height = size[0] * max(1, 1 / pixel_aspect), size[1] * max(1, pixel_aspect)
    scale = min(1, MAX_IMAGE_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def resize_pixels(
    pixels: NDArray[np.uint8],
    size: tuple[int, int],
    box: tuple[float, float, float, float] | None = None,
) -> NDArray[np.uint8]:
    """Resample stretched `pixels`, or their region `box`, to `size`, and stretch them again."""
    if pixels.shape == size[::-1]:
        return pixels
    # Pillow resamples 8-bit images in integers, so every processor gives the same digest.
    resized = Image.fromarray(pixels).resize(size, Image.Resampling.HAMMING, box, reducing_gap=2)
    return stretch_contrast(np.asarray(resized))
