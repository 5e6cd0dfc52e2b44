"""Decide which of a table's columns holds the image, the label and the patient."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from radseek.errors import InputError

#: Normalised headers that stand for each of radseek's columns. The first one present is used.
USUAL_NAMES = {
    "image": (
        *("image", "filename", "imagefile", "imagefilename", "imagepath", "filepath", "path"),
        *("file", "imagename", "imageid", "imageindex", "img", "imgid", "dicomid"),
        "sopinstanceuid",
    ),
    "label": ("label", "class"),
    "patient": ("patient", "patientid", "subjectid", "participantid", "mrn"),
}
_MAX_LISTED_COLUMNS = 30


class LabelColumn(NamedTuple):
    """A label's name. With `one_hot_columns`, the label is the name of the one that is set."""

    name: str
    one_hot_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableOptions:
    """How to read label tables. `open_collection` documents the fields."""

    image_column: str | None = None
    label_column: str | Sequence[str] | None = None
    patient_column: str | None = None
    allow_missing_images: bool = False

    def parse_label_columns(self, headers: Iterable[str] = ()) -> list[LabelColumn]:
        """Return the requested label columns. `NAME=A,B,C` joins one-hot columns under NAME.

        A request that is one of `headers` names that column, even if it contains a comma.
        """
        requests = self.label_column or ()
        normalized_headers = set(map(normalize_header, headers))
        columns: dict[str, LabelColumn] = {}
        for request in [requests] if isinstance(requests, str) else requests:
            column = LabelColumn(request)
            if "," in request and normalize_header(request) not in normalized_headers:
                name, _, members = request.rpartition("=")
                column = LabelColumn(
                    name.strip() or "label", tuple(map(str.strip, members.split(",")))
                )
            if columns.setdefault(normalize_header(column.name), column) != column:
                raise InputError(
                    f"Each label_column must have its own name, got {column.name!r} twice. "
                    "Name a set of one-hot columns as NAME=A,B,C."
                )
        return list(columns.values())


def normalize_header(header: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", header.casefold()) or header.strip()


def normalize_column_names(
    headers: Iterable[str], options: TableOptions | None = None
) -> list[str]:
    """Return the normalised headers, with the selected ones renamed to image, label and patient.

    A column that `options` names is preferred to the `USUAL_NAMES`. A label column called NAME
    may have its own `NAME_source`, which is renamed in the same way.
    """
    headers, options = list(headers), options or TableOptions()
    original_names = list(map(normalize_header, headers))
    label = next((column.name for column in options.parse_label_columns(headers)), "")
    requests = {
        "image": options.image_column,
        "label": label,
        "patient": options.patient_column,
        "labelsource": label and f"{label}source",
    }
    names = original_names.copy()
    for role, request in requests.items():
        candidates = [normalize_header(request)] if request else []
        candidates += USUAL_NAMES.get(role, ())
        if selected := next((name for name in candidates if name in original_names), None):
            # A column with the role's own name gives way if another one is selected.
            names = [
                role if original == selected else "" if name == role else name
                for original, name in zip(original_names, names, strict=True)
            ]
    return names


def find_column(name: str, headers: Iterable[str]) -> str | None:
    """Return the header that is `name`, or else one that differs only in case or punctuation."""
    headers = list(headers)
    matches = [header for header in headers if normalize_header(header) == normalize_header(name)]
    return name if name in headers else next(iter(matches), None)


def format_columns(headers: Iterable[str]) -> str:
    """Return the headers as a list for an error message."""
    quoted = [repr(header[:40]) for header in headers if header]
    return ", ".join(quoted[:_MAX_LISTED_COLUMNS]) + ", ..." * (len(quoted) > _MAX_LISTED_COLUMNS)
