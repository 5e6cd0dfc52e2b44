"""From query images to predictions with warnings. An index and a saved model share this code."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_concatenated
from radseek.features.descriptor import Descriptor
from radseek.fusion.inference import FusionInference
from radseek.preprocessing.normalizer import (
    NormalizedCollection,
    OrientationNormalizer,
    is_reoriented,
)
from radseek.search.index import (
    REASON_LATERALITY,
    REASON_OUT_OF_DISTRIBUTION,
    Prediction,
    Queries,
    select_reasons,
)
from radseek.search.output_columns import OutputColumns
from radseek.support.vectors import iter_slices

REASON_ORIENTATION = "the label depends on the orientation"
#: The factor on the in-distribution score of a rotated or inverted query. The best of eight
#: orientations scores well even for an out-of-distribution image.
REORIENTATION_DISCOUNT = 0.8
#: A reoriented query is plausible as given if its in-distribution score as given is at least this
#: fraction of its score after reorientation.
MIN_PLAUSIBLE_RATIO = 0.5
_BATCH_SIZE = 256  # gallery images that are compared with the whole gallery at a time


@dataclass(eq=False)
class FusionPredictor:
    """Preprocessing, descriptors and a fitted model. No query's result depends on another query.

    A query with a gallery index of 0 or more is a gallery image, and gets its held-out scores.
    """

    orientation_normalizer: OrientationNormalizer | None
    descriptors: list[Descriptor]
    augmentation_count: int
    model: FusionInference

    @cached_property
    def output_columns(self) -> OutputColumns:
        return OutputColumns(self.model.subclasses_)

    def extract_vectors(self, images: Collection) -> NDArray:
        """Return features of shape (image_count, augmentation_count, feature_count)."""
        return extract_concatenated(self.descriptors, images, self.augmentation_count)

    def prepare_queries(self, images: Collection, gallery_indices: NDArray[np.intp]) -> Queries:
        """Crop and orient `images`, and extract their features."""
        if self.orientation_normalizer:
            images = self.orientation_normalizer.normalize(
                images, self._compute_best_class_score, gallery_indices >= 0
            )
        return Queries(images, self.extract_vectors(images), gallery_indices)

    def compute_scores(self, queries: Queries) -> NDArray:
        """Return the queries' subclass scores."""
        scores = self.model.compute_subclass_scores(queries.X)
        if (is_in_gallery := queries.gallery_indices >= 0).any():
            scores[is_in_gallery] = self.model.scores_[queries.gallery_indices[is_in_gallery]]
        return scores

    def predict(self, queries: Queries, scores: NDArray | None = None) -> Prediction:
        """Return probabilities and warnings. `scores` defaults to `compute_scores(queries)`."""
        model = self.model
        scores = self.compute_scores(queries) if scores is None else scores
        in_distribution_scores = model.compute_in_distribution_score(queries.X)
        gallery_rows = np.flatnonzero(queries.gallery_indices >= 0)
        for batch in iter_slices(len(gallery_rows), _BATCH_SIZE):
            rows = gallery_rows[batch]
            in_distribution_scores[rows] = model.compute_held_out_in_distribution_score(
                queries.gallery_indices[rows]
            )
        discounted = in_distribution_scores.copy()
        # The gallery's scores, which set the thresholds, have no discount.
        is_discounted = is_reoriented(queries.images) & (queries.gallery_indices < 0)
        discounted[is_discounted] *= REORIENTATION_DISCOUNT

        proba = model.compute_subclass_proba(scores, discounted)
        flags = {REASON_OUT_OF_DISTRIBUTION: discounted < model.ood_threshold_}
        if self.output_columns:
            best_columns, _ = self.output_columns.select_best(proba)
            flags[REASON_LATERALITY] = model.detect_laterality_mismatch(queries.X, best_columns)
            flags[REASON_ORIENTATION] = self._detect_orientation_ambiguity(
                queries.images, self.output_columns.labels[best_columns], in_distribution_scores
            )
        return Prediction(proba, select_reasons(self.output_columns, proba, flags))

    def _compute_best_class_score(self, images: Collection) -> NDArray:
        X = extract_concatenated(self.descriptors, images, 2)  # enough to choose an orientation
        return self.model.compute_subclass_scores(X).max(axis=1, initial=0)

    def _detect_orientation_ambiguity(
        self, images: Collection, labels: NDArray, in_distribution_scores: NDArray
    ) -> NDArray[np.bool_]:
        """Return a mask of the reoriented images that plausibly have another label as given."""
        is_ambiguous, model = is_reoriented(images), self.model
        if len(rows := np.flatnonzero(is_ambiguous)):
            as_given = cast("NormalizedCollection", images).take(rows).undo_reorientation()
            X = self.extract_vectors(as_given)
            class_scores = model.sum_by_class(model.compute_subclass_scores(X))
            has_other_label = model.classes_[class_scores.argmax(axis=1)] != labels[rows]
            minimum = np.minimum(
                model.ood_threshold_, MIN_PLAUSIBLE_RATIO * in_distribution_scores[rows]
            )
            is_plausible = model.compute_in_distribution_score(X) >= minimum
            is_ambiguous[rows] = has_other_label & is_plausible
        return is_ambiguous
