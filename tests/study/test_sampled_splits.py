from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radseek import InputError
from radseek.collection.sources import open_collection
from radseek.study.sampled_splits import (
    compute_development_mask,
    draw_hospital_split,
    draw_patient_split,
    is_development_key,
)


@pytest.fixture(scope="module")
def collection(write_hospital_directory):
    return open_collection(write_hospital_directory(class_size=66))


def test_development_rule_is_the_parity_of_the_first_byte():
    # From `printf 0:KEY | sha256sum`.
    first_bytes = {"MPX1009": 0xCF, "9003815": 0x4E, "BA_683125.jpg": 0xC1, "a": 0x9D, "b": 0xE0}
    assert {key: is_development_key(key) for key in first_bytes} == {
        key: byte % 2 == 0 for key, byte in first_bytes.items()
    }


def test_development_mask_uses_the_patient_or_else_the_image_name(collection):
    patients, names = collection.get_values("patient"), collection.get_column("image")
    assert compute_development_mask(collection).tolist() == list(map(is_development_key, patients))
    without_patients = replace(collection, patient_column=None, patient_origins=())
    blank_patients = replace(collection, metadata=collection.metadata.assign(patient=""))
    for images in (without_patients, blank_patients):
        assert compute_development_mask(images).tolist() == list(map(is_development_key, names))


def test_development_mask_keeps_a_dicom_patient_in_one_half(collection):
    from_headers = replace(collection, patient_column=None)
    mask = pd.Series(compute_development_mask(from_headers))
    assert mask.nunique() == 2
    assert mask.groupby(collection.get_values("patient")).nunique().max() == 1


@pytest.mark.parametrize("seed", [0, 1])
def test_patient_split_limits_classes_and_separates_patients(collection, seed):
    split = draw_patient_split(collection, seed)
    assert not set(split.gallery.get_values("patient")) & set(split.queries.get_values("patient"))
    labels = [*split.gallery.labels, *split.queries.labels]
    assert np.unique(labels, return_counts=True)[1].tolist() == [30, 30]
    assert 16 <= len(split.queries) <= 24


@settings(max_examples=8)
@given(hospital=st.sampled_from("ABC"), seed=st.integers(0, 100))
def test_hospital_split_trains_on_no_patient_of_the_hospital(collection, hospital, seed):
    split = draw_hospital_split(collection, hospital, seed)
    patients = collection.get_values("patient")[collection.get_values("hospital") == hospital]
    assert set(split.queries.get_values("hospital")) == {hospital}
    assert not set(split.gallery.get_values("patient")) & set(patients)
    assert np.unique(split.gallery.labels, return_counts=True)[1].tolist() == [20, 20]
    assert np.unique(split.queries.labels, return_counts=True)[1].tolist() == [10, 10]


def test_hospital_split_omits_a_class_that_only_that_hospital_has(collection):
    is_renamed = (collection.get_values("hospital") == "A") & (collection.labels == "dark top")
    relabelled = collection.relabel(np.where(is_renamed, "other", collection.labels))
    assert set(draw_hospital_split(relabelled, "A", 0).queries.labels) == {"dark left"}


def test_unknown_hospital_is_an_input_error(collection):
    with pytest.raises(InputError, match="hospital 'Z'"):
        draw_hospital_split(collection, "Z", 0)
