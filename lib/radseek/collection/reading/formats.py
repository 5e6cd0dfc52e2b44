"""Detect a file's format from its signature, and call that format's decoder.

Each function raises InputError if the file is invalid, and OSError if the error may be transient.
"""

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from radseek.collection.reading import raster
from radseek.collection.reading.decoded_image import DAMAGED, DecodedImage, FullResolutionImage
from radseek.errors import InputError
lazy from radseek.collection.reading import dicom
lazy from radseek.collection.reading.isolated import call_isolated

# Old DICOM files have no preamble, and start with a tag of group 2 or 8, in either byte order.
_DICOM_WITHOUT_PREAMBLE = re.compile(rb"[\x02\x08]\0.\0|\0[\x02\x08]\0", re.DOTALL)


def _is_dicom(file: BinaryIO) -> bool:
    head = file.read(132)
    file.seek(0)
    if not head:
        raise InputError("empty; copy or export it again")
    return head[128:132] == b"DICM" or bool(_DICOM_WITHOUT_PREAMBLE.match(head))


@contextmanager
def _open_source(source: Path | bytes) -> Iterator[BinaryIO]:
    """Open `source`, and replace decoders' errors, which may quote the header, by InputError."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        try:
            yield file
        except InputError, MemoryError:
            raise
        except Exception as error:
            # A disk or network error may be transient. Any other is caused by the file's content.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise InputError(DAMAGED) from None


def _call_dicom_function(function_name: str, source: Path | bytes, *arguments: object) -> Any:
    """Call a function of dicom.py in the worker. By name, so that the parent needs no pydicom."""
    function = getattr(dicom, function_name)
    with _open_source(source) as file:
        return function(file, *arguments)


def _read_dicom(function_name: str, source: Path | bytes, *arguments: object) -> Any:
    source = source.absolute() if isinstance(source, Path) else source
    return call_isolated(_call_dicom_function, function_name, source, *arguments)


def decode_preprocessed_image(source: Path | bytes) -> DecodedImage:
    """Decode a file, or a file's content, to its preprocessed image."""
    with _open_source(source) as file:
        if not _is_dicom(file):
            return raster.decode_preprocessed_image(file)
    return _read_dicom("decode_preprocessed_image", source)


def decode_full_resolution(source: Path | bytes) -> FullResolutionImage:
    """Decode a file, or a file's content, without reducing its size or bit depth."""
    with _open_source(source) as file:
        if not _is_dicom(file):
            return raster.decode_full_resolution(file)
    return _read_dicom("decode_full_resolution", source)


def read_label_field(path: Path, keyword: str) -> str | None:
    """Return `dicom.read_label_field` of a DICOM file, or "" for any other format."""
    with _open_source(path) as file:
        if not _is_dicom(file):
            return ""
    return _read_dicom("read_label_field", path, keyword)
