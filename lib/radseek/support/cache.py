"""The disk cache. It can be deleted at any time.

A key (see keys.py) covers the inputs, the source code and the library versions, so an entry is
never stale. Entries are written atomically and carry a checksum, so a corrupt one is a cache miss.
"""

import functools
import glob
import logging
import math
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from radseek.errors import InputError
from radseek.support.chunked_array import ChunkedArray, RowLocation
from radseek.support.keys import Key, make_key
from radseek.support.serialization import (
    delete_entry_files,
    list_data_files,
    read_entry,
    write_entry,
)

#: Takes row indices, and yields the rows at those indices in order, in blocks of any size.
type RowFunction = Callable[[list[int]], Iterable[NDArray]]

DEFAULT_GIGABYTES = 20
_BYTES_BETWEEN_PRUNINGS = 500_000_000
_ROWS_PER_BLOCK = 1024
_MIN_CACHED_ROWS = 8  # fewer are faster to compute than to look up
_MAX_SMALL_BLOCKS = 16  # per table; more are merged

# The directory may hold a user's files, so only names that match these patterns are ever deleted.
_HEX = "[0-9a-f]"
_ENTRY_PATTERN = f"{_HEX * 2}/{_HEX * 32}*"
_TEMPORARY_PATTERN = f"{_HEX * 2}/.{_HEX * 12}*"  # left by a killed process
_PHANTOMS_PATTERN = f"phantoms-{_HEX * 32}"
_TEMPORARY_PHANTOMS_PATTERN = ".phantoms-*"

_recorded_keys: ContextVar[set[str]] = ContextVar("recorded_keys")


def _get_store_path() -> Path:
    return Path(os.environ.get("RADSEEK_CACHE") or user_cache_path("radseek"), "store").expanduser()


def get_cache_directory() -> Path:
    """Create and return the entries' directory, which is under `RADSEEK_CACHE` if that is set."""
    # Private, because entries are pickles and hold data derived from patients' images.
    (directory := _get_store_path()).mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory.resolve()


def _get_entry_path(key: str, part: str = "") -> Path:
    return _get_store_path().joinpath(key[:2], key, part)


def _is_usable(key: str) -> bool:
    return not isinstance(key, Key) or key.usable


def _find_paths(*patterns: str) -> list[Path]:
    # Unlike a recursive Path.glob, this tolerates another process deleting files meanwhile.
    root = _get_store_path()
    options: dict[str, Any] = {"root_dir": root, "recursive": True, "include_hidden": True}
    return [root / name for pattern in patterns for name in glob.iglob(pattern, **options)]  # noqa: PTH207


# Single values


def load(key: str, part: str = "") -> Any:
    """Return the stored value, or None if it is missing or corrupt.

    A key holds either one value, or several that are told apart by the file name `part`.
    """
    return read_entry(_get_entry_path(key, part)) if _is_usable(key) else None


def store(key: str, value: object, part: str = "") -> bool:
    """Store `value`, and return whether that succeeded. A full disk is only a warning."""
    if not _is_usable(key):
        return False
    byte_count = 0
    try:
        get_cache_directory()
        with suppress(FileNotFoundError):  # another process has just cleared the cache
            byte_count = write_entry(value, _get_entry_path(key, part))
    except OSError as error:
        _warn_once(f"The cache in {_get_store_path()} cannot be written ({error.strerror})")
    # Measuring the cache is slow, so each byte written triggers it with a small probability.
    if secrets.randbelow(min(_BYTES_BETWEEN_PRUNINGS, get_size_limit() // 20 + 1)) < byte_count:
        prune(get_size_limit())
    return byte_count > 0


@functools.cache
def _warn_once(cause: str) -> None:
    remedy = "Free some space, or set RADSEEK_CACHE to another directory."
    logging.getLogger("radseek").warning("%s, so each run recomputes everything. %s", cause, remedy)


def get_or_compute[T](key: str, compute: Callable[[], T]) -> T:
    """Return the value stored under `key`. On a miss, call `compute` and store its result."""
    _record_key(key)
    value = load(key)
    if value is None:
        value = compute()
        store(key, value)
    return value


def cached[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Cache a function's results on disk. A call that involves a user's code is never cached."""

    @functools.wraps(function)
    def call_cached(*args: P.args, **kwargs: P.kwargs) -> T:
        return get_or_compute(make_key(function, args, kwargs), lambda: function(*args, **kwargs))

    return call_cached


def list_parts(key: str, suffix: str) -> list[str]:
    """Return the sorted stems of the parts of `key` whose names end with `suffix`."""
    return sorted(path.stem for path in _find_paths(f"{key[:2]}/{key}/{_HEX}*{suffix}"))


# Tables of named rows. Each block of a table is two parts: an array, and a list of its rows' names.


def get_or_compute_rows(table: Key, names: Sequence[str], compute: RowFunction) -> NDArray:
    """Return an array with a row for each name, and compute only the rows that are not stored.

    `compute` receives the indices in `names` of the missing rows. Blocks are stored as they are
    completed, so a killed process can resume.
    """
    rows = np.empty(0)
    for index, (block, block_index) in _locate_rows(table, names, compute):
        if not len(rows):
            rows = np.empty((len(names), *block.shape[1:]), block.dtype)
        rows[index] = block[block_index]
    return rows


def map_rows(table: Key, names: Sequence[str], compute: RowFunction) -> ChunkedArray:
    """Return the rows of `get_or_compute_rows` without copying them out of their blocks."""
    locations = dict(_locate_rows(table, names, compute))
    return ChunkedArray([locations[index] for index in range(len(names))])


def _locate_rows(
    table: Key, names: Sequence[str], compute: RowFunction
) -> Iterator[tuple[int, RowLocation]]:
    """Yield each index in `names` with the location of its row, in arbitrary order."""
    _record_key(table)
    missing: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        missing.setdefault(name, []).append(index)
    use_cache = len(names) >= _MIN_CACHED_ROWS and table.usable

    def take_missing(block_names: list[str], block: NDArray) -> Iterator[tuple[int, RowLocation]]:
        for name, block_index in zip(block_names, range(len(block)), strict=True):
            for index in missing.pop(name, ()):
                yield index, (block, block_index)

    for part in list_parts(table, ".names") if use_cache else ():
        block_names = load(table, f"{part}.names")
        if block_names is not None and missing.keys().isdisjoint(block_names):
            continue
        if block_names is not None and (block := load(table, part)) is not None:
            yield from take_missing(block_names, block)
        else:  # one of the two parts is corrupt or was pruned
            _delete_block(table, part)
    if not missing:
        return

    pending_names, batches, row_count = list(missing), [], 0
    for batch in compute([indices[0] for indices in missing.values()]):
        batches.append(batch)
        row_count += len(batch)
        if row_count >= min(_ROWS_PER_BLOCK, len(pending_names)):
            block_names, block = pending_names[:row_count], np.concatenate(batches)
            if use_cache:
                _store_block(table, block_names, block)
            yield from take_missing(block_names, block)
            pending_names, batches, row_count = pending_names[row_count:], [], 0
    if use_cache:
        _merge_small_blocks(table)


def _store_block(table: Key, names: list[str], block: NDArray) -> bool:
    part = secrets.token_hex(8)
    return store(table, block, part) and store(table, names, f"{part}.names")


def _delete_block(table: Key, part: str) -> None:
    delete_entry(table, f"{part}.names")
    delete_entry(table, part)


def _merge_small_blocks(table: Key) -> None:
    """Merge the blocks that are too small to be mapped, since each addition creates one."""
    parts = list_parts(table, ".names")
    small_parts = [part for part in parts if not list_data_files(_get_entry_path(table, part))]
    if len(small_parts) <= _MAX_SMALL_BLOCKS:
        return
    rows: dict[str, NDArray] = {}
    for part in small_parts:
        names, block = load(table, f"{part}.names"), load(table, part)
        if names is not None and block is not None:
            rows.update(zip(names, block, strict=True))
    if rows and _store_block(table, list(rows), np.stack(list(rows.values()))):
        for part in small_parts:
            _delete_block(table, part)


# Eviction


@contextmanager
def record_keys() -> Iterator[set[str]]:
    """Collect the keys of all values and tables that the block requests, for later eviction."""
    keys: set[str] = set()
    token = _recorded_keys.set(keys)
    try:
        yield keys
    finally:
        _recorded_keys.reset(token)


def _record_key(key: str) -> None:
    _recorded_keys.get(set()).add(str(key))


def delete_entry(key: str, part: str = "") -> None:
    """Delete one part, or else everything under `key` and its child keys."""
    path = _get_entry_path(key, part)
    shutil.rmtree(path, ignore_errors=True)
    delete_entry_files(path)


def evict_superseded(record_key: Key, keys: Iterable[str]) -> None:
    """Store the `keys` now in use under `record_key`, and delete the entries it listed before."""
    previous_keys, current_keys = load(record_key) or set(), set(map(str, keys))
    if current_keys != previous_keys and store(record_key, current_keys):
        for key in previous_keys - current_keys:
            delete_entry(key)


def _delete_path(path: Path) -> None:
    """Delete a file or a directory tree, as far as the operating system allows."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def get_size_limit() -> int:
    """Return the cache's size limit in bytes, from `RADSEEK_CACHE_GB` or the default."""
    text = os.environ.get("RADSEEK_CACHE_GB") or str(DEFAULT_GIGABYTES)
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return int(float(text) * 1e9)
    raise InputError(f"RADSEEK_CACHE_GB must be a number above 0, got {text!r}.")


def _stat_files(*patterns: str) -> dict[Path, os.stat_result]:
    """Return the status of each regular file that matches one of `patterns`."""
    statuses = {}
    for path in _find_paths(*patterns):
        with suppress(OSError):
            if path.is_file():
                statuses[path] = path.stat()
    return statuses


def measure_size() -> int:
    """Return the total size of the cache's files in bytes."""
    directories = _ENTRY_PATTERN, _PHANTOMS_PATTERN, _TEMPORARY_PHANTOMS_PATTERN
    contents = [f"{directory}/**" for directory in directories]
    statuses = _stat_files(_ENTRY_PATTERN, _TEMPORARY_PATTERN, *contents)
    return sum(status.st_size for status in statuses.values())


def prune(max_bytes: int) -> None:
    """Delete the least recently used entries until the rest total at most `max_bytes`."""
    statuses = _stat_files(_ENTRY_PATTERN, _TEMPORARY_PATTERN, f"{_ENTRY_PATTERN}/**")
    total_bytes = 0
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime, reverse=True):
        total_bytes += statuses[path].st_size
        if total_bytes > max_bytes:
            _delete_path(path)


def delete_old_phantoms(current_directory: Path) -> None:
    """Delete the phantoms that other versions of the code generated."""
    for directory in _find_paths(_PHANTOMS_PATTERN):
        if directory.name != current_directory.name:
            _delete_path(directory)


def clear() -> None:
    """Delete every entry and the phantoms. A running process continues, with cache misses."""
    patterns = _ENTRY_PATTERN, _TEMPORARY_PATTERN, _PHANTOMS_PATTERN, _TEMPORARY_PHANTOMS_PATTERN
    for path in _find_paths(*patterns):
        _delete_path(path)
