"""scikit-learn's estimator checks, for the papers' classifiers and rankers. None is excepted."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from radseek.methods import classifiers
from radseek.methods.similarity import EuclideanRanker, HistogramRanker, JointRanker

ESTIMATORS = [
    classifiers.Forest(trees=3),
    classifiers.RandomThresholdForest(trees=3),
    classifiers.TunedForest(trees=3),
    classifiers.TunedSVM(),
    classifiers.DefaultSVM(),
    EuclideanRanker(),
    HistogramRanker(),
    JointRanker(),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
# The rankers do not inherit from BaseEstimator, so that a search need not import scikit-learn.
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
def test_estimator_passes_scikit_learn_checks(estimator, monkeypatch):
    # The checks fit about 80 times, so tuning is reduced to two candidates and two folds.
    monkeypatch.setattr(classifiers, "TUNING_FOLD_COUNT", 2)
    monkeypatch.setattr(classifiers, "GAMMA_GRID", (1.0,))
    monkeypatch.setattr(classifiers, "C_GRID", (10.0, 1.0))
    monkeypatch.setattr(classifiers, "MAX_FEATURES_GRID", (27,))
    monkeypatch.setattr(classifiers, "MIN_LEAF_SIZE_GRID", (1,))
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    }
    assert len(results) > 30
    assert failures == {}
