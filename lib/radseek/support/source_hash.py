"""One hash of all of the package's source files, for cache keys."""

import functools
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

_EXCLUDED_NAMES = {"__pycache__", "bundled"}  # a wheel bundles the notebooks and their results


def _iter_source_files(directory: str | Path) -> Iterator[str]:
    """Yield the code, data and template files, without hidden files or editors' backups."""
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name in _EXCLUDED_NAMES or entry.name[0] in ".#" or entry.name[-1] == "~":
                continue
            yield from _iter_source_files(entry.path) if entry.is_dir() else [entry.path]


def _read_signature(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - several times as fast as creating a Path
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


_SIGNATURES_AT_IMPORT = {path: _read_signature(path) for path in _iter_source_files(PACKAGE)}


def is_modified() -> bool:
    """Return whether a file has changed since import, so that the running code may differ."""
    return any(_read_signature(path) != value for path, value in _SIGNATURES_AT_IMPORT.items())


@functools.cache
def compute_package_hash() -> str:
    """Return the SHA-256 of the files' names and contents. It is valid unless `is_modified()`."""
    digest = hashlib.sha256()
    for path in sorted(_SIGNATURES_AT_IMPORT):
        digest.update(os.fsencode(path.removeprefix(str(PACKAGE))) + b"\0")
        with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
            digest.update(file.read() + b"\0")
    return digest.hexdigest()
