import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.semi_supervised import LabelPropagation, LabelSpreading

from radseek.errors import InputError
from radseek.methods import propagation
from radseek.methods.graph import Graph, compute_transition_matrix, find_nearest_neighbours
from radseek.methods.propagation import encode_one_hot, propagate, solve_memberships

LINE = np.eye(5, k=1) + np.eye(5, k=-1)
ENDPOINT_LABELS = encode_one_hot(["a", "", "", "", "b"])[1]
X = np.random.default_rng(0).normal(size=(30, 2))
CLASSES = np.array([0, -1, 1, -1, 2, -1] * 5)
Y = encode_one_hot(np.where(CLASSES < 0, "", CLASSES.astype(str)))[1]
parametrize_solvers = pytest.mark.parametrize("solve", [solve_memberships, propagate])


@parametrize_solvers
def test_equations_8_and_12_on_a_line(solve):
    f_U = solve(compute_transition_matrix(csr_array(LINE)), ENDPOINT_LABELS)
    assert np.allclose(f_U, [[0.75, 0.25], [0.5, 0.5], [0.25, 0.75]])


@parametrize_solvers
def test_equations_8_and_12_match_scikit_learn(solve):
    expected = LabelPropagation(gamma=1, tol=1e-12).fit(X, CLASSES).label_distributions_
    f_U = solve(compute_transition_matrix(csr_array(rbf_kernel(X, gamma=1))), Y)
    assert np.allclose(f_U, expected[CLASSES < 0])


def test_equation_8_minimises_equation_3():
    W = csr_array(LINE * np.add.outer(range(5), range(5)))  # edges weigh 1, 3, 5 and 7

    def compute_cost(middle):
        return propagation.compute_smoothness_cost(W, np.array([1, *middle, 0.0])[:, None])

    assert compute_cost([1, 0.5, 0]) == pytest.approx(3 / 4 + 5 / 4)
    f_U = solve_memberships(compute_transition_matrix(W), ENDPOINT_LABELS)
    assert np.allclose(f_U[:, 0], minimize(compute_cost, np.zeros(3)).x, atol=1e-5)


def test_unreachable_images_get_uniform_memberships():
    W = csr_array(block_diag(LINE, [[0, 1], [1, 0]], [[0]]))
    S, y = compute_transition_matrix(W), np.vstack([ENDPOINT_LABELS, np.zeros((3, 2))])
    lgc = propagation.solve_local_global_consistency(W, y, 0.5)
    for f_U in (solve_memberships(S, y), propagate(S, y), lgc):
        assert f_U[0, 0] > 0.7
        assert (f_U[3:] == 0.5).all()


@parametrize_solvers
def test_fully_labelled_graph_gives_empty_result(solve):
    assert solve(
        compute_transition_matrix(csr_array(LINE)), encode_one_hot(list("aabbb"))[1]
    ).shape == (0, 2)


@given(st.integers(0, 1000), st.integers(3, 8))
def test_closed_and_iterative_forms_agree(seed, k):
    neighbours = find_nearest_neighbours(np.random.default_rng(seed).random((30, 8)), k)
    S = compute_transition_matrix(Graph.from_neighbours(neighbours, width=1).compute_affinity())
    assert np.allclose(solve_memberships(S, Y), propagate(S, Y), atol=1e-6)


@pytest.mark.parametrize(
    ("normalisation", "expected"),
    [("none", [1 / 2, 1]), ("printed", [3 / 4, 1]), ("mass", [1 / 2, 1])],
)
def test_equation_13_matches_worked_example(normalisation, expected):
    # The class proportions are 3/4 and 1/4, and the columns sum to 3/2 and 1/2.
    f_U, y = np.array([[0.5, 0.5], [1, 0]]), encode_one_hot(list("aaab"))[1]
    assert np.allclose(propagation.normalise_classes(f_U, y, normalisation)[:, 0], expected)


def test_mass_normalisation_raises_low_mass_class_and_keeps_empty_class_zero():
    f_U, y = np.array([[0.5, 0.5, 0], [1, 0, 0]]), encode_one_hot(list("abc"))[1]
    assert np.allclose(propagation.normalise_classes(f_U, y, "mass")[0], [0.25, 0.75, 0])


def test_lgc_matches_scikit_learn():
    expected = LabelSpreading(gamma=1, alpha=0.9, tol=1e-12, max_iter=1000).fit(X, CLASSES)
    W = csr_array(rbf_kernel(X, gamma=1) - np.eye(len(X)))
    f_U = propagation.solve_local_global_consistency(W, Y, 0.9)
    assert np.allclose(f_U, expected.label_distributions_[CLASSES < 0])


def test_small_memberships_are_independent_of_image_order():
    """With a narrow bandwidth, the weights span hundreds of orders of magnitude."""
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(300, 8)), np.array(["a", "b", "c"] * 30 + [""] * 210)

    def compute_memberships(order):
        S = compute_transition_matrix(
            Graph.from_neighbours(
                find_nearest_neighbours(points[order], 10), width=0.035
            ).compute_affinity()
        )
        return solve_memberships(S, encode_one_hot(labels[order])[1])

    reversed_order = np.r_[0:90, 299:89:-1]
    assert np.allclose(
        compute_memberships(np.arange(300)), compute_memberships(reversed_order)[::-1], atol=1e-3
    )


def test_normalise_classes_rejects_unknown_normalisation():
    with pytest.raises(InputError, match="one of mass, printed, none, got 'row'"):
        propagation.normalise_classes(np.ones((1, 2)), ENDPOINT_LABELS, "row")
