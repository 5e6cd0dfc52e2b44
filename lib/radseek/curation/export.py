"""Export a collection as class directories, split into training and test images by patient."""

import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from radseek.collection.collection import Collection
from radseek.collection.duplicates import merge_duplicate_groups
from radseek.collection.portable_image import encode_portable_image
from radseek.errors import InputError
from radseek.support.files import write_csv
from radseek.support.outputs import is_within, resolve_path
from radseek.support.parallel import map_parallel

TRAIN, TEST = "train", "test"
#: Holds unlabelled images, and classes that cannot be on both sides. torchvision numbers classes
#: by their directories, so train/ and test/ must have the same ones.
UNSPLIT = "unsplit"
UNLABELLED_DIRECTORY = "unlabelled"
MAX_DIRECTORY_NAME_LENGTH = 60

_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def export_dataset(
    collection: Collection, output_directory: str | Path, test_fraction: float = 0.2, seed: int = 0
) -> pd.DataFrame:
    """Write `SPLIT/CLASS/NUMBER.png` for each image, and a metadata.csv in each split.

    The directory appears complete or not at all, and the source is only read.

    Parameters
    ----------
    collection : Collection
        The images. The first label column names the class directories.
    output_directory : str or Path
        A new or empty directory outside the collection.
    test_fraction : float, default=0.2
        The fraction of each class's patients that goes to `test/`.
    seed : int, default=0
        Seeds the split.

    Returns
    -------
    DataFrame
        The metadata of all splits, with one row per image.
    """
    output_directory = resolve_path(output_directory)
    if not 0 < test_fraction < 1:
        raise InputError(f"test_fraction must be above 0 and below 1, got {test_fraction!r}.")
    _validate_output_directory(output_directory, collection)
    patient_groups = pd.factorize(merge_duplicate_groups(collection))[0]
    splits = assign_splits(collection.labels, patient_groups, test_fraction, seed)
    if TRAIN not in splits:
        raise InputError(
            f"{collection.name} must have a class with images of at least 2 patients, got none. "
            "Give labels with --labels or --label-column."
        )

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="radseek-export-", dir=output_directory.parent
    ) as temporary:
        staging_directory = Path(temporary, "export")
        file_names = _write_images(collection, splits, staging_directory)
        metadata = _build_metadata(collection, file_names, splits, patient_groups)
        for split, rows in metadata.groupby("split"):
            write_csv(rows, staging_directory / str(split) / "metadata.csv")
        (staging_directory / ".gitignore").write_text("*\n")  # These may be patients' images.
        if output_directory.exists():
            output_directory.rmdir()
        shutil.move(staging_directory, output_directory)
    return metadata


def assign_splits(
    labels: NDArray, patient_groups: NDArray, test_fraction: float, seed: int
) -> NDArray[np.str_]:
    """Return `TRAIN`, `TEST` or `UNSPLIT` for each image. No patient is in both of the first two.

    Patients are stratified by their rarest label, so that small classes reach both sides.
    """
    images = pd.DataFrame({"label": labels, "patient": patient_groups}).query("label != ''")
    images["class_size"] = images.groupby("label")["patient"].transform("nunique")
    # A class of one patient cannot be split, so it must not decide that patient's side.
    splittable = images[images["class_size"] > 1].sort_values(["class_size", "label"])
    test_patients = []
    for _, stratum in splittable.drop_duplicates("patient").groupby("label")["patient"]:
        if len(stratum) > 1:
            test_count = int(np.clip(round(test_fraction * len(stratum)), 1, len(stratum) - 1))
            test_patients += train_test_split(
                stratum.tolist(), test_size=test_count, random_state=seed
            )[1]

    is_test = np.isin(patient_groups, test_patients)
    split_classes = set(labels[is_test]) & set(labels[~is_test]) - {""}
    return np.where(np.isin(labels, list(split_classes)), np.where(is_test, TEST, TRAIN), UNSPLIT)


def make_directory_names(labels: NDArray) -> dict[str, str]:
    """Map each label to a directory name that is valid and distinct on every operating system."""
    names: dict[str, str] = {}
    used_names = set()
    for label in np.unique(labels).tolist():
        stem = re.sub(r"[^\w ,+-]", "_", label)[:MAX_DIRECTORY_NAME_LENGTH].strip(" _")
        if not stem or _WINDOWS_DEVICE_NAME.fullmatch(stem):
            stem = f"class {stem}".strip() if label else UNLABELLED_DIRECTORY
        name, suffix_number = stem, 1
        while name.casefold() in used_names:
            suffix_number += 1
            name = f"{stem} {suffix_number}"
        used_names.add(name.casefold())
        names[label] = name
    return names


def _validate_output_directory(output_directory: Path, collection: Collection) -> None:
    if collection.root is not None and is_within(output_directory, [collection.root]):
        raise InputError(
            f"output_directory must be outside the collection {collection.root}, "
            f"got {output_directory}."
        )
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise InputError(f"output_directory must be new or empty, but {output_directory} is not.")


def _write_images(collection: Collection, splits: NDArray, directory: Path) -> list[str]:
    """Write every image, and return its path relative to its split's directory."""
    directory_names = make_directory_names(collection.labels)
    paths = collection.table["path"].tolist()

    def write_image(row: int) -> str:
        content, suffix = encode_portable_image(Path(paths[row]))
        file_name = f"{directory_names[collection.labels[row]]}/{row:06}{suffix}"
        (path := directory / splits[row] / file_name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return file_name

    return list(map_parallel(write_image, range(len(collection)), "Exporting"))


def _build_metadata(
    collection: Collection, file_names: list[str], splits: NDArray, patient_groups: NDArray
) -> pd.DataFrame:
    """Return the export's own columns, followed by every column of the user's table."""
    metadata = pd.DataFrame(
        {
            "file_name": file_names,
            "label": collection.labels,
            "split": splits,
            "patient": [f"P{group:06}" for group in patient_groups],
            "label_source": collection.get_column("label_source"),
            "source_path": collection.get_column("image"),
        }
    )
    for name in ("irma_code", "view", "tags", "not_tags"):
        if (values := collection.get_column(name)).any():
            metadata[name] = values
    for name, values in collection.get_metadata().items():
        if name in metadata and metadata[name].tolist() == values.tolist():
            continue
        # Hugging Face reads a column called "image", or ending in "file_name", as an image.
        while name.casefold() in {"image", *metadata} or name.endswith(("file_name", "file_names")):
            name = f"{name}_in_source"
        metadata[name] = values.to_numpy()
    return metadata
