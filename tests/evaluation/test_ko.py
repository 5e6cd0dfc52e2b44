from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radseek.collection.sources import open_collection
from radseek.evaluation import ko, ko_claims, ko_feedback, ko_search
from radseek.evaluation.claims import evaluate_claims
from radseek.evaluation.irma_error import compute_irma_error
from radseek.evaluation.splits import make_ko_splits
from radseek.methods.classifiers import Forest
from radseek.support.settings import Settings

SETTINGS = Settings(trees=80)
LEFT, RIGHT = "1121-110-414-700", "1121-110-415-700"
ANNOTATION_COLUMNS = ["label", "irma_code", "predicted", "predicted_code", "probability"]


@pytest.fixture(scope="module")
def phantoms(small_phantoms):
    images = open_collection(small_phantoms)
    return replace(images, table=images.table.assign(split=""))


@pytest.fixture(scope="module")
def six_classes(phantoms):
    classes = "chest", "pelvis", "neuro cranium", "left hand", "lumbar spine", "right breast"
    return phantoms.take(np.isin(phantoms.labels, classes))


@pytest.fixture
def make_annotated(phantoms, monkeypatch):
    """Make a collection of which the classifier's output is given by `rows`."""

    def make(rows, views=""):
        images = phantoms.take(range(len(rows)))
        table = pd.DataFrame(rows, columns=ANNOTATION_COLUMNS).assign(
            image=images.table["image"], view=views
        )
        monkeypatch.setattr(ko_search, "predict_annotations", lambda *_, **__: table)
        return replace(images, table=images.table.assign(irma_code=table["irma_code"]))

    return make


@pytest.fixture
def five_images(make_annotated):
    """Four left hands and a right one. One of each is predicted as the other."""
    left, right = ("left hand", LEFT), ("right hand", RIGHT)
    pairs = [(left, left), (right, left), (left, left), (left, left), (left, right)]
    return make_annotated(
        [(*true, *predicted, 0.9 - n / 10) for n, (true, predicted) in enumerate(pairs)]
    )


@pytest.mark.parametrize(
    "method", ["forest", "extra trees", "svm", "default svm", "svm, unit length"]
)
def test_classifier_separates_six_distinct_classes(six_classes, method):
    table = ko.predict_annotations(six_classes, SETTINGS, method)
    assert (
        table["image"].tolist() == ko.predict_annotations(six_classes, SETTINGS)["image"].tolist()
    )
    assert sorted(table["image"]) == sorted(six_classes.get_column("image"))
    assert table["wrong"].mean() < 0.25  # guessing gets five in six wrong


def test_code_errors_agree_with_class_errors(phantoms):
    table = ko.predict_annotations(phantoms, Settings(trees=4))
    right = table[~table["wrong"]]
    assert 0 < len(right) < len(table)
    assert (right["code_wrong"] == right["floor"]).all()
    assert (table["error_A"][table["wrong"]] > 0).all()
    whole = list(map(compute_irma_error, table["irma_code"], table["predicted_code"], strict=True))
    assert (table["error_A"] + table["error_D"] <= np.array(whole) + 1e-12).all()


def test_every_class_weighs_the_same_beside_the_papers_figures(six_classes, monkeypatch):
    table = pd.DataFrame({"label": list("aaab"), "group": list("1234"), "floor": 0.0})
    table = table.assign(code_wrong=[0, 0, 0, 1], error_A=[0, 0, 0, 0.25], error_D=0.0)
    monkeypatch.setattr(ko, "predict_annotations", lambda *_: table)
    errors = ko.compute_code_errors(six_classes, SETTINGS, "one view a class", svm=False)
    assert errors[["error rate", "error count A"]].mean().tolist() == [0.5, 1500 / 8]


def test_ten_folds_test_every_image_once_with_larger_galleries(six_classes):
    codes = ko.find_wrong_codes(six_classes, Settings(trees=2), "forest")
    thirds, tenths = (
        make_ko_splits(six_classes, 0, True, folds) for folds in (3, ko.ERROR_RATE_FOLDS)
    )
    query_groups = [group for split in thirds for group in split.queries.get_column("group")]
    assert sorted(codes["group"]) == sorted(query_groups * ko.SEED_COUNT)
    assert min(len(s.gallery) for s in tenths) > max(len(s.gallery) for s in thirds)
    assert not any(
        {*s.gallery.get_column("group")} & {*s.queries.get_column("group")} for s in tenths
    )


def test_a_new_alpha_refits_nothing_and_a_new_depth_does(six_classes, monkeypatch):
    before = ko.predict_annotations(six_classes, SETTINGS)
    monkeypatch.setattr(Forest, "fit", lambda *_: 1 / 0)
    assert ko.predict_annotations(six_classes, replace(SETTINGS, alpha=0.7, gamma=2)).equals(before)
    with pytest.raises(ZeroDivisionError):
        ko.predict_annotations(six_classes, replace(SETTINGS, depth=3))


def test_seeds_give_different_splits(six_classes):
    real = replace(six_classes, synthetic=False)
    table = ko.repeat_over_seeds(
        ko.predict_annotations, real, Settings(trees=2, seed=2**31 - 1), seeds=2
    )
    assert table["seed"].unique().tolist() == [2**31 - 1, 0]
    assert table.groupby("seed")["image"].agg(tuple).nunique() == 2


def test_parent_keyword_matches_both_sides(five_images):
    narrow, wide = ko_search.iter_searches(five_images, SETTINGS, ["left hand", "hand", "knee"])
    assert (len(narrow.is_relevant), narrow.is_relevant.sum(), narrow.relevant_count) == (4, 3, 4)
    assert (len(wide.is_relevant), wide.is_relevant.sum(), wide.relevant_count) == (5, 5, 5)
    assert (narrow.is_relevant == (narrow.images.labels == "left hand")).all()


def test_table2_by_hand(make_annotated):
    # Twenty candidates for "a". Eight of the ten surest are right, and two of the others.
    images = make_annotated(
        [(c, "", "a", "", 1 - n / 20) for n, c in enumerate("aaaaaaaabb" + "b" * 8 + "aa")]
    )
    table = ko_search.measure_keyword_precision(images, SETTINGS).set_index(["keyword", "top"])
    np.testing.assert_allclose(table.loc["a"], [[0.5, 0.8, 1], [0.5] * 3, [1 / 3] * 3])
    assert (table.loc["b"] == 0).all(axis=None)


def test_figure8_by_hand(five_images):
    rounds = ko_feedback.run_feedback_rounds(
        five_images, replace(SETTINGS, marks=2), ko_feedback.PAPER_LISTS
    )
    rows = rounds.query("keyword == 'left hand' and top == 10")
    assert len(rows) == 4 * 4
    np.testing.assert_allclose(rows[["precision", "recall"]], [[0.3, 0.75]] * 16)


def test_reweighting_never_sees_the_confidence(five_images):
    [search] = ko_search.iter_searches(five_images, SETTINGS, ["left hand"])

    def list_orders(method, scores):
        rounds = ko_feedback.simulate_session(
            search._replace(scores=scores), method, Settings(marks=1)
        )
        return [state.order.tolist() for state in rounds]

    assert list_orders("reweighting", search.scores) == list_orders("reweighting", -search.scores)
    assert list_orders("svm", search.scores) != list_orders("svm", -search.scores)


def test_narrow_search_targets_one_view_or_part_of_a_region(make_annotated):
    knees = [("left knee", code) for code in ["1121-120-942-700", "1121-230-942-700"] * 10]
    feet = [("left foot", "1121-120-914-700")] * 10
    images = make_annotated([(*image, *image, 0.5) for image in knees + feet])
    counts = {
        s.keyword: s.is_relevant.sum() for s in ko_search.iter_narrow_searches(images, SETTINGS)
    }
    assert counts == {"leg: coronal": 20, "leg: sagittal": 10, "leg: knee": 20, "leg: foot": 10}


def test_without_codes_a_narrow_search_goes_by_the_recorded_view(make_annotated):
    views = ["frontal"] * 12 + ["lateral"] * 10 + ["oblique"] * 9
    images = make_annotated(
        [(f"leg, {view}", "", "leg, frontal", "", 0.5) for view in views], views
    )
    counts = {
        s.keyword: len(s.is_relevant) for s in ko_search.iter_narrow_searches(images, SETTINGS)
    }
    assert counts == {"leg: frontal": 31, "leg: lateral": 31}


def test_only_a_method_that_learns_improves_the_unmarked_images(monkeypatch, five_images):
    truth = np.arange(80) % 2 == 0
    X = np.random.default_rng(0).normal(size=(80, 5)) + 4 * truth[:, None]
    search = ko_search.KeywordSearch("leg: knee", five_images, X, np.ones(80), truth, 40)
    monkeypatch.setattr(ko_feedback, "iter_narrow_searches", lambda *_: [search])
    rounds = ko_feedback.run_held_out_feedback(five_images, SETTINGS).assign(seed=0)
    careful, careless = (rounds[rounds["error_rate"] == rate] for rate in (0, 0.1))
    final = ko_feedback.summarize_final_round(careful, "ap").iloc[0]
    assert final["marks only"] == final["no feedback"] < 0.6
    assert final[["forest", "svm", "reweighting"]].tolist() == [1, 1, 1]
    assert careless["ap"].mean() < careful["ap"].mean()


def test_feedback_raises_recall_in_a_narrow_search(monkeypatch, five_images):
    truth = np.arange(80) % 2 == 0
    X = np.random.default_rng(0).normal(size=(80, 5)) + 4 * truth[:, None]
    search = ko_search.KeywordSearch("leg: knee", five_images, X, np.ones(80), truth, 50)
    monkeypatch.setattr(ko_feedback, "iter_narrow_searches", lambda *_: [search])
    rounds = ko_feedback.run_feedback_rounds(
        five_images, SETTINGS, ko_feedback.NARROW_SEARCHES
    ).assign(seed=0)
    final = ko_feedback.summarize_final_round(rounds, "recall").iloc[0]
    # The lists average 25 results. Half are right at first, and all at the end, of 50 relevant.
    assert final[["no feedback", "forest"]].tolist() == pytest.approx([0.25, 0.5])


def test_fully_marked_lists_give_no_verdict_on_feedback(five_images):
    [claim] = [c for c in ko_claims.CLAIMS if c.text.endswith("by an SVM in precision.")]
    rounds = ko_feedback.run_feedback_rounds(five_images, SETTINGS, ko_feedback.PAPER_LISTS)
    rounds = pd.concat(rounds.assign(seed=0, keyword=rounds["keyword"] + copy) for copy in "abc")
    evidence = ko_claims.compare_feedback(rounds, "forest", "svm", "precision")
    row = evaluate_claims([replace(claim, evidence=lambda *_: evidence, other=None)], None, None)
    assert row.loc[0, ["groups", "oracle_gain", "verdict"]].tolist() == [6, 0, "undecided"]


def test_long_lists_have_five_candidates_per_mark(make_annotated):
    images = make_annotated([(label, "", label, "", 0.5) for label in "a" * 15 + "b" * 14])
    searches = ko_feedback.list_searches(images, Settings(marks=1), ko_feedback.LONG_LISTS)
    assert [search.keyword for search in searches] == ["a"]


def test_only_axis_wise_strategy_predicts_unseen_codes(phantoms):
    flat, whole, axis_wise = (
        ko.predict_codes(phantoms, Settings(trees=2), strategy, False) for strategy in ko.STRATEGIES
    )
    annotations = ko.predict_annotations(phantoms, Settings(trees=2), one_view=False)
    assert flat["predicted_code"].tolist() == annotations["predicted_code"].tolist()
    assert axis_wise["irma_code"].equals(flat["irma_code"])
    assert [table["is_unseen"].any() for table in (flat, whole, axis_wise)] == [False, False, True]


def test_claims_that_need_codes_or_views_are_not_testable_without_them(six_classes):
    two = six_classes.take(np.isin(six_classes.labels, ["chest", "pelvis"]))
    plain = replace(two, table=two.table.assign(irma_code="", view=""))
    fast_claims = [c for c in ko_claims.CLAIMS if c.paper_section != "Fig. 5"]
    table = evaluate_claims(fast_claims, plain, Settings(trees=2)).set_index("claim")
    assert table.index.is_unique
    assert ko.predict_codes(plain, Settings(trees=2), "axis-wise", True).empty
    tested_leads = table.query("kind == 'lead' and verdict != 'not testable'")
    assert tested_leads["oracle_gain"].notna().all()
    assert table.loc["The forest gets 20.3% of codes wrong.", "verdict"] == "not testable"
    assert set(table.query("place == 'Fig. 9'")["verdict"]) == {"not testable"}
    assert table.loc["The forest errs less than the SVM.", "groups"] == 12
