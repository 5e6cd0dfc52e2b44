import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KernelDensity, NearestNeighbors

from radseek.methods import graph
from radseek.methods.graph import Graph, find_nearest_neighbours

X = np.random.default_rng(0).normal(size=(40, 3))


def test_neighbours_match_scikit_learn_across_batches(monkeypatch):
    monkeypatch.setattr(graph, "_MAX_PAIRS_PER_BATCH", 300)
    reference = NearestNeighbors(n_neighbors=4).fit(X)
    for queries in (None, X[:11] + 0.3):
        distance, rows = reference.kneighbors(queries)
        neighbours = find_nearest_neighbours(X, 4, queries)
        assert np.array_equal(neighbours.rows, rows)
        assert np.allclose(neighbours.distance, distance)


def test_ties_go_to_lower_index_and_k_is_clipped():
    duplicates = np.full((4, 2), 0.1)
    assert find_nearest_neighbours(duplicates, 2).rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert find_nearest_neighbours(duplicates, 10).rows.shape == (4, 3)
    assert find_nearest_neighbours(duplicates[:1], 10).rows.shape == (1, 0)


def test_equation_2_is_the_rbf_kernel():
    assert np.allclose(graph.compute_gaussian_weight(cdist(X, X), 2.0), rbf_kernel(X, gamma=1 / 8))


def test_equation_9_is_proportional_to_kernel_density():
    reference = np.exp(KernelDensity(bandwidth=0.7).fit(X).score_samples(X))
    assert np.allclose(
        graph.compute_parzen_density(cdist(X, X), 0.7), reference * (2 * np.pi * 0.49) ** 1.5
    )


def test_equation_10_matches_worked_example():
    g = graph.compute_density_similarity(np.array([0.5, 0.5, 0.1]), np.array([0.5, 0.3, 0.5]), 0.2)
    assert np.allclose(g, [1, np.exp(-0.5), np.exp(-2)])


def test_equation_11_handles_underflowed_weights():
    W = csr_array([[0, 1, 3], [0, 0, 0], [5e-324, 5e-324, 0]])
    S = graph.compute_transition_matrix(W).toarray()
    assert S.tolist() == [[0, 0.25, 0.75], [0, 0, 0], [0.5, 0.5, 0]]


def test_affinity_matches_worked_example():
    neighbours = find_nearest_neighbours(
        np.array([[0.0], [1.0], [5.0]]), 1
    )  # edges of 1, 1 and 4, so σ = 2
    short, long = np.exp(-1 / 8), np.exp(-2)
    g = np.exp(-9 / 4)  # p = (short, short, long) has a deviation of √2 / 3 of their gap
    without_density = Graph.from_neighbours(neighbours, 1, np.inf).compute_affinity().toarray()
    assert np.allclose(without_density, [[0, short, 0], [short, 0, long], [0, long, 0]])
    assert np.allclose(
        Graph.from_neighbours(neighbours, 1).compute_affinity().toarray(),
        without_density * [[1], [1], [g]] * [1, 1, g],
    )


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12), st.integers(1, 15))
def test_affinity_is_symmetric_and_bounded(positions, k):
    W = (
        Graph.from_neighbours(find_nearest_neighbours(np.array(positions, float)[:, None], k))
        .compute_affinity()
        .toarray()
    )
    assert np.array_equal(W, W.T)
    assert ((W >= 0) & (W <= 1)).all()
    assert not W.diagonal().any()
