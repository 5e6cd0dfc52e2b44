import tracemalloc
import unicodedata

import pytest

from radseek.collection.labels.records import LabelRecord, unify_spellings
from radseek.collection.labels.table import read_labels
from radseek.errors import InputError

HAND = LabelRecord("hand", label_source="table")
FILES = ["a.png", "scans/b.JPG", "x/c.png", "y/c.png", unicodedata.normalize("NFD", "é.png")]


@pytest.fixture
def read_records(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv", FILES).records

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na.png,hand\nscans/b.JPG,knee",
        "image;label\na.png;hand\nscans/b.JPG;knee\n",
        "image\tlabel\na.png\thand\nscans/b.JPG\tknee\n",
        "\ufeffimage,label\r\na.png,hand\r\nscans/b.JPG,knee\r\n",
        "image,label\ra.png,hand\rscans/b.JPG,knee\r",
        "\nimage,label\n\na.png,hand\n,\nscans/b.JPG,knee\n\n",
        "Ward 3, March; all images\n\nimage;label\na.png;hand\nscans/b.JPG;knee\n",
        'Image, LABEL \na.png , "hand"\nscans/b.JPG, knee \n',
        'note,label,image,class\n"two\nlines",hand,a.png,1\n,knee,scans/b.JPG\n',
        "image,label\na.png,hand\nimage,label\nscans/b.JPG,knee\na.png,HAND\n",
        "image,label\na.dcm,hand\nscans/b.png,knee\n",
        "File name,Class\na,hand\nscans\\b,knee\n",
        "image,label\n./A.PNG,hand\nb.jpg,knee\n",
    ],
)
def test_untidy_tables_read_like_the_clean_one(read_records, text):
    assert read_records(text) == {"a.png": HAND, "scans/b.JPG": HAND._replace(label="knee")}


@pytest.mark.parametrize("label", ["NA", "007", "1e3", "Schädel", "=1+1", "<b>x</b>", "$x^$"])
def test_labels_stay_text(read_records, label):
    assert unify_spellings([read_records(f"image,label\na.png,{label}\n")["a.png"].label]) == [
        label
    ]


def test_every_column_is_read(read_records):
    records = read_records(
        "image,IRMA code,Split,Patient ID\né.png,1121-4A0-918-700,Validation,007\n"
    )
    assert records == {FILES[-1]: LabelRecord("", "1121-4a0-918-700", "train", "007")}


def test_spellings_of_a_class_become_the_commonest():
    assert unify_spellings(["HAND", "Hand", "hand ", "Hand", "", "knee"]) == ["Hand"] * 4 + [
        "",
        "knee",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gone.png,hand", "no image file fits 'gone.png'"),
        (",hand", "no image file fits ''"),
        ("a.7,hand", "no image file fits 'a.7'"),
        ("z/a.png,hand", "no image file fits 'z/a.png'"),
        ("b.JPG,hand\nx/c.png,knee", "there is no file 'b.JPG', and other rows give whole paths"),
        ("c,hand", "'c' fits x/c.png and y/c.png"),
        ("a.png,knee", "row 3 gives this image another label"),
        ("b,hand,1121-120", "'1121-120' is not an IRMA code"),
        ("b,hand,,later", "the split is 'later'"),
        ("b,hand,,,,left", "more cells than the header"),
        ('b,hand,,,"open\nx/c.png,knee', "a quote is never closed"),
        ('b,"' + "long\n" * 40_000, "a quote is never closed"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_row_is_named(read_records, row, message):
    with pytest.raises(InputError, match=f"labels.csv, row 4: {message}") as refusal:
        read_records(f"Title\nimage,label,irma_code,split,note\na.png,hand\n{row}\n")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("image,label\na.png,Schädel\n", "cp1252", "UTF-8"),
        ("image,label\na.png,hand\n", "utf-16", "UTF-8"),
        ("a.png,hand\n", "utf-8", "no header"),
        ("", "utf-8", "no header"),
        ("image,label,Label\na.png,hand,knee\n", "utf-8", "two columns are called label"),
    ],
)
def test_a_bad_table_is_explained(read_records, text, encoding, message):
    with pytest.raises(InputError, match=message):
        read_records(text, encoding)


def test_a_table_is_read_a_row_at_a_time(tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text("image,label,note\n" + f"a.png,hand,{'x' * 1000}\n" * 3000)
    tracemalloc.start()
    records = read_labels(table, FILES).records
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert records == {"a.png": HAND}
    assert peak < table.stat().st_size / 10
