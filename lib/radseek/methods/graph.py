"""Wu, Sun and Wang's neighbour graph, with density similarity (equations 2, 9-11; notebook 03)."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from radseek.errors import InputError

Floats = NDArray[np.float64]

#: The default σ of equation 2, in mean edge lengths. An edge of the mean length then weighs 0.01.
WIDTH = 1 / 3
_MAX_PAIRS_PER_BATCH = 8_000_000


class Neighbours(NamedTuple):
    """The k nearest neighbours of each image, nearest first.

    Attributes
    ----------
    rows : ndarray of shape (image_count, k)
        The neighbours' row indices.
    distance : ndarray of shape (image_count, k)
        Their Euclidean distances.
    """

    rows: NDArray[np.intp]
    distance: Floats


def find_nearest_neighbours(
    X: Floats, k: int, queries: Floats | None = None, exclude_duplicates: bool = False
) -> Neighbours:
    """Find each query's `k` nearest rows of `X`, exactly and identically on every processor.

    Parameters
    ----------
    X : ndarray of shape (image_count, feature_count)
    k : int
        The number of neighbours. It is reduced if `X` has too few rows.
    queries : ndarray of shape (query_count, feature_count), optional
        By default each row of `X` is a query, and is not its own neighbour.
    exclude_duplicates : bool, default=False
        Whether a row of `X` that equals the query gets an infinite distance.

    Returns
    -------
    Neighbours
        Of equally near rows, the one with the lower index comes first.
    """
    points = X if queries is None else queries
    k = min(k, len(X) - (queries is None))
    neighbours = Neighbours(np.empty((len(points), k), np.intp), np.empty((len(points), k)))
    if k == 0:
        return neighbours
    half_squared_norms = np.einsum("ij,ij->i", X, X) / 2
    tolerance = 1e-9 * half_squared_norms.max()
    batch_size = max(_MAX_PAIRS_PER_BATCH // len(X), 1)
    for start in range(0, len(points), batch_size):
        for i, products in enumerate(points[start : start + batch_size] @ X.T, start):
            # Half the squared distance, minus a term that is constant for this query.
            estimates = half_squared_norms - products
            if queries is None:
                estimates[i] = np.inf
            if exclude_duplicates:
                nearest = np.flatnonzero(estimates <= estimates.min() + tolerance)
                estimates[nearest[(X[nearest] == points[i]).all(axis=1)]] = np.inf
            # A matrix product rounds differently on each processor, so it only selects candidates.
            cutoff = np.partition(estimates, k - 1)[k - 1] + tolerance
            candidates = np.flatnonzero(estimates <= cutoff)
            distances = np.linalg.norm(X[candidates] - points[i], axis=1)
            distances[np.isinf(estimates[candidates])] = np.inf
            order = np.argsort(distances, kind="stable")[:k]
            neighbours.rows[i], neighbours.distance[i] = candidates[order], distances[order]
    return neighbours


def compute_gaussian_weight(distance: Floats, sigma: float) -> Floats:
    """Return equation 2: the weight w = exp(−distance² / 2σ²) of an edge.

    Parameters
    ----------
    distance : ndarray
        The edges' lengths.
    sigma : float
        The bandwidth.

    Returns
    -------
    ndarray, of the shape of `distance`
    """
    return np.exp(-(distance**2) / (2 * sigma**2))


def compute_parzen_density(distance: Floats, sigma: float) -> Floats:
    """Return equation 9: the density p at each image, without the kernel's constant factor.

    Parameters
    ----------
    distance : ndarray of shape (image_count, k)
        The distances from each image to its neighbours.
    sigma : float
        The bandwidth of the Parzen window.

    Returns
    -------
    ndarray of shape (image_count,)
    """
    return compute_gaussian_weight(distance, sigma).sum(axis=1) / max(distance.shape[1], 1)


def compute_density_similarity(p_i: Floats, p_j: Floats, sigma_p: float) -> Floats:
    """Return equation 10: g = exp(−(p_i − p_j)² / 2σ_p²), which is 1 for equal densities.

    Parameters
    ----------
    p_i, p_j : ndarray
        The densities at the two ends of each edge.
    sigma_p : float
        The bandwidth.

    Returns
    -------
    ndarray, of the broadcast shape of `p_i` and `p_j`
    """
    return compute_gaussian_weight(p_i - p_j, sigma_p)


def compute_transition_matrix(W: csr_array) -> csr_array:
    """Return equation 11: S = D⁻¹W, where D is the diagonal matrix of the row sums of W.

    Parameters
    ----------
    W : csr_array of shape (image_count, image_count)
        The affinity matrix.

    Returns
    -------
    csr_array of shape (image_count, image_count)
        Each row sums to 1, or to 0 if all its weights have underflowed.
    """
    S = csr_array(W, dtype=float, copy=True)
    row_sums = S.sum(axis=1).repeat(np.diff(S.indptr))
    S.data /= np.where(row_sums > 0, row_sums, 1.0)
    return S


class Graph(NamedTuple):
    """A k-nearest-neighbour graph, with its densities and bandwidths.

    Attributes
    ----------
    neighbours : Neighbours
    p : ndarray of shape (image_count,)
        The densities of equation 9.
    sigma, parzen_sigma, sigma_p : float
        The bandwidths of equations 2, 9 and 10.
    """

    neighbours: Neighbours
    p: Floats
    sigma: float
    parzen_sigma: float
    sigma_p: float

    @classmethod
    def from_neighbours(
        cls,
        neighbours: Neighbours,
        width: float = WIDTH,
        density_width: float = 1.0,
        parzen_width: float | None = None,
    ) -> Self:
        """Scale the bandwidths to the data, and estimate the densities.

        Parameters
        ----------
        neighbours : Neighbours
            The nearest neighbours of every image in the graph.
        width : float, default=1/3
            σ of equation 2, in mean edge lengths.
        density_width : float, default=1.0
            σ_p of equation 10, in standard deviations of p. Infinity gives g = 1.
        parzen_width : float, optional
            The window of equation 9, in mean edge lengths. The default is `width`.

        Returns
        -------
        Graph
        """
        parzen_width = width if parzen_width is None else parzen_width
        widths = {"width": width, "density_width": density_width, "parzen_width": parzen_width}
        for name, value in widths.items():
            if not value > 0:
                raise InputError(f"{name} must be a number above 0, got {value!r}.")
        lengths = neighbours.distance
        # If all images are identical, every length is 0 and any bandwidth gives the same weights.
        mean_length = float(lengths.mean()) if lengths.any() else 1.0
        p = compute_parzen_density(lengths, parzen_width * mean_length)
        sigma_p = density_width * max(float(p.std()), 1e-6)
        return cls(neighbours, p, width * mean_length, parzen_width * mean_length, sigma_p)

    def compute_edge_weights(self, neighbours: Neighbours) -> csr_array:
        """Return step 2 of Table 1: the weight w̃ = w g of each edge from a query into the graph.

        Parameters
        ----------
        neighbours : Neighbours
            Each query's neighbours among the graph's images.

        Returns
        -------
        csr_array of shape (query_count, image_count)
        """
        w = compute_gaussian_weight(neighbours.distance, self.sigma)
        p = compute_parzen_density(neighbours.distance, self.parzen_sigma)
        g = compute_density_similarity(p[:, None], self.p[neighbours.rows], self.sigma_p)
        query_count, k = w.shape
        row_starts = np.arange(query_count + 1) * k
        entries = (w * g).ravel(), neighbours.rows.flatten(), row_starts
        return csr_array(entries, (query_count, len(self.p)))

    def compute_affinity(self) -> csr_array:
        """Return the symmetric matrix W̃, which joins two images if either is the other's neighbour.

        Returns
        -------
        csr_array of shape (image_count, image_count)
        """
        W = self.compute_edge_weights(self.neighbours)
        return W.maximum(W.T)
