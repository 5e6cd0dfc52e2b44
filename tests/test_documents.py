"""The README, the manual and the article agree with the stored results."""

import importlib.util
import re
import runpy
import shutil
import sys

import pytest

from radseek import InputError
from radseek.support.files import CHECKOUT


def import_tool(name):
    spec = importlib.util.spec_from_file_location(name, CHECKOUT / "tools" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_generated_sections_are_up_to_date():
    assert list(import_tool("render_documents").find_stale_documents()) == []


def test_changed_verdict_stops_the_readme_from_rendering(tmp_path):
    tool = import_tool("render_documents")
    tool.FIGURES = shutil.copytree(tool.FIGURES, tmp_path / "figures")
    verdicts = tool.FIGURES / "unifesp" / "verdicts.csv"
    verdicts.write_bytes(verdicts.read_bytes().replace(b"contradicted", b"replicated"))
    with pytest.raises(ValueError, match="no longer show"):
        tool.find_stale_documents()


def test_committed_article_is_current_and_has_at_most_eight_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["build_article.py", str(tmp_path / "article.pdf")])
    runpy.run_path(str(CHECKOUT / "tools" / "build_article.py"))
    content = (tmp_path / "article.pdf").read_bytes()
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", content)) <= 8
    assert content == (CHECKOUT / "docs" / "article" / "article.pdf").read_bytes(), "make article"


def test_regeneration_names_a_missing_collection_and_continues(tmp_path):
    tool, reproduced = import_tool("regenerate_results"), []

    def open_collection(source):
        if source == "irma-sample":
            raise InputError("could not download")
        return type("Collection", (), {"name": source})

    tool.open_collection = open_collection
    tool.reproduce = lambda source, *_: reproduced.append(source)
    failures = tool.regenerate_results(tmp_path)
    assert reproduced == ["unifesp", "fracatlas"]
    assert [failure.partition(":")[0] for failure in failures] == [
        "figures/irma-sample",
        "arrival_transfer.csv",
    ]


def test_regeneration_runs_notebook_21_only_on_directories_that_exist(tmp_path, monkeypatch):
    tool, calls = import_tool("regenerate_results"), []
    tool.open_collection = lambda source: source.name
    for name in ("write_domain_results", "write_knee_results"):
        monkeypatch.setattr(tool.external_validity, name, lambda data, _: calls.append(data))
    for name in ("blood-cells", "knees"):
        (tmp_path / name).mkdir()
    assert tool.regenerate_other_domains(None) == tool.regenerate_other_domains(tmp_path) == []
    assert calls == ["knees"]
    (tmp_path / "medpix").mkdir()
    tool.regenerate_other_domains(tmp_path)
    assert calls[1:] == [{"blood-cells": "blood-cells", "medpix": "medpix"}, "knees"]
