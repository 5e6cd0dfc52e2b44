import hashlib
import json
import os
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from radseek.collection import directory_walk, images
from radseek.collection.datasets.fracatlas import read_abnormality_flags, read_fracture_boxes
from radseek.collection.sources import open_collection, open_images
from radseek.errors import InputError
from radseek.support import cache


@pytest.fixture
def make_directory(tmp_path, save, monkeypatch):
    """make_directory(*names): a directory with a different image under each name."""
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(directory_walk, "_CLOCK_TICK_NS", 0)

    def write_images(*names):
        for seed, name in enumerate(names):
            save(tmp_path / "scans" / name, seed)
        return tmp_path / "scans"

    return write_images


def read_column(root, name="label"):
    table = open_collection(root).table
    return dict(zip(table["image"], table[name], strict=True))


@pytest.mark.parametrize(
    "labels",
    [
        {"Hand/a.PNG": "Hand", "Hand/deep/b é.png": "Hand", "膝/片.JPG": "膝", "loose.png": ""},
        {"test/HAND/c.png": "hand", "train/hand/a.png": "hand"}
        | {"train/hand /b.png": "hand", "val/hand/d.png": "hand"},
        {"export/images/hand/a.png": "hand", "export/images/knee/b.png": "knee"},
        {"hand/a.png": "hand", "hand/b.png": "hand"},
        {"a.png": "", "b.png": ""},
        {"logo.png": "", "march/hand/a.png": "hand", "march/knee/b.png": "knee"},
        {"docs/logo.png": "docs", "images/hand/a.png": "hand", "images/knee/b.png": "knee"},
        {"hand/a.png": "hand", "hand/b.png": "hand", "hand/old/c.png": "hand"},
        {"copy/test/ill/a.png": "ill", "copy/test/well/b.png": "well"}
        | {"train/ill/a.png": "ill", "train/well/b.png": "well"},
        {"foot/left/a.png": "foot", "hand/left/b.png": "hand", "hand/right/c.png": "hand"},
        {"invalid/a.png": "invalid", "valid/b.png": "valid"},
    ],
)
def test_subdirectories_are_classes(make_directory, labels):
    assert read_column(make_directory(*labels)) == labels


def test_train_and_test_directories_give_the_split(make_directory):
    root = make_directory("Train/hand/a.png", "test/hand/b.png", "val/hand/c.png")
    assert list(read_column(root, "split").values()) == ["train", "test", "train"]
    (root / "labels.csv").write_text("image,label\na,knee\n")
    assert list(read_column(root, "split").values()) == ["train", "test", "train"]
    assert list(read_column(root).values()) == ["knee", "", ""]


def test_codes_are_the_classes_when_there_are_no_labels(make_directory):
    root = make_directory("a.png", "b.png")
    (root / "Labels.csv").write_text("image,irma_code\na.png,1121-120-942-700\n")
    assert read_column(root) == {"a.png": "1121-120-942-700", "b.png": ""}


def test_a_spreadsheet_of_labels_is_not_passed_over(make_directory):
    root = make_directory("a.png")
    (root / "labels.ods").touch()
    with pytest.raises(InputError, match=r"must be CSV or"):
        open_collection(root)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links or POSIX file names")
def test_system_files_are_ignored_and_bad_files_are_listed(make_directory, dicom):
    system_files = [
        ".DS_Store",
        "hand/._a.png",
        "Thumbs.db",
        ".ipynb_checkpoints/a.png",
        "__MACOSX/a.png",
    ]
    root = make_directory("hand/a.png", *system_files)
    (root / "LICENSE").write_text("MIT")
    (root / "hand" / "back").symlink_to(root)
    (root / "hand" / "link.png").symlink_to(root / "gone")
    (root / "hand" / "empty.png").touch()
    (root / "hand" / "cut.png").write_bytes((root / "hand" / "a.png").read_bytes()[:90])
    (root / "hand" / "page.jpg").write_text("<html>")
    Image.new("L", (9, 9)).save(root / "hand" / "blank.png")
    for name in ("IM0001", "1.2.840.7"):
        dicom(np.eye(4, dtype=np.uint8)).save_as(root / "hand" / name)
    for name, sop_class in [
        ("DICOMDIR", uid.MediaStorageDirectoryStorage),
        ("r.dcm", uid.BasicTextSRStorage),
    ]:
        other = Dataset()
        other.preamble, other.file_meta = bytes(128), FileMetaDataset()
        other.file_meta.MediaStorageSOPClassUID = sop_class
        other.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        other.save_as(root / name)

    collection = open_collection(root)
    assert collection.table["image"].tolist() == ["hand/1.2.840.7", "hand/IM0001", "hand/a.png"]
    assert [(name, reason[:5]) for name, reason in collection.skipped.to_numpy()] == [
        ("hand/blank.png", "blank"),
        ("hand/cut.png", "trunc"),
        ("hand/empty.png", "empty"),
        ("hand/link.png", "canno"),
        ("hand/page.jpg", "not a"),
    ]


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links or POSIX file names")
@pytest.mark.skipif(sys.platform == "darwin", reason="APFS names are UTF-8")
def test_a_name_that_is_not_utf8_can_be_printed_and_read(make_directory):
    collection = open_collection(make_directory(os.fsdecode(b"Sch\xe4del/a.png")))
    assert collection.labels.tolist() == ["Sch\\xe4del"]
    assert collection.pixels(0).shape == (12, 10)


def test_duplicates_and_patients_chain_into_one_group(make_directory):
    root = make_directory("a.png", "c.png", "d.png", "e.png", "f.png")
    Image.open(root / "a.png").convert("RGB").save(root / "b.bmp")
    rows = ["a,x,P1", "b,x,P2", "c,x,p2", "d,x,P3", "e,x,Anonymous", "f,x,Anonymous"]
    (root / "labels.csv").write_text("\n".join(["image,label,patient", *rows]))
    digests = open_collection(root).table["digest"].tolist()
    assert digests[0] == digests[1]
    assert list(read_column(root, "group").values()) == [min(digests[:3])] * 3 + digests[3:]


def test_patients_group_images_but_are_stored_nowhere(make_directory, dicom, capfd, caplog):
    root = make_directory("z.png")
    for seed, patient in enumerate(["MRN4711", "MRN4711", "MRN0815", "0", "0"]):
        pixels = np.random.default_rng(seed).integers(0, 256, (8, 8), dtype=np.uint8)
        dicom(pixels, PatientID=patient, PatientName="Doe^Jane").save_as(root / f"{seed}.dcm")
    (root / "labels.csv").write_text("image,label,patient\nz.png,hand,MRN0815\n")
    cold = open_collection(root)
    assert cold.table["group"].factorize()[0].tolist() == [0, 0, 1, 2, 3, 1]

    entries = [
        file.read_bytes() for file in cache.get_cache_directory().rglob("*") if file.is_file()
    ]
    written = (
        b"".join(entries) + (cold.table.to_csv() + str(capfd.readouterr()) + caplog.text).encode()
    )
    for secret in (b"MRN4711", b"mrn4711", b"MRN0815", b"mrn0815", b"Doe^Jane"):
        assert secret not in written
        assert hashlib.sha256(secret).hexdigest()[:16].encode() not in written
    assert open_collection(root).table.equals(cold.table)
    shutil.rmtree(cache.get_cache_directory())
    assert open_collection(root).table.equals(cold.table)


def test_only_new_and_changed_files_are_read_again(make_directory, save, monkeypatch):
    root = make_directory("a.png", "b.png")
    before = read_column(root, "digest")
    decoded, decode = [], images.decode_image
    monkeypatch.setattr(
        images, "decode_image", lambda path: decoded.append(path.name) or decode(path)
    )
    assert read_column(root, "digest") == before
    assert decoded == []

    old = (root / "b.png").stat()
    while (root / "b.png").stat().st_ctime_ns == old.st_ctime_ns:
        os.utime(save(root / "b.png", 7), ns=(old.st_atime_ns, old.st_mtime_ns))
    save(root / "c.png", 8)
    assert read_column(root, "digest")["b.png"] != before["b.png"]
    assert decoded == ["b.png", "c.png"]
    assert sorted(file.name for file in root.iterdir()) == ["a.png", "b.png", "c.png"]


def test_what_cannot_be_a_collection_is_refused(make_directory, tmp_path, monkeypatch):
    root = make_directory("a.png", "b.png")
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(directory_walk, "MAX_FILES", 1)
    for source, message in [
        (root, "over 1 files"),
        (root / "a.png", "not a directory"),
        ("phantom", "one of phantoms"),
        ("", "not a directory"),
        (tmp_path / "empty", "no readable images"),
    ]:
        with pytest.raises(InputError, match=message):
            open_collection(source)


def test_queries_keep_their_names_and_bad_ones_are_set_aside(make_directory, monkeypatch):
    root = make_directory("z.png", "more/hand/b.png", "more/a.png")
    (root / "more" / "labels.csv").write_text("never read")
    (root / "empty.png").touch()
    (root / "none").mkdir()
    monkeypatch.chdir(root)
    queries = open_images(["./z.png", "gone.png", "more", "empty.png", "none"])
    assert queries.table["image"].tolist() == ["./z.png", "more/a.png", "more/hand/b.png"]
    assert set(queries.labels) == {""}
    assert queries.skipped["image"].tolist() == ["gone.png", "empty.png", "none"]
    assert len(open_images([])) == 0


@pytest.mark.parametrize("nested", [False, True])
def test_the_irma_release(make_directory, nested):
    train, test = ("ImageCLEFmed2009_train.02/" * (1 + nested), "ImageCLEFmed2009_test.03/")
    root = make_directory(f"{train}0017.png", f"{train}20.png", f"{test}5.png")
    (root / "ImageCLEFmed2009_train_codes.02.csv").write_text(
        "image_id;irma_code;05_class\n17;1121-120-942-700;13\n0020;1121-120-943-700;\\N\n"
        "21;1121-120-943-700;13\n"
    )
    (root / "ImageCLEFmed2009_test_codes.03.csv").write_text(
        "image_id,extra,irma_code\n5,x,1123-127-500-000\n"
    )
    collection = open_collection(root)
    assert collection.name == "scans"
    assert collection.table[["irma_code", "split"]].to_numpy().tolist() == [
        ["1123-127-500-000", "test"],
        ["1121-120-942-700", "train"],
        ["1121-120-943-700", "train"],
    ]
    assert collection.skipped["image"].tolist() == ["21"]


def test_fracatlas_is_labelled_by_region(make_directory):
    names = [f"FracAtlas/images/{name}.jpg" for name in ("Fractured/I1", "Non_fractured/I2")]
    root = make_directory(*names, "FracAtlas/Utilities/plot.png")
    (root / "FracAtlas" / "dataset.csv").write_text(
        "image_id,hand,leg,hip,hardware,fractured,frontal,lateral\n"
        "I1.jpg,0,1,0,0,1,0,1\nI2.jpg,0,1,1,1,0,1,1\n"
    )
    assert read_column(root) == dict(zip(names, ["leg", ""], strict=True))
    assert list(read_column(root, "view").values()) == ["lateral", ""]

    coco = root / "FracAtlas" / "Annotations" / "COCO JSON" / "COCO_fracture_masks.json"
    coco.parent.mkdir(parents=True)
    image = {"id": 7, "width": 10, "height": 12, "file_name": "I1.jpg"}
    fracture = {"image_id": 7, "bbox": [1, 3, 4, 6]}
    coco.write_text(json.dumps({"images": [image], "annotations": [fracture]}))
    backwards = open_collection(root).take([1, 0])
    assert read_abnormality_flags(backwards).to_numpy().tolist() == [[True, False], [False, True]]
    assert read_fracture_boxes(backwards).to_numpy().tolist() == [
        [1, names[0], 0.1, 0.25, 0.5, 0.75]
    ]


def test_another_collection_has_no_fractures(make_directory):
    collection = open_collection(make_directory("a.png"))
    assert read_abnormality_flags(collection) is None and read_fracture_boxes(collection).empty


def test_unifesp_is_labelled_by_its_own_table(make_directory):
    root = make_directory(*(f"x/bodyparts-train-data/1.2.{number}-c.png" for number in range(4)))
    (root / "x" / "bodyPartsClassID.txt").write_text("Lower Leg = 12\nOthers = 14\nHip = 1\n")
    (root / "x" / "train_df.csv").write_text(
        "SOPInstanceUID,Target,PatientID\n1.2.0,12 ,7\n1.2.1,14 ,8\n1.2.2,1 12 ,9\n1.2.3,1 ,7\n"
    )
    collection = open_collection(root)
    assert collection.labels.tolist() == ["Lower Leg", "Hip"]
    assert collection.table["group"].nunique() == 1


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links or POSIX file names")
def test_links_bring_in_what_they_name_and_nothing_else(make_directory, save):
    root = make_directory("hand/a.png", "knee/b.png")
    for seed, name in enumerate(["private/c.png", "store/d.png"], 5):
        save(root.parent / name, seed)
    links = {"hand/up": "../..", "hand/knee": "../knee", "knee/hand": "../hand", "arm": "hand"}
    for link, target in (links | {"hip": "../store", "hip/up": "..", "me.png": "me.png"}).items():
        (root / link).symlink_to(target)
    assert read_column(root) == {"hand/a.png": "hand", "hip/d.png": "hip", "knee/b.png": "knee"}
    assert open_collection(root).skipped["image"].tolist() == ["me.png"]


def test_the_nearest_of_nested_tables_takes_precedence(make_directory):
    root = make_directory("a/1.png", "a/b/1.png", "a/b/2.png", "ab/1.png")
    (root / "a" / "labels.csv").write_text("image,label\n1.png,x\nb/1.png,x\nb/2.png,x\n")
    (root / "a" / "b" / "labels.csv").write_text("image,label\n1.png,y\n")
    assert list(read_column(root).values()) == ["x", "y", "x", ""]


def test_a_table_with_only_a_header_means_no_labels(make_directory):
    root = make_directory("hand/a.png")
    assert read_column(root, "label_source") == {"hand/a.png": "folder"}
    (root / "labels.csv").write_text("image,label\n")
    assert read_column(root) == read_column(root, "label_source") == {"hand/a.png": ""}


def test_directories_that_trade_names_are_read_again(make_directory):
    root = make_directory("hand/a.png", "knee/a.png")
    before = list(read_column(root, "digest").values())
    for old, new in (("hand", "x"), ("knee", "hand"), ("x", "knee")):
        (root / old).rename(root / new)
    assert list(read_column(root, "digest").values()) == before[::-1]


def test_opening_a_directory_does_not_hold_its_pixels(make_directory, monkeypatch):
    monkeypatch.setenv("RADSEEK_WORKERS", "2")
    root, image = make_directory("a.png"), np.eye(512, dtype=np.uint8) * 255
    open_collection(root)  # so that imports are not counted
    for number in range(80):
        Image.fromarray(np.roll(image, number)).save(root / f"{number}.bmp")
    tracemalloc.start()
    collection = open_collection(root)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(collection) == 81
    assert peak < 20 * image.nbytes
