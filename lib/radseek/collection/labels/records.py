"""What a table may record about an image, and the rules that make labels consistent."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from radseek.support.text import normalize_text

LABEL_SOURCES = ("folder", "table", "header", "guess", "person")
# Settings are tuned inside the training part, so a validation part belongs to it.
SPLITS = dict.fromkeys(("train", "training", "val", "valid", "validate", "validation"), "train")
SPLITS |= dict.fromkeys(("test", "testing"), "test")


class LabelRecord(NamedTuple):
    """One row of labels.csv, whose columns have these names. "" means unknown."""

    label: str = ""
    irma_code: str = ""
    split: str = ""
    patient: str = ""
    label_source: str = ""
    tags: str = ""
    not_tags: str = ""
    checked: str = ""
    view: str = ""


def resolve_labels(
    labels: Sequence[str], sources: Sequence[str], codes: Sequence[str]
) -> Sequence[str]:
    """Return a table's labels. If it has none but a person's, each IRMA code is a class."""
    rows = list(zip(labels, sources, codes, strict=True))
    if any(label and source != "person" for label, source, _ in rows):
        return labels
    return [label if source == "person" else code for label, source, code in rows]


def clear_stale_codes(
    labels: Sequence[str], codes: Sequence[str], is_corrected: Sequence[bool]
) -> list[str]:
    """Return `codes`, without those that describe the label that an image had before a correction.

    A corrected image's code is stale if uncorrected images have that code only under other labels.
    """
    labels_by_code = defaultdict(set)
    rows = list(zip(labels, codes, is_corrected, strict=True))
    for label, code, corrected in set(rows):
        if code and label not in ("", code) and not corrected:
            labels_by_code[code].add(normalize_text(label))

    def is_stale(label: str, code: str) -> bool:
        return (
            bool(label and labels_by_code[code])
            and normalize_text(label) not in labels_by_code[code]
        )

    return ["" if corrected and is_stale(label, code) else code for label, code, corrected in rows]


def split_tags(cell: str) -> list[str]:
    """Return the keywords in a cell, which separates them with semicolons."""
    return [tag for part in cell.split(";") if (tag := " ".join(part.split()))]


def join_tags(tags: Iterable[str]) -> str:
    """Return the keywords as one cell, without repeats."""
    return "; ".join({normalize_text(tag): tag for tag in tags}.values())


def unify_spellings(labels: Sequence[str]) -> list[str]:
    """Give each class its commonest spelling, or the first one in a tie."""
    spellings: dict[str, str] = {}
    counts = Counter(labels)
    for label, _ in counts.most_common():
        spelling = unicodedata.normalize("NFC", " ".join(label.split()))
        spellings.setdefault(normalize_text(label), spelling)
    replacements = {label: spellings[normalize_text(label)] for label in counts}
    return [replacements[label] for label in labels]
