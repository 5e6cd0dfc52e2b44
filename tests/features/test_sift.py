import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from radseek.errors import InputError
from radseek.features import _sift_numba, sift
from radseek.features.sift import dense_sift
from radseek.features.vocabulary import learn_vocabulary, nearest_word
from radseek.features.words import VisualWords
from radseek.support.vectors import normalize_l2


def make_texture(seed, side=128):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 3)
    return np.uint8(200 * (smooth - smooth.min()) / np.ptp(smooth))


def test_sift_matches_opencv_on_same_grid():
    image = make_texture(0, 512)
    centres = np.arange(63) * 8 + 7.5
    grid = [cv2.KeyPoint(x, y, 16 / 6, 0) for y in centres for x in centres]
    descriptors = dense_sift(image)
    assert descriptors.shape == (63, 63, 128)
    cosines = (
        normalize_l2(descriptors.reshape(-1, 128) * 1.0)
        * normalize_l2(cv2.SIFT_create().compute(image, grid)[1])
    ).sum(1)
    assert np.median(cosines) > 0.98
    assert np.quantile(cosines, 0.05) > 0.95


def test_ramp_has_one_direction_and_flat_patch_is_zero():
    ramp = np.tile(np.arange(64, dtype=np.uint8), (64, 1))
    by_direction = dense_sift(ramp)[3, 3].reshape(16, 8).sum(axis=0)
    assert np.flatnonzero(by_direction).tolist() == [0]
    assert dense_sift(ramp, flat=0.95)[3, 3].any()
    assert not dense_sift(ramp, flat=1.05)[3, 3].any()


@given(st.integers(0, 1000), st.integers(1, 55))
def test_sift_is_invariant_to_brightness_offset(seed, offset):
    assert np.array_equal(
        dense_sift(make_texture(seed, 48)), dense_sift(make_texture(seed, 48) + offset)
    )


@given(st.integers(0, 1000), st.integers(16, 70), st.integers(16, 70), st.integers(1, 3))
def test_compiled_sift_equals_numpy_sift(seed, height, width, stride):
    image = make_texture(seed, 70)[:height, :width].clip(90, 130)  # clipping leaves flat patches
    cells = sift.pool_gradients(sift.blur(image))
    assert np.array_equal(_sift_numba.pool_gradients(sift.blur(image)), cells)
    compiled = _sift_numba.describe_patches(cells, sift.WINDOW, stride, 50.0)
    assert np.array_equal(compiled, sift.describe_patches(cells, stride, 50.0))


@pytest.mark.parametrize(
    ("side", "step", "expected"),
    [(15, 8, r"16 x 16 pixels, got shape \(15, 15\)"), (32, 6, "4, got 6"), (32, 0, "4, got 0")],
)
def test_dense_sift_rejects_small_image_and_invalid_step(side, step, expected):
    with pytest.raises(InputError, match=expected):
        dense_sift(make_texture(0, side), step)


def test_vocabulary_inertia_is_close_to_scikit_learn():
    patches = dense_sift(make_texture(1, 256), step=4).reshape(-1, 128).astype(np.float32)
    words = learn_vocabulary(patches, 20, seed=0)
    distances = cdist(patches, words, "sqeuclidean")
    assert np.array_equal(nearest_word(patches, words), distances.argmin(axis=1))
    assert distances.min(axis=1).sum() < 1.03 * KMeans(20, random_state=0).fit(patches).inertia_


@given(st.integers(0, 1000), st.sampled_from([1, 3, 29, 30, 128]), st.sampled_from([2, 20, 160]))
def test_lower_bound_pruning_returns_exact_nearest_word(seed, dimension, levels):
    rng = np.random.default_rng(seed)
    patches = rng.integers(levels, size=(200, dimension)).astype(np.uint8)
    patches[::9] = 0
    # Sampling with replacement gives ties, which the lowest index must win.
    words = patches[rng.integers(60, size=40)].astype(np.float32)
    nearest = cdist(patches, words, "sqeuclidean").argmin(axis=1)
    assert np.array_equal(nearest_word(patches, words), nearest)
    assert nearest_word(patches[:0], words).shape == (0,)


@given(st.integers(0, 1000), st.sampled_from([1, 2, 63, 64, 65, 1025]), st.floats(1e-3, 1e3))
def test_nearest_word_is_exact_for_any_word_count_and_scale(seed, word_count, scale):
    rng = np.random.default_rng(seed)
    patches, words = (rng.normal(0, scale, (n, 48)).astype(np.float32) for n in (50, word_count))
    distances = cdist(patches, words)
    nearest_distances = distances[np.arange(50), nearest_word(patches, words)]
    assert np.allclose(nearest_distances, distances.min(axis=1), rtol=1e-5, atol=0)


def test_histogram_counts_every_patch_with_duplicate_words():
    stripes = np.tile(np.uint8([0] * 8 + [255] * 8), (512, 32))
    assert VisualWords(words=50).fit([stripes]).describe(make_texture(2)).sum() == 63 * 63


@pytest.mark.parametrize(
    ("patch_count", "word_count", "expected"),
    [(5, 0, "words .* got 0"), (0, 2, "patches .* got 0")],
)
def test_learn_vocabulary_rejects_empty_input(patch_count, word_count, expected):
    with pytest.raises(InputError, match=expected):
        learn_vocabulary(np.ones((patch_count, 128), np.float32), word_count, seed=0)
