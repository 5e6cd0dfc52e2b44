import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from radseek.collection.contrast import compute_intensity_range, stretch_contrast, stretch_indexed

IMAGE = np.random.default_rng(0).integers(0, 256, (96, 80), dtype=np.uint8)


@given(st.integers(1, 11), st.sampled_from([65535, 5000, -30000]), st.integers(1, 4))
def test_marker_is_excluded_from_intensity_range(side, marker, gain):
    marked, expected = IMAGE.astype(np.int32) * gain, IMAGE.copy()
    marked[8 : 8 + side, 8 : 8 + side] = marker
    expected[8 : 8 + side, 8 : 8 + side] = 255 if marker > 0 else 0
    assert np.array_equal(stretch_contrast(marked), expected)


def test_blurred_marker_edge_is_excluded_from_intensity_range():
    spot = np.zeros_like(IMAGE)
    spot[20:26, 20:26] = 255
    blurred_marker = np.asarray(Image.fromarray(spot).filter(ImageFilter.GaussianBlur(1)))
    assert compute_intensity_range(IMAGE + 100.0 * blurred_marker) == (0, 255)


@pytest.mark.parametrize("background", [1, 6])
def test_small_image_on_uniform_background_is_not_outlier(background):
    detector = np.random.default_rng(1).integers(0, background, (300, 300), dtype=np.uint8)
    detector[:30, :30] = IMAGE[:30, :30]
    assert compute_intensity_range(detector) == (0, 255)


def test_bright_metal_keeps_its_grey_levels():
    dim = IMAGE // 3
    dim[:5, :5] = np.arange(231, 256).reshape(5, 5)
    assert np.array_equal(stretch_contrast(dim), dim)


@given(st.integers(0, 99), st.floats(0.2, 3), st.booleans())
def test_stretching_table_equals_stretching_image(seed, exponent, has_marker):
    indices = np.random.default_rng(seed).integers(0, 300, (40, 30), dtype=np.uint16)
    indices[0, :2] = 0, 65535 if has_marker else 300
    table = np.arange(65536, dtype=np.float32).clip(max=indices.max()) ** exponent
    assert np.array_equal(stretch_indexed(table, indices), stretch_contrast(table[indices]))
