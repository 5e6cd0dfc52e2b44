import numpy as np
import pandas as pd
import pytest

from radseek.evaluation.claims import (
    AlternativeDesign,
    Claim,
    Evidence,
    NotTestable,
    evaluate_claims,
)
from radseek.study.verdict_plots import build_verdict_table, draw_verdict_chart

WIN, LOSS = (Evidence(np.full(9, lead), oracle_values=np.ones(9)) for lead in (0.2, -0.1))


def make_verdicts(collection, evidence_by_claim, **options):
    claims = [
        Claim("Wu", "Fig. 5", text, "mAP", lambda *_, result=result: result, **options)
        for text, result in evidence_by_claim.items()
    ]
    return evaluate_claims(claims, None, None).assign(collection=collection)


@pytest.fixture
def verdicts():
    first = make_verdicts("irma-sample", {"A wins.": WIN, "B wins.": LOSS})
    second = make_verdicts("unifesp", {"B wins.": WIN, "A wins.": NotTestable("No codes.")})
    return pd.concat([first, second], ignore_index=True)


def test_table_aligns_verdicts_by_claim_and_collection(verdicts):
    table = build_verdict_table(verdicts, figures=False).set_index("claim")
    assert table["IRMA sample"].to_dict() == {"A wins.": "replicated", "B wins.": "contradicted"}
    assert table["UNIFESP"].to_dict() == {"A wins.": "not testable", "B wins.": "replicated"}
    cells = build_verdict_table(verdicts)["UNIFESP"].tolist()
    assert cells == ["not testable", "replicated: 0.200 (0.200 to 0.200)"]


def test_table_shows_alternative_design_after_main_design():
    other = AlternativeDesign("tuned", lambda *_: LOSS)
    verdicts = make_verdicts("unifesp", {"A wins.": WIN}, design="as described", other=other)
    rows = build_verdict_table(verdicts, figures=False)[["design", "UNIFESP"]]
    assert rows.to_numpy().tolist() == [["as described", "replicated"], ["tuned", "contradicted"]]


def test_chart_aligns_estimates_and_verdicts(verdicts):
    first, second = draw_verdict_chart(verdicts).axes
    assert [text.get_text()[:12] for text in first.texts] == ["replicated: ", "not testable"]
    assert [label.get_text() for label in first.get_yticklabels()] == ["IRMA sample", "UNIFESP"]
    assert second.get_title("left") == "B wins."
    assert np.allclose(second.lines[0].get_xydata(), [[-0.1, 0], [0.2, 1]])
    assert [text.get_text().split(":")[0] for text in second.texts] == [
        "contradicted",
        "replicated",
    ]
