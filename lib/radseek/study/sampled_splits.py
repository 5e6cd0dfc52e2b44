"""Splits of small samples, on which slow methods can be compared (notebook 21, the holdout set).

A split uses the collection's labels, and ignores its IRMA codes and its own `split` column. The
images of one patient, and near-duplicates, are never on both sides.
"""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.duplicates import merge_duplicate_groups
from radseek.errors import InputError
from radseek.evaluation.splits import MIN_CLASS_SIZE, Split, make_wu_splits

#: The most images of one class on each side of a split.
MAX_GALLERY_CLASS_SIZE, MAX_QUERY_CLASS_SIZE = 20, 10
MAX_CLASS_SIZE = MAX_GALLERY_CLASS_SIZE + MAX_QUERY_CLASS_SIZE


def is_development_key(key: str) -> bool:
    """Return whether a patient id or a file name belongs to the development half.

    It does if the first byte of the SHA-256 of "0:KEY" is even, where 0 is the seed.
    """
    return hashlib.sha256(f"0:{key}".encode()).digest()[0] % 2 == 0


def compute_development_mask(collection: Collection) -> NDArray[np.bool_]:
    """Return whether each image is in the half of a collection on which constants may be chosen.

    An image's key for `is_development_key` is its patient in the label table, or else its name.
    If only DICOM headers name the patients, it is the image's `group`. So a patient is in one half,
    and an image's half does not depend on the labels or on the order of the table.

    Parameters
    ----------
    collection : Collection

    Returns
    -------
    ndarray of bool, shape (image_count,)
        True for the development half, and False for the test half.
    """
    keys = collection.get_column("image")
    if collection.patient_column:
        patients = collection.get_values(collection.patient_column)
        keys = np.where(patients != "", patients, keys)
    elif collection.patient_origins:
        keys = collection.get_column("group")
    return np.array([is_development_key(key) for key in keys], bool)


def sample_per_class(collection: Collection, class_size: int, seed: int) -> Collection:
    """Return up to `class_size` random images of each label, without IRMA codes or `split`."""
    table = collection.table.sample(frac=1, random_state=seed)
    sample = table[table["label"] != ""].groupby("label").head(class_size).sort_index()
    return replace(collection, table=sample.assign(irma_code="", split="").reset_index(drop=True))


def draw_patient_split(
    collection: Collection, seed: int, class_size: int = MAX_CLASS_SIZE
) -> Split:
    """Sample up to `class_size` images of each class, and make about a third of them queries."""
    return make_wu_splits(sample_per_class(collection, class_size, seed), seed)[0]


def draw_hospital_split(collection: Collection, hospital: str, seed: int) -> Split:
    """Sample queries from one hospital, and a gallery from the other hospitals.

    Parameters
    ----------
    collection : Collection
        Its label table needs a column `hospital`. An image with no value there is left out.
    hospital : str
        The value that is held out. The gallery has no image of any patient of that hospital.
    seed : int

    Returns
    -------
    Split
        A class is omitted if the collection has under `MIN_CLASS_SIZE` images of it, or the
        gallery has none.
    """
    table = collection.table.assign(group=merge_duplicate_groups(collection))
    hospitals = collection.get_values("hospital")
    is_eligible = (hospitals != "") & (
        table.groupby("label")["label"].transform("size") >= MIN_CLASS_SIZE
    )
    is_training = ~table["group"].isin(table["group"][hospitals == hospital]) & is_eligible
    is_test = (hospitals == hospital) & table["label"].isin(table["label"][is_training])

    def sample_side(mask: pd.Series, class_size: int) -> Collection:
        # Removing labels, not rows, keeps the shuffle. A seed's splits then share most images.
        images = replace(collection, table=table).relabel(table["label"].where(mask, ""))
        return sample_per_class(images, class_size, seed)

    gallery = sample_side(is_training, MAX_GALLERY_CLASS_SIZE)
    queries = sample_side(is_test, MAX_QUERY_CLASS_SIZE)
    if (class_count := len(set(gallery.labels))) < 2 or not len(queries):
        raise InputError(
            f"Holding out hospital {hospital!r} must leave 2 or more training classes and a test "
            f"image in one of them, got {class_count} classes and {len(queries)} test images."
        )
    return Split(gallery, queries, f"Hospital {hospital} is held out.")
