import numpy as np
import pytest
from PIL import Image

from radseek import Archive
from radseek.collection.sources import open_collection, open_images
from radseek.search.fusion_predictor import REASON_ORIENTATION
from radseek.study.robustness import CORRUPTIONS, corrupt_images


@pytest.fixture(scope="module")
def archive(sample_directory):
    return Archive(open_collection(sample_directory / "scans"))


@pytest.fixture(scope="module")
def queries(sample_directory):
    return open_images([sample_directory / "new/chest.png", sample_directory / "new/pelvis.png"])


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupted_query_keeps_its_label_and_reports_transform(archive, queries, corruption):
    table = archive.annotate(corrupt_images(queries, corruption, seed=0))
    assert list(table["label"]) == ["chest", "pelvis"]
    assert list(table["undone"].str.contains("turned")) == [corruption == "rotation"] * 2
    assert list(table["undone"].str.contains("inverted")) == [corruption == "inversion"] * 2


def test_answer_is_unsure_if_rotation_changes_a_plausible_label(tmp_path):
    """Upside down, a few "arms" look exactly like the many "legs", so they are rotated."""

    def draw_limb(seed, has_marker):
        rng = np.random.default_rng(seed)
        y, x = np.mgrid[-1:1:96j, -1:1:96j]
        x = x + rng.normal(0, 0.02)
        bone = np.exp(-((x / 0.2) ** 2)) + np.exp(-(x**2 + (y - 0.5) ** 2) / 0.1)
        marker = 0.8 * has_marker * ((abs(x) > 0.5) & (abs(x) < 0.8) & (np.sin(12 * y) > 0))
        return (100 * (bone + marker) + rng.normal(10, 2, x.shape)).clip(0, 255).astype(np.uint8)

    images = {f"scans/leg/{seed}.png": draw_limb(seed, False) for seed in range(8)}
    images |= {f"scans/arm/{seed}.png": draw_limb(seed, True)[::-1] for seed in range(8, 16)}
    images |= {"new/1.png": draw_limb(20, False)[::-1], "new/2.png": draw_limb(21, False)}
    for name, pixels in images.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    table = Archive(tmp_path / "scans").annotate(tmp_path / "new")
    assert table["undone"].str.contains("turned").tolist() == [True, False]
    assert table["reason"][0] == REASON_ORIENTATION


def test_prediction_does_not_depend_on_other_queries(archive, queries):
    rotated = corrupt_images(queries, "rotation", seed=0)
    assert archive.annotate(rotated).iloc[1].equals(archive.annotate(rotated.take([1])).iloc[0])


def test_adaptation_ignores_order_and_duplicates(archive, sample_directory):
    images, order = open_images([sample_directory / "new"]), [4, 3, 3, 2, 1, 0]
    adapted = archive.annotate(images, adapt=True)
    reordered = archive.annotate(images.take(order), adapt=True)
    assert list(adapted["label"]) == list(archive.annotate(images)["label"])
    assert np.allclose(reordered["probability"], adapted["probability"][order])


def test_unlabelled_archive_reorients_its_own_images(copy):
    path = min((copy / "pelvis").iterdir())
    Image.fromarray(255 - np.rot90(Image.open(path).convert("L"))).save(path)
    images = open_collection(copy)
    index = Archive(images.relabel([""] * len(images))).index
    path.unlink()  # reporting the transforms reads no file
    table = index.get_normalized_gallery(np.arange(len(images))).table
    descriptions = table.set_index("image")["undone"]
    assert descriptions.pop(f"pelvis/{path.name}").endswith("turned 90° clockwise, inverted")
    assert not descriptions.str.contains("turned|inverted").any()


@pytest.mark.parametrize("settings", [{"settle": False}, {"method": "bow"}])
def test_no_transform_is_applied_without_settle(archive, queries, settings):
    rotated = corrupt_images(queries, "rotation", seed=0)
    results = Archive(archive.collection, **settings).search(rotated, top=1)
    assert list(results["undone"]) == ["", ""]
