"""Search by region, through `Archive`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from radseek import Archive
from radseek.errors import InputError
from radseek.search.template_matching import Box

BOX = Box(0.25, 0.3, 0.6, 0.6)


@pytest.fixture(scope="module")
def archive(sample_directory):
    return Archive(sample_directory / "scans")


def test_pages_do_not_overlap_beyond_the_shortlist(save, thumbnail, tmp_path):
    for index in range(80):
        example = save(tmp_path / f"{index}.png", index)
    archive, box = Archive(tmp_path, thumbnail), Box(0, 0, 1, 1)
    short, long = (archive.search(example, box=box, top=top) for top in (48, 72))
    assert long["image"].nunique() == 72 and long["score"].is_monotonic_decreasing
    assert long.head(48).equals(short.head(48))
    short, long = (archive.refine(results, relevant="0.png") for results in (short, long))
    assert long.head(48).equals(short.head(48))


def test_longer_list_starts_with_shorter_one_and_outlines_every_result(archive, sample_directory):
    short, long = (
        archive.search(sample_directory / "new" / "pelvis.png", box=BOX, top=n) for n in (4, 20)
    )
    assert long.head(4).equals(short.head(4)) and short["label"][0] == "pelvis"
    assert len(long) == 20 and (long["right"] > long["left"]).all()


def test_box_is_mapped_through_rotation_inversion_and_border(sample_directory, tmp_path):
    scans = shutil.copytree(sample_directory / "scans", tmp_path / "scans")
    upright = np.asarray(
        Image.open(sample_directory / "new" / "pelvis.png").convert("L").resize((256, 256))
    )
    Image.fromarray(upright).save(tmp_path / "upright.png")
    transformed = np.pad(255 - np.rot90(upright), ((0, 64), (128, 0)))
    Image.fromarray(transformed).save(scans / "pelvis" / "transformed.png")
    upright_box, transformed_box = (40, 100, 130, 220), (128 + 100, 256 - 130, 128 + 220, 256 - 40)
    edges = list(Box._fields)

    best = Archive(scans).search(tmp_path / "upright.png", box=upright_box).iloc[0]
    assert best["image"] == "pelvis/transformed.png" and "inverted" in best["image_undone"]
    assert Box(*best[edges]).compute_iou(Box(*transformed_box)) > 0.7

    shutil.move(scans / "pelvis" / "transformed.png", tmp_path)
    shutil.move(tmp_path / "upright.png", scans / "pelvis")
    best = Archive(scans).search(tmp_path / "transformed.png", box=transformed_box).iloc[0]
    assert best["image"] == "pelvis/upright.png"
    assert Box(*best[edges]).compute_iou(Box(*upright_box)) > 0.7


def test_rejects_box_on_border(archive, sample_directory, tmp_path):
    framed = np.pad(
        np.asarray(Image.open(sample_directory / "new" / "chest.png").convert("L")), 150
    )
    Image.fromarray(framed).save(tmp_path / "framed.png")
    with pytest.raises(InputError, match="shows too little"):
        archive.search(tmp_path / "framed.png", box=(0, 0, 100, 100))


def test_keyword_search_reads_no_image_file(sample_directory, tmp_path):
    scans = shutil.copytree(sample_directory / "scans", tmp_path / "scans")
    archive = Archive(scans)
    before = archive.search(keyword="chest", top=3)
    shutil.rmtree(scans)
    assert archive.search(keyword="chest", top=3).equals(before)
