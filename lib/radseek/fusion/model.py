"""The estimator of `fusion`: class memberships by ridge regression, and ranking (notebook 09)."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy from sklearn.metrics import accuracy_score
lazy from sklearn.utils import ClassifierTags, validation
lazy from sklearn.utils.multiclass import check_classification_targets

from radseek.collection.augmentation import FLIPPED
from radseek.errors import InputError
from radseek.fusion import mirror_classes
from radseek.fusion.calibration import fit_inverse_temperature
from radseek.fusion.embedding import GalleryEmbedding
from radseek.fusion.inference import FusionInference, ensure_augmentation_axis
from radseek.fusion.nystrom import Matrix, NystromProjection, ProjectedWeights
from radseek.fusion.ridge import GroupHeldOutRidge, compute_target_sums, encode_groups
from radseek.methods.contracts import Annotator, Ranker
from radseek.support.chunked_array import ChunkedArray
from radseek.support.estimator import Estimator
from radseek.support.vectors import sample_evenly, softmax

#: The quantiles of the gallery's held-out in-distribution scores that become `ood_threshold_` and
#: `temperature_threshold_`.
OOD_QUANTILE, TEMPERATURE_QUANTILE = 0.05, 0.25
MAX_CLASSES = 5_000
_MAX_ADDED_IMAGES = 200  # with more, refitting the ridge is as fast as updating it
_TEMPERATURE_SAMPLE_SIZE, _QUANTILE_SAMPLE_SIZE, _PENALTY_SAMPLE_SIZE = 5000, 500, 500


class TrainingMetadata(NamedTuple):
    """One value for each gallery image. `names` must be unique, and stable between fits."""

    labels: NDArray
    codes: NDArray
    groups: NDArray
    names: NDArray


class Fusion(Estimator, FusionInference, Ranker, Annotator):
    """A calibrated ridge classifier on Nyström coordinates, which also ranks its gallery.

    Parameters
    ----------
    penalty : float
        The ridge penalty for each augmentation.
    landmarks : int
        The maximum number of Nyström landmarks, and so of coordinates.
    sigma_d : float
        The bandwidth of visual similarity in Wu's equation 14.
    centred : bool
        Whether to subtract the gallery's mean vector, for features that all point the same way.
    settle : bool
        Whether an `Archive` crops and reorients images before it extracts their features. The
        estimator itself ignores it, and the next two.
    colour, rotation_invariant : bool, optional
        Fix that field of the `Representation`, which an `Archive` otherwise selects.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The sorted labels.
    subclasses_ : list of (label, code)
        The outputs of the ridge. A class's probability is the sum over its subclasses.
    mirror_class_index_ : ndarray of shape (class_count,)
        The class of each class's horizontally flipped images.
    held_out_proba_ : ndarray of shape (image_count, subclass_count)
        Each gallery image's probabilities, from a ridge fitted without its group.
    """

    target_sums_: NDArray  # ZᵀY, kept so that an update visits only the changed images

    def __init__(
        self,
        penalty: float = 0.03,
        landmarks: int = 2048,
        sigma_d: float = 1.0,
        centred: bool = False,
        settle: bool = True,
        colour: bool | None = None,
        rotation_invariant: bool | None = None,
    ) -> None:
        self.penalty, self.landmarks, self.sigma_d = penalty, landmarks, sigma_d
        self.centred, self.settle = centred, settle
        self.colour, self.rotation_invariant = colour, rotation_invariant

    def fit(
        self, X: ArrayLike, y: Any, groups: ArrayLike | None = None, codes: ArrayLike | None = None
    ) -> Self:
        """Fit the projection, the ridge and the calibration.

        Parameters
        ----------
        X : array-like of shape (image_count, [augmentation_count,] feature_count)
            Finite feature vectors. Augmentations with an odd index are horizontal flips.
        y : array-like of shape (image_count,)
            The labels. An image with the label "" is ranked, but not trained on.
        groups : array-like of shape (image_count,), optional
            Images with the same value, such as a patient's, are held out together.
        codes : array-like of shape (image_count,), optional
            IRMA codes. Each pair of label and code becomes a subclass.

        Returns
        -------
        self
        """
        vectors = self._validate_vectors(X, reset=True)
        labels = validation.column_or_1d(y, warn=True)
        check_classification_targets(labels)
        validation.check_consistent_length(vectors, labels, groups, codes)
        rows = np.arange(len(vectors))
        groups = rows if groups is None else np.asarray(groups)
        codes = np.full(len(rows), "") if codes is None else np.asarray(codes)
        sample = np.random.default_rng(0).permutation(rows)[: self.landmarks]
        projection = NystromProjection.fit(vectors[sample], self.landmarks, self.centred)
        metadata = TrainingMetadata(labels, codes, groups, rows)
        return self.fit_coordinates(projection, projection.transform(vectors), metadata)

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Return the class logits, of shape (image_count, class_count).

        With two classes, the result is their difference, of shape (image_count,), and is positive
        for `classes_[1]`. `compute_subclass_scores` gives the ridge's raw outputs.
        """
        logits = self._compute_class_logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the calibrated probabilities, of shape (image_count, class_count)."""
        return softmax(self._compute_class_logits(X))

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the most probable label of each image."""
        proba = self.predict_proba(X)
        return self.classes_[proba.argmax(axis=1)]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the accuracy of `predict(X)` against the labels `y`."""
        return float(accuracy_score(y, self.predict(X)))

    def fit_coordinates(
        self,
        projection: NystromProjection,
        Z: Matrix | ChunkedArray,
        metadata: TrainingMetadata,
        previous: Self | None = None,
    ) -> Self:
        """Fit on `Z`, the output of `projection.transform`.

        `previous`, a model fitted with the same projection, only saves time: its ridge is updated
        exactly, and everything else is fitted again. The result is the same up to rounding.
        """
        self.names_, self.groups_ = metadata.names, encode_groups(metadata.groups)
        self._encode_subclasses(metadata)
        index_map = np.empty(0, np.intp)  # the row in `Z` of each image of `previous`, or -1
        if previous is not None:
            index_map = pd.Index(self.names_).get_indexer(previous.names_)
        self.gallery_embedding_ = GalleryEmbedding.from_coordinates(
            projection, Z, previous.gallery_embedding_ if previous else None, index_map
        )
        labelled = np.flatnonzero(self.subclass_index_ >= 0)
        if not len(labelled):
            self.scores_ = self.held_out_proba_ = np.zeros((len(Z), 0), np.float32)
            self._fit_thresholds(np.arange(len(Z)))
            return self
        if previous is not None and not previous.subclasses_:
            previous = None  # it has no ridge

        y = self._subclass_class_index[self.subclass_index_]  # meaningful at `labelled` only
        self.class_sizes_ = np.bincount(y[labelled])
        self._fit_mirror_classes(projection, Z, labelled)
        self.ridge_ = self._fit_ridge(Z, labelled, previous, index_map)
        target_indices = self._compute_target_indices(Z.shape[1])
        self.target_sums_ = self._compute_target_sums(Z, target_indices, previous, index_map)
        targets = self._encode_one_hot(target_indices)
        weights, scores = self.ridge_.solve(Z, targets, self.target_sums_)
        gains = compute_small_class_gain(self.class_sizes_)[self._subclass_class_index]
        self.weights_ = ProjectedWeights(projection, weights * gains)
        self.scores_ = self._average_augmentations(scores) * gains

        sample = sample_evenly(labelled, _TEMPERATURE_SAMPLE_SIZE)
        class_scores = self.sum_by_class(self.scores_[sample])
        self.inverse_temperature_ = fit_inverse_temperature(class_scores, y[sample])
        self._fit_thresholds(labelled)

        self.held_out_proba_ = self.compute_subclass_proba(self.scores_)
        class_proba = self.sum_by_class(self.held_out_proba_)
        class_proba[labelled] = y[labelled, None] == np.arange(len(self.classes_))
        self.memberships_ = self._compute_memberships(class_proba)
        return self

    def _validate_vectors(self, X: ArrayLike, reset: bool) -> NDArray:
        """Return `X` with an augmentation axis. Record its features if `reset`, else check them."""
        array = validation.check_array(X, allow_nd=True, estimator=self, input_name="X")
        if array.ndim > 3:
            raise InputError(f"X must have 2 or 3 dimensions, got shape {array.shape}.")
        features = X if array.ndim == 2 else array[:, 0]
        validation.validate_data(self, features, reset=reset, skip_check_array=True)
        return ensure_augmentation_axis(array)

    def _compute_class_logits(self, X: ArrayLike) -> NDArray:
        validation.check_is_fitted(self, "subclasses_")
        if not self.subclasses_:
            raise InputError('Prediction needs a labelled image, but every label in y was "".')
        vectors = self._validate_vectors(X, reset=False)
        scores = self.compute_subclass_scores(vectors)
        logits = self.compute_logits(scores, self.compute_in_distribution_score(vectors))
        return self.sum_by_class(logits)

    def _encode_subclasses(self, metadata: TrainingMetadata) -> None:
        """Set the subclasses, and each image's `subclass_index_`, which is -1 if unlabelled."""
        pairs = list(zip(metadata.labels.tolist(), metadata.codes.tolist(), strict=True))
        subclasses = sorted(pair for pair in set(pairs) if pair[0] != "")
        if len(subclasses) > MAX_CLASSES:
            raise InputError(
                f"Expected at most {MAX_CLASSES:,} classes, got {len(subclasses):,}: merge some."
            )
        self.set_subclasses(subclasses)
        self.subclass_index_ = self._find_subclass_indices(pairs)

    def _find_subclass_indices(self, subclasses: list[tuple[str, str]]) -> NDArray[np.intp]:
        """Return the index of each of `subclasses` in `subclasses_`, or -1."""
        indices = {subclass: index for index, subclass in enumerate(self.subclasses_)}
        return np.array([indices.get(subclass, -1) for subclass in subclasses])

    def _fit_ridge(
        self, Z: Matrix | ChunkedArray, labelled: NDArray, previous: Self | None, index_map: NDArray
    ) -> GroupHeldOutRidge:
        """Update the previous ridge if the training set has only grown a little, or refit."""
        penalty = self._compute_total_penalty(Z)
        if previous is not None and previous.ridge_.penalty == penalty:
            old_labelled = index_map[previous.ridge_.labelled_indices]
            added_count = len(labelled) - len(old_labelled)
            if added_count <= _MAX_ADDED_IMAGES and np.isin(old_labelled, labelled).all():
                return previous.ridge_.extend(Z, labelled, self.groups_, index_map)
        return GroupHeldOutRidge.fit(Z, labelled, self.groups_, penalty)

    def _compute_total_penalty(self, Z: Matrix | ChunkedArray) -> float:
        """Return `penalty` for each augmentation, plus the Nyström approximation's mean error.

        That error acts as noise. With too small a penalty the ridge fits it, and label noise too.
        """
        sample = Z[sample_evenly(np.arange(len(Z)), _PENALTY_SAMPLE_SIZE)]
        approximation_error = 1 - float(np.vecdot(sample, sample).mean())
        return self.penalty * Z.shape[1] + max(round(approximation_error, 1), 0)

    def _fit_mirror_classes(
        self, projection: NystromProjection, Z: Matrix | ChunkedArray, labelled: NDArray
    ) -> None:
        """Match the mirror classes and fit the laterality directions, on a bounded sample."""
        subclass_count, class_index = len(self.subclasses_), self._subclass_class_index
        self.mirror_class_index_ = np.arange(len(self.classes_))
        self.mirror_subclass_index_ = np.arange(subclass_count)
        directions = np.zeros((Z.shape[2], subclass_count), np.float32)
        if Z.shape[1] > 1:
            rows = labelled[np.argsort(self.names_[labelled], kind="stable")]
            rows = rows[mirror_classes.sample_balanced(self.subclass_index_[rows])]
            pairs, y = Z[rows][:, :2], self.subclass_index_[rows]
            scores = mirror_classes.compute_flip_scores(pairs, y, subclass_count, self.penalty)
            self.mirror_class_index_ = mirror_classes.match_mirror_classes(
                self.sum_by_class(scores), class_index[y]
            )
            self.mirror_subclass_index_ = mirror_classes.match_mirror_subclasses(
                scores, y, class_index, self.mirror_class_index_[class_index]
            )
            directions = mirror_classes.fit_laterality_directions(
                pairs, y, self.mirror_subclass_index_
            )
        self.laterality_directions_ = ProjectedWeights(projection, directions)

    def _compute_target_indices(self, augmentation_count: int) -> NDArray[np.intp]:
        """Return the subclass of each image and augmentation, or -1. A flip gets the mirror's."""
        indices = np.repeat(self.subclass_index_[:, None], augmentation_count, axis=1)
        indices[:, FLIPPED] = self.mirror_subclass_index_[indices[:, FLIPPED]]
        indices[self.subclass_index_ < 0] = -1
        return indices

    def _encode_one_hot(self, target_indices: NDArray) -> Matrix:
        return (target_indices[..., None] == np.arange(len(self.subclasses_))).astype(np.float32)

    def _compute_target_sums(
        self,
        Z: Matrix | ChunkedArray,
        target_indices: NDArray,
        previous: Self | None,
        index_map: NDArray,
    ) -> NDArray:
        """Return ZᵀY. If no image was removed, only those whose targets changed are read."""
        sums = np.zeros((Z.shape[2], len(self.subclasses_)))
        old_target_indices = np.full_like(target_indices, -1)
        if previous is not None and (index_map >= 0).all():
            subclass_map = self._find_subclass_indices(previous.subclasses_)
            sums[:, subclass_map[subclass_map >= 0]] = previous.target_sums_[:, subclass_map >= 0]
            indices = previous._compute_target_indices(Z.shape[1])
            old_target_indices[index_map] = np.where(indices < 0, -1, subclass_map[indices])
        changed = np.flatnonzero((target_indices != old_target_indices).any(axis=1))
        changes = self._encode_one_hot(target_indices) - self._encode_one_hot(old_target_indices)
        return sums + compute_target_sums(Z, changes, changed)

    def _fit_thresholds(self, rows: NDArray) -> None:
        """Set both thresholds from the held-out in-distribution scores of a sample of `rows`."""
        sample = sample_evenly(rows, _QUANTILE_SAMPLE_SIZE)
        scores = self.compute_held_out_in_distribution_score(sample)
        quantiles = np.quantile(scores, [OOD_QUANTILE, TEMPERATURE_QUANTILE])
        self.ood_threshold_, self.temperature_threshold_ = quantiles.tolist()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required, tags.input_tags.three_d_array = True, True
        return tags


def compute_small_class_gain(class_sizes: NDArray) -> Matrix:
    """Return a factor for each class's scores, to offset the ridge's shrinkage of small classes."""
    return ((class_sizes + 10) / (class_sizes + 4)).astype(np.float32)
