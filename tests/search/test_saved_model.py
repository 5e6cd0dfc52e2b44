import io
import json
import pickle
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data

from radseek import Archive, InputError
from radseek.search import saved_model
from radseek.search.saved_model import load_model, save_model


@pytest.fixture(scope="module")
def archive(sample_directory):
    """The sample archive, with IRMA codes for two of its classes."""
    archive = Archive(sample_directory / "scans")
    codes = {"chest": "1123-127-500-000", "pelvis": "1121-120-800-700"}
    table = archive.collection.table
    table = table.assign(irma_code=[codes.get(label, "") for label in table["label"]])
    return archive.updated(replace(archive.collection, table=table))


@pytest.fixture(scope="module")
def model_path(archive, tmp_path_factory):
    save_model(archive.index, path := tmp_path_factory.mktemp("model") / "scans.model")
    return path


@pytest.fixture(scope="module")
def queries(sample_directory, tmp_path_factory):
    """Five new images, a rotated negative of one, and a photograph."""
    directory = shutil.copytree(sample_directory / "new", tmp_path_factory.mktemp("q") / "new")
    negative = 255 - np.rot90(Image.open(directory / "pelvis.png").convert("L"))
    for name, pixels in {"negative.png": negative, "photograph.png": data.astronaut()}.items():
        Image.fromarray(pixels).save(directory / name)
    return directory


def write_with_header(source_path, target_path, **changes):
    arrays = dict(np.load(source_path))
    header = json.loads(arrays["header"].tobytes()) | changes
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(target_path, **arrays)


def test_predicts_like_archive_with_empty_cache(
    archive, model_path, queries, tmp_path, monkeypatch
):
    expected = pd.DataFrame(archive.annotate(queries))
    assert expected["unsure"].any() and expected["undone"].str.contains("inverted").any()
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "empty"))
    actual = load_model(shutil.copy(model_path, tmp_path)).annotate(queries)
    pd.testing.assert_frame_equal(pd.DataFrame(actual), expected, atol=1e-5)
    actual.save_csv(tmp_path / "labels for new.csv")
    assert len(pd.read_csv(tmp_path / "labels for new.csv")) == 7


def test_large_model_uses_half_precision(archive, model_path, queries, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_model, "MAX_SINGLE_PRECISION_BYTES", 0)
    save_model(archive.index, path := tmp_path / "small.model")
    assert path.stat().st_size < 0.6 * model_path.stat().st_size
    actual, expected = (
        pd.DataFrame(model.annotate(queries)).drop(columns="keywords")
        for model in (load_model(path), load_model(model_path))
    )
    pd.testing.assert_frame_equal(actual, expected, atol=2e-3)


def test_holds_no_names_digests_or_objects(archive, model_path):
    with zipfile.ZipFile(model_path) as container:
        content = b"".join(map(container.read, container.namelist()))
    table = archive.collection.table
    for text in (*table["digest"], *table["group"], *table["image"].str.split("/").str[-1]):
        assert text.encode() not in content and text.encode("utf-32-le") not in content
    assert {array.dtype.kind for array in np.load(model_path).values()} <= set("fiu")


def test_rejects_damaged_or_foreign_file(model_path, tmp_path):
    content = model_path.read_bytes()
    middle = len(content) // 2
    np.savez(other_arrays := io.BytesIO(), values=np.arange(3))
    np.savez(pickled_array := io.BytesIO(), header=np.array([{}], object))
    for bad_content in (
        b"",
        content[:middle],
        content[:middle] + bytes(8) + content[middle + 8 :],
        pickle.dumps({}),
        other_arrays.getvalue(),
        pickled_array.getvalue(),
    ):
        (tmp_path / "bad.model").write_bytes(bad_content)
        with pytest.raises(InputError, match="is damaged, or is not a radseek model"):
            load_model(tmp_path / "bad.model")
    with pytest.raises(InputError, match="is not a file"):
        load_model(tmp_path)


def test_rejects_newer_format_version(model_path, tmp_path):
    write_with_header(model_path, tmp_path / "newer.npz", version=2)
    with pytest.raises(InputError, match="format version 2, expected 1"):
        load_model(tmp_path / "newer.npz")


def test_refuses_unsupported_method_or_missing_labels(archive, tmp_path):
    with pytest.raises(InputError, match="Only the methods fusion, dinov2 and hybrid"):
        save_model(archive.using("gabor").index, tmp_path / "a.model")
    unlabelled = archive.updated(archive.collection.relabel([""] * 25))
    with pytest.raises(InputError, match="2 or more classes in label, got 0"):
        save_model(unlabelled.index, tmp_path / "a.model")
    assert not list(tmp_path.iterdir())


def test_predicts_every_label_column(archive, queries, tmp_path):
    is_hand = np.char.endswith(archive.collection.labels, "hand")
    region = archive.updated(archive.collection.relabel(np.where(is_hand, "limb", "trunk")))
    save_model({"part": archive.index, "region": region.index}, tmp_path / "a.model")
    paths = [queries / "chest.png", queries / "left hand.png"]
    actual = load_model(tmp_path / "a.model").annotate(paths)
    assert actual["part"].tolist() == ["chest", "left hand"]
    assert actual["region"].tolist() == ["trunk", "limb"]
    assert np.allclose(actual["region_probability"], region.annotate(paths)["probability"])
