import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data

from radseek import Archive, InputError
from radseek.collection.sources import open_collection


@pytest.fixture(scope="module")
def archive(sample_directory):
    return Archive(sample_directory / "scans")


@pytest.mark.parametrize("method", ["fusion", "wu", "bow", "gabor"])
def test_image_finds_itself_regardless_of_other_queries(sample_directory, method):
    archive = Archive(sample_directory / "scans", method)
    query = min((sample_directory / "scans/chest").iterdir())
    single_results = archive.search(query, top=999)
    batch_results = archive.search([sample_directory / "new", query], top=999)
    assert list(single_results)[:7] == [
        "query",
        "rank",
        "image",
        "label",
        "score",
        "unsure",
        "reason",
    ]
    assert single_results["rank"].tolist() == list(range(1, 26))
    assert single_results["image"][0] == f"chest/{query.name}"
    assert batch_results[-25:].reset_index(drop=True).equals(pd.DataFrame(single_results))
    refined = archive.refine(
        single_results, relevant=single_results["image"][20], irrelevant=single_results["image"][0]
    )
    assert refined["image"].iloc[[0, -1]].tolist() == single_results["image"][[20, 0]].tolist()


@pytest.mark.parametrize("method", ["fusion", "ko", "svm"])
def test_unlabelled_images_are_annotated_and_retrieved_by_keyword(sample_directory, copy, method):
    shutil.copy(sample_directory / "new/pelvis.png", copy)
    archive = Archive(copy, method)
    assert archive.annotate(sample_directory / "new/pelvis.png")["label"][0] == "pelvis"
    results = archive.search(keyword=" PELVIS ", top=25)
    assert sorted(results["label"]) == ["", *["pelvis"] * 5]
    assert results["score"].is_monotonic_decreasing
    assert results["image"][0] not in set(
        archive.refine(results, (), results["image"][0])["image"][:5]
    )


def test_wrong_label_is_kept_but_ranks_last_and_is_reported(sample_directory, copy):
    shutil.copy(sample_directory / "new/pelvis.png", copy / "chest")
    archive = Archive(copy)
    assert archive.search(keyword="chest")["image"].iloc[-1] == "chest/pelvis.png"
    assert archive.doubtful_labels().iloc[0, :3].tolist() == ["chest/pelvis.png", "chest", "pelvis"]


def test_feedback_reaches_images_without_the_keyword(archive):
    results = archive.search(keyword="chest")
    pelvis_names = archive.search(keyword="pelvis")["image"]
    refined = archive.refine(results, relevant=pelvis_names[:2], irrelevant=results["image"])
    assert refined["label"][:4].tolist() == ["pelvis"] * 4
    assert set(results["label"]) == {"chest"}


def test_ranking_is_independent_of_file_format(archive, sample_directory, tmp_path):
    grey = Image.open(sample_directory / "new/chest.png")
    grey.convert("RGBA").save(tmp_path / "a.PNG")
    grey.convert("P").save(tmp_path / "b.bmp")
    Image.fromarray(np.uint16(grey) * 16).save(tmp_path / "c.png")
    Image.fromarray(np.float32(grey) / 255).save(tmp_path / "d.tif")
    expected = (
        archive.search(sample_directory / "new/chest.png")[["image", "score"]].to_numpy().tolist()
    )
    assert archive.search(tmp_path)[["image", "score"]].to_numpy().tolist() == expected * 4


def test_predicts_codes_and_masks_code_of_photograph(small_phantoms, tmp_path):
    images = open_collection(small_phantoms)
    labels = ["chest", "pelvis", "left hand", "right hand", "neuro cranium", "lumbar spine"]
    images = images.take(np.isin(images.labels, labels))
    chests = np.flatnonzero(images.labels == "chest")[:1]
    archive = Archive(images.take(np.setdiff1d(range(len(images)), chests)))
    chest = archive.annotate(images.take(chests)).iloc[0]
    assert chest["irma_code"] == images.take(chests).table["irma_code"][0]
    assert "x-ray (1.00)" in chest["keywords"]
    Image.fromarray(data.astronaut()).save(tmp_path / "photo.jpg")
    photo = archive.annotate(tmp_path / "photo.jpg").iloc[0]
    assert photo["unsure"]
    assert (photo["reason"], photo["cautious_code"]) == (
        "like nothing in the archive",
        "****-***-***-***",
    )


def test_box_is_returned_in_original_pixels(sample_directory, copy):
    large = Image.open(sample_directory / "new/left hand.png").resize((1000, 1200))
    large.save(copy / "large.png")
    best = Archive(copy).search(copy / "large.png", box=(300, 400, 700, 800)).iloc[0]
    assert best["image"] == "large.png"
    assert np.allclose(
        best[["left", "top", "right", "bottom"]].tolist(), [300, 400, 700, 800], atol=50
    )


@pytest.mark.parametrize("method", ["fusion", "wu", "ko", "svm"])
@pytest.mark.parametrize(
    "paths", [["a.png"], ["x/a.png"], ["x/a.png", "y/b.png"], ["x/a.png", "b.png"]]
)
def test_tiny_collection_works_or_reports_what_it_needs(sample_directory, tmp_path, method, paths):
    for path, file in zip(paths, sorted((sample_directory / "new").iterdir()), strict=False):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        shutil.copy(file, tmp_path / path)
    archive = Archive(tmp_path, method)
    if archive.can_search_by_example:
        results = archive.search(sample_directory / "new/pelvis.png")
        assert len(results) == len(paths)
        assert np.isfinite(results["score"]).all()
    if archive.can_search_by_keyword and "y/b.png" in paths:
        assert archive.annotate(tmp_path / "y/b.png")["probability"].between(0, 1).all()
        assert archive.search(keyword="y")["image"].tolist() == ["y/b.png"]
    elif archive.can_search_by_keyword:
        with pytest.raises(InputError, match="needs labels for 2"):
            archive.annotate(sample_directory / "new")


def test_sheet_escapes_labels(sample_directory, tmp_path):
    shutil.copytree(sample_directory / "new", tmp_path / "in")
    (tmp_path / "in/labels.csv").write_text("image,label\nchest.png,<b>x</b>\npelvis.png,$x^$\n")
    results = Archive(tmp_path / "in", "gabor").search(sample_directory / "new/chest.png")
    assert "&lt;b&gt;x" in results._repr_html_()
    assert "<b>x" not in results._repr_html_()
    results.save_sheet(tmp_path / "sheet.png")
    assert Image.open(tmp_path / "sheet.png").width > 1000


@pytest.mark.parametrize("method", ["fusion", "ko"])
def test_label_and_term_differing_in_case_are_one_keyword(sample_directory, tmp_path, method):
    shutil.copytree(sample_directory / "new", tmp_path / "in")
    rows = ["chest.png,Hand,1121-110-414-700", "pelvis.png,Finger,1121-110-411-700"]
    (tmp_path / "in/labels.csv").write_text("\n".join(["image,label,irma_code", *rows]))
    for keyword in ("hand", "Hand", "HAND"):
        assert {"Hand", "Finger"} <= set(
            Archive(tmp_path / "in", method).search(keyword=keyword)["label"]
        )
    codes = [re.sub(",.*,", ",", row) for row in rows]
    (tmp_path / "in/labels.csv").write_text("\n".join(["image,irma_code", *codes]))
    assert "chest.png" in set(
        Archive(tmp_path / "in", method).search(keyword="1121-110-414-700")["image"]
    )
