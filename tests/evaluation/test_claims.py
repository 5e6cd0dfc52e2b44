from dataclasses import replace

import numpy as np
import pytest

from radseek.evaluation.claims import (
    AlternativeDesign,
    Claim,
    Evidence,
    NotTestable,
    classify_difference,
    classify_value,
    count_verdicts,
    evaluate_claims,
)
from radseek.evaluation.intervals import Interval, mean_interval


@pytest.mark.parametrize(
    ("lead", "verdict"),
    [
        ((0.05, 0.002, 0.1), "replicated"),
        ((0.004, 0.002, 0.006), "tie"),
        ((0, 0, 0), "tie"),
        ((-0.05, -0.1, -0.002), "contradicted"),
        ((0.05, -0.002, 0.1), "undecided"),
        ((0.007, 0.002, 0.012), "undecided"),
        ((0.5, -np.inf, np.inf), "undecided"),
        ((np.nan, np.nan, np.nan), "undecided"),
    ],
)
def test_classifies_difference(lead, verdict):
    assert classify_difference(Interval(*lead), oracle_gain=1) == verdict


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ((0.583, 0.56, 0.61), "replicated"),
        ((0.685, 0.66, 0.71), "contradicted"),
        ((0.485, 0.46, 0.51), "contradicted"),
        ((0.585, 0.45, 0.72), "undecided"),
    ],
)
def test_classifies_value_by_distance(ours, verdict):
    assert classify_value(Interval(*ours), 0.585) == verdict


def make_evidence(values, groups=None, **options):
    return Evidence(values, groups, **({"oracle_values": np.ones(len(values))} | options))


def make_claim(paper, evidence, **options):
    return Claim(paper, "Table 1", "A beats B.", "mAP", lambda *_: evidence, **options)


@pytest.mark.parametrize("lead", [0.0, -0.2])
@pytest.mark.parametrize("oracle_values", [np.full(12, 0.003), None])
def test_withholds_verdict_unless_an_oracle_exceeds_the_margin(lead, oracle_values):
    values = lead + np.linspace(-0.001, 0.001, 12)
    claims = [make_claim("Ko", make_evidence(values, oracle_values=oracle_values))]
    table = evaluate_claims([*claims, make_claim("Ko", make_evidence(values))], None, None)
    assert table["verdict"].tolist() == ["undecided", "contradicted" if lead else "tie"]
    assert "oracle" in table["reason"][0]
    expected = [np.nan if oracle_values is None else 0.003, 1]
    assert table["oracle_gain"].tolist() == pytest.approx(expected, nan_ok=True)


def test_withholds_verdict_when_seeds_disagree_or_evidence_is_limited():
    seeds, groups = np.divmod(np.arange(300), 100)
    values = np.array([0.2, -0.1, 0.05])[seeds]
    evidence = make_evidence(values, groups)
    variants = evidence, evidence._replace(seeds=seeds), evidence._replace(limitation="Too small.")
    table = evaluate_claims([make_claim("Wu", variant) for variant in variants], None, None)
    assert table["verdict"].tolist() == ["replicated", "undecided", "undecided"]


def test_counts_the_papers_claims_apart_from_ours():
    win, loss = make_evidence(np.full(9, 0.2)), make_evidence(np.full(9, -0.2))
    claims = [make_claim("Wu", win), make_claim("Wu", loss), make_claim("Wu", win, source="ours")]
    counts = count_verdicts(evaluate_claims(claims, None, None)).set_index("source")
    assert counts[["claims", "replicated", "contradicted"]].T.to_dict("list") == {
        "paper": [2, 1, 1],
        "ours": [1, 1, 0],
    }


def test_alternative_design_is_reported_and_changes_no_verdict():
    leads = np.linspace(0.1, 0.3, 12)
    other = AlternativeDesign("reversed", lambda *_: make_evidence(-leads), earlier=True)
    plain = Claim("Ko", "Fig. 8", "A beats B.", "mAP", lambda *_: make_evidence(leads))
    alone, both = (
        evaluate_claims([plain, c], None, None) for c in (plain, replace(plain, other=other))
    )
    assert both[list(alone)].equals(alone)
    assert both.loc[1, "other_verdict"] == "contradicted"
    assert both.loc[1, "other_high"] == pytest.approx(-both.loc[1, "low"])


def test_corrects_for_the_number_of_tested_claims_per_paper():
    leads = np.linspace(0.1, 0.3, 12)

    claims = [
        make_claim("Wu", make_evidence(leads)),
        make_claim("Wu", make_evidence(leads), baseline=0.5),
        make_claim("Wu", NotTestable("It has no codes.")),
        make_claim("Ko", make_evidence(leads), claim_type="number", reported=0.2, margin=0.1),
        make_claim("Ko", make_evidence(leads, np.arange(12) % 4)),
        make_claim("Ko", Evidence([], [])),
    ]
    table = evaluate_claims(claims, None, None)
    assert table["verdict"].tolist() == [
        "replicated",
        "contradicted",
        "not testable",
        "replicated",
        "undecided",
        "undecided",
    ]
    assert table.loc[4, ["low", "high"]].isna().all()
    assert table["reason"][2] == "It has no codes."
    assert table["low"][[0, 3]].tolist() == [
        mean_interval(leads, comparisons=n).low for n in (2, 3)
    ]
