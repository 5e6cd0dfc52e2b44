import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from radseek.support import neighbours
from radseek.support.neighbours import InvertedFileIndex
from radseek.support.vectors import normalize_l2


@given(st.integers(0, 99), st.integers(1, 700))
def test_small_index_is_exact_and_excludes_query_group(seed, count):
    rng = np.random.default_rng(seed)
    vectors, queries = rng.normal(size=(2, count, 6)).astype(np.float32)
    groups = rng.integers(9, size=count)
    products = np.where(groups[:, None] == groups, 0, queries @ vectors.T).clip(min=0)
    rows, actual = InvertedFileIndex(vectors, groups).find_nearest(queries, min(3, count))
    assert np.allclose(np.sort(actual), np.sort(products)[:, -3:], atol=1e-5)
    assert np.allclose(
        np.take_along_axis(products, rows, 1)[rows >= 0], actual[rows >= 0], atol=1e-5
    )


def test_probing_tenth_of_cells_finds_near_duplicates(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL_SIZE", 10)
    originals, noise = np.random.default_rng(0).normal(size=(2, 1600, 48)).astype(np.float32)
    vectors = normalize_l2(np.vstack([originals, originals + 0.5 * noise]))
    rows, _ = InvertedFileIndex(vectors, np.arange(3200)).find_nearest(vectors, 1)
    assert np.mean(rows[:1600, 0] == np.arange(1600, 3200)) > 0.99
