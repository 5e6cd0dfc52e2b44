"""Apply a label table that is kept outside the images' directory to a collection."""

import os
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

import pandas as pd

from radseek.collection.collection import NON_TABLE_ORIGINS, Collection
from radseek.collection.groups import merge_groups, remove_placeholder_id
from radseek.collection.labels.records import (
    LabelRecord,
    clear_stale_codes,
    resolve_labels,
    unify_spellings,
)
from radseek.collection.labels.table import LabelTable, read_labels
from radseek.collection.scan import is_placeholder_id
from radseek.errors import InputError
from radseek.support.outputs import expand_path
from radseek.support.text import normalize_text

#: For each result of `overlay_labels`: the table's path, and the collection without that table.
BASE_COLLECTIONS: WeakKeyDictionary[Collection, tuple[Path, Collection]] = WeakKeyDictionary()


def overlay_labels(
    collection: Collection, file: str | Path, still_open: bool = False
) -> Collection:
    """Return the collection with each cell that the table fills in. Other cells are unchanged.

    The table is read with the collection's `table_options`. For a collection that is
    `still_open` from earlier, the rows of files that were added since are skipped.
    """
    path = expand_path(file)
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a long name
        raise InputError(f"labels={str(file)!r} is not a file; give a table of images and labels")
    row_by_name = {name: row for row, name in enumerate(collection.table["image"].tolist())}
    files = [*row_by_name, *collection.skipped["image"]]
    table = read_labels(path, files, collection.root, collection.table_options, still_open)
    records = {row_by_name[name]: r for name, r in table.records.items() if name in row_by_name}

    columns = _apply_records(collection, _fill_labels_from_codes(records))
    if not table.has_labels and not any(columns["label"]):
        raise InputError(table.describe_missing_labels(path))
    changed_columns = pd.DataFrame(columns, index=collection.table.index, dtype=object)
    result = replace(collection, table=collection.table.assign(**changed_columns))
    result = _add_table_details(result, table, path)
    BASE_COLLECTIONS[result] = path.resolve(), collection
    return result


def _fill_labels_from_codes(records: dict[int, LabelRecord]) -> dict[int, LabelRecord]:
    labels = resolve_labels(
        [record.label for record in records.values()],
        [record.label_source for record in records.values()],
        [record.irma_code for record in records.values()],
    )
    return {
        row: record if label == record.label else record._replace(label=label, label_source="table")
        for (row, record), label in zip(records.items(), labels, strict=True)
    }


def _apply_records(collection: Collection, records: dict[int, LabelRecord]) -> dict[str, list[str]]:
    """Return the collection's label columns and groups, updated with the record of each row."""
    table = collection.table
    columns = {name: table[name].tolist() for name in LabelRecord._fields if name != "patient"}
    columns["patient"] = [""] * len(collection)
    for row, record in records.items():
        old_label = columns["label"][row]
        is_relabelled = record.label_source and normalize_text(record.label) != normalize_text(
            old_label
        )
        if old_label and is_relabelled:  # The code and the check referred to the old label.
            columns["irma_code"][row] = columns["checked"][row] = ""
        if record.tags or record.not_tags:
            columns["tags"][row] = columns["not_tags"][row] = ""
        for name, value in zip(LabelRecord._fields, record, strict=True):
            if value:
                columns[name][row] = value
        if record.label_source and not record.label:  # A person removed the label.
            columns["label"][row] = ""

    patients = [
        "" if not p or is_placeholder_id(p) else normalize_text(p) for p in columns.pop("patient")
    ]
    columns["group"] = merge_groups(table["group"].tolist(), remove_placeholder_id(patients))
    columns["label"] = unify_spellings(columns["label"])
    is_corrected = [source == "person" for source in columns["label_source"]]
    columns["irma_code"] = clear_stale_codes(columns["label"], columns["irma_code"], is_corrected)
    return columns


def _add_table_details(collection: Collection, table: LabelTable, path: Path) -> Collection:
    """Add the table's other columns, and record it as an origin of labels and patients."""
    metadata = table.metadata
    if collection.metadata is not None:
        names = list(dict.fromkeys([*collection.metadata, *metadata]))
        metadata = (
            metadata.mask(metadata == "").combine_first(collection.metadata)[names].fillna("")
        )
    notes, label_origins = collection.notes, collection.label_origins
    if not table.has_labels:
        notes += (table.describe_missing_labels(path),)
    elif table.label_column:
        if not collection.table["label_source"].isin(["folder", "header"]).any():
            label_origins = tuple(o for o in label_origins if o not in NON_TABLE_ORIGINS.values())
        label_origins += (f"{path.name} ({table.label_column})",)
    patient_origins = collection.patient_origins
    if table.patient_column:
        patient_origins += (f"{path.name} ({table.patient_column})",)
    return replace(
        collection,
        metadata=metadata,
        patient_column=table.patient_column or collection.patient_column,
        notes=notes,
        label_origins=label_origins,
        patient_origins=patient_origins,
        missing_image_count=collection.missing_image_count + table.missing_image_count,
    )
