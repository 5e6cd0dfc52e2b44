"""List a directory's files, with the signatures that show whether one has changed."""

import os
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from radseek.collection.images import describe_read_error
from radseek.errors import InputError

MAX_FILES = 500_000
_CLOCK_TICK_NS = 20_000_000

# fmt: off
_SYSTEM_NAMES = {
    "__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found",
    "system volume information",
}
_DOCUMENT_SUFFIXES = (
    ".csv", ".tsv", ".txt", ".md", ".json", ".xml", ".yaml", ".html", ".pdf", ".xlsx", ".xlsm",
    ".xls", ".ods", ".zip",
)
IMAGE_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".jp2", ".dcm",
    ".dicom", ".ima", ".heic", ".avif", ".nii", ".nii.gz", ".mha", ".mhd", ".nrrd",
)
# fmt: on

#: Changes whenever the file does. None if the file is too new for its times to be trusted.
FileSignature = tuple[int, ...] | None


def is_system_file(name: str) -> bool:
    """Return whether a file or directory is hidden, or belongs to the system or to Office."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES


def exclude_documents(files: Sequence[str]) -> list[str]:
    """Return the files that do not have the suffix of a table, text or archive."""
    return [file for file in files if not file.lower().endswith(_DOCUMENT_SUFFIXES)]


def _scan_directory(directory: Path) -> tuple[list[str], list[str], list[str]]:
    """Return the names of a directory's files, subdirectories and links to directories."""
    files, subdirectories, links = [], [], []
    with os.scandir(directory) as entries:
        for entry in entries:
            if is_system_file(entry.name):
                continue
            if entry.is_file(follow_symlinks=False):
                files.append(entry.name)
            elif entry.is_dir(follow_symlinks=False) and not entry.is_junction():
                subdirectories.append(entry.name)
            elif (target := Path(entry)).is_dir():
                links.append(entry.name)
            elif target.is_file() or not target.exists():  # A broken link is reported later.
                files.append(entry.name)
            if len(files) > MAX_FILES:
                break
    return files, sorted(subdirectories), sorted(links)


def list_files(root: Path) -> list[str]:
    """Return the files below `root` as sorted relative paths, without system files.

    Each directory is listed once: under its own name if it is below `root`, or else a link's.
    """
    root = root.resolve()
    paths: list[str] = []
    queue, visited = deque([("", root)]), set(root.parents)
    while queue:
        prefix, directory = queue.pop()
        if directory in visited:
            continue
        visited.add(directory)
        try:
            files, subdirectories, links = _scan_directory(directory)
        except OSError as error:
            raise InputError(f"{root / prefix}: {describe_read_error(error)}") from error
        paths += [prefix + name for name in files]
        if len(paths) > MAX_FILES:
            raise InputError(f"{root}: over {MAX_FILES:,} files; choose a part of it")
        queue.extend((f"{prefix}{name}/", directory / name) for name in subdirectories)
        for name in links:
            # A link to an ancestor would include all of the directory's siblings.
            if not directory.is_relative_to(target := (directory / name).resolve()):
                queue.appendleft((f"{prefix}{name}/", target))
    return sorted(paths)


def read_file_signatures(root: Path, files: Sequence[str]) -> dict[str, FileSignature]:
    """Return each file's size, times and inode."""
    signatures: dict[str, FileSignature] = {}
    prefix = f"{root}{os.sep}"
    # A file written in this tick of the clock could change again and keep its times.
    earliest_unsafe_time = time.time_ns() - _CLOCK_TICK_NS
    # On Windows st_ctime is the creation time, so only st_mtime shows a write.
    time_field = "st_mtime_ns" if sys.platform == "win32" else "st_ctime_ns"
    for file in files:
        try:
            status = os.stat(prefix + file)  # noqa: PTH116 - three times as fast as making a Path
        except OSError:
            signatures[file] = None
            continue
        is_new = (
            earliest_unsafe_time < getattr(status, time_field) < time.time_ns() + _CLOCK_TICK_NS
        )
        signature = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        signatures[file] = None if is_new else signature
    return signatures
