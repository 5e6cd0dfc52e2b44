"""A prediction without enough evidence is marked as unsure."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from radseek import Archive
from radseek.collection.sources import open_collection


@pytest.fixture(scope="module")
def unknown_class_images(small_phantoms):
    images = open_collection(small_phantoms)
    return images.take(np.isin(images.labels, ["left knee", "left breast", "lumbar spine"]))


@pytest.mark.parametrize("get_patient", [lambda label: "anyone", lambda label: label])
def test_calibrates_when_one_patient_holds_a_whole_class(
    sample_directory, unknown_class_images, get_patient
):
    images = open_collection(sample_directory / "scans")
    table = images.table.assign(group=list(map(get_patient, images.labels)))
    archive = Archive(replace(images, table=table))
    assert len(archive.doubtful_labels()) < 3
    assert archive.annotate(unknown_class_images)["unsure"].mean() > 0.7


@pytest.mark.parametrize("method", ["fusion", "ko", "svm"])
def test_annotate_holds_out_label_of_gallery_image(sample_directory, copy, method):
    mislabelled = shutil.copy(sample_directory / "new/pelvis.png", copy / "chest")
    prediction = Archive(copy, method).annotate(mislabelled).iloc[0]
    assert prediction.label == "pelvis"


@pytest.mark.parametrize("method", ["fusion", "wu"])
def test_search_from_mislabelled_image_finds_true_class(sample_directory, copy, method):
    mislabelled = shutil.copy(sample_directory / "new/pelvis.png", copy / "chest")
    assert Archive(copy, method).search(mislabelled, top=5)["label"].eq("pelvis").sum() >= 4


def test_flags_laterality_that_the_archive_lacks(sample_directory, copy, tmp_path):
    shutil.rmtree(copy / "right hand")
    ImageOps.mirror(Image.open(sample_directory / "new/left hand.png")).save(tmp_path / "right.png")
    prediction = Archive(copy).annotate(
        [sample_directory / "new/left hand.png", tmp_path / "right.png"]
    )
    assert prediction["reason"].tolist() == ["", "the archive has only its mirror image"]


def test_single_labelled_class_is_not_predicted_for_every_image(copy):
    hands = [f"left hand/{file.name}" for file in sorted((copy / "left hand").iterdir())[:3]]
    (copy / "labels.csv").write_text("image,label\n" + "".join(f"{n},hand\n" for n in hands))
    assert sorted(Archive(copy).search(keyword="hand", top=25)["image"]) == hands


@pytest.mark.parametrize("method", ["fusion", "wu"])
def test_search_flags_out_of_distribution_query(sample_directory, tmp_path, method):
    Image.fromarray(data.astronaut()).save(tmp_path / "photo.jpg")
    results = Archive(sample_directory / "scans", method).search(
        [tmp_path, sample_directory / "new/chest.png"], top=1
    )
    assert results["reason"].tolist() == ["like nothing in the archive", ""]
    assert results["unsure"].tolist() == [True, False]
