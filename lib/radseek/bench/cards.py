"""The view model of the images in a list: thumbnail, caption and state."""

from functools import lru_cache
from typing import Any

from radseek.bench.session import Session
from radseek.bench.step import Step
from radseek.collection.decisions import DECISION_COLUMNS
from radseek.collection.images import load_pixels
from radseek.errors import InputError
from radseek.search.captions import SearchCaptions, format_label_caption
from radseek.search.sheets import Tile, shorten_names
from radseek.search.template_matching import Box

THUMBNAIL_SIDE = 240  # pixels

Json = dict[str, Any]


def build_cards(session: Session, rows: list[int]) -> list[Json]:
    """Return one card for each of the collection's `rows`."""
    step, collection = session.step, session.workspace.collection
    records = collection.table.iloc[rows].to_dict("records")
    names = [record["image"] for record in records]
    short_names = shorten_names(names, collection.table["image"].tolist())
    undecided_rows = step.find_undecided_rows(collection)
    unsaved = {name for decision in session.pending_decisions.values() for name in decision.images}
    cards = []
    for row, record, short_name in zip(rows, records, short_names, strict=True):
        state = _get_state(step, row, row in undecided_rows, record["image"] in unsaved)
        card = {
            "image": record["image"],
            "title": format_label_caption(record["label"], record["label_source"]),
            "lines": [short_name],
            "cells": {column: record[column] for column in DECISION_COLUMNS},
            "state": state,
            "suggested_label": "",
            "is_relevant": step.search.feedback.get(record["image"]) if step.search else None,
        }
        if state in ("undecided", "skipped"):
            _add_suggestion(card, step, row)
        box = _add_result_details(card, step, row)
        try:
            card["thumbnail"] = _render_thumbnail(
                record["path"], record["digest"], record["colour_digest"], box
            )
        except InputError as error:  # The file has moved, but the list must stay complete.
            card |= {"thumbnail": "", "error": str(error)}
        cards.append(card)
    return cards


def _get_state(step: Step, row: int, is_undecided: bool, is_unsaved: bool) -> str:
    """Return "unsaved", "saved", "skipped", "undecided", or "" if no decision is needed."""
    if is_unsaved:
        return "unsaved"
    if row in step.decided_rows:
        return "saved"
    if not is_undecided:
        return ""
    return "skipped" if row in step.skipped_rows else "undecided"


def _add_suggestion(card: Json, step: Step, row: int) -> None:
    """Set the label that Enter accepts: the prediction, or else an unconfirmed label."""
    label, prediction = card["cells"]["label"], step.predictions.get(row)
    if prediction is None:
        card["suggested_label"] = "" if step.tab == "doubts" else label
        return
    card["suggested_label"] = prediction.label
    if label:
        card["lines"].insert(0, f"looks like {prediction.label} ({prediction.probability:.2f})")
    else:
        card["title"] = f"{prediction.label}? ({prediction.probability:.2f})"


def _add_result_details(card: Json, step: Step, row: int) -> Box | None:
    """Add the rank, warning and score of a visible search result, and return its matched box."""
    if step.results is None or not isinstance(captions := step.results.captions, SearchCaptions):
        return None
    hits = captions.queries[0]
    if row not in hits.rows:
        return None
    index = hits.rows.tolist().index(row)
    if row in step.visible_rows:
        label = card["title"] if card["cells"]["label"] else captions.format_label(row)
        transforms = step.results["undone" if hits.example is None else "image_undone"].iat[index]
        card["title"] = f"{index + 1}. {label}"
        card["lines"] += filter(None, [*captions.format_details(hits, index), transforms])
    return hits.boxes[index]


@lru_cache(500)
def _render_thumbnail(path: str, digest: str, colour_digest: str, box: Box | None) -> str:
    pixels = load_pixels(path, colour_digest or digest, in_colour=bool(colour_digest))
    return Tile(pixels, "", box=box).to_data_url(THUMBNAIL_SIDE)
