import numpy as np
import pytest
from skimage.filters import gabor

from radseek.features.gabor import ANGLES, FREQUENCIES, SIDE, Gabor


def extract_features(image):
    return Gabor().describe(image).reshape(len(FREQUENCIES), len(ANGLES), 2)


@pytest.mark.parametrize(("scale", "direction"), [(0, 1), (1, 0), (1, 4), (2, 2)])
def test_responses_match_scikit_image(scale, direction):
    image = np.random.default_rng(0).integers(256, size=(SIDE, SIDE), dtype=np.uint8)
    centred = (image - image.mean()) / 255
    magnitude = np.hypot(*gabor(centred, FREQUENCIES[scale], ANGLES[direction], n_stds=4))
    expected = [magnitude.mean(), magnitude.std()]
    assert np.allclose(extract_features(image)[scale, direction], expected, rtol=0.02)


def test_sinusoid_excites_matching_filter_at_any_image_size():
    wave = 128 + 100 * np.sin(2 * np.pi * FREQUENCIES[2] * SIDE * np.arange(400) / 400)
    means = extract_features(np.tile(wave[:, None], 123).astype(np.uint8))[..., 0]
    assert np.unravel_index(means.argmax(), means.shape) == (2, 3)


def test_constant_image_gives_zero_response():
    assert np.allclose(extract_features(np.full((50, 70), 200, np.uint8)), 0)
