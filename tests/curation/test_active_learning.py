import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radseek.curation.active_learning import (
    CANDIDATE_POOL_SIZE,
    compute_margin_uncertainty,
    select_samples_to_label,
)
from radseek.curation.outliers import (
    OUTLIER_THRESHOLD,
    compute_neighbour_similarity,
    compute_outlier_scores,
)
from radseek.support.vectors import normalize_l2


def make_clusters(sizes):
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(0, 0.05, (len(clusters), 12))
    return normalize_l2(np.eye(12)[clusters] + noise).astype(np.float32), clusters


@pytest.mark.parametrize("scale", [1, CANDIDATE_POOL_SIZE // 20])
def test_first_selections_cover_clusters_largest_first(scale):
    vectors, clusters = make_clusters(np.array([10, 40, 5, 20]) * scale)
    is_labelled, uncertainty = np.zeros(len(clusters), bool), np.ones(len(clusters))
    rows = select_samples_to_label(vectors, is_labelled, uncertainty, 4)
    assert clusters[rows].tolist() == [1, 3, 0, 2]


def test_selection_avoids_labelled_clusters_and_prefers_uncertain_ones():
    vectors, clusters = make_clusters([40, 20, 10])
    is_labelled, uncertainty = np.arange(70) == 0, np.where(clusters == 2, 1, 0.1)
    rows = select_samples_to_label(vectors, is_labelled, uncertainty, 2)
    assert clusters[rows].tolist() == [2, 1]


@given(st.lists(st.booleans(), min_size=1, max_size=300), st.integers(1, 400))
def test_selection_is_distinct_and_unlabelled_even_among_duplicates(is_labelled, count):
    is_labelled, rng = np.array(is_labelled), np.random.default_rng(count)
    vectors = make_clusters([1, 1, 1])[0][rng.integers(3, size=len(is_labelled))]
    rows = select_samples_to_label(vectors, is_labelled, rng.random(len(is_labelled)), count)
    assert len(set(rows)) == len(rows) == min(count, (~is_labelled).sum())
    assert not is_labelled[rows].any()


def test_uncertainty_is_largest_for_a_tie():
    proba = np.array([[0.5, 0.5, 0], [0.2, 0.7, 0.1], [0, 0, 1]])
    assert compute_margin_uncertainty(proba) == pytest.approx([1.01, 0.51, 0.01])


def test_outliers_of_one_group_do_not_count_as_neighbours():
    vectors, clusters = make_clusters([30, 30, 4])
    similarity = compute_neighbour_similarity(vectors, np.where(clusters == 2, -1, np.arange(64)))
    is_outlier = compute_outlier_scores(similarity, np.ones(64)) > OUTLIER_THRESHOLD
    assert (is_outlier == (clusters == 2)).all()
