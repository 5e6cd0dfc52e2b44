"""Read the cells of an .xlsx workbook as text."""

import re
import warnings
import zipfile
from datetime import datetime, time
from pathlib import Path
from typing import Any

lazy import openpyxl

from radseek.errors import InputError

MAX_UNPACKED_BYTES = 200_000_000


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet. A merged cell's value fills its whole range."""
    workbook = _load_workbook(path, data_only=False)
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    # The stored cells are read directly, since one formatted cell can make a sheet a million rows.
    cells = {
        sheet.title: [c for c in sheet._cells.values() if c.value is not None] for sheet in sheets
    }
    has_formulas = any(cell.data_type == "f" for group in cells.values() for cell in group)
    results = _load_workbook(path, data_only=True) if has_formulas else workbook

    rows_by_sheet = {}
    for sheet in sheets:
        texts = {}
        for cell in cells[sheet.title]:
            result = results[sheet.title][cell.coordinate] if cell.data_type == "f" else cell
            if result.value is None and result.data_type == "n":
                raise InputError(
                    f"{path}, cell {cell.coordinate}: the formula has no stored result; "
                    "open the workbook in a spreadsheet and save it"
                )
            texts[cell.row, cell.column] = _format_value(result.value, cell.number_format)
        for merged in sheet.merged_cells.ranges:
            # Only the first column is filled, so that a merged title is not taken for a header.
            if text := texts.get((merged.min_row, merged.min_col)):
                texts |= {
                    (row, merged.min_col): text for row in range(merged.min_row, merged.max_row + 1)
                }
        rows: list[list[str]] = [[] for _ in range(max((row for row, _ in texts), default=0))]
        for (row, column), text in sorted(texts.items()):
            rows[row - 1] += [*[""] * (column - 1 - len(rows[row - 1])), text]
        rows_by_sheet[sheet.title] = rows
    return rows_by_sheet


def _load_workbook(path: Path, data_only: bool) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_size = sum(member.file_size for member in archive.infolist())
        if unpacked_size <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions
                return openpyxl.load_workbook(path, data_only=data_only)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{path}: not an .xlsx workbook, or damaged or protected by a password; save it again"
        ) from error
    raise InputError(
        f"{path}: must unpack to at most {MAX_UNPACKED_BYTES // 10**6} MB, "
        f"got {unpacked_size // 10**6} MB; save it as CSV UTF-8"
    )


def _format_value(value: object, number_format: str) -> str:
    """Return a cell's text. The number 7 in the format 000 is "007", as it is displayed."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and value == int(value):
        width = len(number_format) if re.fullmatch("0+", number_format) else 1
        return f"{int(value):0{width}}"
    return "" if value is None else str(value)
