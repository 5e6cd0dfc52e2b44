"""The file format of a cache entry: a checksum, a pickle, and aligned buffers for its arrays.

Large values are memory-mapped. Windows can neither replace nor delete a file while it is mapped,
so a large value goes in a data file with a unique name, and its entry holds only that name.
"""

import mmap
import os
import pickle
import secrets
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from radseek.support.files import delete_temporary_files, write_atomically

_ALIGNMENT = 64  # bytes in a block; the header is one block
MIN_MAPPED_BYTES = 4_000_000  # each mapping holds a file descriptor, so smaller values are read


class _DataFileReference(NamedTuple):
    """The content of an entry whose value is in a data file in the same directory."""

    name: str


def write_entry(value: object, path: Path) -> int:
    """Write or replace the entry at `path` atomically, and return the number of bytes written."""
    previous_data_files = list_data_files(path)
    buffers, byte_count = _serialize(value), 0
    if sum(map(len, buffers)) >= MIN_MAPPED_BYTES:
        data_path = path.with_name(f"{path.name}.{secrets.token_hex(8)}.data")
        byte_count += _write_buffers(buffers, data_path)
        buffers = _serialize(_DataFileReference(data_path.name))
    byte_count += _write_buffers(buffers, path)
    _delete_files(previous_data_files)
    return byte_count


def read_entry(path: Path) -> Any:
    """Return the value at `path`, or None if it is missing or corrupt. Marks it as just used."""
    value = _read_file(path, use_mmap=False)
    if isinstance(value, _DataFileReference):
        return _read_file(path.with_name(value.name), use_mmap=True)
    return value


def delete_entry_files(path: Path) -> None:
    """Delete the entry at `path`, with its data files and any incomplete copies."""
    _delete_files([path, *list_data_files(path)])
    delete_temporary_files(path)


def list_data_files(path: Path) -> list[Path]:
    """Return the data files of the entry at `path`, including any that are no longer in use."""
    return list(path.parent.glob(f"{path.name}.{'?' * 16}.data"))


def _delete_files(paths: list[Path]) -> None:
    for path in paths:
        # A mapped data file remains on Windows, until the entry's next write or a pruning.
        with suppress(OSError):
            path.unlink()


def _round_up_to_block(length: int) -> int:
    return (length + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT


def _compute_checksum(content: memoryview) -> int:
    """Sum the 8-byte words modulo 2**64, which detects corruption at memory bandwidth."""
    aligned_length = len(content) // 8 * 8
    word_sum = int(np.frombuffer(content[:aligned_length], "<u8").sum())
    return (word_sum + int.from_bytes(content[aligned_length:], "little")) % 2**64


def _serialize(value: object) -> list[memoryview]:
    """Return the pickle of `value`, followed by its arrays' buffers, which are not copied."""
    arrays: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return [memoryview(pickled), *(array.raw() for array in arrays)]


def _write_buffers(buffers: list[memoryview], path: Path) -> int:
    """Write the header, the buffers' lengths and the buffers, and return the file's size."""
    array_count = len(buffers) - 1
    lengths = np.array([len(buffer) for buffer in buffers], "<u8")
    sections = [memoryview(lengths.tobytes()), *buffers]
    checksum = (array_count + sum(map(_compute_checksum, sections))) % 2**64
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(np.array([checksum, array_count], "<u8").tobytes().ljust(_ALIGNMENT, b"\0"))
        for section in sections:
            file.writelines([section, bytes(_round_up_to_block(len(section)) - len(section))])
        return file.tell()


def _read_file(path: Path, use_mmap: bool) -> Any:
    try:
        with path.open("rb") as file:
            if use_mmap:
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            else:
                content = memoryview(bytearray(file.read()))
    except OSError, ValueError:
        return None
    with suppress(OSError):
        os.utime(path)  # pruning is by the time of last use
    return _deserialize(content)


def _deserialize(content: memoryview) -> Any:
    # There are at least three blocks: the header, the buffers' lengths, and the pickle.
    if len(content) < 3 * _ALIGNMENT or len(content) % _ALIGNMENT:
        return None
    checksum, array_count = np.frombuffer(content[:16], "<u8").tolist()
    if _compute_checksum(content[8:]) != checksum:
        return None
    buffer_lengths = np.frombuffer(content, "<u8", array_count + 1, _ALIGNMENT).tolist()
    lengths = [8 * (array_count + 1), *buffer_lengths]
    offsets = np.cumsum([_ALIGNMENT, *map(_round_up_to_block, lengths)])
    if offsets[-1] != len(content):
        return None
    _, pickled, *buffers = (
        content[start:end][:length]
        for (start, end), length in zip(pairwise(offsets.tolist()), lengths, strict=True)
    )
    return pickle.loads(pickled, buffers=buffers)
