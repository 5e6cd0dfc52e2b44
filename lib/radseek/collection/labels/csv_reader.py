"""Read a table as people and spreadsheets save it: find its header, then yield its rows."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from radseek.collection.labels.columns import (
    TableOptions,
    format_columns,
    normalize_column_names,
    normalize_header,
)
from radseek.collection.labels.workbook import read_sheets
from radseek.errors import InputError

MAX_TABLE_BYTES = 200_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".numbers")
_MAX_LINE_LENGTH = 1_000_000
_MAX_TITLE_ROWS = 50
# radseek writes an apostrophe before text that a spreadsheet would run as a formula.
_ESCAPED_PREFIXES = tuple(f"'{start}" for start in "=+-@\t\r\n")


class MissingHeaderError(InputError):
    """A table has no column of image names."""


class Header(NamedTuple):
    """A table's header. `columns` are from `normalize_column_names`, and `names` are the user's."""

    row: int  # counted from 1
    delimiter: str
    columns: list[str]
    names: Sequence[str] = ()


#: Each row's number, counted from 1, and its cells.
type Rows = Iterator[tuple[int, list[str]]]


def read_table(
    path: Path, expected_columns: Sequence[str] = (), options: TableOptions | None = None
) -> tuple[Header, Rows]:
    """Return the header of a CSV file or workbook, and its non-empty rows, one cell per column.

    The header is the first row that has an image column and one of `expected_columns`, or else
    the first row that has an image column.
    """
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise InputError(f'{path}: must be CSV or .xlsx; save it as .xlsx or as "CSV UTF-8"')
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        header, rows = _read_workbook(path, expected_columns, options)
    else:
        header = read_header(path, expected_columns, options)
        rows = _iter_csv_rows(path, header)
    return header, _clean_rows(path, header, rows)


def read_header(
    path: Path, expected_columns: Sequence[str] = (), options: TableOptions | None = None
) -> Header:
    """Return a CSV file's header, as `read_table` finds it."""
    candidates = (
        (
            number,
            delimiter,
            next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []),
        )
        for number, line in enumerate(islice(_iter_lines(path), _MAX_TITLE_ROWS), 1)
        for delimiter in ",;\t|"
    )
    return _select_header(path, candidates, expected_columns, options)


def _select_header(
    path: Path,
    candidates: Iterable[tuple[int, str, list[str]]],
    expected_columns: Sequence[str],
    options: TableOptions | None,
) -> Header:
    """Choose among the ways to split a table's first rows: a row number, a delimiter and cells."""
    expected_names, headers = set(map(normalize_header, expected_columns)), []
    for number, delimiter, cells in candidates:
        names = list(map(parse_cell, cells))
        header = Header(number, delimiter, normalize_column_names(names, options), names)
        if "image" in header.columns and expected_names.intersection(header.columns):
            return header
        headers.append(header)
    widest = max(
        headers,
        key=lambda header: ("image" in header.columns, sum(map(bool, header.names))),
        default=None,
    )
    if widest is None or not any(widest.names):
        raise MissingHeaderError(f"{path}: no header, as it is empty; expected image and label")
    if "image" not in widest.columns:
        expected = (
            repr(options.image_column) if options and options.image_column else "of image names"
        )
        raise MissingHeaderError(
            f"{path}: expected a column {expected}, but row {widest.row} has only "
            f"{format_columns(widest.names)}. Choose one with --image-column, or, if the table has "
            "no header, add one that names the columns image and label."
        )
    return widest


def _read_workbook(
    path: Path, expected_columns: Sequence[str], options: TableOptions | None
) -> tuple[Header, Rows]:
    """Return the header and rows of the only sheet that has an image column."""
    tables, errors = {}, []
    for name, rows in read_sheets(path).items():
        candidates = ((number, ",", row) for number, row in enumerate(rows[:_MAX_TITLE_ROWS], 1))
        try:
            tables[name] = _select_header(path, candidates, expected_columns, options), rows
        except MissingHeaderError as error:
            errors.append((len(rows), error))
    if not tables:
        raise max(errors, key=lambda pair: pair[0])[1]
    if len(tables) > 1:
        raise InputError(
            f"{path}: expected one sheet of images, got {format_columns(tables)}; "
            "join them, or hide all but one"
        )
    [(header, rows)] = tables.values()
    # A cell to the right of the header is a note, as no delimiter can have shifted it there.
    return header, enumerate(
        (row[: len(header.names)] for row in rows[header.row :]), header.row + 1
    )


def _iter_lines(path: Path) -> Iterator[str]:
    try:
        if (size := path.stat().st_size) > MAX_TABLE_BYTES:
            raise InputError(
                f"{path}: must be at most {MAX_TABLE_BYTES // 10**6} MB, got {size // 10**6} MB; "
                "drop unused columns"
            )
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(_MAX_LINE_LENGTH):
                if len(line) == _MAX_LINE_LENGTH:
                    raise InputError(f"{path}: a row of over a million characters; shorten it")
                yield line
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from None
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}); check it") from error


def _iter_csv_rows(path: Path, header: Header) -> Rows:
    # Two blank lines end the file with an empty row, unless an unclosed quote includes them.
    lines = chain(islice(_iter_lines(path), header.row, None), ["\n", "\n"])
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    number, row = header.row + 1, None
    try:
        row = next(reader)
        for next_row in reader:
            yield number, row
            number, row = number + 1, next_row
    except csv.Error:  # a cell exceeds the module's size limit
        number, row = (number if row is None else number + 1), [""]
    if row:
        raise InputError(f"{path}, row {number}: a quote is never closed; close it")


def _clean_rows(path: Path, header: Header, rows: Rows) -> Rows:
    """Pad and strip the rows, and drop empty ones and repeats of the header."""
    width, image_index = len(header.names), header.columns.index("image")
    normalized_names = list(map(normalize_header, header.names))
    image_header = header.names[image_index].lower()
    for number, row in rows:
        if "".join(row[width:]).strip():
            raise InputError(
                f"{path}, row {number}: more cells than the header has; "
                f"put quotes round any text with {header.delimiter!r} in it"
            )
        cells = [*map(parse_cell, row[:width]), *[""] * (width - len(row))]
        # Tables that were concatenated repeat their header.
        may_be_header = cells[image_index].lower().lstrip("\ufeff") == image_header
        if any(cells) and not (
            may_be_header and list(map(normalize_header, cells)) == normalized_names
        ):
            yield number, cells


def parse_cell(cell: str) -> str:
    """Return a cell without its padding, or the apostrophe that escapes a formula."""
    return (cell[1:] if cell.startswith(_ESCAPED_PREFIXES) else cell).strip()


def find_column_indices(path: Path, header: Header, names: Iterable[str]) -> list[int | None]:
    """Return the index of each of radseek's column `names` in the header, or None if absent."""
    names = list(map(normalize_header, names))
    if repeated := [name for name in names if header.columns.count(name) > 1]:
        raise InputError(
            f"{path}, row {header.row}: two columns are called {repeated[0]}; rename one"
        )
    return [header.columns.index(name) if name in header.columns else None for name in names]


def read_rows(path: Path, columns: Sequence[str]) -> Rows:
    """Yield each row's number and cells: the image's name, then `columns` ("" if absent)."""
    header, rows = read_table(path, columns)
    indices = find_column_indices(path, header, ["image", *columns])
    for number, cells in rows:
        yield number, ["" if index is None else cells[index] for index in indices]
