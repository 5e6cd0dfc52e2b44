"""Read a label table: match its rows to image files, and validate what they record."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from radseek.collection.directory_walk import IMAGE_SUFFIXES
from radseek.collection.labels.columns import (
    TableOptions,
    find_column,
    format_columns,
    normalize_header,
)
from radseek.collection.labels.csv_reader import Header, find_column_indices, read_table
from radseek.collection.labels.file_resolver import FileResolver, make_printable
from radseek.collection.labels.one_hot import add_one_hot_labels, detect_one_hot
from radseek.collection.labels.records import (
    LABEL_SOURCES,
    SPLITS,
    LabelRecord,
    join_tags,
    split_tags,
)
from radseek.errors import InputError
from radseek.methods.irma import validate_code
from radseek.support.text import normalize_text

#: A table supplies labels if it has one of these columns.
LABELLING_COLUMNS = ("label", "irma_code", "tags", "not_tags", "checked")
_TRUE_VALUES = {"yes", "y", "true", "1", "x"}
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!"}
_MAX_LISTED_ROWS = 20


class LabelTable(NamedTuple):
    """What one table says about the files that it names."""

    records: dict[str, LabelRecord]
    metadata: pd.DataFrame  # every column under the user's header, indexed by image name
    label_column: str | None  # the header of the column that supplies labels or codes
    patient_column: str | None
    has_labels: bool  # whether it has one of `LABELLING_COLUMNS`
    missing_image_count: int  # the rows that `allow_missing_images` skipped

    def describe_missing_labels(self, path: Path) -> str:
        """Return the message for a table that has no label column."""
        return (
            f"{path.name} has no label column. Its columns are {format_columns(self.metadata)}. "
            "Choose one with --label-column NAME, or one-hot columns with --label-column A,B,C."
        )


class _Row(NamedTuple):
    number: int
    name: str  # the image's name as typed
    record: LabelRecord
    cells: list[str]


def read_labels(
    path: Path,
    files: Sequence[str],
    root: Path | None = None,
    options: TableOptions | None = None,
    skip_unlisted_files: bool = False,
) -> LabelTable:
    """Read the table at `path`, whose rows name `files` in `root` (default: the table's directory).

    With `skip_unlisted_files`, a row is skipped if its file exists but is not among `files`.
    """
    options, resolver = options or TableOptions(), FileResolver(files, root or path.parent)
    header, table_rows = read_table(path, LABELLING_COLUMNS, options)
    image_index, keywords_index, *field_indices = find_column_indices(
        path, header, ["image", "keywords", *LabelRecord._fields]
    )
    # Only the tables that `annotate` writes have a column `unsure`.
    default_source = "guess" if "unsure" in header.columns else "table"

    rows: dict[str, _Row] = {}
    unmatched_rows: list[tuple[int, str]] = []
    for number, cells in table_rows:
        name = cells[image_index or 0]
        fields = ["" if index is None else cells[index] for index in field_indices]
        if not (matches := resolver(name) if name else []):
            # A row with only a name, as Undo leaves one, records nothing.
            is_empty = sum(map(bool, cells)) == bool(name)
            if not is_empty and not (skip_unlisted_files and os.path.isfile(resolver.root / name)):  # noqa: PTH113
                unmatched_rows.append((number, name))
            if len(unmatched_rows) > _MAX_LISTED_ROWS and not options.allow_missing_images:
                break
            continue
        try:
            if len(matches) > 1:
                raise InputError(
                    f"{name!r} fits {matches[0]} and {matches[1]}; give the whole path"
                )
            record = _validate_record(LabelRecord._make(fields), default_source)
            if default_source == "guess" and keywords_index is not None:
                record = _detect_correction(record, cells[keywords_index])
            row = _Row(number, name, record, cells)
            rows[matches[0]] = _merge_rows(rows[matches[0]], row) if matches[0] in rows else row
        except InputError as error:
            raise InputError(f"{path}, row {number}: {error}") from None

    namesakes = _find_namesakes(rows, files)
    if not options.allow_missing_images or not rows:
        _reject_unmatched_rows(path, unmatched_rows)
        _reject_namesakes(path, {file: rows[file] for file in namesakes})
    for file in namesakes:
        del rows[file]
    return _build_label_table(header, rows, options, len(unmatched_rows) + len(namesakes))


def _validate_record(record: LabelRecord, default_source: str) -> LabelRecord:
    """Return the record in its normal form, or raise InputError."""
    if "\n" in record.label:
        raise InputError("the label runs over several lines; close its quote or join the lines")
    if record.label in _SPREADSHEET_ERRORS:
        raise InputError(f"the label is the formula error {record.label}; correct or clear it")
    if record.split and record.split.lower() not in SPLITS:
        raise InputError(
            f"the split is {record.split!r}; write train or test, leave it empty, "
            "or rename the column"
        )
    label = record.label.rstrip("\0")  # Some exports pad text with zeros.
    source = record.label_source.lower()
    if not label and source != "person":  # Only a person can say that an image has no label.
        source = ""
    elif source not in LABEL_SOURCES:
        source = default_source
    return LabelRecord(
        label,
        record.irma_code and validate_code(record.irma_code),
        SPLITS.get(record.split.lower(), ""),
        record.patient,
        source,
        record.tags and join_tags(split_tags(record.tags)),
        record.not_tags and join_tags(split_tags(record.not_tags)),
        "yes" if record.checked.lower() in _TRUE_VALUES else "",
        record.view,
    )


def _detect_correction(record: LabelRecord, keywords: str) -> LabelRecord:
    """Treat a label that is not among its row's predicted keywords as a person's correction.

    The row's code was predicted together with the old label, so it is dropped.
    """
    is_predicted = f"{normalize_text(record.label)} (" in normalize_text(keywords)
    if is_predicted or not keywords or record.label in ("", record.irma_code):
        return record
    return record._replace(label_source="person", irma_code="")


def _merge_rows(first: _Row, second: _Row) -> _Row:
    """Combine two rows about one image, or raise InputError if they conflict."""
    old, new = first.record, second.record
    for field in ("label", "irma_code", "split", "patient"):
        old_value, new_value = getattr(old, field), getattr(new, field)
        if old_value and new_value and normalize_text(old_value) != normalize_text(new_value):
            raise InputError(
                f"row {first.number} gives this image another {field}; keep one of them"
            )
    record = LabelRecord(*(a or b for a, b in zip(old, new, strict=True)))._replace(
        tags=join_tags(split_tags(f"{old.tags};{new.tags}")),
        not_tags=join_tags(split_tags(f"{old.not_tags};{new.not_tags}")),
    )
    # Other columns keep every value, as a table with a row per finding has several.
    cells = [
        a if a == b else join_tags(split_tags(f"{a};{b}"))
        for a, b in zip(first.cells, second.cells, strict=True)
    ]
    return first._replace(record=record, cells=cells)


def _find_namesakes(rows: Mapping[str, _Row], files: Sequence[str]) -> list[str]:
    """Return the files whose row was probably written for a deleted file of a similar name.

    That is a row that lacks directories, or has another extension, where other rows are exact.
    """
    shortened, other_extension, exact_count = [], [], 0
    top_level_count = whole_path_count = typed_whole_path_count = 0
    for file, row in rows.items():
        name = row.name.replace("\\", "/").removeprefix("./").lower()
        is_same_file_name = name.rpartition("/")[2] == file.rpartition("/")[2].lower()
        exact_count += is_same_file_name
        if name.endswith(IMAGE_SUFFIXES) and not file.lower().endswith(posixpath.splitext(name)[1]):
            other_extension.append(file)
        if name.count("/") >= file.count("/"):
            top_level_count += "/" not in file
            whole_path_count += "/" in file
            # The bench adds whole paths to any table, so its rows do not show the user's style.
            typed_whole_path_count += "/" in file and row.record.label_source == "table"
        elif is_same_file_name or name.endswith(IMAGE_SUFFIXES):
            shortened.append(file)

    if typed_whole_path_count:
        gives_whole_paths = bool(top_level_count) or len(shortened) <= whole_path_count
    else:
        has_top_level_files = any("/" not in file for file in files)
        gives_whole_paths = bool(whole_path_count) and has_top_level_files
    namesakes = shortened * gives_whole_paths + other_extension * (
        exact_count > len(other_extension)
    )
    return list(dict.fromkeys(namesakes))


def _reject_unmatched_rows(path: Path, rows: Sequence[tuple[int, str]]) -> None:
    """Raise one InputError for all the rows, so that they can be corrected together."""
    if rows:
        number, name = rows[0]
        others = ", ".join(str(other) for other, _ in rows[1:_MAX_LISTED_ROWS])
        others += " and more" if len(rows) > _MAX_LISTED_ROWS else ""
        raise InputError(
            f"{path}, row {number}: no image file fits {name!r}; correct the name, remove the row, "
            "or skip such rows with --allow-missing-images"
            + (f". Other rows with no file: {others}" if others else "")
        )


def _reject_namesakes(path: Path, rows: Mapping[str, _Row]) -> None:
    for file, row in rows.items():
        raise InputError(
            f"{path}, row {row.number}: there is no file {row.name!r}, and other rows give whole "
            f"paths; write {file} if that is meant, or remove the row"
        )


def build_metadata(headers: Sequence[str], cells_by_file: Mapping[str, list[str]]) -> pd.DataFrame:
    """Return a table's cells, indexed by image name, with a distinct name for each column."""
    names: list[str] = []
    for number, header in enumerate(headers, 1):
        names.append(f"{header or 'column'} {number}" if not header or header in names else header)
    index = list(map(make_printable, cells_by_file))
    metadata = pd.DataFrame(list(cells_by_file.values()), index, names, dtype=object)
    unnamed = [name for name, header in zip(names, headers, strict=True) if not header]
    return metadata.drop(columns=[name for name in unnamed if not metadata[name].any()])


def _build_label_table(
    header: Header, rows: Mapping[str, _Row], options: TableOptions, missing_image_count: int
) -> LabelTable:
    """Collect the rows' records and metadata, and decode one-hot labels."""
    records = {file: row.record for file, row in rows.items()}
    metadata = build_metadata(header.names, {file: row.cells for file, row in rows.items()})
    headers = dict(zip(header.columns, header.names, strict=True))
    label_column = headers.get("label") or headers.get("irmacode")
    has_labels = any(normalize_header(name) in headers for name in LABELLING_COLUMNS)

    label_columns = options.parse_label_columns(header.names)
    if not label_columns and not has_labels:
        reserved = {headers.get(normalize_header(name)) for name in ("image", *LabelRecord._fields)}
        label_columns = detect_one_hot(metadata, [n for n in metadata if n not in reserved])
    metadata = add_one_hot_labels(metadata, label_columns)
    for name, one_hot_columns in label_columns[:1]:
        if one_hot_columns and all(find_column(column, metadata) for column in one_hot_columns):
            label_column, has_labels = ", ".join(one_hot_columns), True
            for file, label in zip(rows, metadata[find_column(name, metadata)], strict=True):
                if label and records[file].label_source != "person":
                    records[file] = records[file]._replace(label=label, label_source="table")
    return LabelTable(
        records, metadata, label_column, headers.get("patient"), has_labels, missing_image_count
    )
