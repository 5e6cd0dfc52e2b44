"""Encode an image file so that a program that reads it with Pillow sees what radseek sees."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from radseek.collection.images import read_full_resolution

_COLOUR_MODES = ("RGB", "RGBA", "P", "CMYK")


def encode_portable_image(path: Path) -> tuple[bytes, str]:
    """Return the content and suffix of an upright, opaque, 8-bit image file at full size.

    A JPEG file without EXIF data is returned unchanged, since PNG would be several times as
    large. Any other file becomes a PNG file with no metadata, so no DICOM header is passed on.
    """
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")) as image:
            if image.format == "JPEG" and image.mode != "CMYK" and not image.getexif():
                return path.read_bytes(), ".jpg"
            if image.mode in _COLOUR_MODES and ";16" not in str(image.tile):
                return _encode_png(_flatten_colour(image)), ".png"
    except UnidentifiedImageError, ValueError:
        pass  # DICOM, and what else only radseek's own reader can decode
    return _encode_png(_render_window(path)), ".png"


def _flatten_colour(image: Image.Image) -> Image.Image:
    """Return an 8-bit colour image upright, with transparent pixels black."""
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flattened = Image.new("RGB", upright.size)
    flattened.paste(upright, mask=upright)
    return flattened


def _render_window(path: Path) -> Image.Image:
    """Return an image in colour, or else under its default window, with square pixels."""
    values, (black, white), pixel_aspect, pixels = read_full_resolution(path)
    if pixels is None:
        levels = (values.astype(np.float32) - black) * (255 / max(white - black, 1e-12))
        pixels = levels.clip(0, 255).round().astype(np.uint8)
    image = Image.fromarray(pixels)
    width, height = image.width * max(1, 1 / pixel_aspect), image.height * max(1, pixel_aspect)
    return image.resize((round(width), round(height)))


def _encode_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "png", compress_level=3)
    return file.getvalue()
