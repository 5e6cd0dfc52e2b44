import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from radseek.collection.augmentation import flip_horizontal
from radseek.features.sift import rescale
from radseek.fusion.patches import FLIP_MATRIX, POSITION_COLUMNS, extract_patches
from radseek.fusion.vlad import Vlad
from radseek.preprocessing.orientation import (
    ORIENTATION_COUNT,
    apply_orientation,
    transform_patches,
)
from radseek.support.vectors import normalize_l2


def make_texture(seed, shape=(64, 64)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def sort_by_position(patches):
    return patches[np.lexsort(patches[:, POSITION_COLUMNS].round(4).T)]


@given(
    st.integers(0, 99), st.integers(0, ORIENTATION_COUNT - 1), st.sampled_from([(32, 48), (40, 24)])
)
def test_rotation_inversion_and_flip_are_linear_maps_of_patches(seed, orientation, shape):
    image = make_texture(seed, shape)
    patches = extract_patches(image, 4)
    for derived, transformed in (
        (transform_patches(patches, orientation), apply_orientation(image, orientation)),
        (patches @ FLIP_MATRIX, flip_horizontal(image)),
    ):
        # One step of rounding in a byte of SIFT moves its root by 0.03 at most.
        assert np.allclose(
            sort_by_position(derived), sort_by_position(extract_patches(transformed, 4)), atol=0.03
        )


@pytest.mark.parametrize("words", [1, 7, 16])
def test_derives_vector_of_flipped_image(words):
    images = [make_texture(seed) for seed in range(6)]
    descriptor = Vlad(sides=(64, 128), words=words).fit(images)
    vectors = descriptor.transform(images)
    expected = normalize_l2(descriptor.transform(map(flip_horizontal, images)).astype(float))
    derived = descriptor.transform_flipped(images, vectors)
    assert derived.dtype == vectors.dtype
    assert np.vecdot(normalize_l2(derived.astype(float)), expected).min() > 0.99
    assert np.vecdot(normalize_l2(vectors.astype(float)), expected).max() < 0.9


@pytest.mark.parametrize("image", [np.zeros((40, 40)), np.tile([0, 0, 255, 255], (40, 10))])
def test_fits_on_degenerate_image(image):
    image = image.astype(np.uint8)
    descriptor = Vlad(words=4).fit([image])
    assert descriptor.describe(image).shape == descriptor.describe(make_texture(0)).shape
    assert descriptor.describe(make_texture(0)).any()


def test_downscaling_does_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (512, 256))
    assert np.ptp(rescale(stripes, 56, 56)) <= 2
