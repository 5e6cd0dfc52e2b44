import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn.base import clone

from radseek.errors import InputError
from radseek.methods.similarity import (
    EuclideanRanker,
    HistogramRanker,
    JointRanker,
    compute_log_similarity,
    jensen_shannon,
)
from radseek.methods.transductive import TransductiveGraph


def make_counts(row_count, seed=0, total=3969):
    rng = np.random.default_rng(seed)
    return rng.multinomial(total, rng.dirichlet(np.full(20, 0.3), row_count))


@given(st.integers(1, 300), st.sampled_from([1, 7, 3969, 65535, 65536]))
def test_equation_15_is_twice_squared_scipy_distance(row_count, total):
    queries, gallery = make_counts(9, 1, total), make_counts(row_count, 2, total)
    expected = 2 * cdist(queries, gallery, "jensenshannon") ** 2
    assert np.allclose(jensen_shannon(queries, gallery), expected, rtol=0, atol=1e-10)


def test_equation_15_is_independent_of_worker_count(monkeypatch):
    queries, gallery = make_counts(100, 1), make_counts(701, 2)
    monkeypatch.setenv("RADSEEK_WORKERS", "1")
    expected = jensen_shannon(queries, gallery)
    monkeypatch.setenv("RADSEEK_WORKERS", "3")
    assert np.array_equal(jensen_shannon(queries, gallery), expected)


def test_equation_15_matches_worked_example():
    d = jensen_shannon(np.array([[2, 0]]), np.array([[2, 0], [0, 2], [1, 1]]))
    assert np.allclose(d, [[0, 2 * np.log(2), 1.5 * np.log(4 / 3)]])


def test_equation_14_orders_zero_memberships_by_divergence():
    d, f = np.array([0.02, 0.1, 0.2]), np.array([0.5, 0, 0])
    scores = compute_log_similarity(d, f, 0.1)
    assert np.exp(scores[0]) == pytest.approx(0.5 / np.e)
    assert scores[0] > scores[1] > scores[2] > -np.inf


def test_euclidean_ranker_matches_scipy_standardised_distance():
    gallery, queries = make_counts(30), make_counts(4, 1)
    expected = cdist(queries, gallery, "seuclidean", V=gallery.var(axis=0))
    assert np.allclose(EuclideanRanker().fit(gallery).similarity(queries), -expected)


@pytest.mark.parametrize("ranker", [EuclideanRanker(), HistogramRanker(), JointRanker()])
@given(labels=st.lists(st.sampled_from(["", "a", "b"]), min_size=1, max_size=25))
def test_scores_are_finite_and_independent_of_other_queries(ranker, labels):
    fitted, queries = clone(ranker).fit(make_counts(len(labels)), labels), make_counts(5, 1)
    scores = fitted.similarity(queries)
    assert scores.shape == (5, len(labels))
    assert np.isfinite(scores).all()
    assert np.allclose(scores[3], fitted.similarity(queries[3:4])[0], rtol=0, atol=1e-12)


def test_unlabelled_gallery_is_ranked_by_divergence():
    gallery, queries = make_counts(12), make_counts(3, 1)
    joint = JointRanker().fit(gallery, [""] * 12).similarity(queries)
    assert np.allclose(joint, 50 * HistogramRanker().fit(gallery).similarity(queries))


def test_propagated_membership_outranks_smaller_divergence():
    first_word = np.array([50, 52, 54, 57, 61, 66, 40, 39, 38, 48])
    X = np.column_stack([first_word, 100 - first_word])
    gallery, query = X[:-1], X[-1:]
    ranker = JointRanker(neighbours=2).fit(gallery, [*"aaaaa", "", *"bbb"])
    assert np.allclose(ranker.f_[5], [1, 0])
    assert np.argsort(-ranker.similarity(query)[0]).tolist() == list(range(9))
    assert np.argsort(-HistogramRanker().fit(gallery).similarity(query)[0])[-1] == 5


def test_identical_images_give_finite_scores():
    duplicates = np.tile(make_counts(1), (6, 1))
    assert np.isfinite(
        JointRanker().fit(duplicates, [*"aabb", "", ""]).similarity(make_counts(2, 1))
    ).all()


def test_duplicates_of_query_rank_first_but_do_not_vote():
    first_word = np.array([50, 50, 51, 52, 53, 90, 91])
    gallery = np.column_stack([first_word, 100 - first_word])
    ranker = JointRanker(neighbours=2).fit(gallery, [*"bbaaabb"])
    assert np.allclose(ranker.predict_memberships(gallery[:1]), [[1, 0]])
    assert np.argsort(-ranker.similarity(gallery[:1])[0], kind="stable")[:3].tolist() == [0, 1, 2]


@pytest.mark.parametrize("width", ["width", "density_width", "parzen_width"])
def test_rejects_zero_bandwidth(width):
    with pytest.raises(InputError, match=f"^{width} must be a number above 0, got 0"):
        JointRanker(**{width: 0}).fit(make_counts(4), [*"aabb"])


def compute_chi_squared(queries, gallery):
    differences, sums = queries[:, None] - gallery, queries[:, None] + gallery
    return (differences**2 / np.maximum(sums, 1e-12)).sum(axis=2)


parametrize_rankers = pytest.mark.parametrize("ranker_class", [HistogramRanker, JointRanker])


@parametrize_rankers
def test_scores_are_invariant_to_row_scaling(ranker_class):
    gallery, queries, labels = make_counts(12), make_counts(3, 1), [*"aaaabbbbcc", "", ""]
    expected = ranker_class().fit(gallery, labels).similarity(queries)
    scaled_gallery = gallery * np.geomspace(1e-3, 1e3, 12)[:, None]
    actual = ranker_class().fit(scaled_gallery, labels).similarity(queries / 7)
    np.testing.assert_allclose(actual, expected, atol=1e-8)


@given(arrays(float, (5, 3), elements=st.floats(0, 1e6)))
def test_equation_15_is_symmetric_and_bounded_for_any_non_negative_vectors(vectors):
    divergences = jensen_shannon(vectors, vectors)
    np.testing.assert_allclose(divergences, divergences.T, atol=1e-10)
    np.testing.assert_allclose(divergences.diagonal(), 0, atol=1e-10)
    assert ((divergences >= 0) & (divergences <= 2 * np.log(2) + 1e-10)).all()


@parametrize_rankers
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ([3, -1], "0 or more, got -1"),
        ([1, np.nan], "queries must be finite"),
        ([1, 1, 0], r"shape \(image_count, 2\), got \(1, 3\)"),
    ],
)
def test_rejects_invalid_query_histogram(ranker_class, query, expected):
    ranker = ranker_class().fit(np.array([[1, 1], [2, 0]]), ["a", "b"])
    with pytest.raises(InputError, match=expected):
        ranker.similarity(np.array([query]))


@parametrize_rankers
def test_fit_rejects_negative_features(ranker_class):
    with pytest.raises(InputError, match=r"X must hold histograms.* got -0\.5"):
        ranker_class().fit(np.array([[1, -0.5], [2, 0]]), ["a", "b"])


def test_custom_divergence_receives_normalised_floats():
    gallery = np.array([[2, 0], [0, 2], [1, 1]], np.uint16)  # unsigned differences would wrap
    scores = HistogramRanker(compute_chi_squared).fit(gallery).similarity(gallery[:1])
    np.testing.assert_allclose(scores, [[0, -2, -2 / 3]])


def test_custom_divergence_replaces_only_visual_term_of_equation_14():
    gallery, queries, labels = make_counts(12), make_counts(3, 1), np.array([*"aaaabbbbcccc"])
    chi_squared = compute_chi_squared(queries / 3969, gallery / 3969)
    expected = (jensen_shannon(queries, gallery) - chi_squared) / (2 * 0.1**2)
    models = JointRanker(), JointRanker(divergence=compute_chi_squared)
    inductive = [model.fit(gallery, labels).similarity(queries) for model in models]
    transductive = [
        TransductiveGraph.from_histograms(gallery, labels, queries, model).similarity(model)
        for model in models
    ]
    for default_scores, custom_scores in (inductive, transductive):
        np.testing.assert_allclose(custom_scores - default_scores, expected)


@pytest.mark.parametrize(
    ("divergence", "expected"),
    [
        (lambda queries, gallery: gallery @ queries.T, r"shape \(2, 4\).* got shape \(4, 2\)"),
        (lambda queries, gallery: -queries @ gallery.T, "0 or more, got -"),
        (lambda queries, gallery: np.full((2, 4), np.nan), "0 or more, got nan"),
    ],
)
def test_rejects_invalid_result_of_custom_divergence(divergence, expected):
    with pytest.raises(InputError, match=expected):
        HistogramRanker(divergence).fit(make_counts(4)).similarity(make_counts(2))
