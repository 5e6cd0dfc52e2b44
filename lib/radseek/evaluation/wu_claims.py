"""The claims about Wu, Sun and Wang's paper, each with its experiment (notebooks 04 and 10).

Verdicts are on the methods as described, with equation 13 as printed. Each comparison of two
methods is repeated after tuning both, as its alternative design.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from radseek.collection.collection import Collection
from radseek.evaluation import wu
from radseek.evaluation.claims import NUMBER_MARGIN, AlternativeDesign, Claim, Evidence, NotTestable
from radseek.evaluation.wu_tuning import AS_DESCRIBED, TUNED, UNTUNED, score_version
from radseek.methods.irma import WU_MASKS
from radseek.support.settings import Settings

#: At this σ_d the memberships order the classes, and appearance only orders images within one.
WIDE_SIGMA_D = 5.0
PAPER_GALLERY_SIZE = 4471

_TABLE_2_THOUSANDTHS = {
    "gabor": """
    427 197 31 25 22 46 18 249 305 509 82 145 43 260 125 160 147 167 68 152 43 363 215 116 314 270
    158 117 109 30 80 173 112 57 204 25 27 33 58 43 55 39 119 18 161 165 22 10 67 16""",
    "bow": """
    633 664 73 175 209 146 47 416 267 504 175 281 224 514 293 316 182 411 104 297 60 501 391 246 512
    288 282 406 248 333 176 380 388 74 280 100 120 92 167 109 114 84 211 49 481 183 33 167 133
    46""",
    "wu": """
    881 926 54 218 129 88 100 192 510 573 320 244 368 808 525 715 221 760 220 613 126 747 704 315
    688 800 386 592 297 30 177 762 667 100 434 25 300 117 217 158 160 241 285 123 753 195 49 21 30
    35""",
}
#: The paper's Table 2: precision at 30, with one row per class and one column per method.
PAPER_TABLE_2 = pd.DataFrame(
    {method: np.array(text.split(), int) / 1000 for method, text in _TABLE_2_THOUSANDTHS.items()},
    index=WU_MASKS,
)
CHEST_CLASSES = ("11-1-50-0", "11-2-50-0")


def compute_oracle_scores(scores: pd.DataFrame, measure: str) -> pd.Series:
    """Return the value of a measure for a perfect ranking of each query.

    Parameters
    ----------
    scores : DataFrame
        The result of `wu.query_scores`.
    measure : str
        "ap", "fall", or a precision at a cutoff, such as "p30".

    Returns
    -------
    Series
        Indexed like `scores`. A class with under 30 gallery images has a "p30" below 1.
    """
    if measure in ("ap", "fall"):
        return pd.Series(1.0 if measure == "ap" else 0.0, scores.index)
    cutoff = int(measure.removeprefix("p"))
    return scores["relevant"].clip(upper=cutoff) / cutoff


def compare_scores(scores: pd.DataFrame, baseline: pd.DataFrame, measure: str) -> Evidence:
    """Return the paired improvement of `scores` over `baseline`.

    Parameters
    ----------
    scores, baseline : DataFrame
        Results of `score_version` on the same collection and seeds.
    measure : str
        As in `compute_oracle_scores`. For "fall", a smaller value is an improvement.

    Returns
    -------
    Evidence
    """
    sign = -1 if measure == "fall" else 1
    improvement = sign * (scores[measure] - baseline[measure])
    oracle_improvement = sign * (compute_oracle_scores(baseline, measure) - baseline[measure])
    return Evidence(improvement, baseline["group"], baseline["seed"], oracle_improvement)


def compare_methods(
    method: str,
    baseline: str,
    measure: str,
    version: str,
    collection: Collection,
    settings: Settings,
) -> Evidence:
    """Score the same version of two methods, and return their paired difference.

    Parameters
    ----------
    method, baseline : str
        The method that the claim favours, and the one that it is compared with.
    measure : str
        As in `compare_scores`.
    version, collection, settings
        As in `score_version`.

    Returns
    -------
    Evidence
    """
    scores = [score_version(collection, settings, name, version) for name in (method, baseline)]
    return compare_scores(scores[0], scores[1], measure)


def _compare_memberships(collection: Collection, settings: Settings) -> Evidence:
    settings = replace(settings, sigma_d=WIDE_SIGMA_D)
    return compare_methods("wu", "no density", "ap", TUNED, collection, settings)


def _compare_sigma_d(
    sigma_d: float,
    baseline_sigma_d: float,
    measure: str,
    version: str,
    collection: Collection,
    settings: Settings,
) -> Evidence:
    scores, baseline = (
        score_version(collection, replace(settings, sigma_d=value), "wu", version)
        for value in (sigma_d, baseline_sigma_d)
    )
    return compare_scores(scores, baseline, measure)


def _compare_per_class(version: str, collection: Collection, settings: Settings) -> Evidence:
    """Return whether "wu" has the highest precision at 30, for each seed and class."""
    scores = {name: score_version(collection, settings, name, version) for name in PAPER_TABLE_2}
    precisions = {name: table["p30"] for name, table in scores.items()}
    table = scores["wu"].assign(**precisions, oracle=compute_oracle_scores(scores["wu"], "p30"))
    means = table.groupby(["seed", "label"], as_index=False)[[*scores, "oracle"]].mean()
    threshold = means[["gabor", "bow"]].max(axis=1) + 1e-9  # a tie is not a win
    return Evidence(
        means["wu"] > threshold, means["label"], means["seed"], means["oracle"] > threshold
    )


def _compare_with_table_2(
    method: str, chests: bool, collection: Collection, settings: Settings
) -> Evidence | NotTestable:
    """Return each query's precision at 30 minus the paper's value for the query's class.

    Chests and the other classes are compared separately, because their differences can cancel.
    """
    scores = score_version(collection, settings, method, AS_DESCRIBED)
    if not scores["label"].isin(PAPER_TABLE_2.index).all():
        return NotTestable("The images have no IRMA codes that put them in the paper's classes.")
    scores = scores[scores["label"].isin(CHEST_CLASSES) == chests]
    if scores.empty:
        return NotTestable("No query is in these classes.")
    limitation = ""
    if len(wu.get_first_split(collection, settings).gallery) < PAPER_GALLERY_SIZE / 2:
        limitation = (
            "Precision at 30 depends on the sizes of the gallery's classes, and this gallery is "
            "under half the size of the paper's."
        )
    differences = scores["p30"] - scores["label"].map(PAPER_TABLE_2[method])
    return Evidence(differences, scores["group"], scores["seed"], limitation=limitation)


def _build_claim(
    section: str,
    text: str,
    measure: str,
    experiment: Callable[[str, Collection, Settings], Evidence],
    other_version: str = TUNED,
    **options: Any,
) -> Claim:
    """Return a claim that runs `experiment` as described, and again in `other_version`."""
    other = AlternativeDesign(other_version, partial(experiment, other_version), earlier=True)
    evidence = partial(experiment, AS_DESCRIBED)
    return Claim(
        "Wu", section, text, measure, evidence, design=AS_DESCRIBED, other=other, **options
    )


# The reported differences are from Table 2 weighted by the paper's queries: 0.374, 0.260 and 0.143.
CLAIMS = (
    _build_claim(
        "Section 5.1",
        "Class membership improves on the bag of words.",
        "precision at 30, minus that of the bag of words",
        partial(compare_methods, "wu", "bow", "p30"),
        reported=0.114,
        headline=True,
    ),
    _build_claim(
        "Section 5.1",
        "The joint similarity beats Gabor features.",
        "precision at 30, minus that of Gabor features",
        partial(compare_methods, "wu", "gabor", "p30"),
        reported=0.231,
    ),
    _build_claim(
        "Section 5.1",
        "Visual words beat Gabor features.",
        "precision at 30 of the bag of words, minus that of Gabor features",
        partial(compare_methods, "bow", "gabor", "p30"),
        reported=0.117,
        headline=True,
    ),
    _build_claim(
        "Fig. 5",
        "The lead over the bag of words holds over the whole ranking.",
        "mAP, minus that of the bag of words",
        partial(compare_methods, "wu", "bow", "ap"),
    ),
    _build_claim(
        "Fig. 5",
        "Precision falls more slowly than with the bag of words.",
        "fall in precision of the bag of words, minus the method's",
        partial(compare_methods, "wu", "bow", "fall"),
    ),
    _build_claim(
        "Fig. 5",
        "Precision falls more slowly than with Gabor features.",
        "fall in precision of Gabor features, minus the method's",
        partial(compare_methods, "wu", "gabor", "fall"),
    ),
    _build_claim(
        "Table 2",
        "The method beats both rivals in most classes.",
        "fraction of classes in which its precision at 30 is the highest",
        _compare_per_class,
        baseline=0.5,
        margin=NUMBER_MARGIN,
        reported=float((PAPER_TABLE_2["wu"] > PAPER_TABLE_2[["gabor", "bow"]].max(axis=1)).mean()),
    ),
    *(
        Claim(
            "Wu",
            "Table 2",
            text,
            "precision at 30 as described, minus Table 2's for the same classes",
            partial(_compare_with_table_2, method, False),
            claim_type="number",
            reported=0.0,
            margin=NUMBER_MARGIN,
            design="classes other than chests",
            other=AlternativeDesign("chests", partial(_compare_with_table_2, method, True)),
        )
        for method, text in {
            "wu": "The method matches its precision in Table 2.",
            "bow": "The bag of words matches its precision in Table 2.",
            "gabor": "Gabor features match their precision in Table 2.",
        }.items()
    ),
    _build_claim(
        "Fig. 6",
        "The paper's propagation beats LGC.",
        "mAP, minus that of LGC",
        partial(compare_methods, "wu", "lgc", "ap"),
        headline=True,
    ),
    _build_claim(
        "Fig. 6",
        "Weighting edges by density helps.",
        "mAP with density, minus mAP without",
        partial(compare_methods, "wu", "no density", "ap"),
        headline=True,
    ),
    _build_claim(
        "Fig. 7",
        "A σ_d of 0.05 gives better first results than 0.1.",
        "precision of the first result at 0.05, minus that at 0.1",
        partial(_compare_sigma_d, 0.05, 0.1, "p1"),
        UNTUNED,
    ),
    _build_claim(
        "Fig. 7",
        "Precision falls faster at a σ_d of 0.05 than at 0.1.",
        "fall in precision at 0.05, minus that at 0.1",
        partial(_compare_sigma_d, 0.1, 0.05, "fall"),
        UNTUNED,
    ),
    Claim(
        "Wu",
        "Fig. 6",
        "Density gives better memberships.",
        f"mAP with density, minus mAP without, at a σ_d of {WIDE_SIGMA_D:g}",
        _compare_memberships,
        source="ours",
        design=TUNED,
    ),
)
