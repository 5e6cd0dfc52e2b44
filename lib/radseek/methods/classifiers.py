"""Ko's random forest (equations 1 and 2) and its baseline, the SVM (notebook 06)."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from radseek.methods.contracts import Annotator
from radseek.methods.folds import assign_folds
from radseek.support.parallel import get_worker_count

TUNING_FOLD_COUNT = 4
MAX_TUNING_SAMPLE_SIZE = 1_500
# In each grid, the earlier value wins a tie.
GAMMA_GRID = (0.25, 1.0, 0.0625, 4.0)  # relative to the inverse of a vector's squared length
C_GRID = (10.0, 100.0, 1.0)
MAX_FEATURES_GRID = (27, 9, 81)  # 27 is the square root of WCS-LBP's 768 features
MIN_LEAF_SIZE_GRID = (1, 3)
TUNING_TREE_COUNT = 30
MAX_PRECOMPUTED_KERNEL_SIZE = 8_000  # training images; the kernel matrix then takes 512 MB
_PREDICTION_BATCH_SIZE = 256


@contextmanager
def _suppress_class_count_warning() -> Iterator[None]:
    """Ignore scikit-learn's warning that classes of one image suggest a regression problem."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


class _Classifier(ClassifierMixin, BaseEstimator, Annotator):
    """Input validation, feature scaling and `predict`. Subclasses work on the scaled vectors."""

    seed: int
    standardise: bool
    unit_length: bool

    @_suppress_class_count_warning()
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the feature scaling and the classifier.

        Parameters
        ----------
        X : array-like of shape (image_count, feature_count)
        y : array-like of shape (image_count,)
        groups : array-like of shape (image_count,), optional
            Images with the same value, such as a patient's, stay in one fold during tuning.

        Returns
        -------
        self
        """
        vectors, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        check_consistent_length(labels, groups)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        self.scaler_ = StandardScaler(with_mean=self.standardise, with_std=self.standardise)
        self.scaler_.fit(vectors)
        groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
        self._fit_scaled(self._scale_features(vectors), class_indices, groups)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return each image's class probabilities.

        Parameters
        ----------
        X : array-like of shape (image_count, feature_count)

        Returns
        -------
        ndarray of shape (image_count, class_count)
            The columns follow `classes_`, and each row sums to 1.
        """
        check_is_fitted(self)
        vectors = validate_data(self, X, dtype=float, reset=False)
        return self._predict_proba_scaled(self._scale_features(vectors))

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each image's most probable class, as in equation 2.

        Parameters
        ----------
        X : array-like of shape (image_count, feature_count)

        Returns
        -------
        ndarray of shape (image_count,)
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _fit_scaled(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        """Fit on scaled vectors. `y` holds indices into `classes_`."""
        raise NotImplementedError

    def _predict_proba_scaled(self, X: NDArray) -> NDArray:
        """Return the class probabilities of scaled vectors."""
        raise NotImplementedError

    def _scale_features(self, X: NDArray) -> NDArray:
        standardised = self.scaler_.transform(X)
        return normalize(standardised) if self.unit_length else standardised

    def _sample_tuning_folds(self, y: NDArray, groups: NDArray) -> tuple[NDArray, NDArray]:
        """Return the row indices of a random sample to tune on, and the fold of each."""
        rows = np.random.default_rng(self.seed).permutation(len(y))[:MAX_TUNING_SAMPLE_SIZE]
        return rows, assign_folds(y[rows], groups[rows], TUNING_FOLD_COUNT)


class Forest(_Classifier):
    """Ko's random forest.

    Each node takes the split (equation 1) with the largest information gain, and the trees'
    posteriors are averaged (equation 2).

    Parameters
    ----------
    trees : int, default=120
        The number of trees.
    depth : int, default=20
        Their maximum depth.
    seed : int, default=0
    standardise : bool, default=True
        Whether to scale each feature to mean 0 and variance 1 on the training images, which is our
        reading of the paper's "Gaussian normalization".
    unit_length : bool, default=False
        Whether each vector is then scaled to a Euclidean length of 1.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
    scaler_ : StandardScaler
    forest_ : RandomForestClassifier
        Fitted on the scaled vectors, with indices into `classes_` as its labels.
    """

    def __init__(
        self,
        trees: int = 120,
        depth: int = 20,
        seed: int = 0,
        standardise: bool = True,
        unit_length: bool = False,
    ) -> None:
        self.trees = trees
        self.depth = depth
        self.seed = seed
        self.standardise = standardise
        self.unit_length = unit_length

    def _fit_scaled(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        forest = self._select_forest(X, y, groups).set_params(n_jobs=get_worker_count()).fit(X, y)
        # Parallel prediction would sum the trees' posteriors in a nondeterministic order.
        self.forest_ = forest.set_params(n_jobs=1)

    def _predict_proba_scaled(self, X: NDArray) -> NDArray:
        return self.forest_.predict_proba(X)

    def _select_forest(self, X: NDArray, y: NDArray, groups: NDArray) -> BaseEstimator:
        """Return the unfitted scikit-learn forest to train."""
        return self._build_forest(RandomForestClassifier)

    def _build_forest(self, forest_class: type, **options: int) -> BaseEstimator:
        return forest_class(
            self.trees, criterion="entropy", max_depth=self.depth, random_state=self.seed, **options
        )


class RandomThresholdForest(Forest):
    """Extremely randomised trees, which draw a node's thresholds at random as well as its features.

    This is another reading of the paper. The parameters and attributes are those of `Forest`.
    """

    def _select_forest(self, X: NDArray, y: NDArray, groups: NDArray) -> BaseEstimator:
        return self._build_forest(ExtraTreesClassifier)


class TunedForest(Forest):
    """The best of twelve forests by cross-validation, on the folds that tune `TunedSVM`.

    The candidates differ in their thresholds (random or optimal), in the number of features tried
    at a node, and in the minimum leaf size. The parameters and attributes are those of `Forest`.
    """

    def _select_forest(self, X: NDArray, y: NDArray, groups: NDArray) -> BaseEstimator:
        rows, folds = self._sample_tuning_folds(y, groups)
        X, y = X[rows], y[rows]
        test_masks = [folds == fold for fold in np.unique(folds) if (folds != fold).any()]

        def count_correct_predictions(candidate: BaseEstimator) -> int:
            forest = clone(candidate).set_params(n_estimators=min(self.trees, TUNING_TREE_COUNT))
            return sum(
                np.sum(forest.fit(X[~is_test], y[~is_test]).predict(X[is_test]) == y[is_test])
                for is_test in test_masks
            )

        candidates = [
            self._build_forest(
                forest_class, max_features=min(max_features, X.shape[1]), min_samples_leaf=leaf_size
            )
            for forest_class, max_features, leaf_size in product(
                (ExtraTreesClassifier, RandomForestClassifier),
                MAX_FEATURES_GRID,
                MIN_LEAF_SIZE_GRID,
            )
        ]
        return max(candidates, key=count_correct_predictions)


class _SVM(_Classifier):
    """The parameters that both SVMs have."""

    def __init__(self, seed: int = 0, standardise: bool = True, unit_length: bool = False) -> None:
        self.seed = seed
        self.standardise = standardise
        self.unit_length = unit_length


class DefaultSVM(_SVM):
    """One-against-one SVMs with LIBSVM's defaults: an RBF kernel, C = 1 and γ = 1 / feature_count.

    `predict` is LIBSVM's majority vote, and `predict_proba` is each class's fraction of the votes.

    Parameters
    ----------
    seed : int, default=0
        Unused, because training is deterministic.
    standardise, unit_length : bool
        As in `Forest`.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
    svm_ : SVC or None
        None if there is only one class.
    """

    def _fit_scaled(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        self.svm_ = _fit_svm(X, y, C=1, gamma="auto")

    def _predict_proba_scaled(self, X: NDArray) -> NDArray:
        if self.svm_ is None:
            return np.ones((len(X), 1))
        class_count = len(self.classes_)
        first, second = np.triu_indices(class_count, 1)
        winners = np.where(_compute_pairwise_margins(self.svm_, X) > 0, first, second)
        return np.array([np.bincount(row, minlength=class_count) for row in winners]) / len(first)


class TunedSVM(_SVM):
    """One-against-one SVMs with an RBF kernel, tuned by cross-validation inside `fit`.

    Parameters
    ----------
    seed : int, default=0
        The seed of the folds.
    standardise, unit_length : bool
        As in `Forest`. The grid of γ assumes that at least one of them is True.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
    C_, gamma_ : float
        The pair, of twelve, with the best held-out accuracy.
    inverse_temperature_ : float
        The probabilities are the softmax of this factor times `compute_min_margins`.
    svm_ : SVC or None
        None if there is only one class.
    """

    def _fit_scaled(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        rows, folds = self._sample_tuning_folds(y, groups)
        self._tune_hyperparameters(X[rows], y[rows], folds)
        # One matrix product is much faster than LIBSVM's own kernel, but needs quadratic memory.
        can_precompute = len(y) <= MAX_PRECOMPUTED_KERNEL_SIZE
        kernel = partial(rbf_kernel, gamma=self.gamma_) if can_precompute else "rbf"
        self.svm_ = _fit_svm(X, y, C=self.C_, kernel=kernel, gamma=self.gamma_)

    def _tune_hyperparameters(self, X: NDArray, y: NDArray, folds: NDArray) -> None:
        """Set `C_`, `gamma_` and `inverse_temperature_` from out-of-fold margins."""
        mean_squared_length = 1 if self.unit_length else X.shape[1]
        distances = euclidean_distances(X, squared=True) / mean_squared_length
        margins = {
            (gamma, C): _compute_out_of_fold_margins(
                np.exp(-gamma * distances), y, folds, C, len(self.classes_)
            )
            for gamma, C in product(GAMMA_GRID, C_GRID)
        }
        gamma, C = max(margins, key=lambda pair: np.sum(margins[pair].argmax(axis=1) == y))
        self.gamma_, self.C_ = gamma / mean_squared_length, C
        self.inverse_temperature_ = _fit_inverse_temperature(margins[gamma, C], y)

    def _predict_proba_scaled(self, X: NDArray) -> NDArray:
        if self.svm_ is None:
            return np.ones((len(X), 1))
        batches = gen_batches(len(X), _PREDICTION_BATCH_SIZE)
        margins = np.vstack([compute_min_margins(self.svm_, X[batch]) for batch in batches])
        return softmax(self.inverse_temperature_ * margins, axis=1)


def compute_min_margins(svm: SVC, X: NDArray) -> NDArray:
    """Return each class's smallest margin against any other class.

    Parameters
    ----------
    svm : SVC
        Fitted with `decision_function_shape="ovo"`.
    X : ndarray of shape (image_count, feature_count)

    Returns
    -------
    ndarray of shape (image_count, class_count)
        A value is positive only if its class wins every pairwise comparison.
    """
    pairwise_margins, class_count = _compute_pairwise_margins(svm, X), len(svm.classes_)
    first, second = np.triu_indices(class_count, 1)
    margins = np.full((len(X), class_count, class_count), np.inf)
    margins[:, first, second], margins[:, second, first] = pairwise_margins, -pairwise_margins
    return margins.min(axis=2)


def _compute_pairwise_margins(svm: SVC, X: NDArray) -> NDArray:
    """Return a column for each pair of classes, positive where the pair's first class wins."""
    margins = svm.decision_function(X)
    # With two classes, scikit-learn returns one dimension and reverses the sign.
    return -margins[:, None] if margins.ndim == 1 else margins


def _fit_svm(X: NDArray, y: NDArray, **options: object) -> SVC | None:
    """Return a fitted one-against-one SVM, or None if `y` has fewer than two classes."""
    return SVC(decision_function_shape="ovo", **options).fit(X, y) if len(set(y)) > 1 else None


def _compute_out_of_fold_margins(
    kernel: NDArray, y: NDArray, folds: NDArray, C: float, class_count: int
) -> NDArray:
    """Return `compute_min_margins` from the other folds, with -inf for a class that they lack."""
    margins = np.full((len(y), class_count), -np.inf)
    for fold in np.unique(folds):
        is_train, is_test = folds != fold, folds == fold
        svm = _fit_svm(kernel[np.ix_(is_train, is_train)], y[is_train], C=C, kernel="precomputed")
        if svm is not None:
            test_kernel = kernel[np.ix_(is_test, is_train)]
            margins[np.ix_(is_test, svm.classes_)] = compute_min_margins(svm, test_kernel)
    return margins


def _fit_inverse_temperature(margins: NDArray, y: NDArray) -> float:
    """Return the factor that minimises the log loss of `softmax(factor * margins)`."""
    is_scored = np.isfinite(margins[np.arange(len(y)), y])
    if not is_scored.any():
        return 1.0

    def compute_log_loss(factor: float) -> float:
        log_proba = log_softmax(factor * margins[is_scored], axis=1)
        return -log_proba[np.arange(len(log_proba)), y[is_scored]].sum()

    return round(float(minimize_scalar(compute_log_loss, bounds=(0.1, 20)).x), 2)
