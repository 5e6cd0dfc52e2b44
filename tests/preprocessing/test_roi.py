import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radseek.features.words import resize
from radseek.preprocessing.geometric_transform import GeometricTransform
from radseek.preprocessing.orientation import (
    ORIENTATION_COUNT,
    apply_orientation,
    extract_coarse_patches,
)
from radseek.preprocessing.roi import UNIT_SQUARE, find_roi, normalize_contrast
from radseek.study.robustness import CORRUPTIONS

NOISE = np.random.default_rng(0).integers(0, 150, (50, 40)).astype(np.uint8)
RADIOGRAPH = resize(NOISE, 320, 400)
margins = st.tuples(st.integers(20, 150), st.integers(20, 150))


@given(margins, margins, st.integers(0, 255), st.integers(0, ORIENTATION_COUNT - 1))
def test_finds_border_of_any_grey_level_in_any_orientation(vertical, horizontal, grey, orientation):
    image = apply_orientation(
        np.pad(RADIOGRAPH, (vertical, horizontal), constant_values=grey), orientation
    )
    inside = apply_orientation(
        np.pad(np.ones_like(RADIOGRAPH), (vertical, horizontal)), orientation % 4
    )
    left, top, width, height = cv2.boundingRect(inside)
    actual = find_roi(image) * image.shape[::-1]
    assert np.abs(actual - ([left, top] + UNIT_SQUARE * [width, height])).max() < 14


@pytest.mark.parametrize(
    ("corruption", "expected_description"),
    [("none", ""), ("screenshot", "cropped"), ("photograph", "cropped, straightened")],
)
def test_recovers_radiograph_from_screenshot_or_photograph(corruption, expected_description):
    image = CORRUPTIONS[corruption](RADIOGRAPH, np.random.default_rng(1))
    transform = GeometricTransform(find_roi(image))
    thumbnails = [resize(pixels, 16, 20).ravel() for pixels in (RADIOGRAPH, transform.apply(image))]
    assert np.corrcoef(thumbnails)[0, 1] > 0.7
    assert transform.description == expected_description


@pytest.mark.parametrize("orientation", range(ORIENTATION_COUNT))
@pytest.mark.parametrize("skew", [0, 0.03])
def test_maps_box_to_roi_and_back(orientation, skew):
    image, box = np.zeros((200, 300), np.uint8), [0.3, 0.5, 0.5, 0.6]
    image[100:120, 90:150] = 255
    transform = GeometricTransform(
        0.1 + UNIT_SQUARE * [0.8, 0.7] + skew * UNIT_SQUARE[:, ::-1], orientation
    )
    roi = transform.apply(image)
    left, top, width, height = cv2.boundingRect((roi != roi[0, 0]).astype(np.uint8))
    expected_box = np.divide([left, top, left + width, top + height], roi.shape[::-1] * 2)
    assert np.allclose(transform.map_box_to_roi(box), expected_box, atol=0.015)
    assert np.allclose(transform.map_box_to_image(expected_box), box, atol=0.02)


def test_orientations_are_distinct_and_none_is_a_reflection():
    mirrored = NOISE[:, ::-1]
    assert not any(
        np.array_equal(apply_orientation(NOISE, orientation), mirrored)
        for orientation in range(ORIENTATION_COUNT)
    )
    assert (
        len(
            {
                apply_orientation(NOISE, orientation).tobytes()
                for orientation in range(ORIENTATION_COUNT)
            }
        )
        == ORIENTATION_COUNT
    )


def test_contrast_ignores_small_bright_marker():
    dim = RADIOGRAPH // 4
    dim[:4, :4] = 255
    assert normalize_contrast(dim).std() > 3 * dim.std()


@given(*[st.sampled_from([1, 2, 5, 40, 512])] * 2, st.floats(0, 1), st.integers(0, 99))
def test_any_image_has_nonempty_roi(height, width, blank_fraction, seed):
    image = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    image[: int(blank_fraction * height)] = image[:, : int(blank_fraction * width)] = 0
    roi = GeometricTransform(find_roi(image)).apply(image)
    assert roi.size and np.isfinite(extract_coarse_patches(roi)).all()
