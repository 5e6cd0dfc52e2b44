"""Build a collection from a directory's files and its layout."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from radseek.collection.collection import NON_TABLE_ORIGINS, Collection
from radseek.collection.datasets import subdirectories
from radseek.collection.datasets.layouts import Layout
from radseek.collection.directory_walk import FileSignature
from radseek.collection.groups import merge_groups, remove_placeholder_id
from radseek.collection.labels.file_resolver import make_printable
from radseek.collection.labels.records import (
    LabelRecord,
    clear_stale_codes,
    resolve_labels,
    unify_spellings,
)
from radseek.collection.scan import FileScanResult, compute_pseudonym, scan_field, scan_files
from radseek.errors import InputError

# fmt: off
_COLUMNS = (
    "image", "path", "digest", "label", "irma_code", "split", "group", "label_source", "header",
    "view", "tags", "not_tags", "checked", "size", "colour_digest",
)
# fmt: on


def build_image_table(
    names: Sequence[str], paths: Sequence[str], digests: Sequence[str], **columns: Sequence[str]
) -> pd.DataFrame:
    """Return a collection's table, with "" in every column that is not given."""
    empty_columns = dict.fromkeys(_COLUMNS, [""] * len(names))
    files = {"image": list(map(make_printable, names)), "path": paths, "digest": digests}
    return pd.DataFrame(empty_columns | files | {"group": digests} | columns, dtype=object)


def build_skipped_table(reasons: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Return a collection's `skipped` table, from pairs of a file name and a reason."""
    rows = [(make_printable(name), reason) for name, reason in reasons]
    return pd.DataFrame(rows, columns=["image", "reason"], dtype=object)


def load_directory(
    name: str,
    root: Path,
    layout: Layout,
    signatures: Mapping[str, FileSignature],
    label_from: str | None = None,
) -> tuple[Collection, bool]:
    """Decode the layout's files, and return their collection and whether it may be cached.

    The collection has no `metadata`, so that the user's other columns stay out of the cache.
    """
    scan_results, secret = scan_files(root, list(layout.records), signatures)
    results_by_file = dict(zip(layout.records, scan_results, strict=True))
    skipped = _list_skipped_files(layout, results_by_file)
    files = [file for file, result in results_by_file.items() if result.digest]
    if not files:
        example = " ({}: {})".format(*map(make_printable, skipped[0])) if skipped else ""
        raise InputError(f"{root}: no readable images{example}; choose a directory that has some")
    scanned = _convert_rows_to_columns([results_by_file[file] for file in files])
    listed = _convert_rows_to_columns([layout.records[file] for file in files])

    header_patients = _fill_empty_values(
        *(remove_placeholder_id(scanned[key]) for key in ("patient", "study"))
    )
    pseudonyms = {patient: compute_pseudonym(patient, secret) for patient in set(listed["patient"])}
    patients_by_origin = {
        layout.patient_origin: remove_placeholder_id([pseudonyms[p] for p in listed["patient"]]),
        "DICOM headers": header_patients,
        "directory names": remove_placeholder_id(subdirectories.infer_patients(files)),
    }
    all_patients = [patient for patients in patients_by_origin.values() for patient in patients]
    groups = merge_groups([*scanned["digest"]] * len(patients_by_origin), all_patients)[
        : len(files)
    ]

    # A table's label comes first. The header's or the directory's is the fallback.
    fallbacks, fallback_source = [""] * len(files), ""
    notes: list[str] = []
    if label_from:
        fallbacks, notes = _read_header_labels(root, files, signatures, label_from)
        fallback_source = "header"
    elif layout.layout_type == "directories":
        fallbacks, notes = _infer_directory_labels(
            files, header_patients, scanned["patient_directories"]
        )
        fallback_source = "folder"
    labels, sources = _choose_labels(listed, fallbacks, fallback_source)
    if layout.missing_labels_message:
        if not any(labels):
            raise InputError(layout.missing_labels_message)
        notes.append(layout.missing_labels_message)
    if layout.mask_count:
        notes.append(f"{layout.mask_count:,} files are segmentation masks, and were left out.")

    prefix, is_corrected = f"{root}{os.sep}", [source == "person" for source in sources]
    splits = listed["split"]
    if layout.layout_type == "directories" and not any(splits):
        splits = subdirectories.infer_splits(files)
    table = build_image_table(
        files,
        [prefix + file for file in files],
        scanned["digest"],
        size=scanned["size"],
        colour_digest=scanned["colour_digest"],
        label=labels,
        label_source=sources,
        irma_code=clear_stale_codes(labels, listed["irma_code"], is_corrected),
        split=splits,
        group=groups,
        header=scanned["body_part"],
        view=_fill_empty_values(listed["view"], scanned["view"]),
        **{column: listed[column] for column in ("tags", "not_tags", "checked")},
    )
    label_origins = [layout.label_origin, any(fallbacks) and NON_TABLE_ORIGINS[fallback_source]]
    collection = Collection(
        name,
        table,
        build_skipped_table(skipped),
        root=root,
        notes=tuple(notes),
        patient_column=layout.patient_column,
        label_origins=tuple(
            origin for origin in label_origins if isinstance(origin, str) and origin
        ),
        patient_origins=tuple(o for o, patients in patients_by_origin.items() if any(patients)),
        missing_image_count=layout.missing_image_count,
    )
    return collection, all(result.is_cacheable for result in scan_results)


def _list_skipped_files(
    layout: Layout, results: dict[str, FileScanResult]
) -> list[tuple[str, str]]:
    """Return the name of each file that should be an image but cannot be used, and the reason."""
    unreadable = [
        (file, result.reason or "not an image; remove its row from the table")
        for file, result in results.items()
        if not result.digest and (result.reason or layout.records[file].label)
    ]
    missing = [(name, "in the release's table, but has no file") for name in layout.missing_images]
    return unreadable + missing


def _fill_empty_values(preferred: Sequence[str], fallbacks: Sequence[str]) -> list[str]:
    return [value or fallback for value, fallback in zip(preferred, fallbacks, strict=True)]


def _convert_rows_to_columns(
    rows: Sequence[LabelRecord] | Sequence[FileScanResult],
) -> dict[str, Sequence]:
    return dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))


def _read_header_labels(
    root: Path, files: Sequence[str], signatures: Mapping[str, FileSignature], field: str
) -> tuple[list[str], list[str]]:
    """Return each file's label from a DICOM field, and notes about the values that are withheld."""
    values = scan_field(root, files, signatures, field)
    if all(value == "" for value in values):
        raise InputError(f"{root}: no image has the DICOM field {field}; choose another")
    note = (
        f"{values.count(None):,} values of {field} are not used as labels, because they name a "
        "patient or occur for only one patient."
    )
    return [value or "" for value in values], [note] * (None in values)


def _infer_directory_labels(
    files: Sequence[str], patients: Sequence[str], named_directories: Sequence[Sequence[str]]
) -> tuple[list[str], list[str]]:
    """Return each file's label from its directory, and notes about directories of patients."""
    classes = subdirectories.infer_classes(files)
    excluded = subdirectories.find_patient_directories(files, classes, patients, named_directories)
    note = (
        f"{len(excluded):,} of the subdirectories seem to be patients, so they give no labels. "
        "Take labels from a DICOM field or from a labels.csv."
    )
    labels = ["" if name in excluded else make_printable(name) for name in classes]
    return labels, [note] * bool(excluded)


def _choose_labels(
    listed: dict[str, Sequence], fallbacks: Sequence[str], fallback_source: str
) -> tuple[list[str], list[str]]:
    """Return each image's label and `label_source`. A label that a person removed stays empty."""
    table_labels = resolve_labels(listed["label"], listed["label_source"], listed["irma_code"])
    labels, sources = [], []
    for label, source, fallback in zip(
        table_labels, listed["label_source"], fallbacks, strict=True
    ):
        if fallback and not label and source != "person":
            label, source = fallback, fallback_source
        labels.append(label)
        sources.append(source or (label and "table"))
    return unify_spellings(labels), sources
