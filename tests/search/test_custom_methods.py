"""Settings, transformers and precomputed vectors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from radseek import Archive, InputError
from radseek.features.words import resize


def extract_thumbnails(images):
    return np.stack([resize(image, 12, 12).ravel() for image in images])


def test_setting_reaches_its_stage(sample_directory):
    query = sample_directory / "new/chest.png"
    wide, narrow = (
        Archive(sample_directory / "scans", sigma_d=s).search(query)["score"] for s in (5, 0.5)
    )
    assert (wide > narrow).all()
    assert Archive(sample_directory / "scans", "wu", words=20).vectors().shape == (25, 20)
    low, high = (
        Archive(sample_directory / "scans", "ko", gamma=g).search(keyword="chest") for g in (0.1, 9)
    )
    assert low["image"].equals(high["image"])


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("fusion", {"trees": 3}, "no setting 'trees'"),
        ("wu", {"sigma_d": -1}, "sigma_d .*-1"),
        ("fusion", {"landmarks": 0.5}, "landmarks must be .* got 0.5"),
        (extract_thumbnails, {}, "FunctionTransformer"),
        (FunctionTransformer(lambda images: [image[0] for image in images][:1]), {}, "one row"),
        (FunctionTransformer(lambda images: extract_thumbnails(images) * np.nan), {}, "finite"),
        ("fusion", {"vectors": pd.DataFrame([[1.0]], ["x"])}, "no row for chest/"),
    ],
)
def test_rejects_invalid_method_or_setting(sample_directory, method, settings, message):
    with pytest.raises(InputError, match=message):
        Archive(sample_directory / "scans", method, **settings).search(
            sample_directory / "new/chest.png"
        )


def test_accepts_pipeline_that_needs_fitting(sample_directory):
    pipeline = make_pipeline(FunctionTransformer(extract_thumbnails), PCA(10))
    annotations = Archive(sample_directory / "scans", pipeline).annotate(
        [sample_directory / "new/chest.png", sample_directory / "new/pelvis.png"]
    )
    assert annotations["label"].tolist() == ["chest", "pelvis"]
    assert not hasattr(pipeline[-1], "components_")


def test_redefined_function_gets_no_cached_vectors(sample_directory):
    for width in (3, 4):
        namespace = {"__name__": "__main__", "extract_thumbnails": extract_thumbnails}
        body = f"return extract_thumbnails(images)[:, 70:{70 + width}]"
        exec(f"def extract_features(images): {body}", namespace)
        transformer = FunctionTransformer(namespace["extract_features"])
        assert Archive(sample_directory / "scans", transformer).vectors().shape[1] == width


def test_exported_vectors_can_be_imported(sample_directory):
    table = pd.concat(
        [Archive(sample_directory / part, "gabor").vectors() for part in ("scans", "new")]
    )
    archive = Archive(sample_directory / "scans", vectors=table[::-1])
    assert np.allclose(archive.vectors(), table[:25])
    assert archive.search(sample_directory / "new/pelvis.png")["label"][0] == "pelvis"
    with pytest.raises(InputError, match=r"no row for .*chest\.png"):
        Archive(sample_directory / "scans", vectors=table[:25]).search(
            sample_directory / "new/chest.png"
        )
