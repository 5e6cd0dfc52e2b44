"""Hypotheses about why the papers found what they did, as claims to be tested (notebook 19).

Neither paper states its baselines' settings, so a hypothesis that holds shows a sufficient cause,
and not what the authors did. All were suggested by single trials on the IRMA sample.
"""

from dataclasses import replace
from functools import partial

from radseek.collection.collection import Collection
from radseek.evaluation.claims import AlternativeDesign, Claim, Evidence
from radseek.evaluation.ko_claims import compare_classifiers
from radseek.evaluation.wu import NEAREST_CLASS
from radseek.evaluation.wu_claims import compare_methods, compare_scores
from radseek.evaluation.wu_tuning import AS_DESCRIBED, TUNED, UNTUNED, score_version
from radseek.support.settings import Settings

#: The value that Zhou et al. use for LGC.
ZHOU_ALPHA = 0.99


def _compare_with_zhou(version: str, collection: Collection, settings: Settings) -> Evidence:
    lgc = score_version(collection, replace(settings, lgc_alpha=ZHOU_ALPHA), "lgc", version)
    return compare_scores(score_version(collection, settings, "wu", version), lgc, "ap")


_build_claim = partial(Claim, source="ours")

CAUSES: tuple[Claim, ...] = (
    *(
        _build_claim(
            "Ko",
            "Fig. 7",
            text,
            "error rate of the SVM minus the forest's",
            partial(compare_classifiers, variant),
        )
        for variant, text in {
            "default SVM": "The forest errs less than an SVM with LIBSVM's defaults.",
            "default SVM, unit length": "On unit-length vectors, it errs less than that SVM.",
            "unit length": "On unit-length vectors, it errs less than a tuned SVM.",
        }.items()
    ),
    _build_claim(
        "Wu",
        "Fig. 6",
        f"The paper's propagation beats LGC at α = {ZHOU_ALPHA}.",
        "mAP, minus that of LGC",
        partial(_compare_with_zhou, AS_DESCRIBED),
        design=AS_DESCRIBED,
        other=AlternativeDesign(UNTUNED, partial(_compare_with_zhou, UNTUNED)),
    ),
    *(
        _build_claim(
            "Wu",
            "Fig. 5",
            text,
            f"mAP of {method} minus that of {baseline}",
            partial(compare_methods, method, baseline, "ap", AS_DESCRIBED),
            design=AS_DESCRIBED,
            other=AlternativeDesign(TUNED, partial(compare_methods, method, baseline, "ap", TUNED)),
        )
        for method, baseline, text in [
            (
                NEAREST_CLASS,
                "bow",
                "Ranking classes by their nearest image beats the bag of words.",
            ),
            ("wu", NEAREST_CLASS, "The graph beats ranking classes by their nearest image."),
        ]
    ),
)
