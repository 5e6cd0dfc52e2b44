import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from radseek import Archive, InputError


@pytest.fixture
def images_with_screws(copy):
    """Draw a row of screws on two images of each class, and return their names."""
    names = []
    for directory in sorted(copy.iterdir()):
        for file in sorted(directory.iterdir())[:2]:
            image = Image.open(file).convert("L")
            (width, height), canvas = image.size, ImageDraw.Draw(image)
            for y in np.linspace(0.2, 0.8, 9) * height:
                canvas.line((0.3 * width, y, 0.7 * width, y + height / 8), 255, height // 40)
            image.save(file)
            names.append(f"{directory.name}/{file.name}")
    return names


def apply_tag(archive, yes, no, tag="Metal", **columns):
    table = archive.collection.table
    table = table.assign(
        tags=np.where(table["image"].isin(yes), f"old; {tag}", ""),
        not_tags=np.where(table["image"].isin(no), tag.lower(), ""),
        **columns,
    )
    return archive.updated(replace(archive.collection, table=table))


def test_saved_tag_finds_untagged_images_and_combines_with_label(copy, images_with_screws):
    archive = Archive(copy)
    untouched_images = sorted(set(archive.collection.table["image"]) - set(images_with_screws))
    yes, no = images_with_screws[::2], untouched_images[::3]
    archive = apply_tag(archive, yes, no)
    assert {"Metal", "old", "pelvis"} <= set(archive.keywords)
    results = archive.search(keyword="metal", top=25)
    assert set(results["image"][:5]) == set(yes)
    assert set(results["image"][:10]) == set(images_with_screws)
    assert set(results["image"]).isdisjoint(no)
    assert results["unsure"].tolist() == [False] * 5 + [True] * 15

    example = copy / yes[0]
    similar = archive.search(example, keyword="metal", top=25)
    assert set(yes) <= set(similar["image"]) <= set(images_with_screws)

    combined = archive.search(keyword="pelvis with metal")
    assert combined.equals(archive.search(keyword=["pelvis", "metal"]))
    assert set(combined["label"]) == {"pelvis"}
    assert combined["image"][:2].tolist() == images_with_screws[6:8]
    refined = archive.refine(pickle.loads(pickle.dumps(combined)), relevant=combined["image"][1])
    assert refined["image"][:2].tolist() == images_with_screws[6:8][::-1]


@pytest.mark.parametrize("method", ["fusion", "ko"])
def test_tag_needs_no_labels(copy, images_with_screws, method):
    archive = apply_tag(Archive(copy, method), images_with_screws[:3], [], label="")
    results = archive.search(keyword="metal", top=25)
    assert results["image"][:3].tolist() == images_with_screws[:3]
    assert len(results) == 25
    assert (
        archive.refine(results, results["image"][9], results["image"][4])["image"][4]
        != results["image"][4]
    )


def test_tag_that_is_also_a_label_only_adds_and_removes_images(sample_directory):
    archive = Archive(sample_directory / "scans")
    names = archive.collection.table["image"].tolist()
    results = apply_tag(archive, names[-1:], names[:1], "chest").search(keyword="chest", top=25)
    assert sorted(results["image"]) == [*names[1:5], names[-1]]


@pytest.mark.parametrize("method", ["fusion", "ko"])
def test_word_finds_every_label_that_contains_it(sample_directory, method):
    archive = Archive(sample_directory / "scans", method)
    labels = archive.search(keyword="Hand", top=25)["label"]
    assert sorted(labels) == ["left hand"] * 5 + ["right hand"] * 5
    with pytest.raises(InputError, match="No image has all of"):
        archive.search(keyword="hand and pelvis")


def test_refined_result_without_the_keyword_says_so(sample_directory):
    archive = Archive(sample_directory / "scans")
    pelvis_names = archive.search(keyword="pelvis")["image"]
    refined = archive.refine(archive.search(keyword="chest"), relevant=pelvis_names[:2])
    reasons = refined.groupby(refined["label"] == "chest")["reason"].agg(set)
    assert reasons.to_dict() == {True: {""}, False: {"lacks the keyword"}}
    assert "lacks the keyword" in refined._repr_html_()
