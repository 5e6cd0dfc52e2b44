"""Decompress the pixel data of a DICOM data set to its stored values."""

import math

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import pixel_array

from radseek.collection.reading import dicom_jpeg
from radseek.collection.reading.decoded_image import check_size
from radseek.errors import InputError

_JPEG_FAMILY = *uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes
_END_OF_IMAGE_MARKER = b"\xff\xd9"


def _validate_transfer_syntax(dataset: Dataset) -> uid.UID:
    """Return the transfer syntax, inferred if it is absent. Raises if it cannot be decoded."""
    if "TransferSyntaxUID" not in dataset.file_meta:
        _, is_little_endian = dataset.original_encoding
        inferred = uid.ImplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = inferred
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_JPEG_FAMILY):
        raise InputError("its compression cannot be decoded; export it uncompressed")
    # Without this marker, some decoders fill in the rest of a truncated image.
    if syntax in _JPEG_FAMILY and _END_OF_IMAGE_MARKER not in dataset.PixelData:
        raise EOFError
    return syntax


def _set_missing_defaults(dataset: Dataset) -> None:
    """Set the required pixel fields that non-conformant writers omit to their usual values."""
    is_colour = dataset.get("SamplesPerPixel") == 3
    defaults = {"SamplesPerPixel": 1, "PlanarConfiguration": 0, "PixelRepresentation": 0}
    defaults |= {"BitsStored": dataset.BitsAllocated}
    for keyword, value in defaults.items():
        if dataset.get(keyword) is None:
            setattr(dataset, keyword, value)
    if not dataset.get("PhotometricInterpretation"):
        dataset.PhotometricInterpretation = "RGB" if is_colour else "MONOCHROME2"
    dataset.add_new("NumberOfFrames", "IS", 1)


def _get_codestream(dataset: Dataset) -> bytes:
    first_frame, *other_frames = generate_frames(dataset.PixelData, number_of_frames=1)
    check_size(dataset.Columns, dataset.Rows, frame_count=1 + len(other_frames))
    return first_frame


def _can_overshoot(dataset: Dataset, syntax: uid.UID) -> bool:
    """Return whether lossy compression may have pushed values beyond the range of BitsStored."""
    if syntax in (uid.JPEG2000, uid.HTJ2K):  # these may be lossless or lossy
        is_reversible = imagecodecs.jpeg2k_info(_get_codestream(dataset))["reversible"]
        return not is_reversible or dataset.get("LossyImageCompression") == "01"
    return syntax == uid.JPEGLSNearLossless


def _clear_unused_bits(stored: NDArray, dataset: Dataset, syntax: uid.UID) -> NDArray:
    """Clear or sign-extend the bits above BitsStored, which may hold an overlay (PS3.5 8.1.1).

    Overshoot is left as it is, since clearing it would turn the brightest pixels black.
    """
    unused_bits = 8 * stored.itemsize - dataset.BitsStored
    if stored.dtype.kind == "f" or unused_bits <= 0:
        return stored
    limit = 2 ** (dataset.BitsStored - (stored.dtype.kind == "i"))
    if (-limit <= int(stored.min()) and int(stored.max()) < limit) or _can_overshoot(
        dataset, syntax
    ):
        return stored
    return stored << unused_bits >> unused_bits


def decode_stored_values(dataset: Dataset) -> NDArray:
    """Return the stored values at full resolution, without any overlay or unused bits."""
    syntax = _validate_transfer_syntax(dataset)
    _set_missing_defaults(dataset)
    bits_stored = dataset.BitsStored
    if bits_stored <= (dataset.get("HighBit") or 0) < dataset.BitsAllocated:
        dataset.BitsStored = dataset.HighBit + 1  # a retired layout uses the top bits
    plugin = dicom_jpeg.NAME if dicom_jpeg.is_available(syntax) else ""
    # pydicom would copy the pixels to clear unused bits, and does not in JPEG 2000 or JPEG-LS.
    stored = pixel_array(dataset, decoding_plugin=plugin, view_only=True, correct_unused_bits=False)
    if stored.ndim > 2 + (dataset.SamplesPerPixel > 1):
        check_size(dataset.Columns, dataset.Rows, frame_count=len(stored))
    stored = _clear_unused_bits(stored, dataset, syntax)
    if dataset.BitsStored > bits_stored and int(stored.max()) >= 2**bits_stored:
        return stored >> (dataset.BitsStored - bits_stored)
    return stored


def decode_reduced_values(
    dataset: Dataset, min_size: tuple[int, int]
) -> tuple[NDArray, int] | None:
    """Decode greyscale JPEG 2000 without its finest resolution levels, which is much faster.

    Returns the stored values, at least `min_size` in width and height, and the reduction factor.
    Returns None if no level can be skipped, or if averaging the stored values would corrupt them.
    """
    if _validate_transfer_syntax(dataset) not in uid.JPEG2000TransferSyntaxes:
        return None
    _set_missing_defaults(dataset)
    max_factor = min(dataset.Columns / min_size[0], dataset.Rows / min_size[1])
    if max_factor < 2 or not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        return None
    codestream = _get_codestream(dataset)
    info = imagecodecs.jpeg2k_info(codestream)
    skipped_levels = min(int(math.log2(max_factor)), info["resolutions"] - 1)
    matches_header = (
        info["shape"] == (dataset.Rows, dataset.Columns)
        and info["bitspersample"] <= dataset.BitsStored  # no overlay bits
        and (np.dtype(info["dtype"]).kind == "i") == bool(dataset.PixelRepresentation)
    )
    if not (skipped_levels and matches_header):
        return None
    return imagecodecs.jpeg2k_decode(codestream, skipres=skipped_levels), 2**skipped_levels
