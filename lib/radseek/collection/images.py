"""Read an image file as a preprocessed image: upright, 8-bit grey, at full contrast and downscaled.

A colour image also keeps its colour. The result does not depend on the file's format.
docs/data.md lists the rules.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radseek.collection import image_cache
from radseek.collection.reading import formats
from radseek.collection.reading.colour import Colour
from radseek.collection.reading.decoded_image import DAMAGED, DecodedImage, FullResolutionImage
from radseek.errors import InputError
from radseek.features.grey import Grey


def decode_image(source: Path | bytes) -> DecodedImage:
    """Decode a file or its content. Raises InputError if it is invalid, or else OSError."""
    return formats.decode_preprocessed_image(source)


def describe_read_error(error: InputError | OSError) -> str:
    """Return why a file could not be read, and the remedy."""
    if isinstance(error, ChildProcessError):
        return DAMAGED
    if isinstance(error, OSError):
        return f"cannot be opened ({error.strerror}); check the path and its permissions"
    return str(error)


@contextmanager
def report_read_errors(source: Path | bytes) -> Iterator[None]:
    """Convert an error in reading `source` to an InputError that names the file."""
    try:
        yield
    except (InputError, OSError) as error:
        name = "the image" if isinstance(source, bytes) else source
        raise InputError(f"{name}: {describe_read_error(error)}") from error


def read_image(source: Path | bytes) -> Grey:
    """Return the preprocessed image of a file or its content, at most 512 pixels a side."""
    with report_read_errors(source):
        return decode_image(source).pixels


def read_original_size(source: Path | bytes) -> tuple[int, int]:
    """Return the upright original's width and height. A collection has them in its table."""
    with report_read_errors(source):
        return decode_image(source).size


def read_full_resolution(source: Path | bytes) -> FullResolutionImage:
    """Return the upright original at its full size and bit depth, for a viewer. It is not cached.

    A DICOM image has had its modality transform, polarity, padding and shutters applied, but not
    its window. That is returned separately; without one, the window is the image's intensity range.
    """
    with report_read_errors(source):
        return formats.decode_full_resolution(source)


def compute_pixel_digest(pixels: Grey | Colour | None) -> str:
    """Return a hash of an image's shape and pixels, as 32 hexadecimal digits, or "" for None."""
    if pixels is None:
        return ""
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:32]


def load_pixels(path: str, digest: str, *, in_colour: bool = False) -> Grey | Colour:
    """Return the grey or colour pixels with this `digest`, from the cache or else from `path`."""
    if (pixels := image_cache.load_cached_pixels(digest)) is not None:
        return pixels
    with report_read_errors(Path(path)):
        image = decode_image(Path(path))
    pixels = image.colour if in_colour else image.pixels
    if pixels is None or compute_pixel_digest(pixels) != digest:
        raise InputError(f"{path}: changed while it was in use; open the collection again")
    image_cache.restore_on_disk(Path(path), digest, pixels)
    return pixels
