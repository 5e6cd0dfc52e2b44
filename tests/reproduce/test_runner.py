"""`reproduce` on real kernels, with small notebooks instead of the study's."""

import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import nbformat
import pandas as pd
import pytest

from radseek import InputError
from radseek.reproduce import notebook_executor, results_directory, runner
from radseek.study.run_config import RunConfig

STUDY = "from radseek.study.context import Study\nstudy = Study(data, out, seed=seed)"
PATH = "from pathlib import Path"


@pytest.fixture
def scans(sample_directory, tmp_path):
    return shutil.copytree(sample_directory / "scans", tmp_path / "{x}" / "scans")


@pytest.mark.parametrize(
    ("parameters", "names", "expected_message"),
    [
        ({"sigma": "1"}, [], "Did you mean sigma_d"),
        ({"alpha": "1.5"}, [], "alpha must be .* got 1.5"),
        ({"alpha": "nan"}, [], "alpha must be .* got nan"),
        ({"trees": "2.5"}, [], "an integer"),
        ({"histogram_root": "maybe"}, [], "one of True, False"),
        ({}, ["99"], "no notebook '99'"),
    ],
)
def test_rejects_invalid_parameters_before_any_work(parameters, names, expected_message, tmp_path):
    with pytest.raises(InputError, match=expected_message):
        runner.reproduce("no such directory", tmp_path / "out", parameters, names)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_same_seed_gives_same_tables(sample_directory, tmp_path, monkeypatch):
    def run_and_read_tables(name, cache, workers):
        monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / cache))
        monkeypatch.setenv("RADSEEK_WORKERS", workers)
        report = runner.reproduce(
            str(sample_directory / "scans"), tmp_path / name, {"trees": "9"}, ["7"]
        )
        return {file.name: file.read_bytes() for file in report.parent.glob("*.csv")}

    cold = run_and_read_tables("first", "one", "1")
    assert any(name.startswith("ko_table2") for name in cold)
    assert run_and_read_tables("second", "two", "2") == cold
    monkeypatch.setattr(
        notebook_executor.NotebookExecutor, "execute", None
    )  # a finished notebook is not run again
    assert run_and_read_tables("third", "two", "2") == cold
    assert "<math" in (tmp_path / "third/report.html").read_text()


def test_setting_reaches_every_notebook_and_the_report(write_notebook, scans, tmp_path):
    write_notebook("01_declares", "print('k is', neighbours)", declares="neighbours = 10")
    write_notebook("02_reads", STUDY, "print('trees are', study.settings.trees)")
    out = tmp_path / "{out}"
    report = runner.reproduce(str(scans), out, {"neighbours": "2", "trees": "7"}, [])
    text = re.sub(r"<.*?>", "", report.read_text())
    assert "k is 2" in text and "trees are 7" in text
    assert "neighbours = 2" in text and "neighbours = 10" not in text
    assert str(tmp_path) not in (out / "run.json").read_text()

    report = runner.reproduce(str(scans), out, {"neighbours": "2"}, ["01"])
    assert re.findall(r'<section id="(.*?)"', report.read_text()) == ["01_declares"]
    assert "02_reads: It last ran on other data or settings" in report.read_text()


def test_notebooks_run_in_parallel_and_dead_kernel_is_retried_serially(
    write_notebook, scans, tmp_path, monkeypatch
):
    monkeypatch.setattr(runner, "choose_kernel_count", lambda images: 2)
    signal = f"{PATH}\nimport os, time\nsignal = Path({str(tmp_path / 'signal')!r})"
    write_notebook("00_waits", signal, "while not signal.exists(): time.sleep(0.05)")
    write_notebook("01_dies_once", signal, "if not signal.exists(): signal.touch(); os._exit(1)")
    write_notebook("02_fails", "1 / 0")
    with pytest.raises(InputError, match=r"02_fails: .*ZeroDivisionError.*1 of 3"):
        runner.reproduce(str(scans), tmp_path / "out", {}, [])
    report = (tmp_path / "out/report.html").read_text()
    assert re.findall(r'<section id="(.*?)"', report) == ["00_waits", "01_dies_once"]


def test_dead_kernel_is_explained(write_notebook, scans, tmp_path):
    write_notebook("00_dies", "import os; os._exit(1)")
    with pytest.raises(InputError, match="00_dies: The Python kernel died"):
        runner.reproduce(str(scans), tmp_path / "out", {}, [])


@pytest.mark.parametrize("is_restored", [True, False])
def test_result_is_not_cached_if_collection_was_edited_during_run(
    is_restored, write_notebook, scans, tmp_path
):
    (edit := tmp_path / "edit").touch()
    write_notebook(
        "01_classes",
        f"{PATH}\nediting = Path({str(edit)!r}).exists()",
        "if editing: Path(data, 'chest').rename(Path(data, 'WRONG'))",
        "Path(out, 'classes.csv').write_text(str(sorted(Path(data).iterdir())))",
        f"if editing and {is_restored}: Path(data, 'WRONG').rename(Path(data, 'chest'))",
    )
    if is_restored:
        runner.reproduce(str(scans), tmp_path / "first", {}, [])
    else:
        with pytest.raises(InputError, match="changed during the run"):
            runner.reproduce(str(scans), tmp_path / "first", {}, [])
        (scans / "WRONG").rename(scans / "chest")
    edit.unlink()
    runner.reproduce(str(scans), tmp_path / "second", {}, [])
    assert "WRONG" not in (tmp_path / "second/classes.csv").read_text()


def test_reference_results_invalidate_cache_except_for_reference_runs(
    write_notebook, store, scans, tmp_path, monkeypatch
):
    executed = []
    monkeypatch.setattr(
        notebook_executor.NotebookExecutor, "execute", lambda _, nb, *__: executed.append(nb) or nb
    )
    monkeypatch.setattr(results_directory, "FIGURES", tmp_path / "stored")
    monkeypatch.setitem(results_directory.TITLES, "scans", "Scans")
    write_notebook("01_any")
    for value in (1, 2):
        store(pd.DataFrame({"a": [value]}), "unifesp", "table")
        runner.reproduce(str(scans), tmp_path / "stored/scans", {}, [])
        runner.reproduce(str(scans), tmp_path / "out", {}, [])
    assert len(executed) == 1 + 2


def test_scratch_directory_of_killed_run_is_visible_and_removed_by_next_run(tmp_path):
    script = (
        "import os, pathlib, sys\n"
        "from radseek.reproduce.results_directory import create_scratch_directory\n"
        "with create_scratch_directory(pathlib.Path(sys.argv[1])) as directory:\n"
        "    (directory / 'a_images.png').touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=False)
    assert [path.name[:14] for path in tmp_path.iterdir()] == ["unfinished-run"]
    with results_directory.create_scratch_directory(tmp_path):
        assert not list(tmp_path.rglob("*.png"))
    assert not list(tmp_path.iterdir())


def test_kernel_that_dies_while_starting_is_explained(write_notebook, scans, tmp_path, monkeypatch):
    kernel = {"argv": [sys.executable, "-c", "pass"], "language": "python"}
    monkeypatch.setattr(notebook_executor, "get_kernel_dict", lambda: kernel)
    write_notebook("00_any")
    with pytest.raises(InputError, match="00_any: The Python kernel did not start"):
        runner.reproduce(str(scans), tmp_path / "out", {}, [])


def test_output_may_arrive_later_than_papermills_default_timeout(write_notebook):
    delay_idle_status = """
import threading
session, send = get_ipython().kernel.session, get_ipython().kernel.session.send
def send_late(stream, message_type, content=None, *arguments, **options):
    if content != {"execution_state": "idle"}:
        return send(stream, message_type, content, *arguments, **options)
    del session.send
    threading.Timer(4.5, send, (stream, message_type, content, *arguments), options).start()
session.send = send_late
"""
    notebook = nbformat.read(write_notebook("00_late", delay_idle_status, "print('end')"), 4)
    executed = notebook_executor.NotebookExecutor(1).execute(notebook, {})
    assert executed.cells[-1].outputs[0].text == "end\n"


def test_edit_during_run_is_noticed_where_ctime_is_creation_time(
    write_notebook, scans, tmp_path, monkeypatch
):
    real_stat, executed = os.stat, []

    def simulate_windows_stat(path, **options):
        status = real_stat(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": 0})

    def rewrite_image(executor, notebook, *_):
        executed.append(notebook)
        image = next(scans.glob("chest/*"))
        image.write_bytes(image.read_bytes())
        return notebook

    monkeypatch.setattr(os, "stat", simulate_windows_stat)
    monkeypatch.setattr(notebook_executor.NotebookExecutor, "execute", rewrite_image)
    write_notebook("01_any")
    for _ in range(2):
        runner.reproduce(str(scans), tmp_path / "out", {}, [])
    assert len(executed) == 2  # the first result was not cached


def test_filter_and_table_options_reach_the_notebook(
    write_notebook, scans, tmp_path, monkeypatch, caplog
):
    configs = []

    def read_config(executor, notebook, parameters, environment):
        with patch.dict(os.environ, environment):
            configs.append(RunConfig.read())
        return notebook

    monkeypatch.setattr(notebook_executor.NotebookExecutor, "execute", read_config)
    names = [path.relative_to(scans).as_posix() for path in sorted(scans.glob("*/*"))]
    table = pd.DataFrame({"image": names, "view": "front", "site": ["a"] * 5 + ["b"] * 20})
    table.to_csv(scans / "labels.csv", index=False)
    write_notebook("01_any")
    runner.reproduce(
        str(scans), tmp_path / "out", {}, [], where={"site": ["a"]}, label_column=["view"]
    )
    [config] = configs
    assert config.collection.labels.tolist() == ["front"] * 5
    assert config.option_descriptions == ("label_column = view", "where site = a")
    assert caplog.text.count("25 images") == 1


def test_notebook_with_dependents_starts_first():
    notebooks = runner.find_notebooks(["11", "16", "17"])
    results = notebook_executor.NotebookExecutor(1).run_all(notebooks, lambda path: path.name[:2])
    assert [number for _, number in results] == ["16", "11", "17"]
