"""Wu's method as the paper tests it, with all queries in one graph (notebooks 03 and 04).

The queries influence one another, so this is not a `Ranker`. A search uses `JointRanker`.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from radseek.methods import propagation
from radseek.methods.divergence import compute_divergences
from radseek.methods.graph import (
    Floats,
    Neighbours,
    compute_transition_matrix,
    find_nearest_neighbours,
)
from radseek.methods.similarity import JointRanker, compute_graph_points, compute_log_similarity


class TransductiveGraph(NamedTuple):
    """The neighbours and divergences of a gallery and its queries, which no bandwidth affects.

    Attributes
    ----------
    y : ndarray of shape (gallery_count + query_count, class_count)
        The gallery's one-hot labels, followed by a row of zeros for each query.
    neighbours : Neighbours
        The nearest neighbours of every image, in the same order.
    divergences : ndarray of shape (query_count, gallery_count)
    """

    y: Floats
    neighbours: Neighbours
    divergences: Floats

    @classmethod
    def from_histograms(
        cls, gallery: NDArray, labels: NDArray, queries: NDArray, model: JointRanker
    ) -> Self:
        """Find the nearest neighbours and compute the divergences.

        Parameters
        ----------
        gallery : ndarray of shape (gallery_count, word_count)
        labels : ndarray of shape (gallery_count,)
            The label of every gallery image. None may be "".
        queries : ndarray of shape (query_count, word_count)
        model : JointRanker
            Supplies `neighbours`, `histogram_root` and `divergence`. It need not be fitted.

        Returns
        -------
        TransductiveGraph
        """
        divergences = compute_divergences(model.divergence, queries, gallery)
        _, y = propagation.encode_one_hot([*labels, *[""] * len(queries)])
        points = compute_graph_points(np.vstack([gallery, queries]), model.histogram_root)
        return cls(y, find_nearest_neighbours(points, model.neighbours), divergences)

    def compute_memberships(self, model: JointRanker, lgc_alpha: float | None = None) -> Floats:
        """Run the algorithm of Table 1.

        Parameters
        ----------
        model : JointRanker
            Supplies the graph's bandwidths and `normalisation`.
        lgc_alpha : float, optional
            If given, local and global consistency with this α replaces equation 8.

        Returns
        -------
        ndarray of shape (query_count, class_count)
            The columns follow the sorted labels, and each row sums to 1.
        """
        W = model.build_graph(self.neighbours).compute_affinity()
        if lgc_alpha is None:
            f_U = propagation.solve_memberships(compute_transition_matrix(W), self.y)
        else:
            f_U = propagation.solve_local_global_consistency(W, self.y, lgc_alpha)
        return propagation.normalise_classes(f_U, self.y, model.normalisation)

    def similarity(self, model: JointRanker, lgc_alpha: float | None = None) -> Floats:
        """Return the logarithm of equation 14.

        Parameters
        ----------
        model, lgc_alpha
            As in `compute_memberships`. `model` also supplies `sigma_d`.

        Returns
        -------
        ndarray of shape (query_count, gallery_count)
        """
        gallery_class_indices = self.y[: self.divergences.shape[1]].argmax(axis=1)
        f = self.compute_memberships(model, lgc_alpha)[:, gallery_class_indices]
        return compute_log_similarity(self.divergences, f, model.sigma_d)
