import json
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from radseek import InputError
from radseek.collection.sources import open_collection
from radseek.reproduce import results_directory, runner
from radseek.reproduce.report import render_report
from radseek.reproduce.results_directory import ResultsDirectory, choose_results_directory
from radseek.study.reference_results import FIGURES, TITLES
from radseek.study.run_config import RunConfig
from radseek.support.files import write_bytes
from radseek.support.settings import Settings

PRIVATE_FILES = [
    "a_images.png",
    "a_images.csv",
    "report.html",
    "01_a.ipynb",
    ".running-1/a.png",
    ".a.png",
]


def open_results(scans, out=None):
    config = RunConfig(open_collection(scans), Settings())
    return ResultsDirectory(choose_results_directory(out, config), config, {})


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def list_unignored_files(directory):
    subprocess.run(["git", "init", "-q", directory], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard"]
    return set(subprocess.check_output(listing, cwd=directory, text=True).split()) - {".gitignore"}


@pytest.mark.parametrize(
    "files",
    [
        {"run.json": '{"lr": 0.1}', "report.html": "mine"},
        {"run.json": "{}", "report.html": "mine"},
        {"run.json": "[1]"},
        {"run.json": '{"notebooks": {}}'},
        {".gitignore": "*.pyc"},
        {"thesis.txt": "mine"},
    ],
)
def test_unrelated_directory_is_refused_and_unchanged(files, sample_directory, tmp_path):
    write_files(tmp_path, files)
    with pytest.raises(InputError, match="holds other files"):
        runner.reproduce(str(sample_directory / "scans"), tmp_path, {}, ["00"])
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_rejects_collection_and_reference_directories(sample_directory):
    for out in (sample_directory / "scans/out", *(FIGURES / name for name in TITLES)):
        with pytest.raises(InputError, match="--out"):
            open_results(sample_directory / "scans", out)


def test_second_collection_of_same_name_gets_another_directory(
    sample_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    first_site, second_site = (
        shutil.copytree(sample_directory / "scans", tmp_path / site / "scans") for site in "ab"
    )
    (second_site / "chest").rename(second_site / "thorax")
    assert open_results(first_site).path == Path("figures/scans")
    assert open_results(second_site).path == Path("figures/scans-2")
    with pytest.raises(InputError, match="another collection"):
        open_results(second_site, Path("figures/scans"))

    shutil.rmtree(first_site / "pelvis")
    assert open_results(first_site).path == Path("figures/scans")
    assert open_results(second_site.rename(tmp_path / "scans")).path == Path("figures/scans-2")

    shutil.rmtree(first_site)  # other images at the same path, as on a memory stick
    assert open_results(shutil.copytree(sample_directory / "new", first_site)).path == Path(
        "figures/scans-3"
    )


@pytest.mark.parametrize("rules", [None, "", "*\n!*.png\n", "*.pyc"])
def test_git_ignores_radiographs_after_any_edit_of_gitignore(rules, sample_directory, tmp_path):
    open_results(sample_directory / "scans", tmp_path)
    (tmp_path / ".gitignore").unlink()
    write_files(tmp_path, {} if rules is None else {".gitignore": rules})
    open_results(sample_directory / "scans", tmp_path)
    write_files(tmp_path, dict.fromkeys(PRIVATE_FILES, ""))
    assert list_unignored_files(tmp_path) <= {"run.json"}


@pytest.mark.parametrize("name", TITLES)
def test_git_tracks_only_pdf_charts_and_tables_of_reference_directory(name, tmp_path):
    shutil.copy(FIGURES / name / ".gitignore", tmp_path)
    public = ["a.csv", "a.tex", "a.pdf", "README.md", "run.json"]
    write_files(
        tmp_path,
        dict.fromkeys(
            [*public, *PRIVATE_FILES, "a.png", "a_images.pdf", "a_images.tex", "backup-1/a.csv"], ""
        ),
    )
    assert list_unignored_files(tmp_path) == set(public)


def test_removes_only_files_that_no_notebook_writes(sample_directory, tmp_path):
    results = open_results(sample_directory / "scans", tmp_path)
    results.add_notebook(
        "09_all", {"09_all.ipynb": b"", "moved.csv": b"", "dropped.csv": b""}, {}, 0
    )
    results.add_notebook("12_part", {"moved.csv": b"new"}, {}, 0)
    results.add_notebook("09_renamed", {"09_renamed.ipynb": b""}, {}, 0)
    assert {f.name for f in tmp_path.glob("[!.]*")} == {"09_renamed.ipynb", "moved.csv", "run.json"}


@pytest.mark.parametrize("edited_name", ["01_table.ipynb", "table.csv", "report.html"])
def test_edited_file_is_not_replaced(edited_name, write_notebook, sample_directory, tmp_path):
    scans, out = sample_directory / "scans", tmp_path / "out"
    results = open_results(scans, out)
    results.add_notebook("01_table", {"01_table.ipynb": b"{}", "table.csv": b"a"}, {}, 0)
    results.write_files({"report.html": b"<p>"})
    (out / edited_name).write_text("my notes")
    write_notebook("01_table", "raise AssertionError('the run is refused before any work')")
    with pytest.raises(InputError, match=rf"{edited_name} exists, and has been edited"):
        runner.reproduce(str(scans), out, {}, [])
    with pytest.raises(InputError, match="has been edited"):  # as when edited during the run
        results.write_files({edited_name: b"new"})
    assert (out / edited_name).read_text() == "my notes"


def test_edited_file_is_not_deleted_or_read(sample_directory, tmp_path):
    results = open_results(sample_directory / "scans", tmp_path)
    results.add_notebook("09_old", {"09_old.ipynb": b"{}", "obsolete.csv": b"a"}, {}, 0)
    write_files(tmp_path, {"09_old.ipynb": "not JSON", "obsolete.csv": "my notes"})
    assert "09_old: It has been edited" in render_report(results, {})
    results.add_notebook("09_new", {"09_new.ipynb": b"{}"}, {}, 0)
    assert (tmp_path / "obsolete.csv").read_text() == "my notes"
    assert (tmp_path / "09_old.ipynb").read_text() == "not JSON"


def test_run_that_stopped_between_two_files_can_be_repeated(sample_directory, tmp_path):
    results = open_results(sample_directory / "scans", tmp_path)
    results.write_files({"a.csv": b"1", "b.csv": b"1"})

    def fail_on_second_file(content, path):
        if path.name == "b.csv":
            raise OSError("No space left on device")
        write_bytes(content, path)

    with (
        patch.object(results_directory, "write_bytes", fail_on_second_file),
        pytest.raises(OSError, match="No space"),
    ):
        results.write_files({"a.csv": b"2", "b.csv": b"2"})
    results = open_results(sample_directory / "scans", tmp_path)
    results.write_files({"a.csv": b"3", "b.csv": b"3"})
    assert [path.read_text() for path in tmp_path.rglob("*.csv")] == ["3", "3"]


def test_other_table_options_get_another_directory(sample_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    open_results(sample_directory / "scans")
    config = RunConfig(open_collection(sample_directory / "scans"), Settings(), ("where a = 1",))
    assert choose_results_directory(None, config) == Path("figures/scans-2")


def test_directories_are_compared_by_inode(sample_directory, tmp_path, monkeypatch):
    """Where the file system ignores case, SCANS is scans, although `resolve` keeps them apart."""
    real_stat = Path.stat

    def stat_ignoring_case(path, **options):
        spelling = str(path).replace("SCANS", "scans").replace("UNIFESP", "unifesp")
        return real_stat(Path(spelling), **options)

    monkeypatch.setattr(Path, "stat", stat_ignoring_case)
    config = RunConfig(open_collection(sample_directory / "scans"), Settings())
    with pytest.raises(InputError, match="inside the collection"):
        choose_results_directory(sample_directory / "SCANS/out", config)
    with pytest.raises(InputError, match="is reserved"):
        choose_results_directory(FIGURES / "UNIFESP", config)


@pytest.mark.parametrize("has_identity", [False, True], ids=["first release", "second release"])
def test_directory_of_earlier_release_opens_and_reruns_without_loss(
    has_identity, sample_directory, tmp_path
):
    scans, out = sample_directory / "scans", tmp_path / "out"
    fingerprint = "15866e5e2a7498aad48b5731afd8e594"
    files = ["04_query_by_example.ipynb", "wu_fig5_precision_recall.csv"]
    entry = {"data_fingerprint": fingerprint, "parameters": {"seed": 0}, "seconds": 3.3}
    record = {"collection": "scans", "images": 25, "data_fingerprint": fingerprint, "seed": 0}
    record |= {"parameters": {"seed": 0, "trees": 120}}
    record["notebooks"] = {"04_query_by_example": {**entry, "files": files}}
    if has_identity:
        record["identity"] = open_results(scans, tmp_path / "other").record["identity"]
        record["identity"]["sample"] = ["0" * 12]  # as when that release decoded other pixels
    write_files(out, {"run.json": json.dumps(record), ".gitignore": "*\n", files[1]: "edited?"})
    chart = {"image/png": "AAAA", "text/plain": "wu_fig5_precision_recall: 3 rows; mean a 0.500"}
    cell = new_code_cell("study.chart(...)", outputs=[new_output("display_data", chart)])
    nbformat.write(new_notebook(cells=[cell]), out / files[0])

    results = open_results(scans, out)
    report = render_report(results, {})
    assert '<section id="04_query_by_example"><p class="note">An earlier version' in report
    assert ">Figure 5</a>" in report
    # A setting that the old run.json lacks was at its default.
    changed = ResultsDirectory(out, RunConfig(results.config.collection, Settings(words=9)), {})
    assert not changed.get_current_entries()

    results.check_unedited(["04_query_by_example"])
    results.add_notebook("04_query_by_example", {files[1]: b"new"}, {}, 0)
    assert (out / files[1]).read_text() == "new"
    assert (out / "backup-1" / files[1]).read_text() == "edited?"
    assert (out / "backup-1" / files[0]).exists()
