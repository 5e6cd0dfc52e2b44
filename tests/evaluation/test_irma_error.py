import pandas as pd
import pytest

from radseek.evaluation.irma_error import compute_axis_error, compute_irma_error

TRUTH = "1121-120-463-700"
# The three digits of 463 are chosen among 11, 7 and 8.
WEIGHTS = [1 / 11, 1 / (7 * 2), 1 / (8 * 3)]


def test_matches_imageclef_reference_cases(shared_data):
    cases = pd.read_csv(shared_data / "irma-scorer" / "expected.csv")
    assert len(cases) == 22
    errors = list(map(compute_irma_error, cases["truth"], cases["prediction"], strict=True))
    assert errors == pytest.approx(cases["error"].tolist(), abs=1e-6)


@pytest.mark.parametrize(
    ("anatomy", "costs"),
    [
        ("463", [0, 0, 0]),
        ("462", [0, 0, 1]),
        ("443", [0, 1, 1]),
        ("963", [1, 1, 1]),
        ("46*", [0, 0, 0.5]),
        ("4*1", [0, 0.5, 0.5]),
        ("44*", [0, 1, 1]),
    ],
)
def test_the_anatomy_axis_by_hand(anatomy, costs):
    expected = sum(w * cost for w, cost in zip(WEIGHTS, costs, strict=True)) / sum(WEIGHTS)
    prediction = f"1121-120-{anatomy}-700"
    assert compute_axis_error(TRUTH, prediction, 2) == pytest.approx(expected)
    assert compute_irma_error(TRUTH, prediction) == pytest.approx(expected / 4)


def test_abstention_on_unspecified_position_costs_nothing():
    assert compute_irma_error(TRUTH, "1121-12*-463-7**") == 0


def test_everything_wrong_costs_one():
    assert compute_irma_error(TRUTH, "2121-220-963-600") == 1


@pytest.mark.parametrize(
    ("truth", "prediction", "error"),
    [
        # T weighs 1/10, 1/14, 1/21 and 1/76, or 798, 570, 380 and 105 parts of 1853.
        (TRUTH, "1123-120-463-700", 105 / 1853),
        (TRUTH, "1111-120-463-700", (380 + 105) / 1853),
        (TRUTH, "11**-120-463-700", (380 + 105) / 2 / 1853),
        # D weighs 1/6, 1/6 and 1/54, or 9, 9 and 1 parts of 19.
        (TRUTH, "1121-127-463-700", 1 / 19),
        (TRUTH, "1121-110-463-700", 10 / 19),
        (TRUTH, "1121-***-463-700", 9 / 19),
        # B weighs 1/18, 1/60 and, with nothing below 70, 1/3: 10, 3 and 60 parts of 73.
        (TRUTH, "1121-120-463-710", 63 / 73),
        (TRUTH, "1121-120-463-***", 5 / 73),
        (TRUTH, "1123-110-463-600", 105 / 1853 + 10 / 19 + 1),
        ("CCCC-CCC-CCC-CCC", TRUTH, 0),
    ],
)
def test_whole_codes_by_hand(truth, prediction, error):
    assert compute_irma_error(truth, prediction) == pytest.approx(error / 4)
