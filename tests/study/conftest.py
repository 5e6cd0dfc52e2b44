import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def write_hospital_directory(tmp_path_factory):
    """Write noise images of two separable classes, from hospitals A, B and C.

    Each patient has one image of each class. Patient 0's are from different hospitals.
    """

    def write_directory(class_size):
        directory, rng, rows = tmp_path_factory.mktemp("hospitals"), np.random.default_rng(0), []
        for patient in range(class_size):
            for label, region in {"dark top": np.s_[:16], "dark left": np.s_[:, :16]}.items():
                pixels = rng.integers(0, 256, (32, 32), dtype=np.uint8)
                pixels[region] //= 2
                Image.fromarray(pixels).save(directory / (name := f"{len(rows)}.png"))
                hospital = "ABC"[patient % 3] if rows else "B"
                rows.append((name, label, hospital, f"P{patient}", patient % 4))
        table = pd.DataFrame(rows, columns=["image", "label", "hospital", "patient", "grade"])
        table.to_csv(directory / "labels.csv", index=False)
        return directory

    return write_directory
