"""A session as the page shows it: text, images and numbers, ready to be sent as JSON."""

from collections import Counter, defaultdict

import numpy as np

from radseek.bench.cards import Json, build_cards
from radseek.bench.session import Session
from radseek.bench.status_text import describe_edits, format_status, format_title
from radseek.bench.step import Search
from radseek.collection.labels.columns import normalize_header
from radseek.errors import InputError
from radseek.search.sheets import Tile, read_tile_pixels

EXAMPLE_SIDE = 400  # pixels
MAX_FEEDBACK_CARDS = 48
MAX_FILTER_VALUES = 1000
#: The columns of `Collection.table` that the filter offers, beside those of the user's table.
FILTER_COLUMNS = ("label", "label_source", "split", "view", "header", "irma_code")


def build_view(session: Session) -> Json:
    """Return everything that the page draws."""
    step, workspace = session.step, session.workspace
    search, collection, label_counts = step.search, workspace.collection, workspace.count_labels()
    person_count = int((collection.table["label_source"] == "person").sum())
    feedback_rows = map(workspace.decisions.get_row, reversed(search.feedback if search else {}))
    earlier_rows = [row for row in feedback_rows if row not in step.visible_rows][
        :MAX_FEEDBACK_CARDS
    ]
    cards = build_cards(session, [*step.visible_rows, *earlier_rows])
    return {
        "tab": step.tab,
        "title": format_title(step, collection),
        "status": format_status(step),
        "progress_text": (
            f"{label_counts.total():,} of {len(collection):,} labelled, {person_count:,} by hand"
        ),
        "labelled_fraction": label_counts.total() / len(collection),
        "table_path": str(workspace.decisions.path),
        "overwritten": _list_overwritten_decisions(session),
        "unsaved_count": len(session.pending_decisions),
        "labels": [label for label, _ in label_counts.most_common()],
        "keywords": step.keywords,
        "keyword": search.keyword if search and search.example is None else "",
        "browse_text": step.browse_text,
        "where": step.where,
        "methods": workspace.list_methods(),
        "method": step.method,
        "page": step.page,
        "page_size": step.page_size,
        "is_searching": search is not None,
        "cards": cards[: len(step.visible_rows)],
        "feedback_cards": cards[len(step.visible_rows) :],
        "example": search and _build_example(search),
        "map": _build_map(session, sorted(label_counts)) if step.tab == "map" else None,
        "enabled": {
            "undo": len(session.steps) > 1 or bool(session.pending_decisions),
            "rename": bool(label_counts),
            "previous": step.page > 0,
            "next": step.has_next_page,
            "refine": search is not None and search.feedback != search.applied_feedback,
            "saveTag": search is not None and any(search.feedback.values()),
        },
    }


def list_filter_options(session: Session, column: str | None = None) -> Json:
    """Return the columns to filter by, and the commonest values of `column` or of the first."""
    collection = session.workspace.collection
    names = {normalize_header(name): name for name in [*FILTER_COLUMNS, *collection.get_metadata()]}
    columns = [name for name in names.values() if (collection.get_values(name) != "").any()]
    column = column if column and column in columns else next(iter(columns), "label")
    counts = Counter(filter(None, collection.get_values(column).tolist()))
    values = [value for value, _ in counts.most_common(MAX_FILTER_VALUES)]
    return {"columns": columns, "column": column, "values": sorted(values)}


def _build_example(search: Search) -> Json | None:
    if search.example is None or search.results is None:
        return None
    ranking = search.results.ranking
    assert ranking is not None
    lines = [
        ranking.reason and f"⚠ Unsure: {ranking.reason}.",
        ranking.applied_transforms and f"Corrected before searching: {ranking.applied_transforms}.",
        *search.annotation_lines,
    ]
    try:
        thumbnail = Tile(read_tile_pixels(search.example, 0), "query").to_data_url(EXAMPLE_SIDE)
    except InputError as error:
        thumbnail, lines = "", [str(error)]
    return {
        "thumbnail": thumbnail,
        "box": search.box,
        "lines": list(filter(None, lines)),
        "keyword": search.keyword or "",
        "exclude_same_patient": search.exclude_same_patient,
    }


def _build_map(session: Session, labels: list[str]) -> Json:
    workspace, label_indices = session.workspace, {label: i for i, label in enumerate(labels)}
    x, y = np.round(workspace.map_points, 3).T.tolist()
    image_labels = workspace.collection.table["label"].tolist()
    return {
        "x": x,
        "y": y,
        "labels": labels,
        "colour_indices": list(map(workspace.assign_colour_index, labels)),
        "label_indices": [label_indices.get(label, -1) for label in image_labels],
        "visible_rows": session.step.visible_rows,
    }


def _list_overwritten_decisions(session: Session) -> list[Json]:
    edits_by_image = defaultdict(list)
    for edit in session.workspace.decisions.find_overwritten_edits():
        edits_by_image[edit.image].append(edit)
    return [
        {"image": image, "description": describe_edits(edits)}
        for image, edits in edits_by_image.items()
    ]
