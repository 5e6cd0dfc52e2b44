import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from radseek import Archive
from radseek.search.sheets import Tile, render_sheet_page, save_sheet, shorten_names

UID = "1.2.826.0.1.3680043.8.498.1293847561029384756102938475"
TILES = [Tile(np.eye(40, dtype=np.uint8) * 255, "1. <b>x</b>", ["", "$x^$"])]


def test_shorten_names_keeps_distinguishing_suffix():
    assert shorten_names([f"a/{UID}61.dcm", f"a/{UID}62.dcm", "hand/7.png"]) == [
        "…5610293847561.dcm",
        "…5610293847562.dcm",
        "7.png",
    ]
    assert shorten_names(["x/p1/IM1"], among=["x/p1/IM1", "x/p2/IM1"]) == ["p1/IM1"]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "/", UID]), min_size=1).map("".join)))
def test_shorten_names_keeps_names_distinct(names):
    assert len(set(shorten_names(names))) == len(set(names))


def test_page_shows_title_and_escapes_text():
    page = render_sheet_page(TILES, "<i>note", "Keyword “<u>”").decode()
    assert page.count("Keyword “&lt;u&gt;”") == 2 and "1. &lt;b&gt;x" in page
    assert "<u>" not in page and "<i>" not in page and "<br><br>" not in page


def test_image_sheet_adds_line_for_title(tmp_path):
    save_sheet(TILES, "note", tmp_path / "untitled.png")
    save_sheet(TILES, "note", tmp_path / "titled.png", "Like $x^$")
    assert Image.open(tmp_path / "titled.png").height > Image.open(tmp_path / "untitled.png").height


def test_caption_shows_label_once(sample_directory):
    archive = Archive(sample_directory / "scans")
    for results in (archive.search(keyword="pelvis"), archive.annotate(sample_directory / "new")):
        for tile, label in zip(results.iter_tiles(), results["label"], strict=True):
            words = [tile.title, *(line for line in tile.lines if not line.endswith(".png"))]
            assert " ".join(words).count(label) == 1
