import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

from radseek.features.words import resize


def draw_bar(region, view, seed):
    """Return 48 x 48 pixels: a bar whose direction is the region, with a block in lateral views."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    distance = (x if region == "hand" else y) + rng.normal(0, 0.04)
    values = np.exp(-((distance / 0.25) ** 2)) + rng.normal(0, 0.05, x.shape)
    values[:14, :14] += view == "lateral"
    return np.rint(255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


@pytest.fixture(scope="session")
def table_directory(tmp_path_factory):
    """`scans` has 24 small images of 12 patients and `study.csv` describes them; `new` has two."""
    directory, rows = tmp_path_factory.mktemp("table"), []
    for name in ("scans", "new"):
        (directory / name).mkdir()
    for index in range(24):
        region, view = ("hand", "leg")[index // 12], ("frontal", "lateral")[index % 2]
        Image.fromarray(draw_bar(region, view, index)).save(directory / f"scans/{index:02}.png")
        rows.append((f"{index:02}.png", region, view, f"P{index // 2}", index // 2 % 3, "high"))
    columns = ["scan", "region", "projection", "person", "hospital", "score"]
    pd.DataFrame(rows, columns=columns).to_csv(directory / "study.csv", index=False)
    for seed, (region, view) in enumerate([("hand", "lateral"), ("leg", "frontal")], 100):
        Image.fromarray(draw_bar(region, view, seed)).save(directory / f"new/{region}.png")
    return directory


@pytest.fixture(scope="session")
def table_options(table_directory):
    """The arguments of `Archive` that read `study.csv`, apart from `label_column`."""
    labels = table_directory / "study.csv"
    return {"labels": labels, "image_column": "scan", "patient_column": "person"}


@pytest.fixture(scope="session")
def thumbnail():
    """A descriptor that takes almost no time. Its features are non-negative."""
    return FunctionTransformer(lambda images: [resize(image, 8, 8).ravel() for image in images])
