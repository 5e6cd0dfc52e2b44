"""The interface of a method that is fitted to a gallery.

An index identifies images by their row in the gallery. `Archive` translates rows to image names.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.features.descriptor import Descriptor
from radseek.fusion.abstention import CONFIDENCE_THRESHOLD
from radseek.fusion.ridge_feedback import apply_ridge_feedback
from radseek.methods.folds import compute_hold_out_groups
from radseek.search.output_columns import OutputColumns

REASON_OUT_OF_DISTRIBUTION = "like nothing in the archive"
REASON_LATERALITY = "the archive has only its mirror image"
REASON_AMBIGUOUS = "ambiguous"


class Queries(NamedTuple):
    """Query images with their feature vectors."""

    images: Collection  # after preprocessing; the column `undone` lists the applied transforms
    X: NDArray
    gallery_indices: NDArray[np.intp]  # the gallery row with identical pixels, or -1

    def take(self, rows: slice) -> Queries:
        """Return the queries in the slice `rows`."""
        images = self.images.take(np.arange(len(self.X))[rows])
        return Queries(images, self.X[rows], self.gallery_indices[rows])


class Prediction(NamedTuple):
    """Probabilities of shape (query_count, output_count), and a warning or "" for each query."""

    proba: NDArray
    reasons: list[str]


def get_hold_out_groups(gallery: Collection) -> NDArray:
    """Return an integer for each image. Images that share one are held out together."""
    table = gallery.table
    duplicate_groups = table.get("duplicate_group", table["digest"])
    return compute_hold_out_groups(table["label"], table["group"], duplicate_groups)


def select_reasons(
    output_columns: OutputColumns, proba: NDArray, flags: dict[str, NDArray]
) -> list[str]:
    """Return for each query the first key of `flags` whose mask is true, or "".

    A query with no flag is `REASON_AMBIGUOUS` if its best label is below `CONFIDENCE_THRESHOLD`.
    """
    if len(output_columns):
        _, best_proba = output_columns.select_best(proba)
        flags = flags | {REASON_AMBIGUOUS: best_proba < CONFIDENCE_THRESHOLD}
    return np.select(list(flags.values()), list(flags), "").tolist()


@dataclass(eq=False)
class Index(ABC):
    """Fitted descriptors and a fitted model, with the gallery that they were fitted on.

    A query that is itself a gallery image gets its held-out prediction.
    """

    gallery: Collection
    descriptors: list[Descriptor]
    model: Any
    key: str  # equal for two indexes only if they produce the same rankings

    @property
    @abstractmethod
    def output_columns(self) -> OutputColumns:
        """The (label, IRMA code) of each column of `held_out_proba` and `Prediction.proba`."""

    @property
    @abstractmethod
    def held_out_proba(self) -> NDArray:
        """Probabilities for each gallery image, from a model fitted without that image's label."""

    @property
    @abstractmethod
    def gallery_vectors(self) -> NDArray:
        """The concatenated descriptors, of shape (gallery_size, feature_count)."""

    @property
    @abstractmethod
    def embedding(self) -> NDArray:
        """A unit vector for each gallery image, computed without labels."""

    @abstractmethod
    def extract_vectors(self, images: Collection) -> NDArray:
        """Return the model's input for `images`."""

    @abstractmethod
    def predict(self, queries: Queries) -> Prediction:
        """Return the probabilities and warnings of `queries`. No query affects another."""

    @abstractmethod
    def similarity(self, queries: Queries) -> NDArray:
        """Return scores of shape (query_count, gallery_size), larger for more similar images."""

    @abstractmethod
    def with_labels(self, gallery: Collection) -> Index:
        """Return the index of `gallery`, which holds the same images with other labels."""

    @property
    def has_prediction(self) -> NDArray[np.bool_]:
        """A mask of the gallery images for which the model has enough evidence to predict."""
        return np.full(len(self.gallery), len(set(self.output_columns.labels)) > 1)

    def compute_suggestion_proba(self) -> NDArray:
        """Return the probabilities, one row for each gallery image, that guide active learning."""
        return self.held_out_proba

    def predict_adapted(self, queries: Queries) -> Prediction:
        """Return the prediction of a model that is adapted to `queries` by self-training."""
        raise InputError(
            f"adapt needs the model of fusion, got {type(self.model).__name__}: use method fusion."
        )

    def prepare_queries(self, images: Collection) -> Queries:
        """Preprocess `images` like the gallery, and extract their features."""
        return Queries(images, self.extract_vectors(images), self.find_gallery_indices(images))

    def find_gallery_indices(self, images: Collection) -> NDArray[np.intp]:
        """Return the gallery row with the same pixels as each image, or -1.

        Among duplicates a labelled row is preferred, because only labelled rows are held out.
        """
        query_digests, gallery_digests = images.table["digest"], self.gallery.table["digest"]
        rows = np.flatnonzero(gallery_digests.isin(query_digests))
        rows = rows[np.argsort(self.gallery.labels[rows] != "", kind="stable")]
        row_by_digest = dict(zip(gallery_digests.to_numpy()[rows], rows.tolist(), strict=True))
        return np.array([row_by_digest.get(digest, -1) for digest in query_digests], np.intp)

    def get_normalized_gallery(self, rows: ArrayLike) -> Collection:
        """Return the gallery images in `rows` as the descriptors received them."""
        return self.gallery.take(rows)

    def compute_crop_similarity(self, vectors: NDArray) -> NDArray:
        """Return each gallery image's similarity to one crop.

        `vectors` has shape (2, feature_count): the features of the crop and of its horizontal flip.
        """
        return self.model.similarity(vectors[:1])[0]

    def compute_outlier_vectors(self) -> NDArray:
        """Return the vector of each gallery image in which outliers are detected."""
        return self.embedding

    def compute_feedback_vectors(self) -> NDArray:
        """Return the unit vector of each gallery image on which feedback and tags are fitted."""
        return self.embedding

    @cached_property
    def feedback_vectors(self) -> NDArray:
        """The result of `compute_feedback_vectors`, computed on first use."""
        return self.compute_feedback_vectors()

    def apply_keyword_feedback(
        self, prior: NDArray, previous_scores: NDArray, judged_rows: NDArray, is_relevant: NDArray
    ) -> NDArray:
        """Return each gallery image's score after a round of feedback on a keyword search.

        `prior` is each image's relevance from 0 to 1 before any feedback, and `previous_scores`
        is the result of the last round. `judged_rows` and `is_relevant` hold all the judgements.
        """
        return apply_ridge_feedback(self.feedback_vectors, prior, judged_rows, is_relevant)
