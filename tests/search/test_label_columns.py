"""Several label columns, each of which is predicted, searched and checked on its own."""

import pickle

import pandas as pd
import pytest

import radseek
from radseek import Archive, InputError
from radseek.cli import main

COLUMNS = ["region", "projection"]


@pytest.fixture(scope="module")
def archive(table_directory, table_options, thumbnail):
    return Archive(table_directory / "scans", thumbnail, label_column=COLUMNS, **table_options)


@pytest.fixture
def edit_table(table_directory, table_options, thumbnail, tmp_path):
    """Return a function that opens the archive after applying `edit` to its table."""

    def open_archive(edit):
        edit(pd.read_csv(table_options["labels"])).to_csv(tmp_path / "edited.csv", index=False)
        options = table_options | {"labels": tmp_path / "edited.csv", "label_column": COLUMNS}
        return Archive(table_directory / "scans", thumbnail, **options)

    return open_archive


def test_annotate_predicts_every_label_column(archive, table_directory):
    results = archive.annotate(table_directory / "new")
    assert results[COLUMNS].to_numpy().tolist() == [["hand", "lateral"], ["leg", "frontal"]]
    alone = archive.select_label_column("projection").annotate(table_directory / "new")
    assert results["projection_probability"].tolist() == pytest.approx(alone["probability"])
    assert "lateral (" in results._repr_html_()


def test_keyword_may_combine_labels_of_both_columns(archive):
    assert archive.keywords == ["frontal", "hand", "lateral", "leg"]
    results = archive.search(keyword="lateral hand", top=24)
    assert sorted(results["image"]) == [f"{index:02}.png" for index in range(1, 12, 2)]
    assert "projection" in results.as_text()
    refined = archive.refine(pickle.loads(pickle.dumps(results)), relevant="00.png")
    assert refined.set_index("image")["reason"]["00.png"] == "lacks the keyword"


def test_label_of_two_columns_needs_its_column_name(edit_table):
    archive = edit_table(lambda t: t.replace({"hand": 1, "leg": 0, "lateral": 1, "frontal": 0}))
    with pytest.raises(InputError, match="give 'region=1' or 'projection=1'"):
        archive.search(keyword="1")
    results = archive.search(keyword=["region=0", "projection=1"], top=24)
    assert sorted(results["image"]) == [f"{index}.png" for index in range(13, 24, 2)]


def test_doubtful_labels_names_the_column_of_the_error(edit_table):
    archive = edit_table(lambda t: t.assign(projection=["lateral", *t["projection"][1:]]))
    issues = archive.doubtful_labels()[["image", "suggested", "label_column"]]
    assert issues.to_numpy().tolist() == [["00.png", "frontal", "projection"]]


def test_compare_scores_every_label_column(table_directory, table_options, thumbnail):
    comparison = radseek.compare(
        table_directory / "scans",
        {"thumbnail": thumbnail},
        measures="error",
        label_column=COLUMNS,
        where={"hospital": ["0", "1"]},
        **table_options,
    )
    assert comparison["label_column"].tolist() == COLUMNS
    assert comparison["test_images"].tolist() == [16, 16]
    assert set(comparison.class_sizes["label"]) == {"hand", "leg", "frontal", "lateral"}
    assert len(comparison.plot().axes) == 2


def test_command_passes_table_options_and_filters(table_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(table_directory)
    path = tmp_path / "results.csv"
    options = [
        "--data",
        "scans",
        "--labels",
        "study.csv",
        "--image-column",
        "scan",
        "--patient-column",
        "person",
    ]
    options += ["--label-column", "region", "--label-column", "projection", "--csv", str(path)]

    assert main(["annotate", "new", *options, "--no-settle", "--where", "hospital=0"]) == 0
    assert pd.read_csv(path)["region"].tolist() == ["hand", "leg"]

    filters = [
        "--keyword",
        "lateral",
        "--where",
        "hospital=0",
        "--where",
        "hospital=1",
        "--where",
        "region=hand",
    ]
    query = ["--like", "scans/00.png", "--exclude-same-patient", "--method", "gabor"]
    assert main(["search", *options, *filters, *query]) == 0
    assert sorted(pd.read_csv(path)["image"]) == ["03.png", "07.png", "09.png"]
