"""Read a DICOM file. These functions run in the worker process of isolated.py."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid

from radseek.collection.contrast import stretch_contrast
from radseek.collection.reading.colour import extract_colour, resize_colour
from radseek.collection.reading.decoded_image import (
    FREE_TEXT_FIELDS,
    DecodedImage,
    FullResolutionImage,
    NotAnImageError,
    check_size,
    compute_preprocessed_size,
    convert_to_grey,
    resize_pixels,
)
from radseek.collection.reading.dicom_display import (
    convert_to_rgb,
    get_pixel_aspect,
    is_padding,
    render_display_pixels,
    render_full_resolution,
)
from radseek.collection.reading.dicom_header import get_label, get_text, parse_header
from radseek.collection.reading.dicom_pixels import decode_reduced_values, decode_stored_values
from radseek.collection.reading.identifiers import contains_identifier

# A reduced decoding keeps this multiple of the preprocessed size, since the wavelet's low-pass
# filter leaves more noise and aliasing than the final resampling does.
_MIN_OVERSAMPLING = 1.5


def _is_image(dataset: Dataset) -> bool:
    """Return False for a DICOMDIR or a report, and True for an image, even a truncated one."""
    meta = dataset.file_meta
    # A file that ends before its transfer syntax may hold only part of its SOP class UID.
    sop_class = meta.get("MediaStorageSOPClassUID") if "TransferSyntaxUID" in meta else None
    sop_class = sop_class or dataset.get("SOPClassUID")
    return "Rows" in dataset or not sop_class or "Image Storage" in uid.UID(sop_class).name


def _read_image_dataset(file: BinaryIO) -> Dataset:
    """Read the whole data set, once its header has shown that it is an image within the limits."""
    header = dcmread(file, force=True, stop_before_pixels=True)
    if not _is_image(header):
        raise NotAnImageError("a DICOM file with no pixel data; choose an image")
    frame_count = get_text(header, "NumberOfFrames")
    check_size(header.Columns, header.Rows, int(frame_count) if frame_count.isdecimal() else 1)
    file.seek(0)
    return dcmread(file, force=True)


def _render_reduced(dataset: Dataset, size: tuple[int, int]) -> NDArray[np.uint8] | None:
    """Return the preprocessed image of this `size` from a reduced decoding, if possible."""
    min_size = round(_MIN_OVERSAMPLING * size[0]), round(_MIN_OVERSAMPLING * size[1])
    if (reduced := decode_reduced_values(dataset, min_size)) is None:
        return None
    stored, reduction = reduced
    if is_padding(stored, dataset).any():  # its edge has been averaged with the image
        return None
    # A reduced pixel is centred on the first of the pixels that it replaces, not on their middle.
    offset = (1 - 1 / reduction) / 2
    box = offset, offset, offset + dataset.Columns / reduction, offset + dataset.Rows / reduction
    pixels = np.pad(render_display_pixels(stored, dataset, reduction), (0, 1), mode="edge")
    return resize_pixels(pixels, size, box)


def decode_preprocessed_image(file: BinaryIO) -> DecodedImage:
    """Decode `file` as a viewer would display it, stretch its contrast and downscale it."""
    dataset = _read_image_dataset(file)
    original_size = int(dataset.Columns), int(dataset.Rows)
    size = compute_preprocessed_size(original_size, get_pixel_aspect(dataset))
    header = parse_header(dataset)
    if (pixels := _render_reduced(dataset, size)) is not None:
        return DecodedImage(pixels, original_size, header)
    stored = decode_stored_values(dataset)
    if (rgb := convert_to_rgb(stored, dataset)) is None:
        pixels, colour = render_display_pixels(stored, dataset), None
    else:
        pixels, colour = stretch_contrast(convert_to_grey(rgb)), extract_colour(rgb)
    colour = resize_colour(colour, size)
    return DecodedImage(resize_pixels(pixels, size), original_size, header, colour)


def decode_full_resolution(file: BinaryIO) -> FullResolutionImage:
    """Decode `file` at its original size and bit depth, without applying its window."""
    dataset = _read_image_dataset(file)
    return render_full_resolution(decode_stored_values(dataset), dataset)


def read_label_field(file: BinaryIO, keyword: str) -> str | None:
    """Return a field's text: "" if it is absent, and None if it names the patient."""
    dataset = dcmread(file, force=True, stop_before_pixels=True)
    text = get_label(dataset, keyword)
    if keyword in FREE_TEXT_FIELDS and contains_identifier(text, parse_header(dataset).identifiers):
        return None
    return text
