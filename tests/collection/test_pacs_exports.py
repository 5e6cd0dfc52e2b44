"""A PACS export: its patients, its headers, and labels that are kept somewhere else."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from radseek.collection.groups import merge_groups
from radseek.collection.sources import open_collection
from radseek.errors import InputError
from radseek.support import cache
from radseek.support.files import write_csv


@pytest.fixture
def export(tmp_path, dicom, monkeypatch):
    """export({name: fields}): a directory with a different DICOM image under each name."""
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))

    def write(files):
        for seed, (name, fields) in enumerate(files.items()):
            (path := tmp_path / "export" / name).parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(seed).integers(0, 256, (8, 8), dtype=np.uint8)
            dicom(pixels, **fields).save_as(path)
        return tmp_path / "export"

    return write


@pytest.mark.parametrize(
    ("patients", "labels"),
    [
        ({"DOE_JANE/1": "P1", "DOE_JANE/2": "P2"}, ["", ""]),
        ({"mrn 4711/s1/1": "4711", "mrn 4711/s2/1": "4711"}, ["", ""]),
        ({"1.2.840.1.1.7/1": "", "1.2.840.1.1.8/1": ""}, ["", ""]),
        ({"X01/1": "P1", "X01/2": "P1", "X02/1": "P2"}, ["", "", ""]),
        ({"4711/1": "4711", "ill/1": "P2", "ill/2": "P3"}, ["", "ill", "ill"]),
        ({"hand/DOE/1": "P1", "left_knee/DOE/1": "P2"}, ["hand", "left_knee"]),
        ({"ill/1": "P1", "ill/2": "P2", "well/1": "P3"}, ["ill", "ill", "well"]),
    ],
)
def test_patients_are_no_classes(export, patients, labels, caplog):
    files = {
        name: {"PatientID": patient, "PatientName": "Doe^Jane"}
        for name, patient in patients.items()
    }
    assert open_collection(export(files)).labels.tolist() == labels
    assert ("seem to be patients" in caplog.text) == ("" in labels)


@pytest.mark.parametrize(
    ("headers", "groups"),
    [
        ([("7", "A", "1.1"), ("7", "A", "1.2"), ("7", "B", "1.3")], [0, 0, 1]),
        ([("", "", "1.1"), ("anonymous", "", "1.1"), ("", "", "1.2")], [0, 0, 1]),
        ([("ANON1", "", f"1.{study}") for study in (1, 1, 2, 3)], [0, 0, 1, 2]),
        ([("ANON1", "", "1.1")] * 4, [0, 1, 2, 3]),
        ([("7", "", "1.1")] * 4 + [("8", "", "1.1")], [0, 0, 0, 0, 1]),
    ],
)
def test_a_group_is_a_patient_or_else_a_study(export, headers, groups):
    fields = "PatientID", "IssuerOfPatientID", "StudyInstanceUID"
    root = export({str(n): dict(zip(fields, item, strict=True)) for n, item in enumerate(headers)})
    assert open_collection(root).table["group"].factorize()[0].tolist() == groups


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from(["", *"1234"])), min_size=1))
def test_groups_are_the_connected_components(pairs):
    groups, ids = map(np.array, zip(*pairs, strict=True))
    linked = (groups[:, None] == groups) | ((ids[:, None] == ids) & (ids != ""))
    _, component = connected_components(linked)
    assert merge_groups(groups, ids) == [min(groups[component == item]) for item in component]


@pytest.fixture
def export_directory(export):
    hand = {"BodyPartExamined": "HAND", "ViewPosition": "PA", "SeriesDescription": "Hand left"}
    named = {"PatientName": "Doe^Jane", "SeriesDescription": "Mrs Doe, knee"}
    return export({"x/=a": hand | {"StudyDescription": "Gout?"}, "x/b": named, "y/c": {}})


def test_labels_come_from_a_field_that_names_nobody(export_directory):
    table = open_collection(export_directory, label_from="bodypartexamined").table
    columns = ["label", "label_source", "header", "view"]
    assert table[columns].to_numpy().tolist() == [["HAND", "header", "HAND", "PA"], *[[""] * 4] * 2]
    described = open_collection(export_directory, label_from="SeriesDescription")
    assert described.labels.tolist() == ["", "", ""]  # "Hand left" occurs for only one patient
    kept = b"".join(
        file.read_bytes() for file in cache.get_cache_directory().rglob("*") if file.is_file()
    )
    assert b"Doe" not in kept and b"Gout?" not in kept
    for field, message in [("PatientName", "names no patient"), ("Laterality", "no image has")]:
        with pytest.raises(InputError, match=message):
            open_collection(export_directory, label_from=field)


def test_a_table_elsewhere_takes_precedence(export_directory, tmp_path):
    (file := tmp_path / "mine.csv").write_text(
        "image,label,label_source,tags,not_tags,checked,patient\n"
        "x/=a,,,metal;cast; Metal,,TRUE,7\nx/b,knee,person,,metal,,7\ny/c,,person\n"
    )
    table = open_collection(export_directory, labels=file).table
    assert table[["label", "label_source", "tags", "not_tags", "checked"]].to_numpy().tolist() == [
        ["x", "folder", "Metal; cast", "", "yes"],
        ["knee", "person", "", "metal", ""],
        ["", "person", "", "", ""],
    ]
    assert table["group"].factorize()[0].tolist() == [0, 0, 1]
    assert open_collection(export_directory, file, "BodyPartExamined").labels.tolist() == [
        "HAND",
        "knee",
        "",
    ]


def test_a_missing_table_is_an_error(export_directory, tmp_path):
    with pytest.raises(InputError, match="is not a file"):
        open_collection(export_directory, labels=tmp_path / "typo.csv")


@pytest.mark.parametrize(
    "typed", ["", "export/", "./export/", "../{root.name}/export/", "{root}/export/"]
)
def test_what_annotate_writes_loads_as_guesses(export_directory, tmp_path, typed):
    names = [typed.format(root=tmp_path) + name for name in ("x/=a", "x/b", "y/c")]
    answers = pd.DataFrame({"image": names, "label": ["=1+1", "-", "'tis"], "unsure": False})
    write_csv(answers, export_directory / "labels.csv")
    write_csv(answers.assign(label="other"), tmp_path / "elsewhere.csv")
    table = open_collection(export_directory).table
    assert table["label"].tolist() == ["=1+1", "-", "'tis"]
    assert set(table["label_source"]) == {"guess"}
    assert set(open_collection(export_directory, tmp_path / "elsewhere.csv").labels) == {"other"}
