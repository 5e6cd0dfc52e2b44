"""The labels that an audit proposes: the present ones, corrected and completed (notebook 20)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.curation.audit import (
    get_header_labels,
    group_near_duplicates,
    is_testable,
    replace_columns,
)
from radseek.curation.label_issues import estimate_label_posterior
from radseek.preprocessing.normalizer import is_reoriented
from radseek.search.fusion_predictor import REASON_ORIENTATION
from radseek.search.index import REASON_OUT_OF_DISTRIBUTION, Index, get_hold_out_groups

#: A label is replaced only by a class whose posterior probability exceeds this.
MIN_POSTERIOR = 0.5
_REFIT_COUNT = 2


def _estimate_posterior(index: Index, classes: NDArray, is_fixed: NDArray[np.bool_]) -> NDArray:
    """Return P(true class | pixels, label) for each gallery image, certain where `is_fixed`.

    A model that was trained on wrong labels is a poor judge of them. So it is refitted on the
    corrected labels, without the undecided ones, and the original labels are judged again.
    """
    gallery = index.gallery
    is_labelled = gallery.labels != ""
    y = np.where(is_labelled, np.searchsorted(classes, gallery.labels), -1)
    groups = pd.Series(get_hold_out_groups(gallery)[is_labelled])
    class_sizes = groups.groupby(y[is_labelled]).nunique().to_numpy()

    def estimate(fitted: Index) -> NDArray:
        fitted_classes, fitted_proba = fitted.output_columns.sum_by_label(fitted.held_out_proba)
        proba = np.zeros((len(gallery), len(classes)))
        proba[:, np.searchsorted(classes, fitted_classes)] = fitted_proba
        posterior = estimate_label_posterior(proba, y, class_sizes)
        posterior[is_fixed] = y[is_fixed, None] == np.arange(len(classes))
        return posterior

    posterior = estimate(index)
    for _ in range(_REFIT_COUNT):
        is_trusted = is_labelled & (posterior.max(axis=1) > MIN_POSTERIOR)
        labels = np.where(is_trusted, classes[posterior.argmax(axis=1)], "")
        if np.array_equal(labels, index.gallery.labels) or len(set(labels[is_trusted])) < 2:
            break
        index = index.with_labels(
            replace_columns(gallery, label=labels.astype(object), irma_code="")
        )
        posterior = estimate(index)
    return posterior


def estimate_true_labels(
    index: Index, excluded_images: Iterable[str] = ()
) -> tuple[NDArray[np.str_], NDArray]:
    """Return each gallery image's proposed label, and its probability, or NaN if it is unchanged.

    Nothing is changed for `excluded_images`, or where a person set, removed or checked the label.
    A label also stays if it is alone in its class, or if preprocessing reoriented its image, since
    the reorientation may be the error.
    """
    index = group_near_duplicates(index)
    table, labels = index.gallery.table, index.gallery.labels
    classes = np.unique(index.output_columns.labels)
    if len(classes) < 2:
        return labels, np.full(len(labels), np.nan)
    is_labelled = labels != ""
    is_rotated = is_reoriented(index.get_normalized_gallery(np.arange(len(labels))))
    is_protected = (table["label_source"] == "person") | (table["checked"] != "")
    is_protected = (is_protected | table["image"].isin(list(excluded_images))).to_numpy()
    is_fixed = is_labelled & (is_protected | is_rotated | ~is_testable(labels))
    posterior = _estimate_posterior(index, classes, is_fixed)
    best_labels, probability = classes[posterior.argmax(axis=1)], posterior.max(axis=1)

    is_added = ~is_labelled & ~is_protected & index.has_prediction
    if len(rows := np.flatnonzero(is_added & is_rotated)):
        reasons = index.predict(index.prepare_queries(index.gallery.take(rows))).reasons
        is_added[rows] = ~np.isin(reasons, [REASON_ORIENTATION, REASON_OUT_OF_DISTRIBUTION])
    is_changed = is_added | (is_labelled & (best_labels != labels) & (probability > MIN_POSTERIOR))
    return np.where(is_changed, best_labels, labels), np.where(is_changed, probability, np.nan)


def propose_labels(index: Index, excluded_images: Iterable[str] = ()) -> pd.DataFrame:
    """Return each image's `label`, `label_source`, `probability`, `replaces` and `irma_code`.

    A changed or added label has the source "guess". If no image has a label, the DICOM headers
    serve as the present labels.
    """
    table = index.gallery.table
    headers = np.where(table["label_source"] == "person", "", get_header_labels(index.gallery))
    if (table["label"] == "").all() and (headers != "").any():
        sources = table["label_source"].mask(headers != "", "header")
        gallery = replace_columns(index.gallery, label=headers.astype(object), label_source=sources)
        index, table = index.with_labels(gallery), gallery.table
    labels, probability = estimate_true_labels(index, excluded_images)
    is_changed = ~np.isnan(probability)
    return table[["image"]].assign(
        label=labels.astype(object),
        label_source=table["label_source"].mask(is_changed, "guess"),
        probability=probability,
        replaces=table["label"].where(is_changed, ""),
        irma_code=table["irma_code"].mask(is_changed, ""),
    )
