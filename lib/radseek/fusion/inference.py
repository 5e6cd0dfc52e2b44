"""The inference half of `fusion`: scores, probabilities and similarities from fitted arrays.

It imports no scikit-learn, so that a search starts quickly. `X` has shape (image_count,
augmentation_count, feature_count), or (image_count, feature_count).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from radseek.collection.augmentation import FLIPPED, UNFLIPPED
from radseek.errors import InputError
from radseek.fusion import mirror_classes
from radseek.fusion.embedding import GalleryEmbedding
from radseek.fusion.nystrom import Matrix, ProjectedWeights
from radseek.support.parallel import limit_blas_threads
from radseek.support.vectors import normalize_l2, softmax

#: Rankings weight a class by 1 / size + 1 / LARGE_CLASS_SIZE. Without the second term, a tiny
#: class would outrank a large one at a negligible probability.
LARGE_CLASS_SIZE = 50


class FusionInference:
    """A fitted model. Images are processed one at a time, so rounding is independent of the batch.

    A subclass is a pair of a label and an IRMA code, and is one output of the ridge.
    """

    sigma_d: float
    gallery_embedding_: GalleryEmbedding
    subclasses_: list[tuple[Any, str]]  # sorted
    classes_: NDArray
    class_sizes_: NDArray
    weights_: ProjectedWeights  # one column for each subclass
    mirror_subclass_index_: NDArray[np.intp]  # the subclass of each subclass's flipped images
    laterality_directions_: ProjectedWeights  # one column for each subclass
    inverse_temperature_: float
    # Thresholds on the in-distribution score, below which an image is flagged as
    # out-of-distribution, and below which its probabilities are softened.
    ood_threshold_: float
    temperature_threshold_: float
    # These have one row for each gallery image. Labelling a new image does not need them.
    groups_: NDArray[np.intp]
    scores_: Matrix  # held-out subclass scores
    memberships_: Matrix

    def set_subclasses(self, subclasses: list[tuple[Any, str]]) -> None:
        """Set `subclasses_`, which must be sorted, and derive `classes_` from them."""
        self.subclasses_ = subclasses
        self.classes_, self._first_subclass_index, self._subclass_class_index = np.unique(
            [label for label, _ in subclasses], return_index=True, return_inverse=True
        )

    @limit_blas_threads()
    def compute_subclass_scores(self, X: NDArray) -> Matrix:
        """Return the ridge's score for each subclass: near 1 for a typical member, else near 0."""
        if not self.subclasses_:
            return np.zeros((len(X), 0), np.float32)
        vectors = map(self.gallery_embedding_.normalizer.normalize, ensure_augmentation_axis(X))
        weights = self.weights_.on_features
        return self._average_augmentations(np.stack([image @ weights for image in vectors]))

    def compute_logits(
        self, scores: Matrix, in_distribution_scores: Matrix | None = None
    ) -> NDArray:
        """Multiply subclass `scores` by the inverse temperature.

        That was fitted on the gallery, and is overconfident under domain shift. So it is reduced
        for images whose `in_distribution_scores` are below `temperature_threshold_`.
        """
        if in_distribution_scores is not None and self.temperature_threshold_ > 0:
            ratios = in_distribution_scores[:, None] / self.temperature_threshold_
            scores = scores * ratios.clip(0, 1) ** 2
        return self.inverse_temperature_ * scores.astype(float)

    def compute_subclass_proba(
        self, scores: Matrix, in_distribution_scores: Matrix | None = None
    ) -> NDArray:
        """Return the probability of each subclass. The arguments are those of `compute_logits`."""
        if not self.subclasses_:
            return scores
        # The softmax is over classes first, or a class would lose by having many subclasses.
        logits = self.compute_logits(scores, in_distribution_scores)
        class_proba = softmax(self.sum_by_class(logits))
        if len(self.subclasses_) == len(self.classes_):
            return class_proba
        weights, class_index = softmax(logits), self._subclass_class_index
        totals = self.sum_by_class(weights).take(class_index, axis=1)
        return class_proba.take(class_index, axis=1) * weights / totals

    def sum_by_class(self, values: NDArray) -> NDArray:
        """Sum the last axis of `values` over the subclasses of each class."""
        return np.add.reduceat(values, self._first_subclass_index, axis=-1)

    @limit_blas_threads()
    def compute_in_distribution_score(self, X: NDArray) -> Matrix:
        """Return (best class score + 2 * nearest-neighbour similarity) / 3 for each image."""
        compare = self.gallery_embedding_.compute_residual_similarity
        nearest = np.array([compare(projection[None]).max() for projection in self._project(X)])
        return self._combine_evidence(self.compute_subclass_scores(X), nearest)

    def compute_held_out_in_distribution_score(self, rows: NDArray) -> Matrix:
        """Return the in-distribution score of the gallery images at `rows`, each held out."""
        embedding = self.gallery_embedding_
        similarities = embedding.compute_residual_similarity(embedding.get_projections(rows))
        similarities[self.groups_[rows, None] == self.groups_] = 0
        return self._combine_evidence(self.scores_[rows], similarities.max(axis=1))

    def detect_laterality_mismatch(
        self, X: NDArray, subclass_indices: NDArray
    ) -> NDArray[np.bool_]:
        """Return whether each image shows the side that the gallery lacks for its subclass."""
        if (X := ensure_augmentation_axis(X)).shape[1] == 1:
            return np.zeros(len(X), bool)
        normalize = self.gallery_embedding_.normalizer.normalize
        directions = self.laterality_directions_.on_features
        projections = [
            np.subtract(*normalize(augmentations[:2])) @ directions[:, index]
            for augmentations, index in zip(X, subclass_indices, strict=True)
        ]
        return np.array(projections) < mirror_classes.LATERALITY_THRESHOLD

    def embed(self, X: NDArray) -> Matrix:
        """Return a label-free unit vector for each image, comparable with the gallery's."""
        return normalize_l2(self._project(X) - self.gallery_embedding_.centre)

    @limit_blas_threads()
    def similarity(self, X: NDArray, proba: NDArray | None = None) -> NDArray:
        """Score the gallery by Wu's equation 14, with 1 - cosine as the divergence.

        Parameters
        ----------
        X : ndarray of shape (query_count, [augmentation_count,] feature_count)
            The queries' feature vectors.
        proba : ndarray of shape (query_count, subclass_count), optional
            Subclass probabilities to use in place of the predicted ones.

        Returns
        -------
        ndarray of shape (query_count, gallery_size)
            Visual similarity times the agreement of class memberships.
        """
        if not np.isfinite(X).all():
            raise InputError("X must be finite, got NaN or infinity.")
        cosines = np.stack([self.gallery_embedding_.embedding @ query for query in self.embed(X)])
        visual_similarity = np.exp((cosines.astype(float) - 1) / (2 * self.sigma_d**2))
        if not self.subclasses_:
            return visual_similarity
        if proba is None:
            proba = self.compute_subclass_proba(self.compute_subclass_scores(X))
        memberships = self._compute_memberships(self.sum_by_class(proba))
        return visual_similarity * np.stack([self.memberships_ @ query for query in memberships])

    def _average_augmentations(self, scores: Matrix) -> Matrix:
        """Average over axis 1, crediting a flipped image's scores to the mirror subclasses."""
        flipped = mirror_classes.map_flipped_scores(
            scores[:, FLIPPED].sum(axis=1), self.mirror_subclass_index_
        )
        return (scores[:, UNFLIPPED].sum(axis=1) + flipped) / scores.shape[1]

    def _compute_memberships(self, class_proba: NDArray) -> Matrix:
        """Apply Wu's equation 13: wrongly ranking a large class first costs more than a small."""
        weights = 1 / self.class_sizes_ + 1 / LARGE_CLASS_SIZE
        return normalize_l2(class_proba * weights).astype(np.float32)

    def _combine_evidence(self, scores: Matrix, nearest_similarity: NDArray) -> Matrix:
        """Return the in-distribution score. Without labels, it is the similarity alone."""
        if not self.subclasses_:
            return nearest_similarity
        return (self.sum_by_class(scores).max(axis=1) + 2 * nearest_similarity) / 3

    def _project(self, X: NDArray) -> Matrix:
        """Project each image's unaugmented vector onto the gallery's components."""
        return self.gallery_embedding_.transform(ensure_augmentation_axis(X)[:, 0])


def ensure_augmentation_axis(X: NDArray) -> NDArray:
    """Return `X` with shape (image_count, augmentation_count, feature_count)."""
    X = np.asarray(X)
    return X[:, None] if X.ndim == 2 else X
