"""The table of images to label next."""

import numpy as np
import pandas as pd

from radseek.curation.active_learning import compute_margin_uncertainty, select_samples_to_label
from radseek.fusion.abstention import CONFIDENCE_THRESHOLD
from radseek.search.index import REASON_AMBIGUOUS, Index

REASON_TYPICAL = "typical of many unlabelled images"


def build_suggestion_table(index: Index, top: int) -> pd.DataFrame:
    """List up to `top` images with no label or a predicted one, the most informative first.

    `suggested` and `probability` hold the model's prediction, where `index.has_prediction`.
    """
    table = index.gallery.table
    is_labelled = ((table["label"] != "") & (table["label_source"] != "guess")).to_numpy()
    classes, proba = index.output_columns.sum_by_label(index.held_out_proba)
    _, suggestion_proba = index.output_columns.sum_by_label(index.compute_suggestion_proba())
    uncertainty = compute_margin_uncertainty(suggestion_proba)
    rows = select_samples_to_label(index.embedding, is_labelled, uncertainty, top)
    suggested, probability = np.full(len(rows), "", object), np.full(len(rows), np.nan)
    if (has_prediction := index.has_prediction[rows]).any():
        suggested[has_prediction] = classes[proba[rows[has_prediction]].argmax(axis=1)]
        probability[has_prediction] = proba[rows[has_prediction]].max(axis=1).clip(max=1)
    return pd.DataFrame(
        {
            "image": table["image"].to_numpy()[rows],
            "suggested": suggested,
            "probability": probability,
            "reason": np.where(
                probability < CONFIDENCE_THRESHOLD, REASON_AMBIGUOUS, REASON_TYPICAL
            ),
        }
    )
