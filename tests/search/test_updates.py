"""A changed archive is updated correctly, and leaves nothing stale in the cache."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from radseek import Archive
from radseek.collection.sources import open_collection
from radseek.support import cache


def test_finds_added_image_and_rebuild_equals_empty_cache(
    sample_directory, copy, monkeypatch, tmp_path
):
    query = sample_directory / "new/pelvis.png"
    vectors_before = Archive(copy).vectors()
    shutil.copy(query, copy / "pelvis")
    updated = Archive(copy)
    results = updated.search(query, top=6)
    assert results["image"][0] == "pelvis/pelvis.png"
    assert set(results["label"]) == {"pelvis"}
    assert updated.vectors().loc[vectors_before.index].equals(vectors_before)  # no new vocabulary
    rebuilt = Archive(copy).rebuilt().search(query)
    assert rebuilt.equals(Archive(copy).search(query))
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "empty"))
    assert rebuilt.equals(Archive(copy).search(query))


@pytest.mark.parametrize("wrong_count", [1, 20])
def test_corrected_labels_give_results_of_new_fit(sample_directory, wrong_count):
    expected = Archive(open_collection(sample_directory / "scans"))
    labels = expected.collection.labels
    wrong_labels = np.where(np.arange(25) < wrong_count, np.roll(labels, 7), labels)
    previous = Archive(expected.collection.relabel(wrong_labels))
    assert not np.allclose(previous.index.held_out_proba, expected.index.held_out_proba, atol=0.1)
    actual = previous.updated(expected.collection)
    assert np.allclose(actual.index.held_out_proba, expected.index.held_out_proba, atol=1e-4)
    tables = [archive.annotate(sample_directory / "new") for archive in (actual, expected)]
    assert np.allclose(tables[0]["probability"], tables[1]["probability"], atol=1e-4)
    assert previous.collection.labels[0] != labels[0]


def test_omits_deleted_image_and_evicts_old_model(sample_directory, copy, monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))
    best = Archive(copy).search(sample_directory / "new/chest.png")["image"][0]
    before = cache.measure_size()
    (copy / best).unlink()
    assert best not in set(
        Archive(copy).search(sample_directory / "new/chest.png", top=25)["image"]
    )
    assert cache.measure_size() < 1.01 * before


@pytest.mark.parametrize(("method", "settings"), [("wu", {"words": 20}), ("ko", {"trees": 9})])
def test_paper_methods_cache_one_model_as_labels_change(
    method, settings, copy, monkeypatch, tmp_path
):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))
    archive, counts = Archive(copy, method, **settings), []
    for row in range(3):
        labels = np.where(np.arange(25) == row, "", open_collection(copy).labels)
        archive = archive.updated(archive.collection.relabel(labels))
        archive.suggest()
        counts.append(sum(file.is_file() for file in cache.get_cache_directory().rglob("*")))
    assert counts[0] == counts[1] == counts[2]
    assert cache.load(archive.index.key) is not None


def test_grown_archive_caches_no_more_than_new_one(sample_directory, copy, monkeypatch, tmp_path):
    def measure_cache_after_feedback():
        archive = Archive(copy)
        results = archive.search(sample_directory / "new/chest.png")
        archive.refine(results, results["image"][0])
        return cache.measure_size()

    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "grown"))
    (copy / "pelvis").rename(tmp_path / "pelvis")
    measure_cache_after_feedback()
    (tmp_path / "pelvis").rename(copy / "pelvis")
    grown_size = measure_cache_after_feedback()
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "fresh"))
    assert grown_size < 1.01 * measure_cache_after_feedback()


def test_deleted_image_leaves_cache_and_renamed_image_stays(copy, monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))
    table = open_collection(copy).table[:3]
    assert all(cache.load(f"{digest}-pixels") is not None for digest in table["digest"])
    deleted, overwritten, renamed = map(Path, table["path"])
    deleted.unlink()
    shutil.copy(renamed, overwritten)
    renamed.rename(copy / "elsewhere.png")
    open_collection(copy)
    is_cached = [cache.load(f"{digest}-pixels") is not None for digest in table["digest"]]
    assert is_cached == [False, False, True]
    files = [file for file in cache.get_cache_directory().rglob("*") if file.is_file()]
    assert not any(table["digest"][0].encode() in file.read_bytes() for file in files)
