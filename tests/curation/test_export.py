import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from radseek import InputError
from radseek.collection.portable_image import encode_portable_image
from radseek.collection.sources import open_collection
from radseek.curation.export import assign_splits, export_dataset, make_directory_names


@pytest.fixture
def source(tmp_path, save):
    """20 images of 10 patients and 2 classes, one image of a third class, and one unlabelled."""
    rows = [(f"{i}.png", ("hand", "a/b")[i % 2], f"P{i // 2}", f"00{i % 3}") for i in range(20)]
    rows += [("20.png", "rare", "P0", "000"), ("21.png", "", "P11", "000")]
    for seed, row in enumerate(rows):
        save(tmp_path / "scans" / row[0], seed)
    table = pd.DataFrame(rows, columns=["image", "label", "patient", "hospital"])
    table.to_csv(tmp_path / "scans" / "labels.csv", index=False)
    return tmp_path / "scans"


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_export_writes_matching_class_directories_and_every_column(source, tmp_path):
    source_files = read_tree(source)
    metadata = export_dataset(open_collection(source), output := tmp_path / "out")

    assert read_tree(source) == source_files
    assert metadata["split"].value_counts().to_dict() == {"train": 16, "test": 4, "unsplit": 2}
    for split in ("train", "test"):
        assert {path.name for path in (output / split).iterdir()} == {"hand", "a_b", "metadata.csv"}
        table = pd.read_csv(output / split / "metadata.csv", dtype=str)
        assert set(table["hospital"]) <= {"000", "001", "002"}
        for row in table.itertuples():
            exported, original = (
                np.asarray(Image.open(path), float).ravel()
                for path in (output / split / row.file_name, source / row.source_path)
            )
            assert np.corrcoef(exported, original)[0, 1] > 0.999
    sides = metadata.query("split != 'unsplit'").groupby("patient_in_source")["split"].nunique()
    assert sides.max() == 1


def test_export_keeps_duplicates_of_different_patients_on_one_side(source, tmp_path):
    for index in (2, 4, 6):
        (source / f"{index}.png").write_bytes((source / "0.png").read_bytes())
    for seed in range(4):
        metadata = export_dataset(open_collection(source), tmp_path / f"out{seed}", 0.5, seed)
        is_duplicate = metadata["source_path"].isin(["0.png", "2.png", "4.png", "6.png"])
        assert metadata["split"][is_duplicate].nunique() == 1


@pytest.mark.parametrize(
    ("name", "test_fraction", "message"),
    [
        ("scans/out", 0.2, "outside the collection"),
        (".", 0.2, "new or empty"),
        ("out", 1, "test_fraction must be above 0 and below 1, got 1"),
        ("out", float("nan"), "got nan"),
    ],
)
def test_export_rejects_invalid_arguments(source, tmp_path, name, test_fraction, message):
    files = read_tree(tmp_path)
    with pytest.raises(InputError, match=message):
        export_dataset(open_collection(source), tmp_path / name, test_fraction)
    assert read_tree(tmp_path) == files


def test_failed_export_leaves_no_files(source, tmp_path):
    collection = open_collection(source)
    export_dataset(collection, tmp_path / "first")
    (source / "7.png").unlink()
    with pytest.raises((InputError, OSError), match=r"7\.png"):
        export_dataset(collection, tmp_path / "second")
    assert {path.name for path in tmp_path.iterdir()} == {"scans", "first"}


@given(
    st.lists(st.tuples(st.sampled_from(["", "a", "b", "c"]), st.integers(0, 9)), min_size=1),
    st.floats(0.01, 0.99),
)
def test_splits_have_same_classes_and_disjoint_patients(images, test_fraction):
    labels, patients = map(np.array, zip(*images, strict=True))
    splits = assign_splits(labels, patients, test_fraction, seed=0)
    assert set(patients[splits == "train"]).isdisjoint(patients[splits == "test"])
    assert set(labels[splits == "train"]) == set(labels[splits == "test"]) - {""}


@given(st.lists(st.text() | st.sampled_from(["..", "CON", "a/b", "A_b", "a?b"]), min_size=1))
def test_directory_names_are_distinct_and_safe(labels):
    names = list(make_directory_names(np.array(labels)).values())
    assert len({name.casefold() for name in names}) == len(names)
    assert all(name and name != "CON" and set(name).isdisjoint('./\\:*?"<>|') for name in names)


def test_portable_image_drops_the_dicom_header_and_inverts_monochrome1(tmp_path, dicom):
    ramp = np.arange(0, 4096, 4, dtype=np.uint16).reshape(32, 32)
    dicom(ramp, "MONOCHROME1", 12, PatientName="Roe^Jane").save_as(tmp_path / "IM1")
    content, suffix = encode_portable_image(tmp_path / "IM1")
    (tmp_path / "out.png").write_bytes(content)
    pixels = np.asarray(Image.open(tmp_path / "out.png"))
    assert (suffix, pixels[0, 0], pixels[-1, -1]) == (".png", 255, 0)
    assert b"Roe" not in content


def test_portable_image_keeps_colour_and_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (20, 10), (200, 0, 0)).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "out.png").write_bytes(encode_portable_image(tmp_path / "a.jpg")[0])
    exported = Image.open(tmp_path / "out.png")
    assert exported.size == (10, 20)
    assert np.allclose(exported.getpixel((5, 5)), (200, 0, 0), atol=3)
