"""The files that the bench offers for download."""

import base64
from collections.abc import Iterator

import numpy as np
import pandas as pd

from radseek.bench.cards import Json
from radseek.bench.session import Session
from radseek.collection.collection import Collection
from radseek.collection.labels.columns import find_column, normalize_column_names
from radseek.errors import InputError
from radseek.search.annotation import format_confidences
from radseek.search.captions import SearchCaptions, format_count
from radseek.search.index import Index
from radseek.search.results import Results
from radseek.search.sheets import Tile, limit_tiles, render_sheet_page
from radseek.support.files import encode_csv

_RELEVANCE_TEXTS = {True: "relevant", False: "not relevant", None: ""}


def export_labels(session: Session) -> Json:
    """Return every image's label as CSV. It is refused while guesses could replace decisions."""
    workspace = session.workspace
    missing_images = {edit.image for edit in workspace.decisions.find_overwritten_edits()}
    if missing_images or session.pending_decisions:
        count = format_count(len(missing_images) + len(session.pending_decisions), "decision")
        raise InputError(f"Not exported: the table lacks {count}. Answer the warning first.")
    index = workspace.get_archive_for_task(session.step.method, by_keyword=True).index
    table = _add_user_columns(_build_label_table(workspace.collection, index), workspace.collection)
    return _encode_file("radseek-labels.csv", encode_csv(table))


def _build_label_table(collection: Collection, index: Index) -> pd.DataFrame:
    """Return each image's label and its source, with predictions for unlabelled images.

    `probability` is that of the label, from a model that never saw it.
    """
    columns = index.output_columns
    table = collection.table[["image", "label", "label_source", "irma_code"]].copy()
    if len(rows := np.flatnonzero((table["label"] == "") & index.has_prediction)):
        best_columns, _ = columns.select_best(index.held_out_proba[rows])
        table.loc[rows, "label"] = columns.labels[best_columns].tolist()
        table.loc[rows, "label_source"] = "guess"
    probability = np.full(len(table), np.nan)
    if len(set(columns.labels)) > 1:
        is_own_label = table["label"].to_numpy(str)[:, None] == columns.labels
        own_probability = (index.held_out_proba * is_own_label).sum(axis=1)
        probability = np.where(table["label"] == "", np.nan, own_probability)
    table.insert(3, "probability", probability.round(3))
    return table.join(collection.table[["tags", "not_tags", "checked"]])


def _add_user_columns(table: pd.DataFrame, collection: Collection) -> pd.DataFrame:
    """Append every column of the user's table. The result loads with or without its options."""
    metadata = collection.get_metadata()
    roles = normalize_column_names(metadata, collection.table_options)
    current_cells = {"label": table["label"], "labelsource": table["label_source"]}
    columns = {}
    for (header, cells), role in zip(metadata.items(), roles, strict=True):
        if role == "image":
            cells = cells.mask(cells == "", table["image"]).str.removeprefix("./")
        cells = current_cells.get(role, cells)
        if not (own_header := find_column(header, table)):
            columns[header] = cells
        elif own_header in ("image", "label", "probability") and cells.ne(table[own_header]).any():
            columns[f"{header} (original)"] = cells
    for name in ("split", "view"):
        if not find_column(name, columns) and collection.table[name].ne("").any():
            columns[name] = collection.table[name]
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)


def export_results_table(session: Session) -> Json:
    """Return the results as CSV, followed by the judged images that are no longer among them."""
    search, results, workspace = session.get_search(), _get_results(session), session.workspace
    assert isinstance(results.captions, SearchCaptions) and results.ranking is not None
    listed_images = set(results["image"])
    unlisted_images = [image for image in search.feedback if image not in listed_images]
    unlisted = pd.DataFrame({"query": results.ranking.query, "image": unlisted_images})
    table = pd.concat([results.astype({"rank": "Int64"}), unlisted], ignore_index=True)
    rows = list(map(workspace.decisions.get_row, table["image"]))
    current = workspace.collection.take(rows).table
    table = table.assign(
        label=current["label"],
        label_source=current["label_source"],
        keywords=[format_confidences(results.captions.get_confidences(row)) for row in rows],
        method=search.method,
        marked=[_RELEVANCE_TEXTS[search.feedback.get(image)] for image in table["image"]],
    )
    return _encode_file("radseek-results.csv", encode_csv(table))


def export_results_sheet(session: Session) -> Json:
    """Return the results as a contact sheet in HTML, with their feedback."""
    feedback, results = session.get_search().feedback, _get_results(session)

    def iter_tiles() -> Iterator[Tile]:
        images = iter(results["image"])
        for tile in results.iter_tiles():
            text = "" if tile.is_query else _RELEVANCE_TEXTS[feedback.get(next(images))]
            yield tile._replace(lines=[*tile.lines, text and f"marked {text}"])

    page = render_sheet_page(*limit_tiles(iter_tiles(), results.note), results.title)
    return _encode_file("radseek-results.html", page)


def _get_results(session: Session) -> Results:
    results = session.get_search().results
    assert results is not None  # `Session.refresh` has loaded them
    return results


def _encode_file(name: str, content: bytes) -> Json:
    return {"name": name, "content": base64.b64encode(content).decode()}
