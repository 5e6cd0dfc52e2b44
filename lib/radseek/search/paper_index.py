"""The index of the papers' methods: one vector per image, and any `Ranker` or `Annotator`."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_concatenated, fit_descriptor
from radseek.features.descriptor import Descriptor
from radseek.methods.contracts import Annotator, Ranker
from radseek.methods.folds import predict_out_of_fold_proba
from radseek.methods.keywords import get_class_codes
from radseek.search.index import (
    REASON_OUT_OF_DISTRIBUTION,
    Index,
    Prediction,
    Queries,
    get_hold_out_groups,
    select_reasons,
)
from radseek.search.output_columns import OutputColumns, PaperOutputColumns
from radseek.support import cache
from radseek.support.settings import Settings
from radseek.support.vectors import iter_slices, normalize_l2, sample_evenly
lazy from radseek.methods.feedback import apply_forest_feedback

#: A query is out of distribution beyond this quantile of the gallery's nearest-neighbour distances.
OOD_DISTANCE_QUANTILE = 0.95


def _make_held_out_key(model_key: str) -> cache.Key:
    return cache.make_key(model_key, "held out")


@dataclass(eq=False)
class PaperIndex(Index):
    """An index that is refitted whenever its gallery changes.

    `settings` supplies γ for keyword confidences, and α and the seed for relevance feedback.
    """

    settings: Settings
    unfitted_stages: tuple[list[Descriptor], Any]
    archive_id: str | None

    @classmethod
    def open(
        cls,
        descriptors: list[Descriptor],
        model: Any,
        gallery: Collection,
        settings: Settings,
        archive_id: str | None = None,
    ) -> Self:
        """Fit copies of `descriptors` and `model` on `gallery`, or load them from the cache.

        The cache keeps only the latest model of each `archive_id`.
        """

        def fit() -> tuple[list[Descriptor], Any]:
            fitted_descriptors = [fit_descriptor(descriptor, gallery) for descriptor in descriptors]
            X, y = extract_concatenated(fitted_descriptors, gallery, 1)[:, 0], gallery.labels
            fitted_model, is_labelled = deepcopy(model), y != ""
            if isinstance(model, Ranker):
                fitted_model.fit(X, y)
            elif is_labelled.any():
                groups = get_hold_out_groups(gallery)
                fitted_model.fit(X[is_labelled], y[is_labelled], groups[is_labelled])
            return fitted_descriptors, fitted_model

        key = cache.make_key(cls, descriptors, model, gallery)
        fitted_descriptors, fitted_model = cache.get_or_compute(key, fit)
        if archive_id:
            archive_key = cache.make_key(cls, descriptors, model, archive_id)
            cache.evict_superseded(archive_key, {key, _make_held_out_key(key)})
        unfitted_stages = descriptors, model
        return cls(
            gallery, fitted_descriptors, fitted_model, key, settings, unfitted_stages, archive_id
        )

    def with_labels(self, gallery: Collection) -> Self:
        return self.open(*self.unfitted_stages, gallery, self.settings, self.archive_id)

    def extract_vectors(self, images: Collection) -> NDArray:
        return extract_concatenated(self.descriptors, images, 1)[:, 0]

    @cached_property
    def gallery_vectors(self) -> NDArray:
        return self.extract_vectors(self.gallery)

    @cached_property
    def _mean_and_std(self) -> tuple[NDArray, NDArray]:
        sample = sample_evenly(self.gallery_vectors, 10_000).astype(float)
        return sample.mean(axis=0), np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1)

    def _scale_features(self, X: NDArray) -> NDArray:
        mean, std = self._mean_and_std
        return ((X - mean) / std).astype(np.float32)

    @cached_property
    def standardised(self) -> NDArray:
        """The gallery's vectors, with zero mean and unit variance in each feature."""
        return self._scale_features(self.gallery_vectors)

    @cached_property
    def embedding(self) -> NDArray:
        return normalize_l2(self.standardised)

    @cached_property
    def output_columns(self) -> OutputColumns:
        if not isinstance(self.model, Annotator):
            return OutputColumns()
        codes = get_class_codes(self.gallery.labels, self.gallery.get_column("irma_code"))
        subclasses = [(label, codes[label]) for label in sorted(codes) if label]
        return PaperOutputColumns(subclasses, self.settings.gamma)

    @cached_property
    def held_out_proba(self) -> NDArray:
        def compute() -> NDArray:
            X, y = self.gallery_vectors, self.gallery.labels
            groups, is_labelled = get_hold_out_groups(self.gallery), y != ""
            proba = np.zeros((len(y), len(self.output_columns)))
            proba[is_labelled] = predict_out_of_fold_proba(
                self.model, X[is_labelled], y[is_labelled], groups[is_labelled]
            )
            if not is_labelled.all():
                proba[~is_labelled] = self.model.predict_proba(X[~is_labelled])
            return proba

        if not self.output_columns:
            return np.zeros((len(self.gallery), 0))
        return cache.get_or_compute(_make_held_out_key(self.key), compute)

    def similarity(self, queries: Queries) -> NDArray:
        return self.model.similarity(queries.X)

    def predict(self, queries: Queries) -> Prediction:
        proba, in_gallery = np.zeros((len(queries.X), 0)), queries.gallery_indices >= 0
        if self.output_columns:
            proba = self.model.predict_proba(queries.X)
            if in_gallery.any():
                proba[in_gallery] = self.held_out_proba[queries.gallery_indices[in_gallery]]
        distances = self._compute_nearest_distances(
            self._scale_features(queries.X), queries.gallery_indices
        )
        flags = {REASON_OUT_OF_DISTRIBUTION: distances > self._ood_threshold}
        return Prediction(proba, select_reasons(self.output_columns, proba, flags))

    def apply_keyword_feedback(
        self, prior: NDArray, previous_scores: NDArray, judged_rows: NDArray, is_relevant: NDArray
    ) -> NDArray:
        """Apply one round of Ko's equations 5 and 6, which reorders only the keyword's matches."""
        rows, scores = np.flatnonzero(previous_scores > -np.inf), previous_scores.copy()
        is_match = np.isin(judged_rows, rows)
        scores[rows] = apply_forest_feedback(
            self.standardised[rows],
            previous_scores[rows],
            np.searchsorted(rows, judged_rows[is_match]),
            is_relevant[is_match],
            self.settings.alpha,
            self.settings.seed,
        )
        return scores

    @cached_property
    def _ood_threshold(self) -> float:
        rows = sample_evenly(np.arange(len(self.gallery)), 500)
        distances = self._compute_nearest_distances(self.standardised[rows], rows)
        return float(np.quantile(distances, OOD_DISTANCE_QUANTILE, method="higher"))

    def _compute_nearest_distances(self, X: NDArray, gallery_indices: NDArray) -> NDArray:
        """Return each row's squared distance to the nearest gallery image outside its group."""
        gallery, groups = self.standardised, get_hold_out_groups(self.gallery)
        query_groups = np.where(gallery_indices >= 0, groups[gallery_indices], -1)
        squared_norms, batches = np.vecdot(gallery, gallery), []
        for rows in iter_slices(len(X), 256):
            distances = squared_norms - 2 * X[rows] @ gallery.T
            distances[query_groups[rows, None] == groups] = np.inf
            batches.append(distances.min(axis=1) + np.vecdot(X[rows], X[rows]))
        return np.concatenate(batches)
