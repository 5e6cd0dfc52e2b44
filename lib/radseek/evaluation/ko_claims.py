"""The claims about Ko, Lee and Nam's paper, each with its experiment (notebooks 06 to 08).

Every main design uses the reading in which a class has one view.
"""

from functools import partial

import numpy as np
import pandas as pd

from radseek.collection.collection import Collection
from radseek.evaluation import ko, ko_feedback
from radseek.evaluation.claims import (
    NUMBER_MARGIN,
    TIE_MARGIN,
    AlternativeDesign,
    Claim,
    Evidence,
    NotTestable,
)
from radseek.evaluation.ko_feedback import LONG_LISTS, NARROW_SEARCHES, PAPER_LISTS
from radseek.evaluation.ko_search import measure_keyword_precision
from radseek.evaluation.splits import FOLD_COUNT
from radseek.methods.irma import KO_CLASSES
from radseek.methods.keywords import keyword_steps
from radseek.support.settings import Settings

Result = Evidence | NotTestable

_NO_CODES = NotTestable("These images have no IRMA codes.")
_NO_SEARCHES = {
    LONG_LISTS: NotTestable("No keyword has five candidates for each mark."),
    NARROW_SEARCHES: NotTestable("No keyword has ten images of one view or part and ten others."),
}
#: An axis is a quarter of the IRMA error, so this is `TIE_MARGIN` on the scale of an error count.
_COUNT_MARGIN = TIE_MARGIN / 4 * ko.PAPER_TEST_IMAGES
#: Speed ratios are compared as base-2 logarithms, so this is a factor of two.
_SPEED_MARGIN = 1.0


def compare_classifiers(variant: str, collection: Collection, settings: Settings) -> Result:
    """Return the SVM's error minus the forest's, for each seed and test image.

    Parameters
    ----------
    variant : str
        A key of `ko.VARIANTS`.
    collection : Collection
    settings : Settings

    Returns
    -------
    Evidence or NotTestable
    """
    if variant not in ko.list_variants(collection):
        return NotTestable("This slow experiment is not run on phantoms.")
    errors = ko.compute_paired_errors(collection, settings, variant)
    return Evidence(
        errors["svm"] - errors["forest"], errors["group"], errors["seed"], errors["svm"]
    )


def compare_feedback(
    rounds: pd.DataFrame, method: str, baseline: str, measure: str, by_region: bool = False
) -> Evidence:
    """Return one feedback method's measure minus another's, after the last round of each search.

    Parameters
    ----------
    rounds, measure
        As in `ko_feedback.summarize_final_round`.
    method, baseline : str
        Columns of that function's result.
    by_region : bool, default=False
        Whether the narrow searches of one region, which share their candidates, form one group.

    Returns
    -------
    Evidence
    """
    final = ko_feedback.summarize_final_round(rounds, measure)
    groups = final["keyword"].str.rpartition(": ")[0] if by_region else final["keyword"]
    differences = final[method] - final[baseline]
    return Evidence(differences, groups, final["seed"], final["oracle"] - final[baseline])


def _compare_error_counts(measure: str, collection: Collection, settings: Settings) -> Result:
    forest, svm = (
        ko.compute_code_errors(collection, settings, ko.ONE_VIEW, svm) for svm in (False, True)
    )
    if svm.empty:
        return _NO_CODES
    return Evidence(svm[measure] - forest[measure], svm["group"], svm["seed"], svm[measure])


def _measure_error_rate(
    method: str, folds: int, collection: Collection, settings: Settings
) -> Result:
    codes = ko.find_wrong_codes(collection, settings, method, folds)
    if codes.empty:
        return _NO_CODES
    has_all_classes = set(codes["label"]) == set(KO_CLASSES.values())
    return Evidence(
        codes["wrong"],
        codes["group"],
        codes["seed"],
        classes=codes["label"],
        limitation="" if has_all_classes else "Some of the paper's 30 classes are missing.",
    )


def _measure_speed_ratio(stage: str, collection: Collection, settings: Settings) -> Result:
    timings = ko.measure_classifier_timings(collection, settings)
    seconds = timings.pivot_table(stage, "repeat", "method").clip(lower=1e-6)
    return Evidence(np.log2(seconds["svm"] / seconds["forest"]))


def _check_keyword_counts(collection: Collection, settings: Settings) -> Result:
    table = ko.run_variant(ko.predict_annotations, collection, settings, ko.ONE_VIEW)
    table = table.query("predicted_code != ''")
    keywords = map(keyword_steps, table["predicted"], table["predicted_code"], strict=True)
    has_eight = [len(image_keywords) >= 8 for image_keywords in keywords]
    return Evidence(has_eight, table["group"], table["seed"]) if has_eight else _NO_CODES


def _compare_orderings(one_view: bool, collection: Collection, settings: Settings) -> Result:
    table = ko.repeat_over_seeds(
        measure_keyword_precision, collection, settings, "forest", one_view
    )
    gains = table[["confidence", "perfect"]].sub(table["equal"], axis=0)
    return Evidence(gains["confidence"], table["keyword"], table["seed"], gains["perfect"])


def _compare_alphas(collection: Collection, settings: Settings) -> Result:
    sweep = ko.repeat_over_seeds(ko_feedback.run_alpha_sweep, collection, settings)
    # α = 1 disables feedback, so a gain over it would be no evidence for 0.2.
    sweep, keys = sweep.query("round > 0 and alpha < 1"), ["keyword", "seed"]
    precision = sweep.pivot_table("precision", keys, "alpha")
    baseline = precision.drop(columns=0.2).mean(axis=1)
    oracle = sweep.groupby(keys)["perfect_precision"].mean()
    keywords, seeds = map(precision.index.get_level_values, keys)
    return Evidence(precision[0.2] - baseline, keywords, seeds, oracle - baseline)


def _compare_feedback_methods(
    method: str,
    baseline: str,
    measure: str,
    design: str,
    collection: Collection,
    settings: Settings,
) -> Result:
    rounds = ko.repeat_over_seeds(ko_feedback.run_feedback_rounds, collection, settings, design)
    return (
        _NO_SEARCHES[design]
        if rounds.empty
        else compare_feedback(rounds, method, baseline, measure)
    )


def _compare_held_out(
    error_rate: float, by_region: bool, collection: Collection, settings: Settings
) -> Result:
    rounds = ko.repeat_over_seeds(ko_feedback.run_held_out_feedback, collection, settings)
    if rounds.empty:
        return _NO_SEARCHES[NARROW_SEARCHES]
    rounds = rounds[rounds["error_rate"] == error_rate]
    return compare_feedback(rounds, "forest", "marks only", "ap", by_region)


def _skip_expert_judgements(collection: Collection, settings: Settings) -> Result:
    return NotTestable(
        "The paper's levels rest on three experts' judgements, which are not published, and on a "
        "recall that it does not define."
    )


def _build_figure_8_claim(text: str, method: str, baseline: str, measure: str) -> Claim:
    """Return a claim that is tested on the paper's lists, and again on long lists."""
    paper_values = {name: values[measure][3] for name, values in ko.PAPER_FEEDBACK.items()}
    paper_values["no feedback"] = ko.PAPER_FEEDBACK["forest"][measure][0]
    experiment = partial(_compare_feedback_methods, method, baseline, measure)
    return Claim(
        "Ko",
        "Fig. 8",
        text,
        f"{measure} in the top 10 to 40 after three rounds, marked images included: "
        f"{method} minus {baseline}",
        partial(experiment, PAPER_LISTS),
        reported=paper_values[method] - paper_values[baseline],
        headline=measure == "precision" and baseline != "reweighting",
        design=PAPER_LISTS,
        other=AlternativeDesign(LONG_LISTS, partial(experiment, LONG_LISTS)),
    )


_FOREST, _SVM = ko.PAPER_ANNOTATION["forest"], ko.PAPER_ANNOTATION["svm"]
_build_claim = partial(Claim, "Ko")

CLAIMS: tuple[Claim, ...] = (
    _build_claim(
        "Fig. 7",
        "The forest errs less than the SVM.",
        "error rate of the SVM minus the forest's",
        partial(compare_classifiers, ko.ONE_VIEW),
        reported=_SVM["error rate"] - _FOREST["error rate"],
        headline=True,
        design="tuned SVM",
        other=AlternativeDesign("LIBSVM's defaults", partial(compare_classifiers, "default SVM")),
    ),
    *(
        _build_claim(
            "Fig. 7",
            f"The forest has a lower error count than the SVM on the {axis} axis.",
            f"{measure} of the tuned SVM minus the forest's, for 1,500 images",
            partial(_compare_error_counts, measure),
            margin=_COUNT_MARGIN,
            reported=_SVM[measure] - _FOREST[measure],
        )
        for axis, measure in {"anatomy": "error count A", "direction": "error count D"}.items()
    ),
    *(
        _build_claim(
            "Fig. 7",
            f"The {name} gets {paper['error rate']:.1%} of codes wrong.",
            "fraction of whole codes wrong, with classes weighted equally",
            partial(_measure_error_rate, name.lower(), ko.ERROR_RATE_FOLDS),
            claim_type="number",
            margin=NUMBER_MARGIN,
            reported=paper["error rate"],
            design="ten folds",
            other=AlternativeDesign(
                "three folds", partial(_measure_error_rate, name.lower(), FOLD_COUNT), earlier=True
            ),
        )
        for name, paper in {"forest": _FOREST, "SVM": _SVM}.items()
    ),
    _build_claim(
        "Text",
        "An image gets at least eight keywords.",
        "fraction of images with eight keywords or more",
        _check_keyword_counts,
        claim_type="number",
        margin=NUMBER_MARGIN,
        reported=1.0,
    ),
    _build_claim(
        "Table 2",
        "Sorting by confidence raises precision.",
        "precision in the top 10, 20 and 30, by confidence minus shuffled",
        partial(_compare_orderings, True),
        reported=pd.DataFrame(ko.PAPER_PRECISION).eval("confidence - equal").mean(),
        headline=True,
        design=ko.ONE_VIEW,
        other=AlternativeDesign(ko.VIEWS_POOLED, partial(_compare_orderings, False)),
    ),
    _build_claim(
        "Fig. 5",
        "Feedback works best at α = 0.2.",
        "precision at α = 0.2, minus its mean at the other values below 1",
        _compare_alphas,
    ),
    *(
        _build_figure_8_claim(text.format(measure), method, baseline, measure)
        for (method, baseline), text in {
            ("forest", "no feedback"): "Three rounds of feedback raise {}.",
            ("forest", "svm"): "Feedback by a forest beats feedback by an SVM in {}.",
            ("forest", "reweighting"): "Feedback by a forest beats feature reweighting in {}.",
            ("svm", "reweighting"): "Feedback by an SVM beats feature reweighting in {}.",
        }.items()
        for measure in ("precision", "recall")
    ),
    _build_claim(
        "Fig. 8",
        "Precision and recall reach the levels of Table 2 and Figures 5 and 8.",
        "precision and recall, as the paper's experts judged them",
        _skip_expert_judgements,
    ),
    *(
        _build_claim(
            "Text",
            f"The forest {stage}s {ratio:g} times as fast as the SVM.",
            f"log2 of the SVM's time to {stage} over the forest's",
            partial(_measure_speed_ratio, stage),
            claim_type="number",
            margin=_SPEED_MARGIN,
            reported=float(np.log2(ratio)),
            source="cited",
        )
        for stage, ratio in ko.PAPER_SPEED_UP.items()
    ),
    *(
        _build_claim(
            "Fig. 7",
            text,
            "error rate of the tuned SVM minus the forest's",
            partial(compare_classifiers, variant),
            source="ours",
        )
        for variant, text in {
            "random thresholds": "A forest with random thresholds errs less than the SVM.",
            "tuned forest": "A forest tuned as much as the SVM errs less than it.",
        }.items()
    ),
    *(
        _build_claim(
            "Fig. 8",
            text,
            f"{description} after three rounds: the forest minus moving the marked images alone",
            partial(_compare_feedback_methods, "forest", "marks only", measure, LONG_LISTS),
            source="ours",
            design=LONG_LISTS,
            other=AlternativeDesign(
                PAPER_LISTS,
                partial(_compare_feedback_methods, "forest", "marks only", measure, PAPER_LISTS),
                earlier=measure == "precision",
            ),
        )
        for measure, description, text in [
            (
                "precision",
                "precision in the top 10 to 40",
                "Feedback improves the first results by more than the user's marks alone do.",
            ),
            (
                "ap",
                "average precision of the whole list",
                "Feedback improves the whole list by more than the user's marks alone do.",
            ),
        ]
    ),
    *(
        _build_claim(
            "Fig. 9",
            text,
            "average precision of held-out images, the forest minus no learning",
            partial(_compare_held_out, error_rate, True),
            source="ours",
            design="one group per region",
            other=AlternativeDesign(
                "one group per search", partial(_compare_held_out, error_rate, False), earlier=True
            ),
        )
        for error_rate, text in {
            0.0: "Feedback finds unmarked images of the view or part that the user wants.",
            0.1: "Feedback finds such images even if one mark in ten is wrong.",
        }.items()
    ),
)
