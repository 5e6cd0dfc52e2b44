import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from radseek.collection.collection import Collection
from radseek.collection.directory_loader import build_image_table, build_skipped_table
from radseek.collection.duplicates import merge_duplicate_groups
from radseek.collection.sources import open_collection
from radseek.errors import InputError
from radseek.evaluation.splits import make_ko_splits, make_wu_splits

PROTOCOLS = (make_wu_splits, make_ko_splits)


@pytest.fixture(autouse=True, scope="module")
def skip_duplicate_detection():
    """Most collections here are tables with no pixels, so duplicates cannot be detected."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "radseek.evaluation.splits.merge_duplicate_groups", lambda c: c.get_column("group")
        )
        yield


def make_collection(label, **columns):
    names = [str(row) for row in range(len(label))]
    table = build_image_table(names, names, names, label=list(label), **columns)
    return Collection("sample_directory", table, build_skipped_table([]))


@pytest.fixture(scope="module")
def release(shared_data):
    table = pd.concat(
        pd.read_csv(file, sep=";", dtype=str).assign(split=file.name.split("_")[1])
        for file in sorted((shared_data / "irma-tables").glob("*.csv"))
    )
    codes = table["irma_code"].tolist()
    return make_collection(codes, irma_code=codes, split=table["split"].tolist())


def test_wus_protocol_on_the_release(release):
    [split] = make_wu_splits(release, 0)
    assert (len(split.gallery), len(split.queries)) == (4386, 1639)
    assert (split.queries.labels != "").sum() == 1587
    assert len(set(split.gallery.labels)) == 50
    assert set(split.gallery.get_column("split")) == {"train"}


def test_kos_protocol_on_the_release(release):
    [split] = make_ko_splits(release, 0)
    assert list(Counter(split.gallery.labels).values()) == [30] * 30
    assert len(split.queries) == 1461
    assert Counter(split.queries.labels)["right hand"] == 11
    assert not set(split.gallery.get_column("image")) & set(split.queries.get_column("image"))


def test_folds_are_stratified_seeded_and_omit_small_classes():
    images = make_collection(["a"] * 12 + ["b"] * 6 + ["c"] * 5 + [""] * 3)
    splits = make_wu_splits(images, 0)
    assert [Counter(split.queries.labels) for split in splits] == [{"a": 4, "b": 2}] * 3
    assert [Counter(split.gallery.labels) for split in splits] == [{"a": 8, "b": 4}] * 3
    first = [make_wu_splits(images, seed)[0].queries.fingerprint for seed in (0, 0, 1)]
    assert first[0] == first[1] != first[2]


def test_keeps_small_classes_if_no_split_remains_without_them():
    splits = make_wu_splits(make_collection("aaabbbc"), 0)
    assert sum(len(split.queries) for split in splits) == 6


def test_limits_class_sizes():
    images = make_collection("ab" * 180)
    sizes = [(len(s.gallery), len(s.queries)) for s, *_ in (p(images, 0) for p in PROTOCOLS)]
    assert sizes == [(200, 120), (60, 100)]


def test_labels_are_divided_by_view_where_that_leaves_kos_numbers():
    labels = ["hand"] * 180 + ["leg"] * 100
    views = ["frontal"] * 90 + ["lateral"] * 90 + ["frontal"] * 80 + ["oblique"] * 20
    images = make_collection(labels, view=views)
    [split] = make_ko_splits(images, 0)
    classes = "hand, frontal", "hand, lateral", "leg, frontal"
    assert Counter(split.gallery.labels) == dict.fromkeys(classes, 30)
    assert Counter(split.queries.labels) == dict.fromkeys(classes, 50)
    [unlimited] = make_ko_splits(images, 0, max_queries=None)
    assert Counter(unlimited.queries.labels) == dict(zip(classes, (60, 60, 50), strict=True))
    assert set(make_ko_splits(images.take(range(0, 280, 2)), 0)[0].gallery.labels) == {
        "hand",
        "leg",
    }


def test_pooled_splits_ignore_the_view_column():
    labels = ["hand"] * 180 + ["leg"] * 100 + ["hip"] * 12
    views = ["frontal"] * 90 + ["lateral"] * 90 + ["frontal"] * 80 + ["oblique"] * 32

    def list_queries(images):
        splits = make_ko_splits(images, 0, one_view=False)
        return [split.queries.table[["image", "label"]].to_numpy().tolist() for split in splits]

    assert list_queries(make_collection(labels, view=views)) == list_queries(
        make_collection(labels)
    )


def test_a_class_of_one_view_keeps_its_commonest_code():
    codes = ["1121-120-942-700"] * 9 + ["1121-230-942-700"] * 7 + ["1121-230-943-700"] * 6
    splits = make_ko_splits(make_collection(codes, irma_code=codes), 0, one_view=True)
    query_counts = Counter(
        code for split in splits for code in split.queries.get_column("irma_code")
    )
    assert query_counts == {"1121-120-942-700": 9, "1121-230-943-700": 6}


def test_a_group_overrules_the_split_column():
    images = make_collection("aaabbb", split=["train", "", "test"] * 2, group=list("121345"))
    [split] = make_wu_splits(images, 0)
    assert split.gallery.get_column("image").tolist() == ["1", "3", "4"]
    assert split.queries.get_column("image").tolist() == ["2", "5"]
    assert "without 1 of the training" in split.note


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_near_duplicates_stay_on_one_side(protocol, sample_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("radseek.evaluation.splits.merge_duplicate_groups", merge_duplicate_groups)
    shutil.copytree(sample_directory / "scans", tmp_path / "scans")
    for path in list(tmp_path.rglob("*.png")):
        with Image.open(path) as image:
            image.save(path.with_suffix(".jpg"), quality=90)
    images = open_collection(tmp_path / "scans")
    assert images.table["group"].nunique() == 50
    for split in protocol(images, 0):
        gallery, queries = (
            {Path(name).stem for name in side.get_column("image")}
            for side in (split.gallery, split.queries)
        )
        assert queries
        assert not gallery & queries


def test_codes_regroup_unless_the_papers_classes_do_not_apply():
    def get_classes(protocol, *codes):
        return set(
            protocol(make_collection("xy" * 6, irma_code=list(codes) * 6), 0)[0].gallery.labels
        )

    knees = "1121-120-942-700", "1121-230-943-700"
    assert get_classes(make_wu_splits, *knees) == {"11-1-94-7", "11-2-94-7"}
    assert get_classes(make_ko_splits, *knees) == {"left knee", "right knee"}
    assert get_classes(make_wu_splits, "1410-310-942-700", "1410-310-500-000") == {"x", "y"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "images",
    [
        make_collection([""] * 9),
        make_collection("a" * 9),
        make_collection("ab"),
        make_collection("ab" * 6, group=["p"] * 12),
    ],
)
def test_rejects_collection_with_too_few_labels(protocol, images):
    with pytest.raises(InputError, match="needs two classes"):
        protocol(images, 0)


ROW = st.tuples(
    st.sampled_from(["a", "b", "c", ""]),
    st.integers(0, 25).map(str),
    st.sampled_from(["train", "test", ""]),
)


@given(st.lists(ROW, max_size=50), st.booleans(), st.sampled_from(PROTOCOLS))
def test_splits_have_disjoint_groups_and_query_only_gallery_classes(rows, has_parts, protocol):
    minimal_rows = [(label, f"own {i}", "") for i, label in enumerate("ab" * 6)]
    labels, groups, parts = zip(*rows, *minimal_rows, strict=True)
    splits = protocol(
        make_collection(labels, group=groups, split=[p * has_parts for p in parts]), 0
    )
    for split in splits:
        assert not set(split.gallery.get_column("group")) & set(split.queries.get_column("group"))
        assert set(split.queries.labels) <= set(split.gallery.labels) - {""}
    query_counts = Counter(image for split in splits for image in split.queries.get_column("image"))
    assert set(query_counts.values()) == {1}
