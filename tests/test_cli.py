import os
import shutil
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
from PIL import Image, ImageOps

from radseek.cli import main
from radseek.fusion import dinov2
from radseek.support.files import CHECKOUT, NOTEBOOKS
from radseek.support.outputs import write_output


@pytest.fixture(autouse=True)
def enter_sample_directory(sample_directory, monkeypatch):
    monkeypatch.chdir(sample_directory)


def test_tables_have_documented_columns(tmp_path):
    output_path = str(tmp_path / "results.csv")
    assert (
        main(["search", "--data", "scans", "--like", "new", "--top", "2", "--csv", output_path])
        == 0
    )
    assert pd.read_csv(output_path).shape == (10, 9)
    assert main(["annotate", "new/chest.png", "--data", "scans", "--csv", output_path]) == 0
    table = pd.read_csv(output_path)
    assert list(table)[:5] == ["image", "label", "probability", "irma_code", "keywords"]
    assert table.iloc[0, :2].tolist() == ["new/chest.png", "chest"]


def test_bad_query_is_reported_and_others_are_answered(tmp_path):
    (tmp_path / "empty.png").touch()
    arguments = ["annotate", tmp_path / "empty.png", "new/chest.png", "--data", "scans"]
    process = subprocess.run(
        [sys.executable, "-m", "radseek", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 1
    assert process.stderr.splitlines() == [
        "scans: 25 images, 5 classes from subdirectories, no patient ids.",
        f"{tmp_path / 'empty.png'}: empty; copy or export it again",
    ]
    assert process.stdout.splitlines()[1].split()[:2] == ["new/chest.png", "chest"]


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("search --data nowhere --keyword x", "'nowhere' is not a directory"),
        ("search --data scans --keyword pelivs", "The nearest are 'pelvis'"),
        ("search --data scans --like absent.png", "absent.png: cannot be opened"),
        ("search --data scans --like new --top 0", "top must be an integer of 1 or more, got 0"),
        ("search --data scans --like new --method ko", "cannot search by example"),
        ("search --data scans --like new --method best", "Choose from fusion"),
        ("search --data scans --like new --sheet x.doc", "x.doc: end a sheet's name"),
        ("search --data scans --like new --sheet new/chest.png", "among the images"),
        ("search --data scans --like new --csv scans/labels.csv", "among the images"),
        ("search --data scans --like new --box 0 0 50 50", "a single image"),
        ("search --data scans --like new/chest.png --box 0 0 50 5000", "does not fit"),
        ("search --data scans --like new/chest.png --box 0 0 2 2", "shows too little"),
        ("annotate new --data scans --method wu", "cannot annotate"),
        ("annotate new --data new", "needs labels"),
        ("annotate new --data scans --method hybrid", "pip install torch transformers"),
    ],
)
def test_bad_input_gives_one_line_and_keeps_earlier_output(
    command_line, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(dinov2, "is_installed", lambda: False)
    output_path = tmp_path / "results.csv"
    write_output(b"previous results", output_path)
    command, *arguments = command_line.split()
    assert main([command, "--csv", str(output_path), *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert output_path.read_text() == "previous results"


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("search --data scans", "give --like, --keyword or both"),
        ("search --data scans --keyword chest --where hospital", "expected COLUMN=VALUE"),
        ("annotate new", "give --data or --model"),
        ("annotate new --model scans.model --data scans", "cannot be combined with --data"),
        ("annotate new --model scans.model --no-settle", "cannot be combined with --"),
    ],
)
def test_rejects_malformed_command(command_line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(command_line.split())
    assert message in capsys.readouterr().err


def test_prints_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    expected = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert capsys.readouterr().out == f"radseek {expected}\n"


def test_no_settle_leaves_images_as_they_are(tmp_path, capsys):
    ImageOps.invert(Image.open("new/chest.png").convert("L")).save(path := tmp_path / "query.png")
    assert main(["annotate", str(path), "--data", "scans"]) == 0
    assert "inverted" in capsys.readouterr().out
    assert main(["annotate", str(path), "--data", "scans", "--no-settle"]) == 0
    assert "inverted" not in capsys.readouterr().out


def test_copying_notebooks_keeps_edited_ones(tmp_path):
    (tmp_path / "00_overview.ipynb").write_text("mine")
    assert main(["notebooks", str(tmp_path)]) == 0
    assert len(list(tmp_path.glob("*.ipynb"))) == len(NOTEBOOKS)
    assert (tmp_path / "00_overview.ipynb").read_text() == "mine"


@pytest.mark.skipif(os.name == "nt", reason="LC_ALL sets the encoding only on POSIX")
def test_labels_are_escaped_for_any_terminal(sample_directory, tmp_path):
    shutil.copytree(sample_directory / "new", tmp_path / "in")
    rows = "image,label\nchest.png,Schädel\0\npelvis.png,\x1b[31mred\n"
    (tmp_path / "in/labels.csv").write_text(rows, encoding="utf-8")
    arguments = [
        "search",
        "--data",
        tmp_path / "in",
        "--like",
        "new/chest.png",
        "--method",
        "gabor",
    ]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-m", "radseek", *arguments], env=ascii_only)
    assert {rb"Sch\xe4del", rb"\x1b[31mred"} <= set(output.split())
