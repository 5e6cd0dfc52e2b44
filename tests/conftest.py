import os
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from radseek.reproduce import runner
from radseek.study import reference_results
from radseek.support.files import NOTEBOOKS

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADSEEK_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that may not be redistributed, if it lies beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the reference data are not beside the checkout")
    return directory


@pytest.fixture(scope="session")
def small_phantoms(tmp_path_factory):
    """A directory of 180 phantoms, six a class. Copy it before changing it."""
    from radseek.phantoms import write_phantoms

    directory = tmp_path_factory.mktemp("data") / "small"
    write_phantoms(directory, per_class=6)
    return directory


@pytest.fixture(scope="session")
def sample_directory(small_phantoms, tmp_path_factory):
    """`scans`, with 25 phantoms in five classes, and `new`, with one more of each class."""
    directory = tmp_path_factory.mktemp("sample_directory")
    table = pd.read_csv(small_phantoms / "labels.csv").sort_values("image")
    for label in ("chest", "left hand", "right hand", "pelvis", "neuro cranium"):
        *gallery, query = table["image"][table["label"] == label]
        destinations = {name: f"scans/{label}/{name}" for name in gallery} | {
            query: f"new/{label}.png"
        }
        for name, destination in destinations.items():
            (directory / destination).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(small_phantoms / name, directory / destination)
    return directory


@pytest.fixture
def save():
    """save(path, seed): write a small image that depends on the seed alone."""

    def write(path, seed):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (12, 10), dtype=np.uint8)
        Image.fromarray(pixels).save(path, "PNG")
        return path

    return write


@pytest.fixture
def dicom():
    """dicom(values, **fields): a radiograph's data set, to change or to save."""

    def build(values, photometric="MONOCHROME2", bits=None, **fields):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.set_pixel_data(values, photometric, bits or 8 * values.itemsize)
        dataset.update(fields)
        dataset.preamble = bytes(128)
        return dataset

    return build


@pytest.fixture
def write_notebook(tmp_path, monkeypatch):
    """Write a small notebook, which replaces the study's. A cell is code or a cell."""
    monkeypatch.setattr(runner, "NOTEBOOKS", paths := [])
    metadata = nbformat.read(NOTEBOOKS[0], 4).metadata

    def write(name, *cells, declares="seed = 0"):
        first = new_code_cell(f'data = "phantoms"\nout = None\n{declares}')
        first.metadata.tags = ["parameters"]
        cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        path = tmp_path / "note{books}" / f"{name}.ipynb"
        path.parent.mkdir(exist_ok=True)
        nbformat.write(new_notebook(cells=[first, *cells], metadata=metadata), path)
        paths.append(path)
        return path

    return write


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Start with no stored results, and store a table for a collection."""
    monkeypatch.setattr(reference_results, "FIGURES", tmp_path / "stored")

    def write(table, collection, name):
        (directory := tmp_path / "stored" / collection).mkdir(parents=True, exist_ok=True)
        table.to_csv(directory / f"{name}.csv", index=False)

    return write


@pytest.fixture
def copy(sample_directory, tmp_path):
    return shutil.copytree(sample_directory / "scans", tmp_path / "scans")
