"""`method_scores`, and the experiments that are built on it."""

import runpy
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radseek import InputError
from radseek.collection.sources import open_collection
from radseek.study import external_validity, holdout, method_scores
from radseek.study.method_scores import MAJORITY_CLASS, STOCK_DINOV2
from radseek.study.reference_results import read_table
from radseek.study.sampled_splits import compute_development_mask, draw_patient_split
from radseek.support.files import CHECKOUT
from radseek.support.settings import Settings


@pytest.fixture(scope="module")
def collection(write_hospital_directory):
    return open_collection(write_hospital_directory(class_size=18))


@pytest.fixture(autouse=True)
def replace_network_with_pixels(monkeypatch):
    def extract_thumbnails(images):
        pixels = np.stack([images.pixels(row) for row in range(len(images))])
        return pixels.reshape(-1, 2, 16, 2, 16).mean(axis=(2, 4)).reshape(-1, 4)

    monkeypatch.setattr(method_scores, "extract_stock_features", extract_thumbnails)


def test_each_method_is_scored_on_the_measures_that_it_supports(collection):
    split = draw_patient_split(collection, 0)
    methods = ["gabor", STOCK_DINOV2, MAJORITY_CLASS]
    scores = method_scores.score_methods(split, methods, Settings())
    means = scores.groupby(["method", "measure"])["value"].mean().to_dict()
    assert means.pop(("gabor", "mAP")) > 0
    assert means == {
        (STOCK_DINOV2, "error"): 0,
        (STOCK_DINOV2, "mAP"): 1,
        (MAJORITY_CLASS, "error"): 0.5,
    }


def test_differences_are_paired_by_query_whatever_the_row_order():
    queries = pd.DataFrame({"image": range(8), "group": range(8), "seed": 0, "measure": "mAP"})
    values = np.linspace(0, 0.7, 8)
    baseline = queries.assign(method="baseline", value=values)
    method = queries.assign(method="method", value=values + 0.25)[::-1]
    summary = method_scores.summarize_scores(pd.concat([baseline, method]), [], "baseline")
    columns = ["value", "difference", "difference_low", "difference_high"]
    assert summary.loc[1, columns].tolist() == pytest.approx([0.6, 0.25, 0.25, 0.25])
    assert np.isnan(summary.loc[0, "difference"])


def test_holdout_tables_have_every_split_and_the_commit(collection, tmp_path):
    holdout.write_holdout_tables(collection, tmp_path, "abc123", [MAJORITY_CLASS, STOCK_DINOV2])
    scores = read_table(tmp_path / "holdout_scores.csv").query("measure == 'error'")
    stock = scores[scores["method"] == STOCK_DINOV2].set_index("split")
    hospitals = ["hospital A", "hospital B", "hospital C"]
    assert list(stock.index) == ["by patient", *hospitals, "by hospital"]
    assert stock.loc["by hospital", "queries"] == stock.loc[hospitals, "queries"].sum() == 3 * 36
    assert (stock["value"] == 0).all() and (stock["high"] > 0).all()
    assert (scores["difference"].dropna() > 0.4).sum() == 5
    assert set(read_table(tmp_path / "holdout_splits.csv")["commit"]) == {"abc123"}
    assert "abc123" in (tmp_path / "holdout_scores.tex").read_text()


def test_holdout_needs_two_hospitals_and_patients(collection):
    with pytest.raises(InputError, match="2 or more values"):
        holdout.evaluate_holdout(collection.take(collection.get_values("hospital") == "A"))
    with pytest.raises(InputError, match="name its patients"):
        holdout.evaluate_holdout(replace(collection, patient_origins=()))


def test_holdout_tool_refuses_an_uncommitted_library(tmp_path):
    tool = runpy.run_path(str(CHECKOUT / "tools" / "evaluate_holdout.py"))
    git = ["git", "-C", str(tmp_path), "-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)
    assert tool["read_tested_commit"](tmp_path) == commit[:12]
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "new.py").touch()
    with pytest.raises(InputError, match="uncommitted changes"):
        tool["read_tested_commit"](tmp_path)


def test_each_half_is_trained_and_tested_on_its_own_images(collection, monkeypatch):
    masks = []

    def record_halves(split, methods, settings):
        parts = split.gallery, split.queries
        masks.append(set(np.concatenate([compute_development_mask(part) for part in parts])))
        return method_scores.score_methods(split, methods, settings)

    monkeypatch.setattr(external_validity, "score_methods", record_halves)
    methods = dict.fromkeys(["development", "test"], (MAJORITY_CLASS,))
    table = external_validity.evaluate_halves(collection, Settings(), methods, MAJORITY_CLASS)
    assert masks == [{True}] * 2 + [{False}] * 2
    assert table["half"].tolist() == ["development", "test"]


def test_knee_tasks_use_identical_queries_with_different_labels(collection):
    errors = external_validity.evaluate_knees(collection, Settings(), [STOCK_DINOV2])
    assert errors["queries"].tolist() == [36] * 3
    error_by_task = errors.set_index("task")["value"]
    assert error_by_task["side"] == 0
    # The pixels say nothing about the four grades.
    assert error_by_task["grade"] > error_by_task["osteoarthritis"] > 0.25


def test_stored_verdicts_are_those_that_notebook_21_describes():
    claims = [claim.text for claim in external_validity.WU_CLAIMS + external_validity.KO_CLAIMS]
    stored = external_validity.read_stored_table("domain_verdicts")
    assert stored["claim"].tolist() == claims * len(external_validity.DOMAIN_TITLES)
    initials = stored["verdict"].str[0].groupby(stored["collection"]).sum().to_dict()
    # r: replicated, c: contradicted, u: undecided. If these change, rewrite the notebook's prose.
    assert initials == {"Blood cells": "ruccuurruu", "MedPix": "rruuucrruu"}
