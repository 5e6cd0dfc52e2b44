"""Unpack a zip file into the cache, so that it can be opened as a directory."""

import shutil
import zipfile
import zlib
from pathlib import Path

lazy from filelock import FileLock

from radseek.collection.directory_walk import MAX_FILES
from radseek.errors import InputError
from radseek.support import cache

MAX_UNPACKED_BYTES = 10_000_000_000
#: The cache entry that maps each unpacked zip file to the size and time that it had.
_INDEX_KEY = cache.make_key("unpacked zip files")


def _get_entry_directory(path: str | Path) -> Path:
    key = cache.make_key("unpacked zip file", str(path))
    return cache.get_cache_directory() / key[:2] / key


def unpack_zip(path: Path) -> Path:
    """Return a directory with the contents of the zip file, unpacking only what it lacks."""
    entry_directory = _get_entry_directory(path)
    root = entry_directory / path.stem
    with FileLock(cache.get_cache_directory() / "zip.lock"):
        signatures, status = cache.load(_INDEX_KEY) or {}, path.stat()
        if signatures.get(str(path)) != (signature := (status.st_size, status.st_mtime_ns)):
            shutil.rmtree(entry_directory, ignore_errors=True)
            cache.store(_INDEX_KEY, signatures | {str(path): signature})
        try:
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                _validate_size(path, members)
                root.mkdir(parents=True, exist_ok=True)
                for member in members:
                    # A file of another size was cut short by a killed run.
                    target = root / member.filename
                    if not target.is_file() or target.stat().st_size != member.file_size:
                        archive.extract(member, root)  # which drops ".." and a leading "/"
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            shutil.rmtree(entry_directory, ignore_errors=True)
            raise InputError(
                f"{path}: damaged, encrypted or compressed in an unsupported way; "
                "download it again, or unpack it and give the directory"
            ) from error
    return root


def _validate_size(path: Path, members: list[zipfile.ZipInfo]) -> None:
    """Check the declared sizes, beyond which `zipfile` never reads."""
    size = sum(member.file_size for member in members)
    if size > MAX_UNPACKED_BYTES or len(members) > MAX_FILES:
        raise InputError(
            f"{path} must unpack to at most {MAX_UNPACKED_BYTES / 1e9:g} GB and {MAX_FILES:,} "
            f"files, got {size / 1e9:.1f} GB and {len(members):,}; unpack it and give the directory"
        )


def evict_deleted_zip_files() -> None:
    """Delete the unpacked images of every zip file that no longer exists."""
    signatures = cache.load(_INDEX_KEY) or {}
    if deleted := [path for path in signatures if not Path(path).exists()]:
        for path in deleted:
            shutil.rmtree(_get_entry_directory(path), ignore_errors=True)
            del signatures[path]
        cache.store(_INDEX_KEY, signatures)
