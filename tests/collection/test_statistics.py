import pytest

from radseek.collection import statistics
from radseek.collection.collection import Collection
from radseek.collection.directory_loader import build_image_table, build_skipped_table
from radseek.collection.sources import open_collection


@pytest.fixture
def sample_directory():
    """a and c are exact duplicates, with two labels; b and d are of one patient, on both sides."""
    table = build_image_table(
        list("abcde"),
        list("abcde"),
        list("12134"),
        label=["hand", "knee", "knee", "knee", ""],
        split=["train", "train", "", "test", "test"],
        group=list("12124"),
    )
    return Collection("sample_directory", table, build_skipped_table([("f", "empty")]))


def test_an_audit_by_hand(sample_directory):
    assert statistics.count_class_sizes(sample_directory).to_numpy().tolist() == [
        ["knee", 3, 2],
        ["hand", 1, 1],
    ]
    assert statistics.find_exact_duplicates(sample_directory)["image"].to_dict() == {0: "a", 2: "c"}
    assert statistics.find_repeat_patients(sample_directory)["image"].tolist() == ["b", "d"]
    assert statistics.summarize_collection(sample_directory)["count"].tolist() == [
        5,
        1,
        1,
        2,
        1,
        1,
        1,
        1,
    ]


def test_one_unlabelled_image_can_be_audited(sample_directory):
    assert statistics.summarize_collection(sample_directory.take([4]))["count"].tolist() == [
        1,
        1,
        1,
        0,
        0,
        0,
        0,
        0,
    ]


def test_fracatlas_sample_has_one_exact_duplicate(shared_data):
    duplicates = statistics.find_exact_duplicates(open_collection(shared_data / "fracatlas-sample"))
    assert [name[-14:] for name in duplicates["image"]] == ["IMG0002836.jpg", "IMG0004214.jpg"]
