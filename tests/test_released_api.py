"""Programs that follow the previously released manual still run, and get the same kind of result.

These calls are fixed: do not update them when the interface or the present manual changes.
"""

import pickle
import shlex
import shutil

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import radseek
from radseek import Archive, InputError
from radseek.cli import main
from radseek.collection.decisions import Decisions
from radseek.collection.images import Grey
from radseek.collection.sources import open_collection
from radseek.evaluation.wu import query_scores
from radseek.features.descriptor import Descriptor
from radseek.features.wavelet import WaveletPatterns
from radseek.features.words import resize
from radseek.methods.classifiers import Forest
from radseek.support.settings import Settings

THUMBNAIL = FunctionTransformer(lambda images: [resize(image, 16, 16).ravel() for image in images])


@pytest.fixture(autouse=True)
def enter_sample_directory(sample_directory, monkeypatch):
    monkeypatch.chdir(sample_directory)


def test_commands(sample_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample_directory, tmp_path, dirs_exist_ok=True))
    for line in (
        "search --data scans --like new/chest.png --sheet found.html",
        "search --data scans --like new --method wu --top 5 --csv found.csv",
        "search --data scans --like 'new/left hand.png' --box 40 60 140 160",
        "search --data scans --keyword 'left hand'",
        "annotate new --data scans --csv said.csv",
        "annotate new --data scans --adapt",
        "audit --data scans --out audit",
        "notebooks study",
        "cache",
    ):
        assert main(shlex.split(line)) == 0, line
    for name in ("found.html", "found.csv", "said.csv", "audit/audit.html", "audit/labels.csv"):
        assert (tmp_path / name).stat().st_size


def test_search_annotate_and_save(tmp_path):
    archive = Archive("scans")
    similar = archive.search("new/chest.png", top=5)
    assert list(similar) == [
        *("query", "rank", "image", "label", "score", "unsure", "reason", "undone", "image_undone")
    ]
    assert similar["label"][0] == "chest"
    assert pickle.loads(pickle.dumps(similar)).equals(similar)
    similar.save_csv(tmp_path / "similar.csv")
    similar.save_sheet(tmp_path / "similar.html")
    assert (tmp_path / "similar.html").read_text(encoding="utf-8").count("<img") == 6

    regions = archive.search("new/left hand.png", top=1, box=(40, 60, 140, 160))
    assert {"left", "top", "right", "bottom"} < set(regions)
    for annotations in (archive.annotate("new"), archive.annotate("new/", adapt=True)):
        assert list(annotations) == [
            *("image", "label", "probability", "irma_code", "keywords", "unsure", "reason"),
            *("cautious_code", "undone", "label_source"),
        ]
        assert annotations["label"][0] == "chest" and annotations.skipped.empty
    with pytest.raises(InputError):
        archive.search(keyword="elbow")


def test_refine_and_tag(tmp_path):
    archive = Archive("scans")
    hands = archive.search(keyword="left hand")
    names = hands["image"]
    refined = archive.refine(hands, relevant=names[:2], irrelevant=names[2])
    refined = archive.refine(refined, relevant=refined["image"][3])
    assert names[2] not in set(refined["image"][:3])

    decisions = Decisions(archive.collection, tmp_path / "scans-labels.csv")
    decisions.tag("metal", yes=names[:2], no=names[2])
    with_metal = archive.updated(decisions.collection).search(keyword="metal")
    assert set(with_metal["image"][:2]) == set(names[:2])
    assert "metal" in Archive("scans", labels=tmp_path / "scans-labels.csv").keywords


def test_curation_and_derived_archives():
    archive = Archive("scans", THUMBNAIL)
    assert len(Archive("new", THUMBNAIL).suggest(top=3)["image"]) == 3
    assert {"image", "label", "suggested", "probability"} <= set(archive.doubtful_labels())
    assert {"image", "copy_of", "score"} <= set(archive.copies())
    assert len(archive.collection.table) == 25 and archive.collection.skipped.empty
    relabelled = archive.updated(archive.collection.relabel(["a"] * 10 + ["b"] * 15))
    assert relabelled.keywords == ["a", "b"]
    assert archive.rebuilt().keywords == archive.keywords
    wu = archive.using("wu", sigma_d=0.5, neighbours=5, words=20)
    assert len(wu.search("new/chest.png")) == 10
    bench = archive.bench()
    assert bench.results is None and bench.archive.keywords == archive.keywords
    bench.close()


def test_custom_features():
    class Thumbnail(Descriptor):
        def describe(self, image: Grey):
            return resize(image, 16, 16).ravel()

    assert Archive("scans", Thumbnail()).search("new/chest.png")["label"][0] == "chest"
    vectors = Archive("scans", THUMBNAIL).vectors()
    assert set(Archive("scans", vectors=vectors).search(keyword="chest")["label"]) == {"chest"}


def test_compare_and_query_scores(tmp_path):
    methods = {"wider": ("wu", {"sigma_d": 0.5, "words": 20}), "mine": THUMBNAIL}
    comparison = radseek.compare("scans", methods, measures=["mAP"], seed=0)
    assert list(comparison)[:9] == [
        *("method", "measure", "value", "low", "high"),
        *("against", "difference", "difference_low", "difference_high"),
    ]
    assert set(comparison.curves["method"]) == set(methods)
    comparison.plot().savefig(tmp_path / "comparison.png")

    scores = query_scores(open_collection("scans"), Settings(words=20), "no density", width=0.2)
    assert 0 < scores["p30"].mean() < scores["ap"].mean() <= 1


def test_stages_work_in_a_pipeline():
    scans = Archive("scans").collection
    images = [scans.pixels(row) for row in range(len(scans))]
    pipeline = make_pipeline(WaveletPatterns(), Forest(trees=30)).fit(images, scans.labels)
    assert pipeline.predict(images[:1]) == scans.labels[:1]
