"""The index of `fusion`. When the archive changes a little, it is updated and not refitted."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import list_input_digests
from radseek.features.descriptor import Descriptor
from radseek.fusion.adaptation import (
    MAX_BATCH_SIZE,
    compute_adapted_scores,
    compute_committee_scores,
)
from radseek.fusion.embedding import compute_residual_components
from radseek.fusion.model import Fusion, TrainingMetadata
from radseek.preprocessing.normalizer import apply_estimates
from radseek.search.feature_pipeline import FeaturePipeline
from radseek.search.feedback_vectors import compute_feedback_vectors
from radseek.search.fusion_predictor import FusionPredictor
from radseek.search.index import Index, Prediction, Queries, get_hold_out_groups
from radseek.search.output_columns import OutputColumns
from radseek.support import cache
from radseek.support.chunked_array import ChunkedArray
from radseek.support.vectors import sample_evenly

#: An unlabelled gallery image gets a prediction only if its best score is at least this fraction
#: of the 5th percentile of the labelled images' best scores.
MIN_EVIDENCE_RATIO = 0.6
MAX_COMMITTEE_IMAGES = 500  # the time of self-training is cubic in this


class _CachedModel(NamedTuple):
    """A fitted model, with the identities of the pipeline and gallery that it was fitted on."""

    pipeline_name: str
    gallery_fingerprint: str
    model: Fusion
    orientation_estimates: NDArray | None


def _build_training_metadata(gallery: Collection) -> TrainingMetadata:
    """Name each image by its digest, so that moving a file changes only its label."""
    table = gallery.table
    names = np.array(list_input_digests(gallery, colour=True), object)
    is_repeated = pd.Index(names).duplicated()
    names[is_repeated] += table["image"].to_numpy(object)[is_repeated]
    codes = table["irma_code"].to_numpy(object)
    return TrainingMetadata(gallery.labels, codes, get_hold_out_groups(gallery), names.astype(str))


@dataclass(eq=False)
class FusionIndex(Index):
    """A `Fusion` model with its feature pipeline."""

    model: Fusion
    pipeline: FeaturePipeline
    orientation_estimates: NDArray | None  # one for each gallery image; None without `settle`

    @classmethod
    def open(
        cls,
        descriptors: list[Descriptor],
        model: Fusion,
        gallery: Collection,
        archive_id: str | None = None,
        rebuild: bool = False,
        label_column: str = "label",
    ) -> Self:
        """Fit the index, or load it from the cache.

        With an `archive_id`, the cache keeps one pipeline for the archive and one model for each
        `label_column`, and updates them. Without one, the index depends on `gallery` alone, as
        experiments need. `rebuild` ignores the cached entries.
        """
        gallery_id = archive_id or list_input_digests(gallery, colour=True)
        pipeline_key = FeaturePipeline.make_key(descriptors, model, gallery_id)
        model_key = cache.make_key(cls, pipeline_key, model, archive_id or gallery, label_column)
        pipeline = cache.load(pipeline_key)
        cached = None if rebuild or pipeline is None else cache.load(model_key)
        if cached is not None and cached.pipeline_name != pipeline.name:
            cached = None  # a process was killed between storing the pipeline and the model
        if cached is not None and cached.gallery_fingerprint == gallery.fingerprint:
            return cls._from_parts(gallery, pipeline, cached.orientation_estimates, cached.model)

        if rebuild or pipeline is None or not pipeline.is_valid_for(gallery):
            old_pipeline, cached = pipeline, None
            pipeline = FeaturePipeline.fit(descriptors, model, gallery)
            if old_pipeline is not None:
                old_pipeline.evict_superseded(pipeline)
            cache.store(pipeline_key, pipeline)
        normalizer = pipeline.orientation_normalizer
        estimates = normalizer.estimate_orientations(gallery) if normalizer else None
        Z, previous = pipeline.compute_coordinates(gallery), cached.model if cached else None
        index = cls._fit(gallery, pipeline, estimates, Z, model, previous)
        cached = _CachedModel(pipeline.name, gallery.fingerprint, index.model, estimates)
        cache.store(model_key, cached)
        return index

    @classmethod
    def _from_parts(
        cls,
        gallery: Collection,
        pipeline: FeaturePipeline,
        estimates: NDArray | None,
        model: Fusion,
    ) -> Self:
        key = cache.make_key(pipeline.name, model.get_params(), gallery)
        return cls(gallery, pipeline.descriptors, model, str(key), pipeline, estimates)

    @classmethod
    def _fit(
        cls,
        gallery: Collection,
        pipeline: FeaturePipeline,
        estimates: NDArray | None,
        Z: ChunkedArray,
        template: Fusion,
        previous: Fusion | None,
    ) -> Self:
        """Fit a model with the parameters of `template` on the gallery's coordinates `Z`."""
        model = type(template)(**template.get_params())
        model.fit_coordinates(pipeline.projection, Z, _build_training_metadata(gallery), previous)
        index = cls._from_parts(gallery, pipeline, estimates, model)
        index._coordinates = Z
        return index

    def with_labels(self, gallery: Collection) -> Self:
        estimates, Z = self.orientation_estimates, self._coordinates
        index = self._fit(gallery, self.pipeline, estimates, Z, self.model, previous=self.model)
        if "gallery_vectors" in vars(self):
            index.gallery_vectors = self.gallery_vectors
        return index

    @cached_property
    def _coordinates(self) -> ChunkedArray:
        return self.pipeline.compute_coordinates(self.gallery)

    @property
    def coordinates(self) -> NDArray[np.float32]:
        """The gallery's Nyström coordinates, of shape (image_count, augmentation_count, n)."""
        return self._coordinates[np.arange(len(self.gallery))]

    @cached_property
    def predictor(self) -> FusionPredictor:
        """The part of the index that labels queries."""
        pipeline = self.pipeline
        return FusionPredictor(
            pipeline.orientation_normalizer,
            self.descriptors,
            pipeline.augmentation_count,
            self.model,
        )

    @cached_property
    def gallery_vectors(self) -> NDArray:
        return np.vstack([batch[:, 0].copy() for batch in self.pipeline.iter_vectors(self.gallery)])

    @property
    def embedding(self) -> NDArray:
        return self.model.gallery_embedding_.embedding

    @property
    def output_columns(self) -> OutputColumns:
        return self.predictor.output_columns

    @property
    def held_out_proba(self) -> NDArray:
        return self.model.held_out_proba_

    @cached_property
    def has_prediction(self) -> NDArray[np.bool_]:
        if len(self.model.classes_) < 2:
            return np.zeros(len(self.gallery), bool)
        best_scores = self.model.scores_.max(axis=1)
        weak_score = np.quantile(best_scores[self.gallery.labels != ""], 0.05)
        return best_scores >= MIN_EVIDENCE_RATIO * weak_score

    def compute_suggestion_proba(self) -> NDArray:
        """Give a sample of the unlabelled images the probabilities of a committee (notebook 15)."""
        model, proba = self.model, self.held_out_proba.copy()
        rows = sample_evenly(np.flatnonzero(model.subclass_index_ < 0), MAX_COMMITTEE_IMAGES)
        if len(rows) > 1 and len(model.classes_) > 1:
            scores = compute_committee_scores(model, self._coordinates[rows], model.scores_[rows])
            proba[rows] = model.compute_subclass_proba(scores)
        return proba

    def get_normalized_gallery(self, rows: ArrayLike) -> Collection:
        images = self.gallery.take(rows)
        if self.orientation_estimates is None:
            return images
        return apply_estimates(images, self.orientation_estimates[np.asarray(rows, np.intp)])

    def compute_crop_similarity(self, vectors: NDArray) -> NDArray:
        return self.model.similarity(vectors[None])[0]

    def compute_outlier_vectors(self) -> NDArray:
        """Return the residual components, which are short for an image outside the embedding."""
        return compute_residual_components(self.model.gallery_embedding_.get_projections())

    def compute_feedback_vectors(self) -> NDArray:
        return compute_feedback_vectors(self, self.pipeline)

    def extract_vectors(self, images: Collection) -> NDArray:
        return self.predictor.extract_vectors(images)

    def prepare_queries(self, images: Collection) -> Queries:
        return self.predictor.prepare_queries(images, self.find_gallery_indices(images))

    def similarity(self, queries: Queries) -> NDArray:
        proba = self.model.compute_subclass_proba(self.predictor.compute_scores(queries))
        similarities = self.model.similarity(queries.X, proba)
        # A gallery image matches itself, even if its label disagrees with its held-out prediction.
        rows = np.flatnonzero(queries.gallery_indices >= 0)
        similarities[rows, queries.gallery_indices[rows]] = 1
        return similarities

    def predict(self, queries: Queries) -> Prediction:
        return self.predictor.predict(queries)

    def predict_adapted(self, queries: Queries) -> Prediction:
        """Adapt to the queries. Labelled gallery images keep their held-out predictions."""
        scores, gallery_indices = self.predictor.compute_scores(queries), queries.gallery_indices
        rows = np.flatnonzero((gallery_indices < 0) | (self.gallery.labels[gallery_indices] == ""))
        # Duplicates would confirm each other's pseudo-labels, so each digest is used once. Sorting
        # by digest also makes the result independent of the order of the queries.
        digests = queries.images.get_column("digest")[rows]
        _, first_indices, inverse = np.unique(digests, return_index=True, return_inverse=True)
        if len(first_indices) > 1:
            batch_count = math.ceil(len(first_indices) / MAX_BATCH_SIZE)
            adapted = [
                compute_adapted_scores(self.model, self.pipeline.projection, queries.X[batch])
                for batch in np.array_split(rows[first_indices], batch_count)
            ]
            scores[rows] = np.vstack(adapted)[inverse]
        return self.predictor.predict(queries, scores)
