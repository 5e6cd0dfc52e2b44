"""The rule for output files: radseek replaces only a file that it wrote, and that is unchanged.

A directory of outputs, such as an audit, records its files' checksums itself, and passes them to
`check_replaceable`. The checksum of a standalone file is recorded by `write_output`, in a state
directory that `radseek cache --clear` does not touch. A lost record causes a refusal, never a loss.
"""

import hashlib
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from radseek.errors import InputError
from radseek.support.files import write_bytes


def compute_checksum(content: bytes) -> str:
    """Return the SHA-256 of `content` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def compute_file_checksum(path: Path) -> str:
    """Return `compute_checksum` of a file's content, without loading the file into memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def expand_path(path: str | Path) -> Path:
    """Return `path` with a leading `~` expanded. An unknown `~user` is left as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on "~unknown"


def resolve_path(path: str | Path) -> Path:
    """Return the absolute form of `path`, with `~` expanded and links resolved."""
    return Path(os.path.realpath(expand_path(path)))


def is_within(path: str | Path, ancestors: Iterable[str | Path]) -> bool:
    """Return whether `path`, which need not exist, is one of `ancestors` or lies below one.

    Files are compared by inode, so `Scans/a.png` is within `scans` if the file system ignores case.
    If `path` is a link, both the link and its target count.
    """
    path = expand_path(path)
    locations = {resolve_path(path), resolve_path(path.parent) / path.name}
    if path.name == "..":  # not the name of an entry of `path.parent`
        locations = {resolve_path(path)}
    identities = {
        _get_file_identity(parent)
        for location in locations
        for parent in (location, *location.parents)
    }
    return any(_get_file_identity(ancestor) in identities for ancestor in ancestors)


def _get_file_identity(path: str | Path) -> tuple[int, int] | Path:
    """Return the device and inode, or the resolved path if the file has no inode number."""
    with suppress(OSError):
        if (status := expand_path(path).stat()).st_ino:
            return status.st_dev, status.st_ino
    return resolve_path(path)


def is_replaceable(path: str | Path, checksums: Container[str] | None = None) -> bool:
    """Return whether `path` is absent, is empty, or has one of the `checksums`.

    `checksums` defaults to those that `write_output` recorded for this path.
    """
    path = resolve_path(path)
    if not path.is_file():
        return not path.exists()
    if checksums is None:
        checksums = _read_recorded_checksums(path)
    return not path.stat().st_size or compute_file_checksum(path) in checksums


def check_replaceable(
    path: str | Path, checksums: Container[str] | None = None, remedy: str = "choose another name"
) -> None:
    """Raise InputError, ending with `remedy`, unless `is_replaceable(path, checksums)`."""
    if resolve_path(path).exists() and not resolve_path(path).is_file():
        raise InputError(f"{path} exists and is not a regular file: {remedy}.")
    if not is_replaceable(path, checksums):
        raise InputError(
            f"{path} exists, and has been edited or is not recorded as written by radseek: "
            f"delete it, or {remedy}."
        )


def write_output(content: bytes, path: str | Path) -> None:
    """Write a standalone output file atomically, and record its checksum.

    Raises InputError if that would replace a file that `check_replaceable` refuses.
    """
    path = expand_path(path)
    check_replaceable(path)
    # Both versions are recorded before the write, so either may be replaced after a crash.
    checksums = [compute_file_checksum(path)] if path.exists() else []
    checksums.append(compute_checksum(content))
    with suppress(OSError):  # without a record, the next write to `path` is refused
        write_bytes(" ".join(checksums).encode(), _get_record_path(path))
    write_bytes(content, path)


def _get_record_path(path: Path) -> Path:
    """Return the file that holds the checksums of `path`. Its name does not disclose `path`."""
    state_directory = expand_path(os.environ.get("RADSEEK_CACHE") or user_state_path("radseek"))
    return state_directory / "output-checksums" / compute_checksum(os.fsencode(resolve_path(path)))


def _read_recorded_checksums(path: Path) -> list[str]:
    try:
        return _get_record_path(path).read_text("ascii", errors="replace").split()
    except OSError:
        return []
