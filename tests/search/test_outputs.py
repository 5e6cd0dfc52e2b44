"""Saved results never replace a user's file, and are never written among the images."""

import os
import pickle
import shutil
from pathlib import Path

import pytest

from radseek import Archive, InputError
from radseek.support.outputs import write_output


@pytest.fixture
def archive(sample_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sample_directory, tmp_path, dirs_exist_ok=True)
    return Archive("scans", "gabor")


@pytest.fixture
def results(archive):
    return archive.search("new/chest.png", top=2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metal.csv", "image,tags,not_tags\nchest/a.png,metal,\n"),
        ("mine.csv", "\ufeffMy list\nFileName;Class\na;b\n"),
        ("old.csv", "query,rank,image,label,score\na,1,b,c,0.5\n"),
        ("page.html", "<!doctype html><p>Notes"),
        ("new/pelvis.png", None),
    ],
)
def test_refuses_to_replace_file_that_radseek_did_not_write(results, name, content):
    if content:
        Path(name).write_text(content, "utf-8")
    expected = Path(name).read_bytes()
    with pytest.raises(InputError, match="choose another"):
        (results.save_csv if name.endswith(".csv") else results.save_sheet)(name)
    assert Path(name).read_bytes() == expected


@pytest.mark.parametrize("name", ["a.csv", "a.html", "a.png", "a.jpg", "a.pdf"])
def test_replaces_previous_output_until_it_is_edited(results, name):
    save = results.save_csv if name == "a.csv" else results.save_sheet
    save(name)
    os.utime(name, (0, 0))
    save(name)
    assert Path(name).stat().st_mtime > 0
    Path(name).write_bytes(edited := Path(name).read_bytes() + b"\n")
    with pytest.raises(InputError, match="edited"):
        save(name)
    assert Path(name).read_bytes() == edited


def test_refuses_output_that_would_be_read_as_input(archive):
    results = archive.search("new", top=1)
    results.save_csv("new/results.csv")
    for name in ("scans/results.csv", "new/labels.csv"):
        with pytest.raises(InputError, match="among the images"):
            results.save_csv(name)
    with pytest.raises(InputError, match="among the images"):
        results.save_sheet("new/sheet.png")


@pytest.mark.usefixtures("archive")
def test_refuses_to_replace_label_table_in_use():
    write_output(b"image,label\nchest.png,chest\n", "predictions.csv")
    results = Archive("new", "gabor", labels="predictions.csv").search("new/chest.png")
    with pytest.raises(InputError, match="labels in use"):
        results.save_csv("predictions.csv")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
@pytest.mark.usefixtures("archive")
@pytest.mark.parametrize("name", ["elsewhere/sheet.png", "scans/pelvis/sheet.png"])
def test_refuses_output_in_linked_class_directory(name, tmp_path):
    shutil.move("scans/pelvis", "elsewhere")
    Path("scans/pelvis").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="among the images"):
        Archive("scans", "gabor").search("new/chest.png").save_sheet(name)


def test_expands_home_directory(results, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    results.save_csv("~/results.csv")
    results.save_sheet("~/results.html")
    assert Path("results.csv").exists() and Path("results.html").exists()
    with pytest.raises(InputError, match="among the images"):
        results.save_csv("~/scans/results.csv")


def test_results_can_be_pickled_and_then_refined(sample_directory):
    archive = Archive(sample_directory / "scans")
    annotations = archive.annotate(sample_directory / "new")
    for results in (annotations, archive.search(keyword="chest", top=3)):
        restored = pickle.loads(pickle.dumps(results))
        assert restored._repr_html_() == results._repr_html_()
    first_image = restored["image"][0]
    assert archive.refine(restored, irrelevant=first_image)["image"][0] != first_image
