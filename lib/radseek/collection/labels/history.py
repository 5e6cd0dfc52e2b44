"""The history beside a label table: one row for every cell that a decision changed.

Comparing it with the table reveals decisions that a spreadsheet has overwritten.
"""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from radseek.collection.labels.csv_reader import parse_cell
from radseek.collection.labels.editable_table import EditableTable, read_table_bytes, write_synced
from radseek.support.files import escape_formula

HISTORY_COLUMNS = ("time", "image", "column", "before", "after")
TAG_COLUMNS = ("tags", "not_tags")
# Text that a spreadsheet reads as a number, a date or a time and may rewrite, such as 007 or 1/2.
# It leaves a plain integer as it is.
_CONVERTIBLE_TEXT = re.compile(
    r"(?!(0|[1-9]\d{0,10})$)(?=.*\d)([\d\W]|e|[ap]m|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)+",
    re.IGNORECASE,
)


class Edit(NamedTuple):
    """A change to one cell of the table."""

    image: str
    column: str
    before: str
    after: str

    def invert(self) -> Self:
        """Return the edit that reverts this one."""
        return self._replace(before=self.after, after=self.before)


@contextmanager
def record_edits(path: Path, edits: Sequence[Edit]) -> Iterator[None]:
    """Append `edits` to the history at `path`, and remove them again if the body raises.

    The history is written first, so that a kill before the table is saved loses no decision. It is
    replaced atomically, so that it never ends in part of a row.
    """
    previous_content = read_table_bytes(path)
    time, rows = datetime.now(UTC).isoformat(timespec="seconds"), io.StringIO()
    for edit in edits:
        rows.write("\n")  # before each row: the format has no final line break
        csv.writer(rows, lineterminator="").writerow([time, *map(escape_formula, edit)])
    header = ",".join(HISTORY_COLUMNS).encode("utf-8-sig")
    write_synced((previous_content or header) + rows.getvalue().encode(), path)
    try:
        yield
    except Exception:
        os.truncate(path, len(previous_content))
        raise


def read_cell_values(path: Path) -> dict[tuple[str, str], list[str]]:
    """Return, by image and column, every value that the history has for that cell, latest last."""
    values: dict[tuple[str, str], list[str]] = defaultdict(list)
    lines = read_table_bytes(path).decode("utf-8-sig", "replace").splitlines()
    for row in csv.reader(lines[1:]):
        if len(row) == len(HISTORY_COLUMNS):
            image, column, before, after = map(parse_cell, row[1:])
            values[image, column] += [before, after]
    return values


def find_overwritten_edits(path: Path, table: EditableTable, images: Container[str]) -> list[Edit]:
    """Return the edits that would restore the lost decisions about `images`.

    An image's label columns are one decision, and its tag columns another. A decision is lost if
    one of its cells has reverted to an earlier value, or was converted by a spreadsheet. If its
    cells hold only new values, someone has corrected it on purpose.
    """
    edits_by_decision, lost_decisions = defaultdict(list), {}
    for (image, column), values in read_cell_values(path).items():
        current, decided = table.get_cell(image, column), values[-1]
        if image in images and current != decided:
            decision = image, column in TAG_COLUMNS
            edits_by_decision[decision].append(Edit(image, column, current, decided))
            is_converted = column != "irma_code" and _CONVERTIBLE_TEXT.fullmatch(decided)
            if current in values or is_converted:
                lost_decisions[decision] = edits_by_decision[decision]
    return [edit for edits in lost_decisions.values() for edit in edits]
