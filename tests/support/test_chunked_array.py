import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from radseek.support.chunked_array import ChunkedArray, compute_row_products, iter_row_batches

ARRAY = np.random.default_rng(0).normal(size=(400, 2, 5)).astype(np.float32)
BLOCKS = np.split(ARRAY, 2)
runs = st.lists(st.tuples(st.integers(0, 399), st.integers(1, 300)), min_size=1, max_size=4)


def make_chunked_array(order):
    return ChunkedArray([(BLOCKS[row // 200], row % 200) for row in order])


@given(runs)
def test_product_is_independent_of_block_layout(runs):
    order = np.concatenate([np.arange(400)[start : start + length] for start, length in runs])
    indices, matrix = np.arange(len(order)), ARRAY[0].T
    expected = compute_row_products(ARRAY[order], indices, matrix)
    assert np.array_equal(
        compute_row_products(make_chunked_array(order), indices, matrix), expected
    )


def test_reads_consecutive_offsets_from_different_blocks():
    [(_, batch)] = iter_row_batches(make_chunked_array([0, 201]), np.arange(2))
    assert np.array_equal(batch, ARRAY[[0, 201]])


def test_batch_is_view_and_indexing_is_copy():
    rows, indices = make_chunked_array(range(400)), np.arange(10, 20)
    [(_, batch)] = iter_row_batches(rows, indices)
    assert np.shares_memory(batch, ARRAY)
    assert not np.shares_memory(rows[indices], ARRAY)
