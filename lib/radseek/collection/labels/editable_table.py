"""A label table that is edited one cell at a time, and otherwise keeps its user's layout."""

import csv
import errno
import io
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from radseek.collection.collection import Collection
from radseek.collection.labels.columns import normalize_header
from radseek.collection.labels.csv_reader import (
    UNSUPPORTED_SUFFIXES,
    WORKBOOK_SUFFIXES,
    parse_cell,
    read_header,
)
from radseek.collection.labels.file_resolver import FileResolver, make_printable
from radseek.collection.labels.records import LabelRecord
from radseek.collection.labels.table import LABELLING_COLUMNS, read_labels
from radseek.support.files import escape_formula, write_atomically


def read_table_bytes(path: Path) -> bytes:
    """Return the content of `path`, which is empty if the file does not exist yet."""
    return path.read_bytes() if path.exists() else b""


def write_synced(content: bytes, path: Path, check: Callable[[], None] = lambda: None) -> None:
    """Replace `path` atomically, after `content` has reached the disk and `check` has passed."""
    with write_atomically(path) as temporary_path:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        check()


def is_editable(path: Path, collection: Collection) -> bool:
    """Return whether labels can be written to `path`: not to a workbook, nor to one-hot columns."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES + UNSUPPORTED_SUFFIXES:
        return False
    if not read_table_bytes(path):
        return True
    options = replace(collection.table_options, allow_missing_images=True)
    table = read_labels(path, _list_files(collection), collection.root, options, True)
    return table.label_column is None or table.label_column in table.metadata


def _list_files(collection: Collection) -> list[str]:
    return [*collection.table["image"].tolist(), *collection.skipped["image"]]


class EditableTable:
    """A CSV file's title, delimiter, columns and rows. `content` is the file as last seen.

    Cells are addressed by radseek's column names, whatever their headers are in the file.
    """

    def __init__(self, path: Path, content: bytes, collection: Collection) -> None:
        self.path, self.content, options = path, content, collection.table_options
        label_name = next((column.name for column in options.parse_label_columns()), "label")
        # Each label column has a source of its own, since one table may have several.
        self._new_headers = {"label": label_name, "label_source": f"{label_name}_source"}
        self._title, self._delimiter = "", ","
        self._header = [options.image_column or "image", label_name]
        self._rows: list[list[str]] = []
        roles = ["image", "label"]
        if content:
            header = read_header(path, LABELLING_COLUMNS, options)
            lines = io.StringIO(content.decode("utf-8-sig"), newline="").readlines()
            self._title, self._delimiter = "".join(lines[: header.row - 1]), header.delimiter
            rows = csv.reader(
                lines[header.row - 1 :], delimiter=header.delimiter, skipinitialspace=True
            )
            self._header, *self._rows = filter(None, rows)
            roles = header.columns
        self._column_indices = {
            name: roles.index(normalize_header(name))
            for name in ("image", *LabelRecord._fields)
            if normalize_header(name) in roles
        }
        names = _list_files(collection)
        resolver = FileResolver(names, collection.root or path.parent)
        self._has_subdirectories = any("/" in name for name in names)
        self.rows_by_image: dict[str, list[list[str]]] = {}
        for row in self._rows:
            if len(files := resolver(self._parse_cell(row, "image"))) == 1:
                self.rows_by_image.setdefault(make_printable(files[0]), []).append(row)

    def _parse_cell(self, row: list[str], column: str) -> str:
        index = self._column_indices.get(column, len(row))
        return parse_cell(row[index]) if index < len(row) else ""

    def get_cell(self, image: str, column: str) -> str:
        """Return the first non-empty value of `column` in the rows of `image`, or ""."""
        cells = (self._parse_cell(row, column) for row in self.rows_by_image.get(image, ()))
        return next(filter(None, cells), "")

    def set_cell(self, image: str, column: str, text: str) -> None:
        """Set `column` in every row of `image`, adding the row or the column if necessary."""
        if image not in self.rows_by_image:
            self.rows_by_image[image] = [[]]
            self._rows += self.rows_by_image[image]
            # Without "./", the row of a deleted file could match a namesake in a subdirectory.
            needs_prefix = "/" not in image and self._has_subdirectories
            self.set_cell(image, "image", f"./{image}" if needs_prefix else image)
        if column not in self._column_indices:
            self._column_indices[column] = len(self._header)
            self._header.append(self._new_headers.get(column, column))
        index = self._column_indices[column]
        for row in self.rows_by_image[image]:
            row += [""] * (index + 1 - len(row))
            row[index] = str(escape_formula(text))

    def save(self) -> None:
        """Replace the file, unless it has changed since it was read."""
        text, width = io.StringIO(), len(self._header)
        padded_rows = (row + [""] * (width - len(row)) for row in self._rows)
        csv.writer(text, delimiter=self._delimiter).writerows([self._header, *padded_rows])
        content = (self._title + text.getvalue()).encode("utf-8-sig")
        write_synced(content, self.path, self._check_unchanged)
        self.content = content

    def _check_unchanged(self) -> None:
        if read_table_bytes(self.path) != self.content:  # a spreadsheet ignores our lock
            raise OSError(errno.EBUSY, "another program has just changed it")
