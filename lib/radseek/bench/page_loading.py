"""Which images each tab lists. Each loader fills a step up to the end of its visible page."""

from dataclasses import replace

import numpy as np
import pandas as pd

from radseek.bench.step import Feedback, PredictedLabel, Step
from radseek.bench.uploads import Upload
from radseek.bench.workspace import Workspace
from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.search.archive import Archive
from radseek.search.results import Results
from radseek.support.text import normalize_text

#: A less probable label is not offered, since a single key would save it as a person's label.
MIN_PROBABILITY = 0.25


def load_page(step: Step, workspace: Workspace) -> Step:
    """Return `step` with the rows, results and predictions that its visible page needs."""
    if step.tab == "search":
        if not step.keywords:
            archive = workspace.get_archive_for_task(step.method, by_keyword=True)
            step = replace(step, keywords=tuple(archive.keywords))
        if step.search is None:
            return _load_browsed_images(step, workspace.collection)
        return _load_search_results(step, workspace)
    archive = workspace.get_archive_for_task(step.method, by_keyword=True)
    if step.tab == "doubts":
        return _load_label_issues(step, archive)
    if step.tab == "label":
        return _add_predictions(_load_suggestions(step, archive), archive)
    return _add_predictions(replace(step, has_next_page=len(step.rows) > step.page_end), archive)


def _load_browsed_images(step: Step, collection: Collection) -> Step:
    """List the images whose name or label contains `browse_text`, or else all, shuffled."""
    if query := normalize_text(step.browse_text):
        texts = collection.table["image"] + " " + collection.table["label"]
        rows = np.flatnonzero([query in normalize_text(text) for text in texts])
        if not len(rows):
            raise InputError(
                f"No file name or label contains {step.browse_text!r}: try fewer letters."
            )
    else:
        rows = np.random.default_rng(0).permutation(len(collection))
    if step.where:
        rows = rows[collection.match_rows(step.where)[rows]]
    return replace(step, rows=tuple(rows.tolist()), has_next_page=len(rows) > step.page_end)


def _load_search_results(step: Step, workspace: Workspace) -> Step:
    """List the results that were not judged in an earlier round, best first."""
    search = step.search
    assert search is not None
    if isinstance(search.example, Upload) and not search.annotation_lines:
        annotator = workspace.get_archive_for_task(step.method, by_keyword=True)
        search = replace(search, annotation_lines=_annotate_upload(search.example, annotator))
    archive = search.archive or workspace.get_archive_for_task(
        step.method, by_keyword=search.keyword is not None, by_example=search.example is not None
    )
    top, previous_results = step.page_end + len(search.applied_feedback), search.previous_results
    if previous_results is None:
        rounds = search.rounds
        results = archive.search(
            search.example,
            keyword=search.keyword,
            top=top,
            box=search.box,
            where=step.where or None,
            exclude_same_patient=search.exclude_same_patient,
        )
    else:
        results, rounds = previous_results, search.rounds[-1:]
    for feedback in rounds:
        previous_results, results = results, _refine_results(archive, results, feedback, top)
    return replace(
        step,
        search=replace(search, results=results, previous_results=previous_results, archive=archive),
        rows=_get_rows(archive, results[~results["image"].isin(search.applied_feedback)]),
        has_next_page=len(results) == top < len(archive.collection),
    )


def _refine_results(archive: Archive, results: Results, feedback: Feedback, top: int) -> Results:
    results.top = top  # the number of results that `refine` returns
    relevant = [image for image, is_relevant in feedback.items() if is_relevant]
    return archive.refine(results, relevant, feedback.keys() - relevant)


def _annotate_upload(upload: Upload, archive: Archive) -> tuple[str, ...]:
    """Return the predicted label, code and keywords of `upload`, as lines of text."""
    try:
        annotation = archive.annotate(upload).iloc[0]
    except InputError as error:  # there are no labels to learn from
        return (str(error),)
    verb = "’s best guess is" if annotation.unsure else " says:"
    return (
        f"{archive.method}{verb} {annotation.label} (probability {annotation.probability:.2f}).",
        f"IRMA code: {annotation.cautious_code}" if annotation.cautious_code else "",
        f"Keywords: {annotation.keywords}",
    )


def _load_suggestions(step: Step, archive: Archive) -> Step:
    """List the images that active learning selects, except those already listed or skipped."""
    excluded_count = len(step.skipped_rows.union(step.rows) - step.decided_rows)
    top = max(step.page_end - len(step.rows), 0) + excluded_count + 1
    return _extend_rows(step, _get_rows(archive, archive.suggest(top)))


def _load_label_issues(step: Step, archive: Archive) -> Step:
    """List the doubtful labels, the likeliest error first."""
    if archive.collection.table["label"].replace("", None).nunique() < 2:
        return step
    issues = archive.doubtful_labels()
    rows = _get_rows(archive, issues)
    suggestions = map(PredictedLabel, issues["suggested"], issues["probability"], strict=True)
    predictions = step.predictions | dict(zip(rows, suggestions, strict=True))
    return replace(_extend_rows(step, rows), predictions=predictions)


def _extend_rows(step: Step, candidates: tuple[int, ...]) -> Step:
    """Append new candidates. Earlier pages stay as they were, so the user can return to them."""
    excluded = step.skipped_rows.union(step.rows)
    rows = (*step.rows, *(row for row in candidates if row not in excluded))
    row_count = max(step.page_end, len(step.rows))
    return replace(step, rows=rows[:row_count], has_next_page=len(rows) > step.page_end)


def _add_predictions(step: Step, archive: Archive) -> Step:
    """Add the held-out prediction of each visible image, if it reaches `MIN_PROBABILITY`."""
    index = archive.index
    rows = [row for row in step.visible_rows if index.has_prediction[row]]
    if not rows:
        return step
    columns, probabilities = index.output_columns.select_best(index.held_out_proba[rows])
    labels = index.output_columns.labels[columns].tolist()
    predictions = {
        row: PredictedLabel(label, probability)
        for row, label, probability in zip(rows, labels, probabilities.tolist(), strict=True)
        if probability >= MIN_PROBABILITY
    }
    return replace(step, predictions=step.predictions | predictions)


def _get_rows(archive: Archive, table: pd.DataFrame) -> tuple[int, ...]:
    """Return the collection's row for each name in the `image` column of `table`."""
    names = pd.Index(archive.collection.table["image"])
    return tuple(names.get_indexer(table["image"]).tolist())
