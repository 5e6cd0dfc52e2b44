"""Decode PNG, JPEG, TIFF and the other formats that are not DICOM."""

import io
import logging
import warnings
from contextlib import suppress
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
lazy import cv2
lazy from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from radseek.collection.contrast import (
    compute_intensity_range,
    replace_non_finite,
    stretch_contrast,
)
from radseek.collection.reading.colour import (
    SAMPLE_SIDE,
    Colour,
    extract_colour,
    has_colour,
    resize_colour,
)
from radseek.collection.reading.decoded_image import (
    DAMAGED,
    TOO_LARGE,
    DecodedImage,
    FullResolutionImage,
    UnknownFormatError,
    check_size,
    compute_preprocessed_size,
    convert_to_grey,
    resize_pixels,
)
from radseek.errors import InputError

_PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The libraries warn about large images and malformed metadata, which this module handles itself.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _apply_orientation(values: NDArray, orientation: object) -> NDArray:
    """Return `values` upright, given their EXIF or TIFF `orientation`, from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return values[::-1] if orientation in (3, 4, 7, 8) else values


class _Raster(NamedTuple):
    """A file's pixels at full resolution."""

    values: NDArray  # grey, at the file's bit depth
    colour: Colour | None

    @classmethod
    def from_channels(cls, values: NDArray, rgb: NDArray | None, alpha: NDArray | None) -> Self:
        """Apply `alpha` to the grey `values`, and to `rgb` if that has colour."""
        values = values if alpha is None else _apply_alpha(values, alpha)
        return cls(values, None if rgb is None else extract_colour(rgb, alpha))

    def apply_orientation(self, orientation: object) -> _Raster:
        colour = None if self.colour is None else _apply_orientation(self.colour, orientation)
        return _Raster(_apply_orientation(self.values, orientation), colour)


def _apply_alpha(values: NDArray, alpha: NDArray) -> NDArray:
    """Composite grey `values` over their darkest visible value, so that hidden pixels are black."""
    if not alpha.any():
        raise InputError("fully transparent; export it again without an alpha channel")
    if alpha.min() == alpha.max():
        return values
    values = replace_non_finite(values)
    background = np.float32(values[alpha > 0].min())
    opacity = alpha.astype(np.float32) / np.float32(alpha.max())
    return (values.astype(np.float32) - background) * opacity + background


def _get_pillow_alpha(image: Image.Image) -> NDArray:
    if image.mode.startswith("I"):  # a 16-bit PNG, in which one value is transparent
        return np.asarray(image) != image.info["transparency"]
    return np.asarray(image.convert("RGBA").getchannel("A"))


def _decode_16_bit_colour(file: BinaryIO) -> NDArray:
    file.seek(0)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    return np.asarray(cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags))[..., ::-1]


def _get_pillow_rgb(image: Image.Image) -> NDArray | None:
    """Return the RGB values, or None, without copying them, if a sample shows no colour."""
    sample = image.resize((SAMPLE_SIDE, SAMPLE_SIDE), Image.Resampling.NEAREST).convert("RGB")
    return np.asarray(image.convert("RGB")) if has_colour(np.asarray(sample)) else None


def _decode_with_pillow(file: BinaryIO, page_index: int | None = None) -> _Raster:
    image = Image.open(file, formats=_PILLOW_FORMATS)
    if page_index is not None:
        image.seek(page_index)
    # A camera's JPEG may carry a preview as a second frame.
    is_single_frame = page_index is not None or image.format == "MPO"
    check_size(*image.size, 1 if is_single_frame else getattr(image, "n_frames", 1))
    may_be_16_bit = ";16" in str(image.tile) or image.format in ("JPEG2000", "PPM")
    image.load()
    rgb: NDArray | None
    if image.mode in ("RGB", "RGBA") and may_be_16_bit:
        # Pillow drops the low byte, and with it most of a 12-bit image.
        rgb = _decode_16_bit_colour(file)
        values = convert_to_grey(rgb)
    elif image.mode == "L" or image.mode.startswith(("I", "F")):
        rgb, values = None, np.asarray(image)
    else:
        rgb, values = _get_pillow_rgb(image), np.asarray(image.convert("L"))
    alpha = _get_pillow_alpha(image) if image.has_transparency_data else None
    raster = _Raster.from_channels(values, rgb, alpha)
    with suppress(Exception):  # corrupt metadata does not invalidate the pixels
        raster = raster.apply_orientation(image.getexif().get(ExifTags.Base.Orientation))
    return raster


def _remove_png_metadata(file: BinaryIO) -> BinaryIO:
    """Return the PNG with only its critical chunks, its orientation and its transparency."""
    file.seek(len(_PNG_SIGNATURE))
    chunks = [_PNG_SIGNATURE]
    while len(chunk_header := file.read(8)) == 8:
        chunk_type, body = chunk_header[4:], file.read(int.from_bytes(chunk_header[:4]) + 4)
        if chunk_type[:1].isupper() or chunk_type in (b"eXIf", b"tRNS"):
            chunks += [chunk_header, body]
    return io.BytesIO(b"".join(chunks))


def _decode_png(file: BinaryIO) -> _Raster:
    try:
        return _decode_with_pillow(file)
    except InputError:
        raise
    except ValueError, SyntaxError, UnidentifiedImageError:  # a text chunk is too long, or corrupt
        with suppress(UnidentifiedImageError):
            return _decode_with_pillow(_remove_png_metadata(file))
    raise InputError(DAMAGED)


def _get_tiff_alpha(page: TiffPage, samples: NDArray) -> NDArray | None:
    for index, meaning in enumerate(page.extrasamples, -len(page.extrasamples)):
        if meaning == EXTRASAMPLE.UNASSALPHA:
            return samples[..., index]
        if meaning == EXTRASAMPLE.ASSOCALPHA:  # the values are premultiplied
            return samples[..., index] > 0
    return None


def _decode_tiff_page(page: TiffPage) -> _Raster:
    """Decode a greyscale or RGB page."""
    samples = page.asarray(maxworkers=1)
    samples = samples.view(np.uint8) if samples.dtype == bool else samples
    has_sample_axis = "S" in page.axes
    samples = (
        np.moveaxis(samples, page.axes.index("S"), -1) if has_sample_axis else samples[..., None]
    )
    is_rgb = has_sample_axis and page.photometric == PHOTOMETRIC.RGB
    values = convert_to_grey(samples) if is_rgb else samples[..., 0]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values = -values if values.dtype.kind == "f" else ~values
    return _Raster.from_channels(
        values, samples if is_rgb else None, _get_tiff_alpha(page, samples)
    )


def _decode_tiff(file: BinaryIO) -> _Raster:
    with TiffFile(file, name="image.tif") as tiff:
        # Pages that are marked as thumbnails or masks are not frames.
        pages = (page.aspage() for page in tiff.pages)
        frames = (page for page in pages if not (page.is_reduced or page.is_mask))
        page = next(frames, tiff.pages.first)
        check_size(page.imagewidth, page.imagelength, 2 if next(frames, None) else page.imagedepth)
        if page.samplesperpixel > 4:
            raise InputError("holds several channels; save the one you want as a file of its own")
        if page.compression not in TIFF.DECOMPRESSORS or page.photometric > PHOTOMETRIC.RGB:
            return _decode_with_pillow(file, page.index)  # palette, CMYK and fax images
        if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
            raise InputError(DAMAGED)
        return _decode_tiff_page(page).apply_orientation(page.tags.valueof("Orientation"))


def _decode_raster(file: BinaryIO) -> _Raster:
    """Return a file's upright pixels."""
    signature = file.read(len(_PNG_SIGNATURE))
    file.seek(0)
    try:
        if signature.startswith(_TIFF_SIGNATURES):
            return _decode_tiff(file)
        return _decode_png(file) if signature == _PNG_SIGNATURE else _decode_with_pillow(file)
    except UnidentifiedImageError:
        raise UnknownFormatError("not a readable image; save it as PNG or DICOM") from None
    except Image.DecompressionBombError:
        raise InputError(TOO_LARGE) from None


def decode_preprocessed_image(file: BinaryIO) -> DecodedImage:
    """Decode `file`, stretch its contrast and downscale it."""
    values, colour = _decode_raster(file)
    height, width = values.shape
    size = compute_preprocessed_size((width, height))
    pixels = resize_pixels(stretch_contrast(values), size)
    return DecodedImage(pixels, (width, height), colour=resize_colour(colour, size))


def decode_full_resolution(file: BinaryIO) -> FullResolutionImage:
    """Decode `file`. The window is the range that preprocessing stretches to full contrast."""
    values, colour = _decode_raster(file)
    values = replace_non_finite(values)
    return FullResolutionImage(values, compute_intensity_range(values), colour=colour)
