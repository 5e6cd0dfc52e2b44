"""Wu, Sun and Wang's similarity between images, and its two baselines (notebook 04)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.spatial.distance import cdist
lazy from sklearn.utils.validation import validate_data

from radseek.errors import InputError
from radseek.methods.contracts import Ranker
from radseek.methods.divergence import (
    Divergence,
    compute_divergences,
    jensen_shannon,
    validate_histograms,
)
from radseek.methods.graph import (
    WIDTH,
    Floats,
    Graph,
    Neighbours,
    compute_transition_matrix,
    find_nearest_neighbours,
)
from radseek.methods.propagation import (
    compute_class_factors,
    encode_one_hot,
    normalise_rows,
    solve_memberships,
)
from radseek.support.estimator import Estimator

#: Smaller memberships are rounding error. They tie, so that the divergence decides their order.
MEMBERSHIP_FLOOR = 1e-12
_DUPLICATE_TOLERANCE = 1e-11  # a smaller divergence means equal histograms


def compute_log_similarity(d_jsd: Floats, f: Floats, sigma_d: float) -> Floats:
    """Return the logarithm of equation 14, exp(−d / 2σ_d²) · f.

    It gives the same order as the product, which underflows at the paper's σ_d.

    Parameters
    ----------
    d_jsd : ndarray of shape (query_count, gallery_count)
        The divergences of equation 15.
    f : ndarray, broadcastable to `d_jsd`
        Each query's membership of each gallery image's class.
    sigma_d : float
        The bandwidth. A larger value gives the memberships more weight.

    Returns
    -------
    ndarray of shape (query_count, gallery_count)
    """
    return -d_jsd / (2 * sigma_d**2) + np.log(np.maximum(f, MEMBERSHIP_FLOOR))


def compute_graph_points(counts: NDArray, histogram_root: bool) -> Floats:
    """Return x of equation 2: the vectors between which the graph measures distances.

    Parameters
    ----------
    counts : ndarray of shape (image_count, word_count)
        Non-negative counts or frequencies. Each row is divided by its sum.
    histogram_root : bool
        Whether to take square roots, which turns Euclidean into Hellinger distance.

    Returns
    -------
    ndarray of shape (image_count, word_count)
    """
    histograms = normalise_rows(counts)
    return np.sqrt(histograms) if histogram_root else histograms


class EuclideanRanker(Estimator, Ranker):
    """Rank by Euclidean distance between standardised vectors, as in the Gabor baseline.

    Attributes
    ----------
    scale_ : ndarray of shape (feature_count,)
        Each feature's standard deviation in the gallery, or 1 if the feature is constant.
    gallery_ : ndarray of shape (gallery_count, feature_count)
        The gallery's vectors, divided by `scale_`.
    """

    def fit(self, X: NDArray, y: ArrayLike | None = None) -> Self:
        """Standardise and store the gallery. See `Ranker.fit`; `y` is ignored."""
        X = validate_data(self, X)
        standard_deviations = X.std(axis=0, dtype=float)
        is_constant = standard_deviations <= 1e-12 * np.abs(X).max(axis=0)
        self.scale_ = np.where(is_constant, 1.0, standard_deviations)
        self.gallery_ = X / self.scale_
        return self

    def similarity(self, X: NDArray) -> Floats:
        """Return the negated distances. See `Ranker.similarity`."""
        if X.ndim != 2 or X.shape[1] != len(self.scale_):
            raise InputError(f"X must have shape (query_count, {len(self.scale_)}), got {X.shape}.")
        return -cdist(X / self.scale_, self.gallery_)


class HistogramRanker(Estimator, Ranker):
    """Rank histograms by a divergence alone, as in the bag-of-words baseline.

    Parameters
    ----------
    divergence : callable, default=jensen_shannon
        `divergence(queries, gallery)` receives two float matrices whose rows sum to 1, and returns
        a non-negative matrix of shape (query_count, gallery_count). The default is equation 15.

    Attributes
    ----------
    gallery_ : ndarray of shape (gallery_count, feature_count)
        The gallery's vectors. Any non-negative vectors can serve as histograms.
    """

    def __init__(self, divergence: Divergence = jensen_shannon) -> None:
        self.divergence = divergence

    def fit(self, X: NDArray, y: ArrayLike | None = None) -> Self:
        """Store the gallery's histograms. See `Ranker.fit`; `y` is ignored."""
        self.gallery_ = validate_data(self, X)
        validate_histograms("X", self.gallery_, self.gallery_.shape[1])
        return self

    def similarity(self, X: NDArray) -> Floats:
        """Return the negated divergences. See `Ranker.similarity`."""
        return -compute_divergences(self.divergence, X, self.gallery_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class JointRanker(Estimator, Ranker):
    """Rank histograms by equation 14, which joins visual similarity and class membership.

    Unlabelled gallery images get their memberships by label propagation. Each query is then
    answered independently, by one step of equation 12 from its neighbours in the gallery.
    `TransductiveGraph` is the paper's own protocol, with all queries in the graph.

    Parameters
    ----------
    neighbours : int, default=10
        The number of nearest neighbours of each image.
    sigma_d : float, default=0.1
        σ_d of equation 14.
    normalisation : {"mass", "printed", "none"}, default="mass"
        The reading of equation 13. See `compute_class_factors`.
    histogram_root : bool, default=True
        Whether the graph's distances are between the square roots of the histograms.
    width, density_width, parzen_width : float
        The bandwidths of equations 2, 10 and 9. See `Graph.from_neighbours`.
    divergence : callable, default=jensen_shannon
        The divergence in equation 14, as in `HistogramRanker`. It does not change the graph.
        `sigma_d` should suit its scale.

    Attributes
    ----------
    gallery_ : ndarray of shape (gallery_count, feature_count)
        The gallery's vectors. Any non-negative vectors can serve as histograms.
    classes_ : ndarray of shape (class_count,)
        The sorted labels, without "". If there are none, the divergence alone ranks.
    f_ : ndarray of shape (gallery_count, class_count)
        The gallery's class memberships. Those of a labelled image are one-hot.
    graph_ : Graph
        The gallery's neighbour graph.
    """

    def __init__(
        self,
        neighbours: int = 10,
        sigma_d: float = 0.1,
        normalisation: str = "mass",
        histogram_root: bool = True,
        width: float = WIDTH,
        density_width: float = 1.0,
        parzen_width: float | None = None,
        divergence: Divergence = jensen_shannon,
    ) -> None:
        self.neighbours = neighbours
        self.sigma_d = sigma_d
        self.normalisation = normalisation
        self.histogram_root = histogram_root
        self.width = width
        self.density_width = density_width
        self.parzen_width = parzen_width
        self.divergence = divergence

    def build_graph(self, neighbours: Neighbours) -> Graph:
        """Return the `Graph` of `neighbours` at this model's bandwidths."""
        return Graph.from_neighbours(neighbours, self.width, self.density_width, self.parzen_width)

    def fit(self, X: NDArray, y: ArrayLike) -> Self:
        """Build the gallery's graph and propagate its labels. See `Ranker.fit`."""
        X, labels = validate_data(self, X, y)
        validate_histograms("X", X, X.shape[1])
        self.gallery_ = X
        self.classes_, one_hot = encode_one_hot(labels)
        if len(self.classes_) == 0:
            return self
        self.points_ = compute_graph_points(X, self.histogram_root)
        self.graph_ = self.build_graph(find_nearest_neighbours(self.points_, self.neighbours))
        S = compute_transition_matrix(self.graph_.compute_affinity())
        self.f_ = one_hot.copy()
        self.f_[~one_hot.any(axis=1)] = solve_memberships(S, one_hot)
        # Equation 13 sums over a batch of queries, so the gallery's images serve as that batch.
        # One pseudo-count per class bounds the factor of a class that is no image's neighbour.
        gallery_as_queries = self._propagate_one_step(self.graph_.neighbours)
        batch = np.vstack([gallery_as_queries, np.eye(len(self.classes_))])
        self.class_factors_ = compute_class_factors(batch, one_hot, self.normalisation)
        return self

    def predict_memberships(self, X: NDArray) -> Floats:
        """Return each query's class memberships, ignoring gallery images that equal the query.

        Parameters
        ----------
        X : ndarray of shape (query_count, feature_count)

        Returns
        -------
        ndarray of shape (query_count, class_count)
            The columns follow `classes_`, and each row sums to 1.
        """
        validate_histograms("X", X, self.gallery_.shape[1])
        points = compute_graph_points(X, self.histogram_root)
        neighbours = find_nearest_neighbours(
            self.points_, self.neighbours, points, exclude_duplicates=True
        )
        return normalise_rows(self._propagate_one_step(neighbours) * self.class_factors_)

    def similarity(self, X: NDArray) -> Floats:
        """Return the logarithm of equation 14. See `Ranker.similarity`."""
        divergences = compute_divergences(self.divergence, X, self.gallery_)
        # For an unlabelled gallery image, f is the probability that it has the query's class.
        f = np.inner(self.predict_memberships(X), self.f_) if len(self.classes_) else np.ones(1)
        # A duplicate of the query ranks first, whatever its label.
        f = np.where(divergences < _DUPLICATE_TOLERANCE, 1, f)
        return compute_log_similarity(divergences, f, self.sigma_d)

    def _propagate_one_step(self, neighbours: Neighbours) -> Floats:
        """Return the weighted mean of the memberships of each image's `neighbours`."""
        return normalise_rows(self.graph_.compute_edge_weights(neighbours) @ self.f_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only, tags.target_tags.required = True, True
        return tags
