from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from radseek.collection.duplicates import (
    extract_thumbnails,
    find_near_duplicates,
    merge_duplicate_groups,
)
from radseek.collection.sources import open_collection
from radseek.curation.duplicates import build_duplicate_table
from radseek.support import cache


def make_radiograph(seed):
    """Every image has the same outline, as chests do, and a texture of its own."""
    noise = np.random.default_rng(seed).normal(size=(2, 200, 180))
    y, x = np.mgrid[:200, :180]
    outline = np.exp(-(((x - 70) / 50) ** 2) - ((y - 80) / 70) ** 2)
    texture = cv2.GaussianBlur(noise[0], (0, 0), 2) + 6 * cv2.GaussianBlur(noise[1], (0, 0), 12)
    return (40 + 160 * outline + 35 * texture).clip(0, 255).astype(np.uint8)


ALTERATIONS = {
    "same": lambda image: image,
    "cropped": lambda image: image[12:-4, 3:-10],
    "smaller": lambda image: cv2.resize(image, (110, 122), interpolation=cv2.INTER_AREA),
    "darker": lambda image: (255 * (image / 255) ** 1.4).astype(np.uint8),
    "turned": np.rot90,
    "mirrored": np.fliplr,
    "inverted": lambda image: 255 - image,
}


def write_collection(directory, images):
    for name, image in images.items():
        Image.fromarray(np.ascontiguousarray(image)).save(directory / name)
    return open_collection(directory)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    images = {f"a{seed}.png": make_radiograph(seed) for seed in range(30)}
    images |= {
        f"{name}.png": ALTERATIONS[name](make_radiograph(i)) for i, name in enumerate(ALTERATIONS)
    }
    return write_collection(tmp_path_factory.mktemp("copies"), images)


def test_finds_every_altered_duplicate_and_no_other_pair(collection):
    actual = build_duplicate_table(collection)
    expected = {f"{name}.png": f"a{seed}.png" for seed, name in enumerate(ALTERATIONS)}
    assert sorted(zip(actual["image"], actual["copy_of"], strict=True)) == sorted(expected.items())
    assert actual["score"].is_monotonic_decreasing
    assert actual.set_index("image")["score"]["same.png"] == 1


def test_groups_do_not_depend_on_order(collection):
    order = np.random.default_rng(0).permutation(len(collection))
    assert (
        merge_duplicate_groups(collection.take(order)) == merge_duplicate_groups(collection)[order]
    ).all()


def test_score_is_symmetric():
    images = [make_radiograph(0), make_radiograph(0)[8:, :-8]]
    pair = np.stack([cv2.resize(image, (96, 96), interpolation=cv2.INTER_AREA) for image in images])
    assert len(find_near_duplicates(pair)) == 1
    assert find_near_duplicates(pair) == find_near_duplicates(pair[::-1])


def test_duplicate_joins_whole_patient_group(collection):
    table = collection.table.copy()
    table.loc[table["image"].isin(["a1.png", "a20.png"]), "group"] = "patient"
    groups = dict(
        zip(table["image"], merge_duplicate_groups(replace(collection, table=table)), strict=True)
    )
    assert groups["cropped.png"] == groups["a1.png"] == groups["a20.png"]
    assert len(set(groups.values())) == 29


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_distinct_images_have_no_duplicates(tmp_path, count):
    actual = build_duplicate_table(
        write_collection(tmp_path, {f"{n}.png": make_radiograph(n) for n in range(count)})
    )
    assert actual.empty
    assert list(actual) == ["image", "copy_of", "score"]


def test_finds_duplicate_among_two_images(tmp_path):
    pair = write_collection(
        tmp_path, {"a.png": make_radiograph(0), "b.png": make_radiograph(0)[8:, :-8]}
    )
    assert len(set(merge_duplicate_groups(pair))) == 1


def make_screenshot(radiograph, caption):
    """Draw a viewer whose text and buttons hold more detail than the radiograph."""
    screen = np.full((450, 800), 40, np.uint8)
    screen[:40], screen[40:, :170] = 180, 120
    for row in range(18):
        for left in (8, 600):
            text = f"Series {row} Thorax PA"
            cv2.putText(screen, text, (left, 60 + 21 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, [250])
        cv2.rectangle(screen, (10 + 43 * row, 6), (38 + 43 * row, 34), [60 + 9 * row], -1)
    cv2.putText(screen, caption, (230, 430), cv2.FONT_HERSHEY_SIMPLEX, 0.5, [250])
    screen[100:300, 280:460] = radiograph
    return screen


def test_shared_viewer_window_does_not_make_duplicates(tmp_path):
    radiographs = map(make_radiograph, (0, 1, 0))
    images = {f"{n}.png": make_screenshot(image, f"no. {n}") for n, image in enumerate(radiographs)}
    screenshots = write_collection(tmp_path, images)
    assert len(find_near_duplicates(extract_thumbnails(screenshots))) == 3
    actual = build_duplicate_table(screenshots)[["image", "copy_of"]]
    assert actual.to_numpy().tolist() == [["2.png", "0.png"]]


def test_thumbnails_are_not_cached(collection):
    build_duplicate_table(collection)
    thumbnail = extract_thumbnails(collection)[0].tobytes()
    files = [path for path in cache.get_cache_directory().rglob("*") if path.is_file()]
    assert files and not any(thumbnail in path.read_bytes() for path in files)
