"""`radseek audit`: an HTML report, its tables, and a proposed labels.csv."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
lazy import jinja2

from radseek.collection.collection import Collection
from radseek.curation import audit
from radseek.curation.label_proposal import propose_labels
from radseek.curation.output_directory import check_output_directory, write_output_directory
from radseek.curation.proposed_table import build_label_table
from radseek.search.archive import Archive
from radseek.search.sheets import Tile, read_tile_pixels, shorten_names
from radseek.support.files import encode_csv
from radseek.support.outputs import expand_path

MAX_DISPLAYED_ISSUES = 48  # in each section of the page; its CSV file has them all
IMAGE_SIDE = 512  # pixels; the page scales each image down until it is enlarged
_RECORD_NAME = ".audit"


class Section(NamedTuple):
    """One type of issue. `format_caption` returns a title and a subtitle for a row of its table."""

    title: str
    explanation: str
    format_caption: Callable[[Any], tuple[str, str]] | None  # None if there is no image to show


def _format_prediction(row: Any) -> str:
    return f"looks like {row.suggested} ({row.probability:.2f})"


SECTIONS = {
    "doubtful_labels": Section(
        "Doubtful labels",
        "A model that never saw the image predicts another class. The likeliest errors come first; "
        "further down are classes that are easily confused, where the label is often right.",
        lambda row: (
            f"{getattr(row, 'label_column', 'labelled')} {row.label}",
            _format_prediction(row),
        ),
    ),
    "headers": Section(
        "Headers that the pixels contradict",
        "The DICOM header names one body part, and the image resembles those of another.",
        lambda row: (f"header {row.header}", _format_prediction(row)),
    ),
    "copies": Section(
        "Near-duplicates",
        "The same radiograph twice, perhaps cropped, rotated or saved again. Keep both on one side "
        "of any split: the proposed labels give them the same patient group.",
        lambda row: (f"match {row.score:.2f}", row.conflict),
    ),
    "strangers": Section(
        "Outliers",
        "Far less like the others than is usual in this archive: a rare view, a failed exposure, "
        "or no radiograph at all.",
        lambda row: (row.label or "no label", f"outlier score {row.strangeness:.1f}"),
    ),
    "turned": Section(
        "Rotated or inverted images",
        "These are oriented differently from the images that they resemble, or show bone dark. "
        "Each caption says what a search does to the image first; the files are not changed.",
        lambda row: (row.undone, ""),
    ),
    "skipped": Section("Skipped files", "These could not be read.", None),
}
FILES = ("audit.html", "labels.csv", *(f"{name}.csv" for name in SECTIONS))


def write_audit(archive: Archive, output_directory: str | Path) -> Path:
    """Write the audit of `archive`, and return the path of audit.html.

    Each label column is audited on its own.
    """
    directory = expand_path(output_directory)
    check_output_directory(directory, FILES, archive.inputs, _RECORD_NAME)
    indexes = {name: audit.group_near_duplicates(index) for name, index in archive.indexes.items()}
    first_index = next(iter(indexes.values()))
    outliers = audit.find_outliers(first_index)
    proposals = {name: propose_labels(index, outliers["image"]) for name, index in indexes.items()}
    tables = {
        "doubtful_labels": _concatenate_by_label_column(
            {name: audit.find_label_issues(index) for name, index in indexes.items()}
        ),
        "headers": audit.find_header_issues(first_index),
        "copies": _add_conflicts(archive.copies(), [index.gallery for index in indexes.values()]),
        "strangers": outliers,
        "turned": audit.find_reoriented_images(first_index),
        "skipped": archive.collection.skipped,
        "labels": build_label_table(archive.collection, proposals),
    }
    files = {f"{name}.csv": encode_csv(table) for name, table in tables.items()}
    files["audit.html"] = _render_page(archive, tables, proposals).encode()
    write_output_directory(directory, files, archive.inputs, _RECORD_NAME)
    return directory / "audit.html"


def _concatenate_by_label_column(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Interleave several tables by rank, and name each row's `label_column`. One is left as is."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    named = pd.concat(table.assign(label_column=name) for name, table in tables.items())
    return named.sort_index(kind="stable", ignore_index=True)


def _add_conflicts(duplicates: pd.DataFrame, galleries: list[Collection]) -> pd.DataFrame:
    """Add a column `conflict` for pairs whose labels or splits differ, and sort those first."""
    table = galleries[0].table
    columns = [*(gallery.table["label"] for gallery in galleries), table["split"]]
    values = pd.concat(columns, axis=1).set_index(table["image"])
    first, second = (values.loc[duplicates[name]].to_numpy() for name in ("image", "copy_of"))
    conflicts = [
        "; ".join(f"{a} against {b}" for a, b in zip(*pair, strict=True) if a and b and a != b)
        for pair in zip(first, second, strict=True)
    ]
    duplicates = duplicates.assign(conflict=conflicts)
    return duplicates.sort_values("conflict", key=lambda column: column == "", kind="stable")


def _render_page(
    archive: Archive, tables: dict[str, pd.DataFrame], proposals: dict[str, pd.DataFrame]
) -> str:
    skip_reasons = _get_skip_reasons(archive)
    sections = [
        section._asdict()
        | {"name": name, "table": tables[name], "skip_reason": skip_reasons.get(name)}
        | {"cards": _build_cards(section, tables[name], archive.collection)}
        for name, section in SECTIONS.items()
    ]
    loader = jinja2.PackageLoader("radseek.curation")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template("audit.html").render(
        collection=archive.collection,
        method=archive.method,
        sections=sections,
        proposal_counts={name: _count_changes(table) for name, table in proposals.items()},
        max_issues=MAX_DISPLAYED_ISSUES,
        image_side=IMAGE_SIDE,
    )


def _get_skip_reasons(archive: Archive) -> dict[str, str]:
    """Return, by section, why a check could not be made. Its empty table is then no evidence."""
    if not archive.can_search_by_keyword:
        return dict.fromkeys(["doubtful_labels", "headers"], "This method does not classify.")
    reasons = {}
    if all(len(set(index.gallery.labels) - {""}) < 2 for index in archive.indexes.values()):
        reasons["doubtful_labels"] = "This needs labels for two classes or more."
    if len(set(audit.get_header_labels(archive.collection)) - {""}) < 2:
        reasons["headers"] = "This needs DICOM headers that name two body parts or more."
    return reasons


def _count_changes(proposal: pd.DataFrame) -> dict[str, int]:
    """Count the labels that a proposal keeps, replaces and adds, and those still missing."""
    is_changed, is_missing = proposal["probability"].notna(), proposal["label"] == ""
    is_replaced = proposal["replaces"] != ""
    return {
        "kept": (~is_changed & ~is_missing).sum(),
        "replaced": is_replaced.sum(),
        "added": (is_changed & ~is_replaced).sum(),
        "missing": is_missing.sum(),
    }


def _build_cards(section: Section, table: pd.DataFrame, collection: Collection) -> list[list[Tile]]:
    """Return the tiles of each displayed issue: its image, and any image that it duplicates."""
    if section.format_caption is None:
        return []
    issues, all_names = table.head(MAX_DISPLAYED_ISSUES), collection.table["image"]
    names_by_issue = issues.filter(["image", "copy_of"]).to_numpy()
    names = names_by_issue.ravel().tolist()
    short_names = dict(zip(names, shorten_names(names, all_names), strict=True))
    row_by_name = {name: row for row, name in enumerate(all_names)}
    cards = []
    for issue, issue_names in zip(issues.itertuples(), names_by_issue, strict=True):
        captions = [section.format_caption(issue), ("is a copy of this", "")]
        tiles = []
        for name, (title, subtitle) in zip(issue_names, captions, strict=False):
            pixels = read_tile_pixels(collection, row_by_name[name])
            tiles.append(Tile(pixels, title, [subtitle, short_names[name]]))
        cards.append(tiles)
    return cards
