from hashlib import sha256
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from radseek.methods.irma import KO_CLASSES, get_ko_class, get_wu_class, validate_code
from radseek.phantoms import write_phantoms
from radseek.phantoms.acquisition import (
    LONGEST_SIDE,
    compute_attenuation,
    load_views,
    render_radiograph,
)
from radseek.phantoms.anatomy import TISSUES, assemble_bodies, build_capsules
from radseek.phantoms.projection import project_capsules, rotate_capsules

SPHERE = (1, 1, 1)
SOFT_TISSUE_ATTENUATION = TISSUES["soft"][0]


def write_and_read_phantoms(directory, **options):
    write_phantoms(directory, **options)
    return {file.name: file.read_bytes() for file in directory.glob("*.png")}


def integrate_ray(capsules, x=0, y=0):
    """The attenuation along the ray through (x, y), in whole centimetres."""
    return project_capsules(capsules, np.ones((21, 21)), 1.0)[10 - y, 10 + x]


@pytest.fixture(scope="module")
def phantom_directory(tmp_path_factory):
    phantom_directory = tmp_path_factory.mktemp("phantoms")
    write_phantoms(phantom_directory, per_class=8)
    return phantom_directory


@pytest.fixture(scope="module")
def table(phantom_directory):
    return pd.read_csv(phantom_directory / "labels.csv")


@pytest.mark.parametrize(
    ("shape", "knots", "x", "y", "chord"),
    [
        (SPHERE, [(0, 0, 0, 5)], 3, 0, 8),  # a 3-4-5 triangle
        (SPHERE, [(0, 0, 0, 5)], 4, 4, 0),
        ((1, 2, 0.5), [(0, 0, 0, 5)], 0, 6, 4),
        (SPHERE, [(0, 0, 0, 5), (0, 4, 0, 5)], 0, 8, 6),  # through the cap, which is uppermost
        (SPHERE, [(0, 0, -3, 5), (0, 0, 3, 5)], 3, 0, 14),  # end on
        (SPHERE, [(-6, 0, -8, 3), (6, 0, 8, 3)], 0, 0, 10),  # aslant: the diameter over 3/5
        (SPHERE, [(-5, 0, 0, 1), (5, 0, 0, 7)], 0, 0, 10),  # a cone: the diameter over 4/5
        (SPHERE, [(0, -4, 0, 5), (0, 0, 0, 5), (0, 4, 0, 5)], 3, 0, 8),  # overlaps count once
    ],
)
def test_chord_length_matches_analytic_value(shape, knots, x, y, chord):
    # The tolerance allows for the 0.001 cm by which a capsule seen end on is tipped.
    assert integrate_ray(
        build_capsules("soft", shape, *knots), x, y
    ) / SOFT_TISSUE_ATTENUATION == pytest.approx(chord, abs=0.002)


def test_attenuation_of_separate_bones_is_additive():
    wall, core, wall_fraction = TISSUES["bone"]
    bones = assemble_bodies([build_capsules("bone", SPHERE, (0, 0, z, 5)) for z in (0, 1)])
    assert integrate_ray(bones) == pytest.approx(
        2 * 10 * (wall_fraction * wall + (1 - wall_fraction) * core)
    )


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(-180, 180), st.floats(-180, 180))
def test_projection_integrates_to_volume_at_any_angle(yaw, pitch):
    capsule = build_capsules("soft", (1, 0.5, 2), (-3, 0, 0, 2), (3, 0, 0, 2))
    rotate_capsules(capsule, "y", yaw)
    rotate_capsules(capsule, "x", pitch)
    volume = (
        project_capsules(capsule, np.ones((200, 200)), 0.1).sum() * 0.1**2 / SOFT_TISSUE_ATTENUATION
    )
    assert volume == pytest.approx(np.pi * 2**2 * 6 + 4 / 3 * np.pi * 2**3, rel=0.01)


def test_right_views_mirror_left_views():
    left_labels = [label for label in load_views() if label.startswith("left")]
    assert len(left_labels) == 9
    for label in left_labels:
        for pair in zip(
            load_views()[label], load_views()[label.replace("left", "right")], strict=True
        ):
            left, right = (compute_attenuation(view, Random(0)) for view in pair)
            assert np.array_equal(left[:, ::-1], right)
            assert not np.allclose(left, right)


def test_splits_three_eighths_for_training_with_every_view_in_both_splits(table):
    assert list(table.columns) == ["image", "label", "irma_code", "split"]
    counts = pd.crosstab(table.label, table.split)
    assert set(counts.index) == set(KO_CLASSES.values())
    assert (set(counts.train), set(counts.test)) == ({3}, {5})
    assert pd.crosstab(table.irma_code, table.split).to_numpy().min() >= 1


def test_irma_codes_match_ko_classes_and_cover_most_wu_classes(table):
    assert [get_ko_class(validate_code(code)) for code in table.irma_code] == list(table.label)
    assert len({get_wu_class(code) for code in table.irma_code} - {None}) >= 30


def test_every_row_is_greyscale_image_with_contrast(phantom_directory, table):
    assert sorted(file.name for file in phantom_directory.glob("*.png")) == list(table.image)
    for name in table.image:
        with Image.open(phantom_directory / name) as image:
            assert (image.mode, max(image.size)) == ("L", LONGEST_SIDE)
            assert np.std(image) > 10


def test_image_is_independent_of_class_size_and_worker_count(
    phantom_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("RADSEEK_WORKERS", "1")
    contents = write_and_read_phantoms(tmp_path, per_class=1)
    assert len(contents) == 30
    assert all(
        content == (phantom_directory / name).read_bytes() for name, content in contents.items()
    )
    assert set(pd.read_csv(tmp_path / "labels.csv").split) == {"train"}


def test_different_seed_gives_different_images(phantom_directory, tmp_path):
    other_contents = write_and_read_phantoms(tmp_path, per_class=1, seed=1).values()
    assert len(other_contents) == 30
    assert set(other_contents).isdisjoint(
        file.read_bytes() for file in phantom_directory.glob("*.png")
    )


def test_pixels_match_digest_of_notebook_inputs():
    images = [
        render_radiograph(view, Random(0)) for group in load_views().values() for view in group
    ]
    digest = sha256(b"".join(image.tobytes() for image in images)).hexdigest()
    assert digest[:16] == "53d3061e6cd52726"
