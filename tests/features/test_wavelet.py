import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from radseek.features.wavelet import (
    WaveletPatterns,
    compute_cs_lbp,
    compute_grid_histograms,
    compute_sub_images,
    decompose_one_level,
)

NOISE = np.random.default_rng(0).integers(0, 200, (512, 512), dtype=np.uint8)


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "coif1", "bior2.2"])
def test_one_level_equals_half_of_pywavelets(wavelet):
    image = NOISE[:32, :48]
    low, details = pywt.dwt2(image, wavelet, mode="periodization")
    np.testing.assert_allclose(2 * decompose_one_level(image, wavelet), [low, *details], atol=1e-3)


def test_haar_matches_worked_example():
    bands = decompose_one_level(np.array([[9, 5], [3, 1]], np.uint8))
    assert bands.ravel().tolist() == [4.5, 2.5, 1.5, 0.5]


def test_sub_images_agree_with_a_two_level_transform():
    low, second, first = pywt.wavedec2(NOISE, "haar", level=2)
    expected = [np.abs(first).sum(axis=0) / 2, np.abs(second).sum(axis=0) / 4, low / 4]
    for actual_image, expected_image in zip(compute_sub_images(NOISE), expected, strict=True):
        np.testing.assert_allclose(actual_image, expected_image, atol=1e-9)


@pytest.mark.parametrize(("threshold", "pattern"), [(0, 1 + 8), (2, 1), (4, 0)])
def test_cs_lbp_matches_worked_example(threshold, pattern):
    # East 7 - 3, south-east 1 - 5, south 4 - 4, south-west 8 - 6.
    image = np.array([[5, 4, 6], [3, 0, 7], [8, 4, 1]], float)
    assert compute_cs_lbp(image, threshold).tolist() == [[pattern]]


def test_south_and_south_east_set_distinct_bits():
    assert compute_cs_lbp(np.array([[0, 0, 0], [0, 0, 0], [0, 1, 0.0]])).item() == 4
    assert compute_cs_lbp(np.array([[0, 0, 0], [0, 0, 0], [0, 0, 1.0]])).item() == 2


def test_grid_histograms_count_only_pixels_of_their_cell():
    patterns = np.arange(16, dtype=np.uint8).reshape(4, 4).repeat(3, axis=0).repeat(5, axis=1)
    np.testing.assert_array_equal(compute_grid_histograms(patterns).reshape(16, 16), np.eye(16))


def test_descriptor_is_invariant_to_brightness_offset():
    describe = WaveletPatterns().describe
    np.testing.assert_array_equal(describe(NOISE), describe(NOISE + 55))


def test_lbp_threshold_is_fraction_of_grey_range():
    step = np.zeros((512, 512), np.uint8)
    step[:, 200:] = 51
    assert WaveletPatterns(lbp_threshold=0.19).compute_patterns(step)[2].any()
    assert not WaveletPatterns(lbp_threshold=0.21).compute_patterns(step)[2].any()


@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40))))
def test_any_image_gives_48_histograms(image):
    vector = WaveletPatterns().describe(image)
    assert vector.shape == (768,)
    np.testing.assert_allclose(vector.reshape(48, 16).sum(axis=1), 1)
