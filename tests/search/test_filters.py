"""`where`, `exclude_same_patient`, and an example combined with a keyword."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from radseek import Archive, InputError


@pytest.fixture(scope="module")
def archive(table_directory, table_options, thumbnail):
    return Archive(table_directory / "scans", thumbnail, label_column="region", **table_options)


@pytest.fixture(scope="module")
def example(table_directory):
    return table_directory / "scans/00.png"


def test_where_keeps_order_and_scores_of_unfiltered_search(archive, example):
    unfiltered = archive.search(example, top=24)
    filtered = archive.search(example, top=24, where={"hospital": ["1", "2"], "region": "hand"})
    expected = unfiltered[(unfiltered["hospital"] != "0") & (unfiltered["region"] == "hand")]
    assert filtered["rank"].tolist() == list(range(1, 9))
    assert filtered["image"].tolist() == expected["image"].tolist()
    assert filtered["score"].tolist() == expected["score"].tolist()


@pytest.mark.parametrize("query", [{"keyword": "hand"}, {}, {"box": (4, 4, 44, 44)}])
def test_where_still_applies_after_refinement(archive, example, query):
    like = None if "keyword" in query else example
    results = archive.search(like, top=24, where={"hospital": "2"}, **query)
    refined = archive.refine(results, relevant=["12.png", results["image"][0]])
    assert set(results["hospital"]) == set(refined["hospital"]) == {"2"}
    assert len(refined) == 8


def test_where_in_constructor_restricts_the_collection(table_directory, table_options):
    options = {"label_column": "region", "where": {"hospital": "2"}, **table_options}
    assert len(Archive(table_directory / "scans", **options).collection) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"hospital": "9"}}, "No image .* matches|9"),
        ({"where": {"clinic": "1"}}, "hospital"),
        ({"where": "hospital=1"}, "where must map"),
        ({"where": {"region": "leg"}}, "No image that matches where"),
        ({"exclude_same_patient": True}, "needs an example image"),
    ],
)
def test_rejects_filter_that_cannot_apply(archive, options, message):
    with pytest.raises(InputError, match=message):
        archive.search(keyword="hand", **options)


@pytest.mark.parametrize("method", ["fusion", "bow"])
def test_keyword_filters_the_ranking_of_an_example(archive, example, thumbnail, method):
    archive = archive.using(method, descriptor=thumbnail)
    unfiltered = archive.search(example, top=24)
    results = archive.search(example, keyword="leg", top=24)
    assert results["image"].tolist() == unfiltered["image"][unfiltered["label"] == "leg"].tolist()
    assert "ambiguous" not in set(results["reason"])
    assert set(archive.refine(results, relevant="01.png")["label"]) == {"leg"}


def test_excludes_patient_per_example(archive, table_directory):
    examples = [table_directory / "scans" / name for name in ("00.png", "03.png")]
    results = archive.search(examples, top=24, exclude_same_patient=True)
    all_names = set(archive.collection.table["image"])
    excluded = [all_names - set(rows["image"]) for _, rows in results.groupby("query")]
    assert excluded == [{"00.png", "01.png"}, {"02.png", "03.png"}]


def test_rejects_example_of_unknown_patient(archive, table_directory):
    with pytest.raises(InputError, match=r"hand\.png: exclude_same_patient needs"):
        archive.search(table_directory / "new/hand.png", exclude_same_patient=True)


def test_matches_outside_dicom_to_patient_in_table(archive, table_directory, dicom, tmp_path):
    pixels = np.asarray(Image.open(table_directory / "new/hand.png"))
    dicom(pixels, PatientID="P1").save_as(tmp_path / "query.dcm")
    results = archive.search(tmp_path / "query.dcm", top=24, exclude_same_patient=True)
    assert len(results) == 22 and "P1" not in set(results["person"])


def test_reads_patients_of_table_with_standard_columns(table_directory, thumbnail, dicom, tmp_path):
    rows = [f"{index:02}.png,{'ab'[index // 12]},P{index // 2}" for index in range(24)]
    (tmp_path / "labels.csv").write_text("\n".join(["image,label,patient", *rows]))
    archive = Archive(table_directory / "scans", thumbnail, labels=tmp_path / "labels.csv")
    pixels = np.asarray(Image.open(table_directory / "new/hand.png"))
    dicom(pixels, PatientID="P1").save_as(tmp_path / "query.dcm")
    results = archive.search(tmp_path / "query.dcm", top=24, exclude_same_patient=True)
    assert len(results) == 22 and "P1" not in set(results["patient"])


def test_matches_outside_dicom_to_headers_without_storing_id(
    table_directory, thumbnail, dicom, tmp_path
):
    (tmp_path / "scans").mkdir()
    for index, name in enumerate(["query", "scans/a", "scans/b", "scans/c", "scans/d"]):
        pixels = np.asarray(Image.open(table_directory / f"scans/{index:02}.png"))
        dicom(pixels, PatientID=f"MRN7700{index // 3}").save_as(tmp_path / f"{name}.dcm")
    archive = Archive(tmp_path / "scans", thumbnail)
    results = archive.search(tmp_path / "query.dcm", exclude_same_patient=True)
    assert sorted(results["image"]) == ["c.dcm", "d.dcm"]
    cache_files = filter(Path.is_file, Path(os.environ["RADSEEK_CACHE"]).rglob("*"))
    assert not any(b"MRN7700" in file.read_bytes() for file in cache_files)


def test_warns_if_archive_names_no_patients(table_directory, thumbnail, tmp_path, caplog):
    directory = shutil.copytree(table_directory / "new", tmp_path / "scans")
    results = Archive(directory, thumbnail).search(directory / "leg.png", exclude_same_patient=True)
    assert results["image"].tolist() == ["hand.png"]
    assert "names no patients" in caplog.text


def test_csv_has_other_columns_of_table_and_terminal_does_not(archive, tmp_path):
    results = archive.search(keyword="leg", top=24)
    results.save_csv(tmp_path / "results.csv")
    row = pd.read_csv(tmp_path / "results.csv", dtype=str).set_index("image").loc["23.png"]
    assert row[["person", "hospital", "table_score"]].tolist() == ["P11", "2", "high"]
    assert 0 < float(row["score"]) <= 1
    assert "hospital" not in results.as_text()


def test_save_csv_expands_tilde(archive, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    results = archive.search(keyword="leg", top=1)
    results.save_csv("~/results.csv")
    results.save_sheet("~/results.html")
    assert sorted(path.name for path in tmp_path.rglob("*")) == [
        *("home", "results.csv", "results.html")
    ]


def test_save_csv_does_not_overwrite_table_of_tags(archive, tmp_path):
    (path := tmp_path / "metal.csv").write_text(content := "image,tags\n00.png,metal\n")
    with pytest.raises(InputError, match="choose another name"):
        archive.search(keyword="leg").save_csv(path)
    assert path.read_text() == content
