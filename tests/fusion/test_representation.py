import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from radseek import Archive, InputError, load_model
from radseek.collection.sources import open_collection
from radseek.fusion.colour_histogram import ColourHistogram
from radseek.fusion.representation import Representation, sample_labelled, select_representation
from radseek.fusion.rotation_average import RotationAverage
from radseek.fusion.vlad import Vlad

SIDE = 64
RED, BLUE = (40, -20, 0), (-40, 20, 0)  # offsets from grey, of nearly no luminance


def draw_texture(seed, sigma=2):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), sigma)
    return (128 + 25 * values / values.std()).clip(45, 210).astype(np.uint8)


def apply_tint(image, offset):
    return (image[..., None] + np.array(offset)).astype(np.uint8)


def write_images(directory, draw_image, class_count=2, image_count=48):
    for index in range(image_count):
        label = index % class_count
        (directory / f"class {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_image(label, index)).save(directory / f"class {label}/{index}.png")
    return directory


def draw_template(label, index):
    """A fixed pattern for each class, under noise."""
    return draw_texture(1000 + label) // 2 + draw_texture(index) // 2


def select(directory):
    return select_representation([open_collection(directory)])


def test_upright_images_keep_the_default(tmp_path):
    assert select(write_images(tmp_path, draw_template, 8)) == Representation()


def test_randomly_rotated_images_select_rotation_invariance(tmp_path):
    def draw_image(label, index):
        return np.rot90(draw_template(label, index), index // 12)

    assert select(write_images(tmp_path, draw_image, 12)).rotation_invariant


def test_label_that_is_the_rotation_keeps_rotation(tmp_path):
    def draw_image(label, index):
        return np.rot90(draw_template(0, index), label)

    assert not select(write_images(tmp_path, draw_image, 4)).rotation_invariant


def test_randomly_shifted_images_select_position_invariance(tmp_path):
    def draw_image(label, index):
        image = np.full((2 * SIDE, 2 * SIDE), 128, np.uint8)
        y, x = np.random.default_rng(index).integers(0, 2 * SIDE - 24, 2)
        image[y : y + 24, x : x + 24] = draw_texture(1000 + label)[:24, :24]
        return image

    assert not select(write_images(tmp_path, draw_image, 24, image_count=96)).uses_position


def test_colour_that_is_unrelated_to_the_label_is_not_selected(tmp_path):
    def draw_image(label, index):
        return apply_tint(
            draw_template(label, index), np.random.default_rng(index).integers(-44, 44, 3)
        )

    assert not select(write_images(tmp_path, draw_image, 8)).colour


@pytest.fixture(scope="module")
def stains(tmp_path_factory):
    """A gallery and queries whose two classes differ in colour alone."""
    directory = tmp_path_factory.mktemp("stains")
    for name, first_seed, count in (("gallery", 0, 12), ("queries", 100, 6)):

        def draw_image(label, index, first_seed=first_seed):
            return apply_tint(draw_texture(first_seed + index), (RED, BLUE)[label])

        write_images(directory / name, draw_image, image_count=count)
    return directory


@pytest.mark.parametrize("rotation_invariant", [None, True])
def test_archive_and_saved_model_classify_by_colour(stains, tmp_path, rotation_invariant):
    archive = Archive(stains / "gallery", sides=(32,), rotation_invariant=rotation_invariant)
    assert archive.representation == Representation(True, bool(rotation_invariant))
    predictions = archive.annotate(stains / "queries")
    assert list(predictions["label"]) == ["class 0"] * 3 + ["class 1"] * 3
    assert predictions["probability"].min() > 0.8

    archive.save_model(tmp_path / "stains.model")
    reloaded = load_model(tmp_path / "stains.model").annotate(stains / "queries")
    assert np.allclose(reloaded["probability"], predictions["probability"])

    results = archive.search(stains / "queries/class 1/1.png", box=(8, 8, 48, 48), top=3)
    assert len(archive.refine(results, relevant=results["image"][0])) == 3


def test_setting_overrides_the_selection(stains):
    archive = Archive(stains / "gallery", colour=False, position=0)
    assert archive.representation == Representation(uses_position=False)
    assert Archive(stains / "gallery", "wu").representation is None


def test_rejects_a_setting_that_would_have_no_effect(stains):
    with pytest.raises(InputError, match="colour must be True, False or None, got 'no'"):
        Archive(stains / "gallery", colour="no")
    with pytest.raises(InputError, match="needs the method's own descriptor"):
        Archive(stains / "gallery", descriptor=Vlad(), colour=True)


def test_sample_ignores_the_order_of_the_images(small_phantoms):
    gallery = open_collection(small_phantoms)
    first, second = (sample_labelled(g) for g in (gallery, gallery.take(np.arange(180)[::-1])))
    pd.testing.assert_frame_equal(first.table, second.table)


@given(st.integers(0, 100), st.integers(1, 3))
def test_colour_histogram_ignores_rotation(seed, turn_count):
    image = apply_tint(draw_texture(seed), RED)
    first, second = ColourHistogram().transform([image, np.rot90(image, turn_count).copy()])
    assert np.linalg.norm(first - second) < 0.05 * np.linalg.norm(first)


def test_rotation_average_is_invariant_and_derives_its_flip():
    image = draw_texture(0)[:48]
    average = RotationAverage(Vlad(sides=(64,), words=8)).fit([image, draw_texture(1)])
    original, rotated, flipped = average.transform([image, np.rot90(image), image[:, ::-1]])
    assert np.array_equal(original, rotated)
    derived = average.transform_flipped([image], original[None])[0]
    assert np.linalg.norm(derived - flipped) < 0.1 * np.linalg.norm(flipped)
