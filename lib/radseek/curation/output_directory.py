"""A directory of output files, with a record of their checksums so that edits are never lost."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from radseek.errors import InputError
from radseek.search.outputs import Inputs
from radseek.support.files import write_bytes
from radseek.support.outputs import check_replaceable, compute_checksum

_REMEDY = "give --out a new or empty directory"


def _read_checksums(record_path: Path) -> list[str]:
    if not record_path.is_file():
        return []
    return record_path.read_text("ascii", errors="replace").split()


def check_output_directory(
    directory: Path, file_names: Iterable[str], inputs: Inputs, record_name: str
) -> None:
    """Raise InputError unless `file_names` may be written into `directory`.

    It must lie outside the images, and be absent, be empty, or hold the file `record_name`. Each
    file that would be replaced must have a recorded checksum, and must not be an input.
    """
    paths = [directory / name for name in file_names]
    for path in paths:
        inputs.check_location(path)
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{directory} is a file, expected a directory: {_REMEDY}.")
    checksums = _read_checksums(directory / record_name)
    if not checksums and {path.name for path in directory.iterdir()} - {".DS_Store"}:
        raise InputError(f"{directory} holds other files: {_REMEDY}.")
    for path in paths:
        check_replaceable(path, checksums, _REMEDY)


def write_output_directory(
    directory: Path, files: Mapping[str, bytes], inputs: Inputs, record_name: str
) -> None:
    """Write `files` by name after `check_output_directory`, and hide the directory from git."""
    check_output_directory(directory, files, inputs, record_name)
    # The record is written first and keeps the old checksums, so a killed run can be repeated.
    record_path = directory / record_name
    checksums = [*_read_checksums(record_path), *map(compute_checksum, files.values())]
    write_bytes("\n".join(dict.fromkeys(checksums)).encode(), record_path)
    if not (directory / ".gitignore").exists():
        write_bytes(b"*\n", directory / ".gitignore")  # the files may show or name patients' images
    for name, content in files.items():
        write_bytes(content, directory / name)
