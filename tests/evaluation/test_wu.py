from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radseek.collection.sources import open_collection
from radseek.errors import InputError
from radseek.evaluation import wu, wu_claims, wu_tuning
from radseek.evaluation.claims import evaluate_claims
from radseek.evaluation.splits import make_wu_splits
from radseek.support.settings import Settings

SETTINGS = Settings(words=30, neighbours=4)


@pytest.fixture(scope="module")
def collection(small_phantoms):
    whole = open_collection(small_phantoms)
    return whole.take(np.isin(whole.labels, np.unique(whole.labels)[::4]))


def test_measures_by_hand():
    table = wu.compute_query_measures(np.array([[1, 0, 0, 1, 1], [0, 1, 0, 0, 0]], bool))
    expected = {
        "relevant": [3, 1],
        "chance": [3 / 5, 1 / 5],
        "ap": [(1 + 2 / 4 + 3 / 5) / 3, 1 / 2],
        "fall": [2 / 3, 0],
        "p2": [1 / 2, 1 / 2],
        "p30": [3 / 30, 1 / 30],
        "r30": [1, 1 / 2],
        "r40": [2 / 4, 1 / 2],
        "r100": [3 / 5, 1 / 2],
    }
    pd.testing.assert_frame_equal(table[list(expected)], pd.DataFrame(expected))


def test_table_2_weighted_by_the_releases_queries_gives_the_papers_map(shared_data):
    (file,) = (shared_data / "irma-tables").glob("*test*.csv")
    classes = pd.read_csv(file, sep=";", dtype=str)["05_class"]
    queries = [(classes == str(number)).sum() for number in range(1, 51)]
    means = np.average(wu_claims.PAPER_TABLE_2, axis=0, weights=queries)
    assert np.allclose(means, [0.143, 0.260, 0.374], atol=0.001)
    gabor, bow, joint = means
    reported = [claim.reported for claim in wu_claims.CLAIMS[:3]]
    assert np.allclose(reported, [joint - bow, joint - gabor, bow - gabor], atol=0.001)


def test_methods_differ_and_are_scored_on_the_same_queries(collection):
    scores = {method: wu.query_scores(collection, SETTINGS, method) for method in wu.METHODS}
    assert len({tuple(table["image"]) for table in scores.values()}) == 1
    split = make_wu_splits(collection, 0)[0]
    assert len({wu.compute_similarity(split, SETTINGS, method).sum() for method in scores}) == 5
    chance = scores["wu"]["chance"].mean()
    assert all(table["p1"].mean() > 1.5 * chance for table in scores.values())


def test_the_queries_labels_never_reach_the_ranking(collection):
    split = make_wu_splits(collection, 0)[0]
    blind = replace(split, queries=split.queries.relabel([""] * len(split.queries)))
    assert np.array_equal(*(wu.compute_similarity(item, SETTINGS, "wu") for item in (split, blind)))


def test_a_new_sigma_d_recomputes_only_the_ranking(collection, monkeypatch):
    before = wu.query_scores(collection, SETTINGS, "wu")
    monkeypatch.delattr(wu, "extract_features")
    monkeypatch.delattr(wu.TransductiveGraph, "from_histograms")
    after = wu.query_scores(collection, replace(SETTINGS, sigma_d=0.011), "wu")
    assert not after.equals(before)


def test_an_infinite_density_width_turns_density_off(collection):
    off = wu.query_scores(collection, SETTINGS, "wu", width=0.5, density_width=np.inf)
    assert off.equals(wu.query_scores(collection, SETTINGS, "no density", width=0.5))
    assert not off.equals(wu.query_scores(collection, SETTINGS, "lgc", width=0.5, lgc_alpha=0.9))


@pytest.mark.parametrize("method", wu.METHODS)
def test_tuning_is_independent_of_the_queries(collection, method):
    split = make_wu_splits(collection, 0)[0]
    others = replace(split, queries=split.queries.take([0]).relabel(["nonsense"]))
    assert wu_tuning.tune_method(split, SETTINGS, method) == wu_tuning.tune_method(
        others, SETTINGS, method
    )


def test_tuning_picks_the_best_candidate(collection, monkeypatch):
    distances = wu_tuning.DISTANCES["gabor"]
    plain = distances["standardised"]
    for name in distances.keys() - {"unscaled"}:
        monkeypatch.setitem(distances, name, lambda *sides: -plain(*sides))
    split = make_wu_splits(collection, 0)[0]
    assert wu_tuning.tune_method(split, SETTINGS, "gabor") == {"distance": "unscaled"}


def test_repeats_sample_a_large_collection_unless_it_names_its_test_images(collection, monkeypatch):
    monkeypatch.setattr(wu, "MAX_IMAGES", 20)
    parts = np.resize(["train", "test"], len(collection))
    real = replace(collection, synthetic=False, table=collection.table.assign(split=parts))
    assert [len(images) for images, _ in wu.list_repeats(real, SETTINGS)] == [
        len(real)
    ] * wu.SEED_COUNT
    pooled = wu.list_repeats(
        replace(real, table=real.table.assign(split="")), Settings(seed=7), seeds=3
    )
    assert [(len(images), item.seed) for images, item in pooled] == [(20, 7), (20, 8), (20, 9)]
    assert len({images.fingerprint for images, _ in pooled}) == 3


def test_claims_are_paired_differences_in_the_claimed_direction(collection):
    collection = replace(collection, synthetic=True)  # one seed
    printed = replace(SETTINGS, normalisation="printed")
    joint, gabor = (wu.query_scores(collection, printed, method) for method in ("wu", "gabor"))
    table = evaluate_claims(wu_claims.CLAIMS, collection, SETTINGS).set_index("claim")
    means = table["mean"]
    row = table.loc["The joint similarity beats Gabor features."]
    tuned = [wu_tuning.compute_tuned_scores(collection, SETTINGS, m) for m in ("wu", "gabor")]
    assert row["other_mean"] == pytest.approx((tuned[0]["p30"] - tuned[1]["p30"]).mean())
    oracle_precision = gabor["relevant"].clip(upper=30) / 30
    assert row["oracle_gain"] == pytest.approx((oracle_precision - gabor["p30"]).mean())
    gain, fall_difference = (
        (joint["p30"] - gabor["p30"]).mean(),
        (gabor["fall"] - joint["fall"]).mean(),
    )
    assert means["The joint similarity beats Gabor features."] == pytest.approx(gain)
    assert means["Precision falls more slowly than with Gabor features."] == pytest.approx(
        fall_difference
    )
    scores = wu.query_scores(collection, SETTINGS, "bow")
    scores = scores[~scores["label"].isin(wu_claims.CHEST_CLASSES)]
    gap = scores["p30"].mean() - wu_claims.PAPER_TABLE_2["bow"][scores["label"]].mean()
    assert means["The bag of words matches its precision in Table 2."] == pytest.approx(gap)


def test_four_images_without_codes_decide_nothing(collection):
    rows = collection.table.groupby("label").head(2).sort_values("label").index[:4]
    tiny = collection.take(rows)
    tiny = replace(tiny, table=tiny.table.assign(irma_code="", split=""), synthetic=True)
    table = evaluate_claims(wu_claims.CLAIMS, tiny, SETTINGS)
    assert set(table["verdict"][table["kind"] == "number"]) == {"not testable"}
    assert set(table["verdict"][table["kind"] == "lead"]) == {"undecided"}


@pytest.mark.parametrize(
    ("method", "setting"),
    [
        ("wu", {"width": 0.1}),
        ("wu", {"density_width": 0.1}),
        ("wu", {"parzen_width": 2.0}),
        ("lgc", {"lgc_alpha": 0.9}),
        ("bow", {"flat": 0.5}),
    ],
)
def test_experiments_use_graph_and_descriptor_settings(collection, method, setting):
    split = make_wu_splits(collection, 0)[0]
    changed = wu.compute_similarity(split, replace(SETTINGS, **setting), method)
    assert not np.allclose(changed, wu.compute_similarity(split, SETTINGS, method))


def test_nearest_class_ranks_whole_classes_by_their_closest_image():
    scores = wu.rank_by_nearest_class(np.array([[0.1, 0.8, 0.9, 0.7]]), np.array(list("abab")))
    assert np.argsort(-scores[0]).tolist() == [2, 0, 1, 3]


def test_version_is_labelled_as_described_only_at_the_papers_values():
    assert wu_tuning.format_version(wu_tuning.AS_DESCRIBED, Settings(seed=3)) == "as described"
    assert "described" not in wu_tuning.format_version("as described", Settings(sigma_d=0.5))


def test_rejects_unknown_method(collection):
    with pytest.raises(InputError, match="no density"):
        wu.query_scores(collection, SETTINGS, "nodensity")
