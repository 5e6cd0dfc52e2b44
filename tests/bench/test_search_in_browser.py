"""Searching in Chromium: keywords, feedback, regions, filters, downloads and small screens."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from radseek import Archive
from radseek.bench import server

pytestmark = pytest.mark.slow


def read_tags(path):
    """Return the images under `tags`, and those under `not_tags`."""
    table = pd.read_csv(path, dtype=str).reindex(columns=["image", "tags", "not_tags"])
    return tuple(set(table["image"][table[column].notna()]) for column in ("tags", "not_tags"))


def teach_keyword(window):
    """Save two results as "metal" and one as not, by keyboard, and return the first page."""
    window.press("s")
    images = window.list_images()
    window.type("yynkmetal\n")
    window.expect_text("can now be searched for “metal”")
    return images


@pytest.fixture(scope="module")
def hospital_archive(sample_directory, tmp_path_factory):
    """An archive whose table has its own column names. Each patient has one image of each class."""
    directory = shutil.copytree(sample_directory / "scans", tmp_path_factory.mktemp("data") / "x")
    names = sorted(path.relative_to(directory).as_posix() for path in directory.glob("*/*"))
    table = pd.DataFrame({"scan": names, "region": [name.split("/")[0] for name in names]})
    table["patient"] = [f"P{index % 5}" for index in range(25)]
    table["split"] = table["patient"].map({"P0": "test"}).fillna("train")
    table["view"], table["Hospital"] = "PA", [f"0{index % 2}" for index in range(25)]
    table.to_csv(path := directory.parent / "hospital.csv", index=False)
    return Archive(directory, labels=path, image_column="scan", label_column="region")


@pytest.fixture
def hospital_table(hospital_archive):
    return pd.read_csv(hospital_archive.labels_file, dtype=str).set_index("scan")


def test_text_inputs_accept_typed_keys(open_bench, archive):
    window = open_bench(archive)
    window.type("/pelvis\n")
    window.expect_text("Keyword “pelvis”")
    assert [name.split("/")[0] for name in window.list_images()] == ["pelvis"] * 5
    window.submit("Browse", "left h")
    window.expect_text("5 images matching “left h”")


def test_keys_in_enlarged_view_mark_instead_of_relabelling(open_bench, archive, table_path):
    window = open_bench(archive)
    window.press("s")
    window.press("Space", "y", "Enter")
    window.expect_text("1 marked relevant")
    assert not table_path.exists()
    window.type("lknee\n")
    assert pd.read_csv(table_path).loc[0, ["image", "label"]].tolist() == [
        window.list_images()[1],
        "knee",
    ]


def test_box_keeps_marks_and_keyword(open_bench, archive, table_path):
    window = open_bench(archive)
    images = teach_keyword(window)
    window.drag_box(0.3, 0.2, 0.7, 0.6)
    window.expect_text("2 marked relevant, 1 not. Each mark is saved as “metal”")
    new_image = next(name for name in window.list_images() if name not in images[:3])
    window.click("Relevant", window.root.get_by_title(new_image))
    assert read_tags(table_path) == ({*images[:2], new_image}, {images[2]})

    rows = window.download_rows("Download table")
    own_row = next(row for row in rows if row["image"] == row["query"])
    sides = Image.open(archive.collection.root / own_row["image"]).size * 2
    edges = np.divide([int(own_row[edge]) for edge in ("left", "top", "right", "bottom")], sides)
    assert edges == pytest.approx([0.3, 0.2, 0.7, 0.6], abs=0.06)


def test_marks_in_search_for_saved_keyword_are_saved(open_bench, open_window, archive, table_path):
    window = open_bench(archive)
    tagged_images = teach_keyword(window)
    other_window = open_window(window.page.url)
    for any_window in (window, other_window):
        any_window.submit("Keywords", "Metal")
    images = window.list_images()
    window.press("ArrowRight", "ArrowRight", "y", "n")
    expected = {*tagged_images[:2], images[2]}, {tagged_images[2], images[3]}
    assert read_tags(table_path) == expected
    other_window.press("ArrowRight", "ArrowRight", "n")
    other_window.expect_text(f"Not saved: {images[2]} has changed")
    assert read_tags(table_path) == expected


def test_search_survives_reloads_and_other_windows(open_bench, open_window, archive, monkeypatch):
    monkeypatch.setattr(server, "MAX_SESSIONS_WITH_RESULTS", 1)
    window = open_bench(archive)
    window.press("s")
    window.type("ynr")
    images = window.list_images()
    other_window = open_window(window.page.url)
    other_window.expect_text("25 images in scans")
    for _ in range(8):
        other_window.reload()
    window.reload()
    window.expect_text("1 marked relevant, 1 not")
    assert window.list_images() == images


def test_sheet_keeps_warnings_and_states_its_limit(open_bench, archive, monkeypatch):
    window = open_bench(archive)
    teach_keyword(window)
    window.submit("Keywords", "metal")
    sheet = window.download_text("Download sheet")
    captions = sheet.split("<figcaption>")[1:]
    assert ["not confirmed" in caption for caption in captions[:3]] == [False, False, True]
    assert "confidence" not in sheet and "The first" not in sheet
    monkeypatch.setattr("radseek.search.sheets.MAX_TILES", 5)
    sheet = window.download_text("Download sheet")
    assert sheet.count("<figure") == 5 and "The first 5 images; the table has the rest" in sheet


def test_pages_of_region_search_do_not_overlap(open_bench, archive, monkeypatch):
    monkeypatch.setattr("radseek.search.region_search.SHORTLIST", 6)
    monkeypatch.setattr("radseek.search.region_search.FINALISTS", 3)
    window = open_bench(archive)
    window.get_part("pageSize").focus()
    window.press("ArrowUp", "Escape")
    window.press("s")
    window.drag_box(0.3, 0.2, 0.7, 0.6)
    images = window.list_images()
    for _ in range(3):
        window.press("PageDown")
        images += window.list_images()
    assert len(set(images)) == len(images) == 24


def test_refined_results_without_keyword_say_so(open_bench, archive):
    window = open_bench(archive)
    window.type("/pelvis\n")
    window.type("yr")
    for name, caption in zip(window.list_images(), window.cards.all_inner_texts(), strict=True):
        assert ("lacks the keyword" in caption) != name.startswith("pelvis")
    assert len(window.list_images()) == 12


def test_undo_works_after_download_and_after_save(open_bench, archive, table_path):
    window = open_bench(archive)
    images = teach_keyword(window)
    window.press("Control+z")
    assert read_tags(table_path) == (set(), set())
    window.download_rows("Download table")
    expect(window.get_part("list")).to_be_focused()
    window.press("Control+z")
    window.root.get_by_label("New keyword").click()
    window.type("cast")
    window.click("Save marks as keyword")
    assert read_tags(table_path)[0] == set(images[:2])
    window.press("Tab", "Control+z")
    assert read_tags(table_path) == (set(), set())


def test_first_result_is_visible_on_phone(open_bench, archive):
    window = open_bench(archive, width=375, height=667)
    window.click("Find similar", window.cards.first)
    window.expect_text("Images like")
    expect(window.cards.first.locator("img")).to_be_in_viewport(ratio=1, timeout=5000)
    assert window.root.evaluate("root => root.scrollTop") == 0


def test_filter_by_any_column(open_bench, hospital_archive, hospital_table):
    window = open_bench(hospital_archive, hospital_archive.labels_file)
    window.click("Filter…")
    window.type("Ho")
    window.type("\t01\n")
    window.expect_text("12 images in x")
    window.press("s")
    assert set(hospital_table["Hospital"][window.list_images()]) == {"01"}
    window.type("ynr")
    assert hospital_table["Hospital"][window.list_images()].tolist() == ["01"] * 10
    window.click("Remove the filter Hospital = 01")
    assert set(hospital_table["Hospital"][window.list_images()]) == {"00", "01"}


def test_example_with_keyword_and_without_its_patient(open_bench, hospital_archive, hospital_table):
    window = open_bench(hospital_archive, hospital_archive.labels_file)
    patient = hospital_table["patient"][window.list_images()[0]]
    window.press("s")
    window.submit("Only with keyword", "pelvis")
    assert hospital_table["region"][window.list_images()].tolist() == ["pelvis"] * 5
    window.root.get_by_label("Leave out this patient").click()
    window.wait_until_idle()
    patients = set(hospital_table["patient"][window.list_images()])
    assert patients == set(hospital_table["patient"]) - {patient}


def test_export_keeps_every_column(open_bench, hospital_archive, hospital_table):
    window = open_bench(hospital_archive, hospital_archive.labels_file)
    exported = pd.DataFrame(window.download_rows("Export full list")).set_index("image")
    assert exported.loc[hospital_table.index, hospital_table.columns].to_dict() == (
        hospital_table.to_dict()
    )
