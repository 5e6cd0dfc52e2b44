"""Data sets in the forms in which they are published: any columns, workbooks and zip files."""

import os
import zipfile
from types import SimpleNamespace

import openpyxl
import pytest

from radseek.collection import directory_walk
from radseek.collection.datasets import zip_source
from radseek.collection.datasets.subdirectories import find_masks, infer_classes, infer_patients
from radseek.collection.sources import open_collection
from radseek.errors import InputError
from radseek.support import cache

CHEST, HAND = "1123-127-500-000", "1121-110-414-700"


@pytest.fixture
def scans(tmp_path, save):
    """A directory of 001.png to 004.png."""
    for number in range(1, 5):
        save(tmp_path / "scans" / f"00{number}.png", number)
    return tmp_path / "scans"


def write_lines(path, *lines):
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("file", "expected_class", "expected_patient"),
    [
        ("train/XR_HAND/patient00007/study1_positive/a.png", "XR_HAND", "patient00007"),
        ("train/patient00007/study1/frontal.png", "", "patient00007"),
        ("files/p10/p10000032/s504/a.jpg", "files", "p10000032"),
        ("images_001/images/a.png", "", ""),
        ("HAM10000_images_part_1/a.jpg", "", ""),
        ("covid/images/a.png", "covid", ""),
        ("P1/a.png", "P1", ""),
    ],
)
def test_directory_rules(file, expected_class, expected_patient):
    assert infer_classes([file, "other/b.png"])[0] == expected_class
    assert infer_patients([file]) == [expected_patient]


def test_masks_are_files_that_repeat_the_name_of_an_image():
    masks = {"ill/masks/1.png", "well/2_mask.png", "well/2_mask_1.png"}
    images = {"ill/images/1.jpg", "well/2.png", "mask/face.png", "oxygen_mask.png"}
    assert find_masks(sorted(masks | images)) == masks


def test_summary_names_the_counts_and_their_origins(scans, caplog):
    write_lines(scans / "metadata.csv", "file_name,label,subject_id", "1,a,7", "2,b,7", "3,a,8")
    collection = open_collection(scans)
    assert collection.labels.tolist() == ["a", "b", "a", ""]
    assert caplog.messages == [
        "scans: 4 images, 2 classes from metadata.csv (label), 1 unlabelled, "
        "3 patients from metadata.csv (subject_id)."
    ]


def test_other_columns_are_kept_and_filter_but_never_reach_the_cache(scans, monkeypatch):
    monkeypatch.setattr(directory_walk, "_CLOCK_TICK_NS", 0)
    rows = "1,a,Roe Jane,North", "2,b,,south", "4,a,,north"
    write_lines(scans / "labels.csv", "image,label,Name,Hospital", *rows)
    for _ in ("cold", "warm"):
        collection = open_collection(scans).take([3, 2, 0])
        assert collection.get_metadata()["Name"].tolist() == ["", "", "Roe Jane"]
        assert collection.match_rows({"hospital": "NORTH"}).tolist() == [True, False, True]
    files = [file for file in cache.get_cache_directory().rglob("*") if file.is_file()]
    assert not any(b"Roe Jane" in file.read_bytes() for file in files)
    with pytest.raises(InputError, match=r"no column 'ward'.*'Hospital'"):
        collection.match_rows({"ward": "1"})


@pytest.mark.parametrize("is_outside", [False, True])
def test_any_column_can_be_selected(scans, is_outside):
    lines = "Scan,label,Region,View,Who", "1,x,hand,AP,7", "2,y,leg,ap,7", "3,z,leg,lateral,8"
    table = write_lines((scans.parent if is_outside else scans) / "labels.csv", *lines)
    options = {"labels": table if is_outside else None, "image_column": "scan"}
    collection = open_collection(
        scans, label_column=["region", "view"], patient_column="who", **options
    )
    assert collection.labels.tolist() == ["hand", "leg", "leg", ""]
    assert collection.select_label_column("view").labels.tolist() == ["AP", "AP", "lateral", ""]
    assert collection.table["group"].nunique() == 3
    with pytest.raises(InputError, match=r"--label-column must be one of 'Scan', .*got 'side'"):
        open_collection(scans, label_column="side", **options)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("scan,label", r"'scan', 'label'.*--image-column"),
        ("Image Index,Finding Labels", r"'Image Index', 'Finding Labels'.*--label-column"),
    ],
)
def test_missing_column_error_lists_the_columns_and_the_option(scans, header, message):
    table = write_lines(scans.parent / "labels.csv", header, "1,a")
    with pytest.raises(InputError, match=message):
        open_collection(scans, table)
    table.rename(scans / "labels.csv")
    with pytest.raises(InputError, match=message):
        open_collection(scans)


def test_one_hot_columns(scans):
    write_lines(scans / "labels.csv", "image,hand,leg,age", "1,1,0,30", "2,0.0,1.0,1")
    assert open_collection(scans).labels.tolist() == ["hand", "leg", "", ""]

    write_lines(
        scans / "labels.csv", "image,hand,leg,ap,lat", "1,1,0,0,1", "2,1,1,1,0", "3,0,1,-1,0"
    )
    assert open_collection(scans, label_column="hand,leg").labels.tolist() == [
        "hand",
        "",
        "leg",
        "",
    ]
    with pytest.raises(InputError, match=r"'ap' must hold 0 or 1, got '-1' for 003\.png"):
        open_collection(scans, label_column=["region=hand,leg", "side=ap,lat"])


def test_rows_without_a_file_are_skipped_only_on_request(scans):
    write_lines(scans / "labels.csv", "image,label", "1,a", *(f"{n},b" for n in range(4, 40)))
    with pytest.raises(InputError, match="--allow-missing-images"):
        open_collection(scans)
    collection = open_collection(scans, allow_missing_images=True)
    assert (collection.labels.tolist(), collection.missing_image_count) == (["a", "", "", "b"], 35)


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this data set"])
    sheet = workbook.create_sheet("Images")
    for row in [["Ward 3"], [], ["Image", "Label"], [1, "hand"], [2], [3.0, 7], [4, 7]]:
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    sheet["B6"].number_format = "000"
    return workbook


def test_workbook_is_read_as_the_spreadsheet_shows_it(scans, workbook):
    workbook.save(scans / "labels.xlsx")
    assert open_collection(scans).labels.tolist() == ["hand", "hand", "007", "7"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda book: book["Images"].cell(7, 2, "=B4"),
            "cell B7: the formula has no stored result",
        ),
        (lambda book: book["Images"].cell(7, 2, "#N/A"), "row 7: the label is the formula error"),
        (lambda book: book.copy_worksheet(book["Images"]), "expected one sheet"),
    ],
)
def test_ambiguous_workbook_is_rejected(scans, workbook, edit, message):
    edit(workbook)
    workbook.save(scans / "labels.xlsx")
    with pytest.raises(InputError, match=message):
        open_collection(scans)


@pytest.fixture
def zip_path(scans, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for number, name in enumerate(["set/a/1.png", "set/b/2.png", "../../set/b/3.png"], 1):
            archive.writestr(name, (scans / f"00{number}.png").read_bytes())
    return tmp_path / "set.zip"


def test_zip_file_is_a_source_until_it_is_deleted(zip_path, scans):
    collection = open_collection(zip_path)
    assert (collection.name, collection.labels.tolist()) == ("set", ["a", "b", "b"])
    cache.clear()
    assert collection.pixels(2).shape == (12, 10)
    zip_path.unlink()
    open_collection(scans)
    assert not collection.root.exists()


def test_oversized_or_damaged_zip_file_is_rejected(zip_path, monkeypatch):
    monkeypatch.setattr(zip_source, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="must unpack to at most"):
        open_collection(zip_path)
    zip_path.write_bytes(zip_path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        open_collection(zip_path)


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["IM2", "p2/IM1", "p2/IM2"], ["IM1,chest,person", "p2/IM2,hand,person"]),
        (["p2/IM1"], ["./IM1,chest,person"]),
        (["a.jpg", "b.png", "c.png"], ["a.png,chest,", "b.png,hand,", "c.png,hand,"]),
    ],
)
def test_label_of_a_deleted_file_does_not_pass_to_a_namesake(tmp_path, save, files, rows):
    for seed, file in enumerate(files):
        save(tmp_path / "scans" / file, seed)
    table = write_lines(tmp_path / "labels.csv", "image,label,label_source", *rows)
    with pytest.raises(InputError, match="row 2"):
        open_collection(tmp_path / "scans", table)


def test_corrected_label_loses_its_old_code(scans):
    rows = [f"1,chest,{CHEST},", f"2,chest,{CHEST},person", f"3,hand,{HAND},"]
    write_lines(
        scans / "labels.csv", "image,label,irma_code,label_source", *rows, f"4,hand,{CHEST},person"
    )
    collection = open_collection(scans)
    assert collection.table["irma_code"].tolist() == [CHEST, CHEST, HAND, ""]
    relabelled = collection.relabel(["hand", "chest", "hand", "hand"])
    assert relabelled.table["irma_code"].tolist() == ["", CHEST, HAND, ""]


def test_corrected_guess_becomes_a_persons_label_without_the_guessed_code(scans):
    rows = [
        f"{n},{label},{CHEST},chest (0.99),False,guess" for n, label in ((1, "Chest"), (2, "hand"))
    ]
    write_lines(scans / "labels.csv", "image,label,irma_code,keywords,unsure,label_source", *rows)
    actual = open_collection(scans).table[["label_source", "irma_code"]][:2].to_numpy().tolist()
    assert actual == [["guess", CHEST], ["person", ""]]


@pytest.mark.skipif(os.name == "nt", reason="simulates Windows with a symbolic link")
def test_windows_junction_to_an_ancestor_is_not_followed(scans, monkeypatch):
    (scans / "up").symlink_to(scans.parent)
    scandir = os.scandir

    class Junction(type(scans)):
        def is_file(self, follow_symlinks=True):
            return super().is_file()

        def is_dir(self, follow_symlinks=True):
            return super().is_dir()

        def is_junction(self):
            return self.is_symlink()

    class Entries(list):
        def __enter__(self):
            return self

        def __exit__(self, *exception):
            pass

    monkeypatch.setattr(os, "scandir", lambda path: Entries(map(Junction, list(scandir(path)))))
    assert len(directory_walk.list_files(scans)) == 4


def test_file_just_modified_on_windows_has_no_signature(scans, monkeypatch):
    status = SimpleNamespace(st_size=1, st_ino=1, st_ctime_ns=0, st_mtime_ns=10**12)
    monkeypatch.setattr(directory_walk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(directory_walk, "os", SimpleNamespace(sep="/", stat=lambda path: status))
    monkeypatch.setattr(directory_walk, "time", SimpleNamespace(time_ns=lambda: 10**12))
    assert directory_walk.read_file_signatures(scans, ["001.png"]) == {"001.png": None}
