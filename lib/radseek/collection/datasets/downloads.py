"""Download a public release into the data directory."""

import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

from platformdirs import user_data_path
lazy import pooch

from radseek.collection.directory_walk import is_system_file
from radseek.errors import InputError
from radseek.support import files

_RWTH = "https://publications.rwth-aachen.de/record/667225/files/ImageCLEFmed2009_"
_UNIFESP = "2af60faa1d8061fe937f18da8f2fc3fb0f244e7b"
# The addresses of each release's files, with their checksums where those are known.
RELEASES: dict[str, dict[str, str | None]] = {
    "irma": {
        f"{_RWTH}test_codes.03.csv": None,
        f"{_RWTH}train_codes.02.zip": None,
        f"{_RWTH}test.03.zip": None,
        f"{_RWTH}train.02.zip": None,
    },
    "unifesp": {f"https://github.com/amWRit/BodyPartRecognition/archive/{_UNIFESP}.zip": None},
    "fracatlas": {
        "https://ndownloader.figshare.com/files/65518038": "md5:fe9da2c7c285915ebee69dfdab8fd396"
    },
}


class _WebPageError(ValueError):
    """The server sent an HTML page, such as a browser check, instead of the file."""


def get_data_directory() -> Path:
    """Return the directory that holds downloaded releases."""
    return user_data_path("radseek") if files.INSTALLED else files.CHECKOUT / "data"


def _download_file(url: str, checksum: str | None, directory: Path) -> None:
    """Download a table or a zip file into `directory`, and unpack a zip file there."""
    pooch.get_logger().setLevel("WARNING")
    name = url.rpartition("/")[2]
    file = Path(pooch.retrieve(url, checksum, name, directory, progressbar=sys.stderr.isatty()))
    with file.open("rb") as content:
        head = content.read(1024)
    if head.lstrip().startswith(b"<"):
        raise _WebPageError(name)
    if file.suffix != ".csv":
        with zipfile.ZipFile(file) as archive:
            archive.extractall(directory)
        file.unlink()
    elif b"irma_code" not in head:
        raise ValueError(f"{name} has no column irma_code")


def _has_content(directory: Path) -> bool:
    return directory.is_dir() and not all(is_system_file(e.name) for e in directory.iterdir())


def _describe_failure(error: Exception) -> str:
    if isinstance(error, _WebPageError):
        return "the server sent a web page, as it admits only browsers"
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    if isinstance(error, OSError):
        return error.strerror or "the connection failed"
    return "it is not the expected file"


def ensure_release_directory(name: str) -> Path:
    """Return the release's directory, which a download creates whole or not at all."""
    directory = get_data_directory() / name
    if _has_content(directory):
        return directory
    url = next(iter(RELEASES[name]))
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=directory.parent) as temporary:
            staging_directory = Path(temporary, name)
            for url, checksum in RELEASES[name].items():
                _download_file(url, checksum, staging_directory)
            if not _has_content(directory):  # Another run may have finished meanwhile.
                directory.mkdir(exist_ok=True)
                for system_file in directory.iterdir():
                    system_file.replace(staging_directory / system_file.name)
                directory.rmdir()
                staging_directory.replace(directory)
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{name}: could not download {url} ({_describe_failure(error)}). "
            f"In a browser, download {' and '.join(RELEASES[name])}, "
            f"put them in {directory}, and unpack each zip file there."
        ) from error
    return directory
