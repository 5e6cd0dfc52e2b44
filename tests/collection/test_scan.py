"""What a scan takes from DICOM headers, and what it leaves in the cache."""

import shutil

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset

from radseek.collection import images
from radseek.collection.directory_walk import list_files, read_file_signatures
from radseek.collection.reading.identifiers import contains_identifier, list_identifiers
from radseek.collection.scan import scan_field, scan_files
from radseek.collection.sources import open_collection, open_images
from radseek.support import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))


def make_pixels(seed, side=256):
    return np.random.default_rng(seed).integers(0, 256, (side, side), dtype=np.uint8)


def is_in_cache(content):
    paths = cache.get_cache_directory().rglob("*")
    return any(content in path.read_bytes() for path in paths if path.is_file())


def list_scan_arguments(directory):
    files = list_files(directory)
    return directory, files, read_file_signatures(directory, files)


@pytest.fixture
def read_labels(tmp_path, dicom):
    """read_labels(field, headers): write a file for each header, and scan them for `field`."""

    def write_and_scan(field, headers):
        (directory := tmp_path / "export").mkdir(exist_ok=True)
        for index, fields in enumerate(headers):
            dataset = dicom(make_pixels(index, 8), SpecificCharacterSet="ISO_IR 192", **fields)
            dataset.save_as(directory / f"{index:02}.dcm")
        return scan_field(*list_scan_arguments(directory), field)

    return write_and_scan


IDENTIFYING_DESCRIPTIONS = [
    ("Miller^Paul", "4455667", "KNEE AP MRN4455667"),
    ("Miller^Paul", "0009988776", "Knee 9988776"),
    ("Miller^Paul", "H-9988776", "Knee 00099-887-76"),
    ("Miller^Paul", "101", "Knee PaulMiller"),
    ("Miller^Paul", "102", "KNEE PMILLER"),
    ("Miller-Brown^Eve", "103", "Knee Ms Brown"),
    ("Núñez^Inés", "104", "RODILLA NUNEZ"),
    ("Müller^Jörg", "105", "Knie Mueller"),
    ("Ng^Bo", "106", "Knee Bo Ng"),
    ("王^小明", "107", "膝关节王小明正位"),
]


def test_withholds_spellings_of_patient_identifier(read_labels):
    """Each description also occurs for a second patient, so only the matching can withhold it."""
    headers = [
        {
            "PatientName": name,
            "PatientID": number,
            "IssuerOfPatientID": issuer,
            "ProtocolName": text,
        }
        for name, number, text in IDENTIFYING_DESCRIPTIONS
        for issuer in "AB"
    ]
    assert read_labels("ProtocolName", headers) == [None] * len(headers)


@pytest.mark.parametrize("text", ["Scanner 2", "Chest PA", "shoulder", "T12 2024", ""])
def test_does_not_match_parts_of_words_or_initials(text):
    identifiers = list_identifiers("Sho^Ann^P^A", ["12", "202"], ["1.9.2024"])
    assert not contains_identifier(text, identifiers)


def test_free_text_must_occur_for_several_patients(read_labels):
    rows = [("1", "Knee AP"), ("2", "knee ap"), ("3", "Knee of Bobby"), ("3", "Knee of Bobby")]
    headers = [{"PatientID": patient, "SeriesDescription": text} for patient, text in rows]
    assert read_labels("SeriesDescription", [*headers, {}]) == [
        "Knee AP",
        "knee ap",
        None,
        None,
        "",
    ]
    assert not is_in_cache(b"Bobby")
    second_patient = {"PatientID": "4", "SeriesDescription": "Knee of Bobby"}
    assert read_labels("SeriesDescription", [*headers, second_patient])[2:] == ["Knee of Bobby"] * 3


def test_accepts_free_text_of_many_studies_with_one_anonymised_id(read_labels):
    fields = {"PatientID": "ANON1", "StudyDescription": "Knee"}
    headers = [fields | {"StudyInstanceUID": f"1.2.{index}"} for index in range(20)]
    assert set(read_labels("StudyDescription", headers[:19])) == {None}
    assert set(read_labels("StudyDescription", headers)) == {"Knee"}


def test_reads_view_and_laterality_from_equivalent_fields(read_labels, tmp_path):
    view_code, anatomy, group = Dataset(), Dataset(), Dataset()
    view_code.CodeMeaning = "postero-anterior"
    anatomy.FrameLaterality, group.FrameAnatomySequence = "B", [anatomy]
    headers = [
        {"ViewPosition": "AP", "Laterality": "L"},
        {"ViewCodeSequence": [view_code], "ImageLaterality": "R"},
        {"SharedFunctionalGroupsSequence": [group]},
    ]
    assert read_labels("ViewPosition", headers) == ["AP", "PA", ""]
    assert read_labels("Laterality", headers) == ["L", "R", "B"]
    assert open_collection(tmp_path / "export").table["view"].tolist() == ["AP", "PA", ""]


def write_images(directory, *seeds):
    directory.mkdir(exist_ok=True)
    for seed in seeds:
        Image.fromarray(make_pixels(seed)).save(directory / f"{seed}.bmp")
    return directory


def list_cached_seeds():
    return [seed for seed in range(4) if is_in_cache(make_pixels(seed).tobytes())]


def test_query_file_is_decoded_once_and_never_cached_on_disk(tmp_path, dicom):
    dicom(make_pixels(0)).save_as(path := tmp_path / "query.dcm")
    queries = open_images([path])
    path.unlink()
    assert np.array_equal(queries.pixels(0), make_pixels(0))
    assert list_cached_seeds() == []


def test_preprocessed_image_is_evicted_when_no_directory_holds_it(tmp_path):
    first, second = write_images(tmp_path / "a", 0, 1, 2), write_images(tmp_path / "b", 2, 3)
    for directory in (first, second):
        scan_files(*list_scan_arguments(directory))
    assert list_cached_seeds() == [0, 1, 2, 3]
    (first / "0.bmp").unlink()
    scan_files(*list_scan_arguments(first))
    assert list_cached_seeds() == [1, 2, 3]
    shutil.rmtree(first)
    scan_files(*list_scan_arguments(second))
    assert list_cached_seeds() == [2, 3]
    for path in second.iterdir():
        path.unlink()
    scan_files(*list_scan_arguments(second))
    assert list_cached_seeds() == []


def test_pruned_preprocessed_image_is_cached_again_only_for_scanned_file(tmp_path):
    [result], _ = scan_files(*list_scan_arguments(write_images(tmp_path / "a", 1)))
    [entry] = cache.get_cache_directory().rglob("*-pixels")
    entry.unlink()
    images.load_pixels(str(tmp_path / "a/1.bmp"), result.digest)
    unscanned_path = write_images(tmp_path / "a", 2) / "2.bmp"
    images.load_pixels(str(unscanned_path), images.compute_pixel_digest(make_pixels(2)))
    assert list_cached_seeds() == [1]
