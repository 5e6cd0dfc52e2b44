import numpy as np
import pandas as pd
import pytest

from radseek import Archive, InputError
from radseek.curation.evaluation_report import FILE_NAMES, write_evaluation
from radseek.search.cross_validation import predict_out_of_fold, summarize_classes


@pytest.fixture
def table(tmp_path, save):
    """48 noise images of 24 patients and 2 hospitals. Patient 0 attends both."""
    rows = [
        (f"{i}.png", ("hand", "$x^$")[i // 2 % 2], f"P{i // 2}", "north" if i < 24 else "south")
        for i in range(48)
    ]
    for seed, row in enumerate(rows):
        save(tmp_path / "scans" / row[0], seed)
    table = pd.DataFrame(rows, columns=["image", "label", "patient", "hospital"])
    table.loc[1, "hospital"] = "south"
    return table


def open_archive(table, directory, vectors, **options):
    table.to_csv(directory / "scans" / "labels.csv", index=False)
    return Archive(directory / "scans", vectors=vectors.set_axis(table["image"]), **options)


def encode_column(column):
    return pd.get_dummies(column, dtype=float)


def test_features_that_identify_only_the_patient_score_no_better_than_chance(table, tmp_path):
    archive = open_archive(table, tmp_path, encode_column(table["patient"]))
    predictions = predict_out_of_fold(archive)
    assert sorted(predictions["image"]) == sorted(table["image"])
    assert (predictions["predicted"] != predictions["label"]).mean() > 0.3


def test_evaluate_reports_each_hospital_with_an_interval(table, tmp_path):
    vectors = encode_column(table["label"])
    vectors.iloc[-2:] = vectors.iloc[-2:, ::-1].to_numpy()  # One southern patient is misleading.
    errors = open_archive(table, tmp_path, vectors).evaluate(group_by="hospital")
    assert list(errors) == ["group", "measure", "value", "low", "high"]
    actual = errors.query("measure == 'error'").set_index("group")["value"].to_dict()
    assert actual == pytest.approx({"all": 2 / 48, "north": 0, "south": 2 / 25})
    assert ((errors["low"] <= errors["value"]) & (errors["value"] < errors["high"])).all()


def test_patient_of_two_hospitals_is_not_learnt_from_the_other(table, tmp_path):
    table.loc[:1, "label"] = "rare"
    archive = open_archive(table, tmp_path, encode_column(table["label"]))
    worst = summarize_classes(predict_out_of_fold(archive, "hospital")).iloc[0]
    assert (worst["label"], worst["error"]) == ("rare", 1)


def test_guessed_labels_are_not_scored(table, tmp_path):
    table["label_source"] = np.where(table.index < 8, "guess", "table")
    archive = open_archive(table, tmp_path, encode_column(table["label"]))
    assert len(predict_out_of_fold(archive)) == 40


def test_each_label_column_is_evaluated(table, tmp_path):
    archive = open_archive(
        table, tmp_path, encode_column(table["label"]), label_column=["label", "hospital"]
    )
    errors = archive.evaluate().set_index("measure")["value"]
    assert errors["label error"] == 0
    assert errors["hospital error"] > 0.3


def test_group_by_needs_two_values(table, tmp_path):
    archive = open_archive(table.assign(hospital="north"), tmp_path, encode_column(table["label"]))
    with pytest.raises(InputError, match="group_by='hospital' must have from 2 to 50"):
        archive.evaluate(group_by="hospital")


def test_report_can_be_rerun_but_keeps_an_edited_file(table, tmp_path):
    archive, output = open_archive(table, tmp_path, encode_column(table["label"])), tmp_path / "out"
    for _ in range(2):
        assert "Cross-validated by patient" in write_evaluation(archive, output)
    assert all((output / name).stat().st_size for name in FILE_NAMES)
    assert pd.read_csv(output / "confusion.csv")["images"].tolist() == [24, 24]

    (output / "classes.csv").write_text("my notes")
    with pytest.raises(InputError, match=r"classes\.csv"):
        write_evaluation(archive, output)
    assert (output / "classes.csv").read_text() == "my notes"
