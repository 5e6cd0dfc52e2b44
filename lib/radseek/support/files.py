"""Atomic writes, CSV encoding, and the paths of the files that are distributed with radseek."""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import pandas as pd

from radseek.errors import InputError
from radseek.support.source_hash import PACKAGE

# A wheel contains the checkout's notebooks/, data/ and figures/ inside the package.
INSTALLED = (PACKAGE / "bundled").is_dir()
CHECKOUT = PACKAGE / "bundled" if INSTALLED else PACKAGE.parents[1]
NOTEBOOKS = sorted((CHECKOUT / "notebooks").glob("[0-9][0-9]_*.ipynb"))

# A hash of the target's name, a random token, and then the target's suffix.
_TEMPORARY_NAME = re.compile(r"\.(?P<target_hash>[0-9a-f]{12})-[0-9a-f]{8}\.radseek")
_MAX_WRITE_SECONDS = 3600  # an older temporary file belongs to no running write


def _hash_name(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]


def delete_temporary_files(target: Path) -> None:
    """Delete what killed processes left beside `target`: its temporary files, and any old ones.

    Of two simultaneous writes to one `target`, the earlier may therefore fail with an OSError.
    """
    target_hash, oldest_live_time = _hash_name(target), time.time() - _MAX_WRITE_SECONDS
    with suppress(OSError), os.scandir(target.parent) as entries:
        for entry in entries:
            if match := _TEMPORARY_NAME.match(entry.name):
                with suppress(OSError):
                    is_old = entry.stat().st_mtime < oldest_live_time
                    if is_old or match["target_hash"] == target_hash:
                        Path(entry).unlink()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block succeeds.

    If `path` is a link, its target is replaced. An existing file keeps its permissions.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file: give the name of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    delete_temporary_files(target)
    temporary_name = f".{_hash_name(target)}-{secrets.token_hex(4)}.radseek{path.suffix}"
    temporary_path = target.with_name(temporary_name)
    try:
        yield temporary_path
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def escape_formula(cell: object) -> object:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table` as CSV for spreadsheets: UTF-8 with a BOM, and with formulas escaped."""
    escaped = table.map(escape_formula).rename(columns=escape_formula)
    # A cell that contains CR is quoted only if CR is part of the line terminator.
    text = escaped.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")
    return text.encode("utf-8-sig")


def write_bytes(content: bytes, path: Path) -> None:
    """Write `content` atomically, over any file. For a path that a user chose, see outputs.py."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `encode_csv(table)` with `write_bytes`."""
    write_bytes(encode_csv(table), path)
