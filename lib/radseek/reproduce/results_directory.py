"""The directory that `radseek reproduce` writes to, and run.json, the record of its contents."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from radseek.collection.collection import Collection
from radseek.collection.sources import SOURCES
from radseek.errors import InputError
from radseek.study.reference_results import FIGURES, TITLES
from radseek.study.run_config import RunConfig
from radseek.support import cache
from radseek.support.files import write_bytes
from radseek.support.outputs import (
    check_replaceable,
    compute_checksum,
    expand_path,
    is_replaceable,
    is_within,
)
from radseek.support.settings import Settings

# As the last lines of a .gitignore, these patterns hide every file that can show a radiograph.
_PRIVATE_PATTERNS = ["*_images.*", "*.ipynb", "*.html", ".*", "!.gitignore"]
_SAMPLE_SIZE = 16  # digests by which an edited collection is recognised
_RECORD_FORMAT = 2  # the run.json of the first two releases has no "format"
# The checksums describe this copy of the files, so they are not in run.json, which git may track.
_CHECKSUM_FILE = ".checksums.json"
_SCRATCH_PREFIX = "unfinished-run-"
_REMEDY = "rename it to keep it, or give --out another directory"


def choose_results_directory(out: Path | None, config: RunConfig) -> Path:
    """Return `out` if it is safe to write to, or else raise InputError.

    The default is the first of figures/NAME, figures/NAME-2, ... that is safe.
    """
    images, out = config.collection, out and expand_path(out)
    if images.root and is_within(out or "figures", [images.root]):
        raise InputError(
            f"{out or 'figures'} is inside the collection: give --out a directory somewhere else."
        )
    if out is None:
        numbered = (f"{images.name}-{number}" for number in itertools.count(2))
        candidates = (Path("figures", name) for name in itertools.chain([images.name], numbered))
        return next(path for path in candidates if not _find_conflict(path, config))
    if conflict := _find_conflict(out, config):
        raise InputError(f"{out} {conflict}: give --out a new or empty directory.")
    return out


def is_reference_directory(path: Path, names: Iterable[str] = TITLES) -> bool:
    """Return whether `path` holds the reference results of one of the collections in `names`."""
    # Mutual containment compares inodes, so it also holds where the file system ignores case.
    return any(
        is_within(path, [FIGURES / name]) and is_within(FIGURES / name, [path]) for name in names
    )


def _find_conflict(path: Path, config: RunConfig) -> str | None:
    """Return why a run with `config` must not write to `path`, or None if it may."""
    images = config.collection
    if images.root and is_within(path, [images.root]):
        return "is inside the collection"
    if is_reference_directory(path):
        is_default = config.settings == Settings() and not config.option_descriptions
        if is_default and is_reference_directory(path, [images.name]):
            return None
        return "is reserved for that collection at the default settings and options"
    if record := _read_record(path):
        if not _is_same_collection(record, images):
            return f"holds the results of another collection ({record['collection']})"
        if (options := record.get("options", [])) != list(config.option_descriptions):
            return f"holds results for other table options ({', '.join(options) or 'none'})"
        return None
    if not path.is_dir():
        return "is a file" if path.exists() else None
    if _read_ignore_rules(path) == ["*"] and _read_text(path / "run.json").strip() == "{}":
        return None  # a run of version 0.1.0 in which no notebook finished
    has_files = any(not entry.name.startswith(".") for entry in path.iterdir())
    return "holds other files" if has_files or _read_ignore_rules(path) not in ([], ["*"]) else None


def _read_text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _read_ignore_rules(directory: Path) -> list[str]:
    return _read_text(directory / ".gitignore").splitlines()


def _read_record(directory: Path) -> dict[str, Any] | None:
    """Return the directory's run.json if radseek wrote it. Other programs use that name too."""
    try:
        record = json.loads(_read_text(directory / "run.json"))
        is_valid = {"collection", "images", "data_fingerprint"} <= record.keys() and all(
            {"data_fingerprint", "parameters", "files"} <= entry.keys()
            for entry in record["notebooks"].values()
        )
    except ValueError, KeyError, AttributeError:
        return None
    return record if is_valid else None


def _read_checksums(directory: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(_read_text(directory / _CHECKSUM_FILE)))
    except ValueError, TypeError:
        return {}


def _compute_identity(images: Collection) -> dict[str, Any]:
    """Return what identifies a collection after an edit, without disclosing a path or a name."""
    has_own_path = images.name not in SOURCES and images.root
    path_hash = str(cache.make_key(str(images.root)))[:8] if has_own_path else ""
    return {"place": path_hash, "sample": sorted(_get_short_digests(images))[:_SAMPLE_SIZE]}


def _get_short_digests(images: Collection) -> set[str]:
    return {digest[:12] for digest in images.table["digest"]}


def _is_same_collection(record: Mapping[str, Any], images: Collection) -> bool:
    if record["data_fingerprint"] == images.fingerprint:
        return True
    if images.name in SOURCES:
        return record["collection"] == images.name
    if "identity" not in record:
        return (record["collection"], record["images"]) == (images.name, len(images))
    # An edited collection has the same path, and still has at least half of its images.
    path_hash, sample = record["identity"]["place"], record["identity"]["sample"]
    remaining = _get_short_digests(images).intersection(sample)
    # Earlier releases decoded some formats to slightly different pixels, and so to other digests.
    is_redecoded = "format" not in record and record["images"] == len(images)
    has_same_images = 2 * len(remaining) >= len(sample) or is_redecoded
    return has_same_images and path_hash == _compute_identity(images)["place"]


def _upgrade_entries(record: dict[str, Any], images: Collection) -> None:
    """Make the entries of an earlier release's `record` comparable with this version's."""
    recorded_settings = record.get("parameters", {})
    added_settings = {
        name: value for name, value in asdict(Settings()).items() if name not in recorded_settings
    }
    for entry in record["notebooks"].values():
        entry["parameters"] = added_settings | entry["parameters"]
        # Fingerprints differ between versions, so the report notes which version made these.
        is_latest_run = entry["data_fingerprint"] == record["data_fingerprint"]
        if is_latest_run and record["images"] == len(images):
            entry.update(data_fingerprint=images.fingerprint, earlier_version=True)


class ResultsDirectory:
    """The files of each finished notebook, with the data and settings that produced them.

    A file is replaced or deleted only if its checksum is the recorded one. A file with no recorded
    checksum, as from an earlier release, is moved to `backup_directory` instead.
    """

    def __init__(self, path: Path, config: RunConfig, versions: Mapping[str, str]) -> None:
        self.path, self.config = path, config
        self.backup_directory: Path | None = None
        images, previous_record = config.collection, _read_record(path)
        if previous_record and "format" not in previous_record:
            _upgrade_entries(previous_record, images)
        self.entries: dict[str, dict] = previous_record["notebooks"] if previous_record else {}
        self._checksums = _read_checksums(path)
        self.record: dict[str, Any] = {
            "format": _RECORD_FORMAT,
            "collection": images.name,
            "options": list(config.option_descriptions),
            "images": len(images),
            "data_fingerprint": images.fingerprint,
            "identity": _compute_identity(images),
            "seed": config.settings.seed,
            "parameters": asdict(config.settings),
            "versions": dict(versions),
        }
        self._write_ignore_rules()
        self._write_record()

    def is_edited(self, file_name: str) -> bool:
        """Return whether a file differs from what radseek recorded that it wrote."""
        return file_name in self._checksums and not is_replaceable(
            self.path / file_name, self._checksums[file_name]
        )

    def check_unedited(self, notebooks: Iterable[str]) -> None:
        """Raise InputError if running `notebooks` would replace a file that has been edited."""
        entries = [self.entries[name] for name in notebooks if name in self.entries]
        self._check_files(["report.html", *(name for entry in entries for name in entry["files"])])

    def add_notebook(
        self, notebook: str, files: Mapping[str, bytes], parameters: dict, seconds: float
    ) -> None:
        """Write a notebook's files, and remove its previous files that no notebook writes now."""
        self.write_files(files)
        same_number = [name for name in self.entries if name[:2] == notebook[:2]]
        previous_files = {file for name in same_number for file in self.entries.pop(name)["files"]}
        self.entries[notebook] = {
            "data_fingerprint": self.record["data_fingerprint"],
            "parameters": parameters,
            "seconds": seconds,
            "files": list(files),
        }
        current_files = (entry["files"] for entry in self.entries.values())
        for name in {Path(name).name for name in previous_files.difference(*current_files)}:
            if not self.is_edited(name):
                self._back_up_unverified(name)
                (self.path / name).unlink(missing_ok=True)
        self._write_record()

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Write `files`, which maps names to contents, or raise InputError if one was edited."""
        self._check_files(files)
        new_checksums = {name: compute_checksum(content) for name, content in files.items()}
        # The old and new checksums are recorded first, so that a killed run can be repeated.
        for name, checksum in new_checksums.items():
            self._checksums[name] = [*self._checksums.get(name, ()), checksum]
            self._back_up_unverified(name)
        self._write_checksums()
        for name, content in files.items():
            write_bytes(content, self.path / name)
            self._checksums[name] = [new_checksums[name]]
        self._write_checksums()

    def get_current_entries(self) -> dict[str, dict]:
        """Return the entries of the notebooks that last ran on this run's data and settings."""
        return {
            name: entry
            for name, entry in sorted(self.entries.items())
            if entry["data_fingerprint"] == self.record["data_fingerprint"]
            and entry["parameters"].items() <= self.record["parameters"].items()
            and (self.path / f"{name}.ipynb").exists()
        }

    def _check_files(self, file_names: Iterable[str]) -> None:
        # In a reference directory `git pull` changes files too, so they are backed up instead.
        if not is_reference_directory(self.path):
            for name in file_names:
                if name in self._checksums:
                    check_replaceable(self.path / name, self._checksums[name], _REMEDY)

    def _back_up_unverified(self, file_name: str) -> None:
        """Move a file to `backup_directory`, unless it has a recorded checksum."""
        if is_replaceable(self.path / file_name, self._checksums.get(file_name, ())):
            return
        if self.backup_directory is None:
            candidates = (self.path / f"backup-{number}" for number in itertools.count(1))
            self.backup_directory = next(path for path in candidates if not path.exists())
            write_bytes(b"*\n", self.backup_directory / ".gitignore")
        (self.path / file_name).rename(self.backup_directory / file_name)

    def _write_ignore_rules(self) -> None:
        """Make git ignore every file that can show a radiograph."""
        rules = _read_ignore_rules(self.path)
        if rules[-1:] != ["*"] and rules[-len(_PRIVATE_PATTERNS) :] != _PRIVATE_PATTERNS:
            rules += _PRIVATE_PATTERNS if rules else ["*"]
            write_bytes("\n".join([*rules, ""]).encode(), self.path / ".gitignore")

    def _write_checksums(self) -> None:
        write_bytes(json.dumps(self._checksums).encode(), self.path / _CHECKSUM_FILE)

    def _write_record(self) -> None:
        record = {**self.record, "notebooks": dict(sorted(self.entries.items()))}
        write_bytes(f"{json.dumps(record, indent=1)}\n".encode(), self.path / "run.json")


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, or raise InputError if another run holds it."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {directory}: wait, or give another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield a private directory for unfinished files, inside the locked results directory.

    A killed run leaves it there, under a visible name, and the next run deletes it.
    """
    for stale_directory in (*parent.glob(f"{_SCRATCH_PREFIX}*"), *parent.glob(".running-*")):
        shutil.rmtree(stale_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=_SCRATCH_PREFIX, dir=parent, ignore_cleanup_errors=True
    ) as name:
        write_bytes(b"*\n", Path(name, ".gitignore"))
        yield Path(name).resolve()
