from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import radseek
from radseek.catalogue import METHODS
from radseek.collection.sources import open_collection


@pytest.fixture(scope="module")
def collection(sample_directory):
    return open_collection(sample_directory / "scans")


def make_perfect_vectors(collection):
    return pd.get_dummies(pd.Series(collection.labels, collection.table["image"]), dtype=float)


def test_perfect_vectors_beat_noise_by_paired_difference(collection):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(25, 40)), collection.table["image"])
    methods = {"noise": noise, "perfect": make_perfect_vectors(collection)}
    comparison = radseek.compare(collection, methods)
    assert list(comparison)[:5] == ["method", "measure", "value", "low", "high"]
    table = comparison.set_index(["method", "measure"])
    assert table["value"]["perfect"][["mAP", "error"]].tolist() == [1, 0]
    assert table["value"]["noise", "error"] > 0.5
    assert table["difference"]["perfect", "error"] == -table["value"]["noise", "error"]
    assert table["difference_high"]["perfect", "error"] < 0
    assert len(comparison.plot().axes) == 4


def test_method_scores_the_same_under_any_name(collection, monkeypatch):
    monkeypatch.setitem(METHODS, "duplicate", METHODS["wu"])
    methods = {"wu": "wu", "duplicate": "duplicate", "wider": ("wu", {"sigma_d": 5})}
    comparison = radseek.compare(collection, methods, measures="mAP", words=20, flat=1.0)
    original, duplicate, wider = comparison["value"]
    assert original == duplicate != wider


def test_result_states_classes_and_image_counts(collection):
    comparison = radseek.compare(collection, {"perfect": make_perfect_vectors(collection)})
    counts = comparison[["classes", "training_images", "test_images"]]
    assert counts.to_numpy().tolist() == [[5, 17, 25]] * 3
    test_counts = comparison.class_sizes.groupby(["protocol", "label"])["test_images"].sum()
    assert test_counts["Ko"].to_dict() == dict.fromkeys(set(collection.labels), 5)


def test_view_column_changes_nothing(save, tmp_path):
    for index in range(180):
        save(tmp_path / "abc"[index // 85] / f"{index}.png", index)
    collection = open_collection(tmp_path)
    with_views = replace(collection, table=collection.table.assign(view="frontal"))
    rng, vectors = np.random.default_rng(0), make_perfect_vectors(collection)
    methods = {"noisy": vectors + rng.normal(0, 0.5, vectors.shape)}
    expected, actual = (
        radseek.compare(images, methods, measures="error") for images in (collection, with_views)
    )
    assert actual.equals(expected)
    assert actual["classes"].tolist() == [3]


def test_methods_get_only_supported_measures(collection, thumbnail):
    methods = {"thumbnail": thumbnail, "gabor": "gabor", "ko": ("ko", {"trees": 5})}
    comparison = radseek.compare(collection, methods)
    assert comparison.groupby("method").size().to_dict() == {"thumbnail": 3, "gabor": 2, "ko": 1}
    with pytest.raises(radseek.InputError, match="no setting 'sigma'"):
        radseek.compare(collection, {"typo": ("wu", {"sigma": 1})})
