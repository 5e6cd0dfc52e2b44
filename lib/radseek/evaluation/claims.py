"""Claims, their evidence, and the one rule that gives each a verdict (notebook 10).

The claims are listed in `wu_claims`, `ko_claims` and `causes`. The margins were chosen after the
first results on the IRMA sample were known, and the study was not preregistered.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radseek.collection.collection import Collection
from radseek.evaluation.intervals import (
    Interval,
    compute_balanced_proportion_interval,
    mean_interval,
)
from radseek.support.settings import Settings

REPLICATED, TIE, CONTRADICTED = DECIDED = "replicated", "tie", "contradicted"
UNDECIDED, NOT_TESTABLE = "undecided", "not testable"
VERDICTS = (*DECIDED, UNDECIDED, NOT_TESTABLE)

#: A smaller difference in precision, mAP or error rate is a tie.
TIE_MARGIN = 0.01
#: A precision or an error rate within this distance of the paper's replicates it.
NUMBER_MARGIN = 0.05
#: Fewer groups estimate their own variance too poorly for an interval or a verdict.
MIN_GROUP_COUNT = 5


class Evidence(NamedTuple):
    """The values whose mean a claim is about.

    Attributes
    ----------
    values : array-like of shape (value_count,)
    groups, seeds : array-like of shape (value_count,), optional
        The patient or keyword, and the seed, of each value. The interval covers both.
    oracle_values : array-like of shape (value_count,), optional
        What `values` would be if a perfect method replaced the one that the claim favours.
        A claim of type "lead" is undecided without them.
    classes : array-like of shape (value_count,), optional
        If given, `values` are booleans, and each class has equal weight in their mean.
    limitation : str, default=""
        A sentence that says why the values allow no verdict, if they do not.
    """

    values: ArrayLike
    groups: ArrayLike | None = None
    seeds: ArrayLike | None = None
    oracle_values: ArrayLike | None = None
    classes: ArrayLike | None = None
    limitation: str = ""


class NotTestable(NamedTuple):
    """The `reason`, as a sentence, why a collection gives no evidence on a claim."""

    reason: str


Experiment = Callable[[Collection, Settings], Evidence | NotTestable]


class AlternativeDesign(NamedTuple):
    """A second experiment on a claim. It is reported beside the verdict and does not affect it.

    Attributes
    ----------
    name : str
    evidence : callable
    earlier : bool, default=False
        Whether it was the claim's main design until its result was known.
    """

    name: str
    evidence: Experiment
    earlier: bool = False


@dataclass(frozen=True)
class Claim:
    """A statement and the experiment that tests it.

    Attributes
    ----------
    paper : {"Wu", "Ko"}
    paper_section, text, measure : str
        The part of the paper concerned, the statement, and what the evidence measures.
    evidence : callable
        `(collection, settings) -> Evidence | NotTestable`.
    margin : float, default=0.01
        The largest difference that is too small to matter.
    reported : float, default=NaN
        The paper's value of the measure, if it gives one.
    claim_type : {"lead", "number"}, default="lead"
        A lead says that the mean exceeds `baseline`, and a number that it equals `reported`.
    baseline : float, default=0
    headline : bool, default=False
        Whether summaries show this claim.
    source : {"paper", "cited", "ours"}, default="paper"
        Whether the paper makes the claim, the paper quotes it from earlier work, or we added it.
    design : str, default=""
        The name of the main experiment, where there is also an `other`.
    other : AlternativeDesign, optional
    """

    paper: Literal["Wu", "Ko"]
    paper_section: str
    text: str
    measure: str
    evidence: Experiment
    margin: float = TIE_MARGIN
    reported: float = np.nan
    claim_type: Literal["lead", "number"] = "lead"
    baseline: float = 0.0
    headline: bool = False
    source: Literal["paper", "cited", "ours"] = "paper"
    design: str = ""
    other: AlternativeDesign | None = None


def classify_difference(
    difference: Interval, oracle_gain: float, margin: float = TIE_MARGIN, baseline: float = 0.0
) -> str:
    """Return the verdict on the claim that a paired difference exceeds `baseline`.

    Parameters
    ----------
    difference : Interval
    oracle_gain : float
        The amount by which a perfect method would have exceeded `baseline`.
    margin : float, default=0.01
    baseline : float, default=0

    Returns
    -------
    {"replicated", "tie", "contradicted", "undecided"}
    """
    mean, low, high = (value - baseline for value in difference)
    if not oracle_gain > margin:  # no method could have passed this test
        return UNDECIDED
    if -margin < low and high < margin:
        return TIE
    if low > 0 and mean >= margin:
        return REPLICATED
    if high < 0 and mean <= -margin:
        return CONTRADICTED
    return UNDECIDED


def classify_value(estimate: Interval, reported: float, margin: float = NUMBER_MARGIN) -> str:
    """Return the verdict on the claim that a quantity equals `reported`.

    Parameters
    ----------
    estimate : Interval
    reported : float
    margin : float, default=0.05
        It applies in both directions, so a far better result also contradicts the claim.

    Returns
    -------
    {"replicated", "contradicted", "undecided"}
    """
    if reported - margin <= estimate.low and estimate.high <= reported + margin:
        return REPLICATED
    if estimate.high < reported - margin or reported + margin < estimate.low:
        return CONTRADICTED
    return UNDECIDED


def evaluate_claims(
    claims: Sequence[Claim], collection: Collection, settings: Settings
) -> pd.DataFrame:
    """Run each claim's experiments on a collection, and give the verdicts.

    Parameters
    ----------
    claims : sequence of Claim
    collection : Collection
    settings : Settings

    Returns
    -------
    DataFrame
        The table of verdicts.csv, with one row per claim. Intervals are Bonferroni-corrected for
        the number of testable claims about the same paper.
    """
    results = [(claim, claim.evidence(collection, settings)) for claim in claims]
    tested_papers = [claim.paper for claim, result in results if isinstance(result, Evidence)]
    rows = []
    for claim, result in results:
        comparisons = max(tested_papers.count(claim.paper), 1)
        row = {
            "paper": claim.paper,
            "place": claim.paper_section,
            "claim": claim.text,
            "source": claim.source,
            "headline": claim.headline,
            "kind": claim.claim_type,
            "measure": claim.measure,
            "reported": claim.reported,
            "baseline": claim.baseline if claim.claim_type == "lead" else claim.reported,
            "margin": claim.margin,
            "design": claim.design,
            **_evaluate_evidence(claim, result, comparisons),
        }
        if claim.other:
            other = _evaluate_evidence(
                claim, claim.other.evidence(collection, settings), comparisons
            )
            other = {"design": claim.other.name, "is_earlier": claim.other.earlier} | other
            row |= {f"other_{column}": value for column, value in other.items()}
        rows.append(row)
    return pd.DataFrame(rows)


def count_verdicts(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Count one collection's verdicts, keeping the papers' claims apart from the others.

    Parameters
    ----------
    verdicts : DataFrame
        The result of `evaluate_claims`.

    Returns
    -------
    DataFrame
        One row per `paper` and `source`, with the number of `claims` and a column per verdict.
    """
    indicators = {verdict: verdicts["verdict"] == verdict for verdict in VERDICTS}
    table = verdicts[["paper", "source"]].assign(claims=1, **indicators)
    return table.groupby(["paper", "source"], sort=False, as_index=False).sum()


def _evaluate_evidence(
    claim: Claim, evidence: Evidence | NotTestable, comparisons: int
) -> dict[str, object]:
    """Return the columns from `mean` to `reason` for one experiment."""
    estimate, oracle_gain, group_count, seed_count = Interval(np.nan, np.nan, np.nan), np.nan, 0, 0
    if isinstance(evidence, NotTestable):
        verdict, reason = NOT_TESTABLE, evidence.reason
    else:
        values, groups, seeds, oracle_values, classes, reason = evidence
        groups = np.arange(np.size(values)) if groups is None else groups
        group_count = len(np.unique(groups))
        seed_count = 1 if seeds is None else len(np.unique(seeds))
        if classes is None:
            estimate = mean_interval(values, groups, seeds=seeds, comparisons=comparisons)
        else:
            estimate = compute_balanced_proportion_interval(
                values, groups, classes, seeds=seeds, comparisons=comparisons
            )
        if oracle_values is not None:
            oracle_gain = float(np.mean(np.asarray(oracle_values))) - claim.baseline
        if group_count < MIN_GROUP_COUNT:
            estimate = Interval(estimate.mean, np.nan, np.nan)
            reason = f"A verdict needs {MIN_GROUP_COUNT} independent groups."
        if reason:
            verdict = UNDECIDED
        elif claim.claim_type == "number":
            verdict = classify_value(estimate, claim.reported, claim.margin)
        else:
            verdict = classify_difference(estimate, oracle_gain, claim.margin, claim.baseline)
            if not oracle_gain > claim.margin:
                reason = "Not even an oracle could have exceeded the margin."
    return {
        **estimate._asdict(),
        "oracle_gain": oracle_gain,
        "groups": group_count,
        "seeds": seed_count,
        "verdict": verdict,
        "reason": reason,
    }
