"""Open a collection from its name, directory or zip file, and open query images."""

import hashlib
import logging
import marshal
import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

lazy from filelock import FileLock

from radseek.collection import image_cache
from radseek.collection.collection import Collection
from radseek.collection.datasets.downloads import ensure_release_directory, get_data_directory
from radseek.collection.datasets.layouts import find_layout
from radseek.collection.datasets.releases import SOURCES, resolve_name
from radseek.collection.datasets.zip_source import evict_deleted_zip_files, unpack_zip
from radseek.collection.directory_loader import (
    build_image_table,
    build_skipped_table,
    load_directory,
)
from radseek.collection.directory_walk import exclude_documents, list_files, read_file_signatures
from radseek.collection.labels.columns import TableOptions, find_column, format_columns
from radseek.collection.labels.overlay import overlay_labels
from radseek.collection.reading.decoded_image import LABEL_FIELDS
from radseek.collection.scan import FileScanResult, scan_file, scan_files
from radseek.errors import InputError
from radseek.support import cache
from radseek.support.outputs import expand_path, resolve_path
from radseek.support.parallel import map_parallel
from radseek.support.text import normalize_text
lazy from radseek import phantoms

#: A table with only these columns says nothing that `Collection.table` does not hold.
_STANDARD_COLUMNS = {"image", "label", "irma_code", "label_source", "tags", "not_tags", "checked"}

_log = logging.getLogger("radseek")


def open_collection(
    source: str | Path,
    labels: str | Path | None = None,
    label_from: str | None = None,
    *,
    image_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    patient_column: str | None = None,
    allow_missing_images: bool = False,
) -> Collection:
    """Open a collection, and log one line that says how it was understood.

    Parameters
    ----------
    source : str or Path
        A directory, a zip file, or one of `SOURCES` given as text.
    labels : str or Path, optional
        A CSV file or workbook, kept anywhere, whose cells override the directory's.
    label_from : str, optional
        A DICOM field that supplies labels in place of the subdirectories' names.
    image_column, patient_column : str, optional
        The table's columns of image names and of patient ids, if they have unusual names.
    label_column : str or sequence of str, optional
        The table's column of labels, or several. "NAME=A,B,C" joins one-hot columns.
    allow_missing_images : bool, default=False
        Whether to skip a table's rows that name no file, instead of raising InputError.

    Returns
    -------
    Collection
    """
    if label_column is not None and not isinstance(label_column, str):
        label_column = tuple(label_column)
    options = TableOptions(image_column, label_column, patient_column, allow_missing_images)
    field = None if label_from is None else _resolve_label_field(label_from)
    evict_deleted_zip_files()
    image_cache.evict_deleted_directories()

    collection = replace(_open_source(source, field, options), table_options=options)
    label_names = tuple(
        column.name for column in options.parse_label_columns(collection.get_metadata())
    )
    collection = replace(collection, label_columns=label_names or ("label",))
    if labels is not None:
        collection = overlay_labels(collection, labels)
    _validate_columns(collection, options)
    if not collection.synthetic:
        # Warnings are the only messages that Python shows without configuration.
        _log.warning("%s", collection.summary)
    for note in collection.notes:
        _log.warning("%s", note)
    return collection


def _open_source(source: str | Path, field: str | None, options: TableOptions) -> Collection:
    if source == "phantoms":
        if field:
            raise InputError(f"label_from={field!r} needs DICOM files, but the phantoms are PNG")
        return _open_phantoms(options)
    if source in SOURCES:
        return _open_directory(_get_release_root(str(source)), field, options, release=str(source))
    path = expand_path(source)
    # The functions of os.path, unlike Path's, do not raise on a name that is too long.
    if path.suffix.lower() == ".zip" and os.path.isfile(path):  # noqa: PTH113
        unpack = partial(unpack_zip, path.resolve())
        return replace(_open_directory(unpack(), field, options), restore_files=unpack)
    if not source or not os.path.isdir(path):  # noqa: PTH112
        raise InputError(
            f"{str(source)!r} is not a directory; "
            f"give a directory, a zip file or one of {', '.join(SOURCES)}"
        )
    return _open_directory(path.resolve(), field, options)


def _open_directory(
    root: Path, field: str | None, options: TableOptions, release: str | None = None
) -> Collection:
    """Return the directory's collection, from the cache if no file has changed."""
    files = list_files(root)
    signatures = read_file_signatures(root, files)
    key = cache.make_key(_open_directory, str(root), field, release, options)
    state = hashlib.sha256(marshal.dumps(signatures, 2)).digest()
    collection, has_metadata = (cache.load(key) or {}).get(state, (None, True))
    if collection is not None and not has_metadata:
        return collection

    # The user's own columns may identify patients, so they are read again and never cached.
    layout = find_layout(root, files, options)
    has_metadata = layout.metadata is not None and (
        bool(set(layout.metadata) - _STANDARD_COLUMNS) or options != TableOptions()
    )
    if collection is None:
        name, layout = resolve_name(root, layout, release)
        collection, is_cacheable = load_directory(name, root, layout, signatures, field)
        if is_cacheable and all(signatures.values()):
            cache.store(key, {state: (collection, has_metadata)})
    return replace(collection, metadata=layout.metadata) if has_metadata else collection


def _validate_columns(collection: Collection, options: TableOptions) -> None:
    """Raise InputError if no table has a column that `options` names."""
    headers = [] if collection.metadata is None else list(collection.metadata)
    requests = [
        ("--image-column", options.image_column),
        ("--patient-column", options.patient_column),
    ]
    for name, one_hot_columns in options.parse_label_columns(headers):
        requests += [("--label-column", column) for column in one_hot_columns or [name]]
    for option, request in requests:
        if request and not find_column(request, headers):
            choices = (
                f"one of {format_columns(headers)}" if headers else "a column of --labels FILE"
            )
            raise InputError(f"{option} must be {choices}, got {request!r}.")


def _get_release_root(name: str) -> Path:
    directory = get_data_directory() / name
    if name == "irma-sample" and directory.is_dir() and list_files(directory):
        return directory.resolve()
    return ensure_release_directory(name.removesuffix("-sample")).resolve()


def _open_phantoms(options: TableOptions) -> Collection:
    root = _ensure_phantoms()
    collection = _open_directory(root, None, options)
    return replace(collection, name="phantoms", synthetic=True, restore_files=_ensure_phantoms)


def _ensure_phantoms() -> Path:
    """Return the phantoms' directory in the cache. They are drawn if absent or damaged."""
    key = cache.make_key(phantoms)
    root = cache.get_cache_directory() / f"phantoms-{key}"
    with FileLock(root.with_name("phantoms.lock")):
        with suppress(InputError):
            if _open_directory(root, None, TableOptions()).fingerprint == cache.load(key):
                return root
        root.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".phantoms-", dir=root.parent) as staging_directory:
            phantoms.write_phantoms(Path(staging_directory))
            files = list_files(Path(staging_directory))
            # They are moved one by one, so that a run that is reading them never finds one missing.
            for file in files:
                Path(staging_directory, file).replace(root / file)
        for stray_file in set(list_files(root)).difference(files):
            (root / stray_file).unlink(missing_ok=True)
        cache.store(key, _open_directory(root, None, TableOptions()).fingerprint)
        cache.delete_old_phantoms(root)
    return root


def _resolve_label_field(name: str) -> str:
    for field in LABEL_FIELDS:
        if field.lower() == normalize_text(name).replace(" ", "").replace("_", ""):
            return field
    raise InputError(
        f"label_from must be a DICOM field that names no patient ({', '.join(LABEL_FIELDS)}), "
        f"got {name!r}."
    )


def _scan_query_directory(name: str, root: Path) -> list[tuple[str, str, FileScanResult]]:
    """Return the name, path and scan result of each image below the directory `name`."""
    files = exclude_documents(list_files(root))
    results, _ = scan_files(root, files, read_file_signatures(root, files))
    entries = [
        (os.path.join(name, file), str(root / file), result)  # noqa: PTH118 - keeps "./"
        for file, result in zip(files, results, strict=True)
        if result.digest or result.reason
    ]
    return entries or [
        (name, "", FileScanResult(reason="a directory with no images; choose another"))
    ]


def open_images(paths: Iterable[str | Path]) -> Collection:
    """Open query images from files and directories, in the order given. No labels are read."""
    paths_by_name = {str(path): resolve_path(path) for path in paths}
    is_directory = os.path.isdir  # Path.is_dir raises on a name that is too long.
    file_names = [n for n, path in paths_by_name.items() if not (n and is_directory(path))]
    results = map_parallel(scan_file, [paths_by_name[name] for name in file_names], "Reading")
    results_by_name = dict(zip(file_names, results, strict=True))
    entries = []
    for name, path in paths_by_name.items():
        if name in results_by_name:
            entries.append((name, str(path), results_by_name[name]))
        else:
            entries += _scan_query_directory(name, path)

    readable = [entry for entry in entries if entry[2].digest]
    table = build_image_table(
        [name for name, _, _ in readable],
        [path for _, path, _ in readable],
        [result.digest for _, _, result in readable],
        size=[result.size for _, _, result in readable],
        colour_digest=[result.colour_digest for _, _, result in readable],
        header=[result.body_part for _, _, result in readable],
        view=[result.view for _, _, result in readable],
    )
    reasons = [(name, result.reason) for name, _, result in entries if result.reason]
    return Collection("queries", table, build_skipped_table(reasons))
