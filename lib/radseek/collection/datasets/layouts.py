"""Find where a directory keeps its labels: in tables, in a public release, or in subdirectories."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from radseek.collection.datasets.subdirectories import find_masks, infer_splits
from radseek.collection.directory_walk import exclude_documents
from radseek.collection.labels.columns import LabelColumn, TableOptions, find_column
from radseek.collection.labels.csv_reader import (
    UNSUPPORTED_SUFFIXES,
    WORKBOOK_SUFFIXES,
    MissingHeaderError,
    find_column_indices,
    read_table,
)
from radseek.collection.labels.file_resolver import make_printable
from radseek.collection.labels.one_hot import add_one_hot_labels
from radseek.collection.labels.records import LabelRecord
from radseek.collection.labels.table import LabelTable, build_metadata, read_labels
from radseek.errors import InputError
from radseek.methods.irma import validate_code

#: In order of preference, where a directory has several tables of one name.
_TABLE_SUFFIXES = (".csv", *WORKBOOK_SUFFIXES, ".tsv", *UNSUPPORTED_SUFFIXES)
_IRMA_TABLE = re.compile(r"imageclefmed2009_(train|test)_codes[^/]*\.csv$", re.IGNORECASE)
_FRACATLAS_COLUMNS = {
    "region": ("hand", "leg", "hip", "shoulder"),
    "view": ("frontal", "lateral", "oblique"),
}
_EMPTY_RECORD = LabelRecord()


class Layout(NamedTuple):
    """The files to read, each with its record, and what the directory's tables say of them."""

    layout_type: str  # "directories", "table", or the name of a public release
    records: dict[str, LabelRecord]
    metadata: pd.DataFrame | None = None
    label_origin: str = ""
    patient_origin: str = ""
    patient_column: str | None = None
    missing_images: Sequence[str] = ()  # what a release lists but the directory lacks
    missing_image_count: int = 0  # the rows that `allow_missing_images` skipped
    mask_count: int = 0
    missing_labels_message: str = ""  # set if labels.csv has no label column


def get_image_id(file: str) -> str:
    """Return a release's name for a file: no directory, extension or leading zeros."""
    return file.rpartition("/")[2].partition(".")[0].lstrip("0")


def find_layout(root: Path, files: Sequence[str], options: TableOptions) -> Layout:
    """Return the first layout that applies, in the order that docs/data.md lists."""
    images = exclude_documents(files)
    tables = [file for file in files if file.lower().endswith(_TABLE_SUFFIXES)]
    label_tables = _select_tables(tables, "labels")
    if top_tables := [table for table in label_tables if "/" not in table]:
        layout = _read_tables(root, top_tables, images, options)
    elif release := _find_release(root, tables, images):
        return _apply_column_options(release, options)
    elif label_tables:
        layout = _read_tables(root, label_tables, images, options)
    else:
        layout = Layout("directories", dict.fromkeys(images, _EMPTY_RECORD))
        other_tables = _select_tables(tables, "metadata")
        names_columns = options.image_column or options.label_column or options.patient_column
        if names_columns and not other_tables and len(tables) == 1:
            other_tables = tables
        with suppress(MissingHeaderError):  # The table is about something other than the images.
            layout = _read_tables(root, other_tables, images, options) if other_tables else layout
            layout = layout._replace(missing_labels_message="")

    masks = {file for file in find_masks(images) if not layout.records[file].label}
    records = {file: record for file, record in layout.records.items() if file not in masks}
    return layout._replace(records=records, mask_count=len(masks))


def _select_tables(tables: Sequence[str], stem: str) -> list[str]:
    """Return each directory's table that is called `stem`, the shallowest first."""
    selected: dict[str, str] = {}
    for suffix in _TABLE_SUFFIXES:
        for table in tables:
            if posixpath.basename(table).lower() == stem + suffix:
                selected.setdefault(posixpath.dirname(table), table)
    return sorted(selected.values(), key=lambda table: table.count("/"))


def _read_tables(
    root: Path, names: Sequence[str], files: Sequence[str], options: TableOptions
) -> Layout:
    """Read tables that each name the files below them. A later table overrides an earlier one."""
    listed: dict[str, LabelRecord] = {}
    tables: list[LabelTable] = []
    for name in names:
        prefix = name.removesuffix(posixpath.basename(name))
        # The files are sorted, so those below one directory are contiguous.
        start, stop = bisect_left(files, prefix), bisect_left(files, f"{prefix}\U0010ffff")
        below = [file.removeprefix(prefix) for file in files[start:stop]]
        table = read_labels(root / name, below, options=options)
        listed |= {prefix + file: record for file, record in table.records.items()}
        tables.append(
            table._replace(metadata=table.metadata.add_prefix(make_printable(prefix), axis=0))
        )

    records = {file: listed.get(file, _EMPTY_RECORD) for file in files}
    if not any(record.split for record in listed.values()):
        for file, split in zip(files, infer_splits(files), strict=True):
            if split:
                records[file] = records[file]._replace(split=split)
    metadata = pd.concat(table.metadata for table in tables)
    first, table_name = tables[0], make_printable(posixpath.basename(names[0]))
    has_labels = any(table.has_labels for table in tables)
    return Layout(
        "table" if has_labels else "directories",
        records,
        metadata[~metadata.index.duplicated(keep="last")].fillna(""),
        f"{table_name} ({first.label_column})" if first.label_column else "",
        f"{table_name} ({first.patient_column})" if first.patient_column else "",
        first.patient_column,
        missing_image_count=sum(table.missing_image_count for table in tables),
        missing_labels_message=""
        if has_labels
        else first.describe_missing_labels(Path(table_name)),
    )


def _find_release(root: Path, tables: Sequence[str], images: Sequence[str]) -> Layout | None:
    """Return the layout of IRMA, FracAtlas or UNIFESP, if the directory holds one of them."""
    if splits := {root / t: match[1].lower() for t in tables if (match := _IRMA_TABLE.search(t))}:
        return _read_irma(splits, images)
    for table in tables:
        directory, name = posixpath.split(table)
        prefix = posixpath.join(directory, "images/")
        if name == "dataset.csv" and (root / prefix / "Non_fractured").is_dir():
            return _read_fracatlas(
                root / table, [file for file in images if file.startswith(prefix)]
            )
        if name == "train_df.csv" and (root / directory / "bodyPartsClassID.txt").is_file():
            return _read_unifesp(root, directory, images)
    return None


def _index_by_file(table: pd.DataFrame, files: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Reindex a release's table from image ids to `files`. Also return the ids with no file."""
    ids = list(map(get_image_id, files))
    metadata = table[~table.index.duplicated(keep="last")].reindex(ids).fillna("")
    return metadata.set_axis(list(map(make_printable, files))), sorted(set(table.index) - set(ids))


def _read_irma(splits: Mapping[Path, str], files: Sequence[str]) -> Layout:
    listed, tables = {}, []
    for path, split in splits.items():
        header, rows = read_table(path, ["irma_code"])
        image_index, code_index = find_column_indices(path, header, ["image", "irma_code"])
        if image_index is None or code_index is None:
            raise InputError(f"{path}: expected the columns image_id and irma_code")
        records_by_code: dict[str, LabelRecord] = {}
        cells_by_id = {}
        for number, cells in rows:
            image_id, code = get_image_id(cells[image_index]), cells[code_index]
            try:
                if code not in records_by_code:
                    records_by_code[code] = LabelRecord(irma_code=validate_code(code), split=split)
            except InputError as error:
                raise InputError(f"{path}, row {number}: {error}") from None
            listed[image_id], cells_by_id[image_id] = records_by_code[code], cells
        tables.append(build_metadata(header.names, cells_by_id))
    records = {file: listed.get(get_image_id(file), _EMPTY_RECORD) for file in files}
    metadata, missing_images = _index_by_file(pd.concat(tables), files)
    return Layout("irma", records, metadata, "IRMA's codes", missing_images=missing_images)


def _read_fracatlas(path: Path, files: Sequence[str]) -> Layout:
    header, rows = read_table(path, _FRACATLAS_COLUMNS["region"])
    image_index = header.columns.index("image")
    table = build_metadata(header.names, {get_image_id(c[image_index]): c for _, c in rows})
    metadata, missing_images = _index_by_file(table, files)
    columns = [
        LabelColumn(name, tuple(column for column in members if column in metadata))
        for name, members in _FRACATLAS_COLUMNS.items()
    ]
    metadata = add_one_hot_labels(metadata, columns)
    values = metadata.reindex(columns=list(_FRACATLAS_COLUMNS), fill_value="").to_numpy().tolist()
    records = {
        file: LabelRecord(region, view=view)
        for file, (region, view) in zip(files, values, strict=True)
    }
    return Layout(
        "fracatlas", records, metadata, "dataset.csv (region)", missing_images=missing_images
    )


def _read_unifesp(root: Path, directory: str, files: Sequence[str]) -> Layout:
    """Return the training images that show one named body part."""
    legend = (root / directory / "bodyPartsClassID.txt").read_text("utf-8", errors="replace")
    body_parts = {number: name for name, number in re.findall(r"(\w[\w ]*?) *= *(\d+)", legend)}
    path = root / directory / "train_df.csv"
    header, rows = read_table(path, ["target"], TableOptions(image_column="SOPInstanceUID"))
    listed, cells_by_file = {}, {}
    for _, cells in rows:
        row = dict(zip(header.columns, cells, strict=True))
        if (body_part := body_parts.get(row.get("target", ""), "Others")) != "Others":
            file = posixpath.join(directory, f"bodyparts-train-data/{row['image']}-c.png")
            listed[file] = LabelRecord(body_part, patient=row.get("patient", ""))
            cells_by_file[file] = cells
    records = {file: listed[file] for file in files if file in listed}
    patient_column = dict(zip(header.columns, header.names, strict=True)).get("patient")
    return Layout(
        "unifesp",
        records,
        build_metadata(header.names, cells_by_file),
        path.name,
        path.name if patient_column else "",
        patient_column,
        sorted(listed.keys() - records.keys()),
    )


def _apply_column_options(layout: Layout, options: TableOptions) -> Layout:
    """Take a release's labels or patients from the columns that `options` names."""
    assert layout.metadata is not None
    label_columns = options.parse_label_columns(layout.metadata)
    metadata, records = add_one_hot_labels(layout.metadata, label_columns), layout.records
    requests = {
        "label": next((c.name for c in label_columns), None),
        "patient": options.patient_column,
    }
    for field, request in requests.items():
        if request and (column := find_column(request, metadata)):
            values = metadata[column].to_dict()
            records = {
                file: record._replace(**{field: values.get(make_printable(file), "")})
                for file, record in records.items()
            }
            origin = f"its table ({column})"
            if field == "label":
                layout = layout._replace(label_origin=origin)
            else:
                layout = layout._replace(patient_origin=origin, patient_column=column)
    return layout._replace(records=records, metadata=metadata)
