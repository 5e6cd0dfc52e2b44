"""The checks of an audit, each of which returns a table of issues."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from radseek.collection.collection import Collection
from radseek.collection.labels.records import unify_spellings
from radseek.curation.label_issues import compute_label_issue_scores
from radseek.curation.outliers import (
    OUTLIER_THRESHOLD,
    compute_neighbour_similarity,
    compute_outlier_scores,
    compute_roughness,
)
from radseek.preprocessing.geometric_transform import GeometricTransform
from radseek.preprocessing.normalizer import get_transform, is_reoriented
from radseek.search.index import Index, get_hold_out_groups
lazy from radseek.collection.duplicates import extract_thumbnails, merge_duplicate_groups


def replace_columns(gallery: Collection, **columns: ArrayLike) -> Collection:
    """Return the same images with these columns of the table replaced."""
    return replace(gallery, table=gallery.table.assign(**columns))


def group_near_duplicates(index: Index) -> Index:
    """Return an index that holds near-duplicates out together, so they cannot leak their labels."""
    gallery = index.gallery
    if "duplicate_group" in gallery.table:
        return index
    duplicate_groups = merge_duplicate_groups(gallery, "digest")
    if np.array_equal(duplicate_groups, gallery.get_column("digest")):
        return index
    groups = merge_duplicate_groups(gallery)
    return index.with_labels(
        replace_columns(gallery, group=groups, duplicate_group=duplicate_groups)
    )


def is_testable(labels: NDArray[np.str_]) -> NDArray[np.bool_]:
    """Return a mask of the labels that a held-out model could predict: those that occur twice."""
    return (labels != "") & pd.Series(labels).duplicated(keep=False).to_numpy()


def get_header_labels(gallery: Collection) -> NDArray[np.str_]:
    """Return the body part in each image's DICOM header, with one spelling for each."""
    return np.array(unify_spellings(gallery.table["header"].tolist()), str)


def find_label_issues(index: Index) -> pd.DataFrame:
    """List the images whose held-out prediction differs from their label, likeliest error first.

    `probability` is that of the `suggested` label, given the pixels alone. A label that is marked
    as `checked` is never listed.
    """
    index = group_near_duplicates(index)
    table, labels = index.gallery.table, index.gallery.labels
    classes, proba = index.output_columns.sum_by_label(index.held_out_proba)
    rows = np.flatnonzero(is_testable(labels))
    if len(classes) < 2 or not len(rows):
        return pd.DataFrame(columns=["image", "label", "suggested", "probability"])
    proba, y = proba[rows], np.searchsorted(classes, labels[rows])
    issues = table[["image", "label"]].iloc[rows]
    issues = issues.assign(
        suggested=classes[proba.argmax(axis=1)], probability=proba.max(axis=1).clip(max=1)
    )
    is_issue = (proba.argmax(axis=1) != y) & (table["checked"].to_numpy()[rows] == "")
    order = np.lexsort((-proba.max(axis=1), -compute_label_issue_scores(proba, y)))
    return issues.iloc[order[is_issue[order]]].reset_index(drop=True)


def find_header_issues(index: Index) -> pd.DataFrame:
    """Apply `find_label_issues` to the DICOM headers, which need not use the labels' terms."""
    headers = get_header_labels(index.gallery).astype(object)
    gallery = replace_columns(index.gallery, label=headers, irma_code="", checked="")
    return find_label_issues(index.with_labels(gallery)).rename(columns={"label": "header"})


def find_outliers(index: Index) -> pd.DataFrame:
    """List the images whose outlier score, `strangeness`, exceeds the threshold, largest first."""
    groups = get_hold_out_groups(index.gallery)
    similarity = compute_neighbour_similarity(index.compute_outlier_vectors(), groups)
    roughness = np.array(list(map(compute_roughness, extract_thumbnails(index.gallery))))
    table = index.gallery.table[["image", "label"]]
    table = table.assign(strangeness=compute_outlier_scores(similarity, roughness))
    table = table[table["strangeness"] > OUTLIER_THRESHOLD]
    return table.sort_values("strangeness", ascending=False, kind="stable", ignore_index=True)


def find_reoriented_images(index: Index) -> pd.DataFrame:
    """List the gallery images that preprocessing rotates or inverts, with what it does."""
    images = index.get_normalized_gallery(np.arange(len(index.gallery)))
    rows = np.flatnonzero(is_reoriented(images))
    descriptions = [
        GeometricTransform(orientation=get_transform(images, row).orientation).description
        for row in rows.tolist()
    ]
    return pd.DataFrame({"image": images.table["image"].to_numpy()[rows], "undone": descriptions})
