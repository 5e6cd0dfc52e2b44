import pytest
from hypothesis import given
from hypothesis import strategies as st

from radseek.methods.keywords import (
    compute_keyword_confidences,
    compute_keyword_scores,
    compute_relation_weight,
    get_class_codes,
    keyword_steps,
)

NOSE = "1121-400-213-700"


def test_class_gets_most_frequent_code():
    labels, codes = list("aaabbcccd"), ["2", "1", "2", "4", "3", "", "", "5", ""]
    assert get_class_codes(labels, codes) == {"a": "2", "b": "3", "c": "5", "d": ""}


def test_keyword_steps_match_paper_example():
    steps = keyword_steps("nose area", NOSE)
    path_to_root = ["nose area", "facial cranium", "cranium", "radiography"]
    assert [steps[name] for name in path_to_root] == [0, 1, 2, 3]
    assert steps["other view"] is None
    assert 8 <= len(steps) <= 10


def test_equation_3_matches_worked_example():
    weights = [compute_relation_weight(distance) for distance in (0, 0.8, 1.6, 2.4)]
    assert weights == pytest.approx([1, 0.803, 0.620, 0.463], abs=5e-4)
    assert compute_relation_weight(2.4, gamma=1e6) == 0


def test_equation_4_matches_worked_example():
    scores = compute_keyword_confidences("nose area", NOSE, 0.6)
    expected = {"nose area": 1.6, "cranium": 1.22, "radiography": 1.063, "other view": 0.61}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=5e-4)


def test_steps_are_counted_from_class_more_general_than_its_code():
    steps = keyword_steps("Facial Cranium", NOSE)
    assert (steps["Facial Cranium"], steps["nose area"], steps["cranium"]) == (0, 0, 1)
    assert "facial cranium" not in steps


def test_label_is_only_keyword_without_code():
    assert compute_keyword_confidences("Mitosis", "", 0.25) == {"Mitosis": 1.25}
    assert compute_keyword_confidences("", "", 0.25) == {}


def test_code_is_not_a_keyword():
    assert keyword_steps(NOSE, NOSE) == keyword_steps("nose area", NOSE)


def test_unspecified_and_wildcard_positions_give_no_keyword():
    assert keyword_steps("", "0000-***-2*3-000") == {"cranium": 0}


@given(st.floats(0, 1), st.floats(0.01, 50))
def test_class_has_highest_confidence(probability, gamma):
    scores = compute_keyword_confidences("nose area", NOSE, probability, gamma)
    assert next(iter(scores)) == "nose area"
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


def test_search_scores_only_images_with_keyword():
    labels = ["nose area", "facial cranium", "Left Hand", NOSE, ""]
    codes = [NOSE, "1121-400-210-700", "", NOSE, ""]

    def search_keyword(keyword):
        return (
            compute_keyword_scores(keyword, labels, codes, [0.6, 0.5, 0.4, 0.3, 0.2])
            .round(3)
            .tolist()
        )

    absent = float("-inf")
    assert search_keyword("Facial  cranium") == [1.403, 1.5, absent, 1.103, absent]
    assert search_keyword("musculoskeletal") == [0.61, 0.651, absent, 0.46, absent]
    assert search_keyword("left hand") == [absent, absent, 1.4, absent, absent]
    assert search_keyword(NOSE) == [absent, absent, absent, 1.3, absent]
    assert search_keyword("") == search_keyword("knee") == [absent] * 5
