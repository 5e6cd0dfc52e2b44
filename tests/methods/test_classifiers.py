import pickle

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC

from radseek.methods import classifiers
from radseek.methods.classifiers import (
    DefaultSVM,
    Forest,
    RandomThresholdForest,
    TunedForest,
    TunedSVM,
    compute_min_margins,
)

X, Y = load_digits(return_X_y=True)
TRAIN, TEST = slice(0, 200), slice(200, 500)
MODELS = Forest(trees=20), RandomThresholdForest(trees=20), TunedSVM()
parametrize_models = pytest.mark.parametrize("model", MODELS, ids=str)


def test_equation_1_split_maximises_information_gain():
    values = np.arange(40.0)[:, None]
    labels = (values[:, 0] + np.random.default_rng(1).normal(0, 8, 40)) // 15
    model = Forest(trees=1, depth=1).fit(values, labels)
    bootstrap_rows = np.sort(model.forest_.estimators_samples_[0])

    def compute_split_entropy(threshold):
        sides = (
            labels[bootstrap_rows[bootstrap_rows < threshold]],
            labels[bootstrap_rows[bootstrap_rows >= threshold]],
        )
        return sum(len(side) * entropy(np.unique(side, return_counts=True)[1]) for side in sides)

    best = min(np.unique(bootstrap_rows)[1:], key=compute_split_entropy)
    left = labels[bootstrap_rows[bootstrap_rows < best]]
    expected = [np.mean(left == label) for label in model.classes_]
    np.testing.assert_allclose(model.predict_proba([[0.0]])[0], expected)


def test_equation_2_predicts_argmax_of_mean_posterior():
    model = Forest(trees=7, depth=3).fit(X[TRAIN], Y[TRAIN])
    vectors = model.scaler_.transform(X[TEST])
    mean = sum(tree.predict_proba(vectors) for tree in model.forest_.estimators_) / 7
    np.testing.assert_allclose(model.predict_proba(X[TEST]), mean)
    np.testing.assert_array_equal(model.predict(X[TEST]), mean.argmax(axis=1))


@parametrize_models
def test_result_is_independent_of_worker_count(model, monkeypatch):
    results = []
    for count in "12":
        monkeypatch.setenv("RADSEEK_WORKERS", count)
        fitted = pickle.loads(pickle.dumps(clone(model).fit(X[TRAIN], Y[TRAIN])))
        results.append(fitted.predict_proba(X[TEST]))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0].sum(axis=1), 1)
    assert np.mean(results[0].argmax(axis=1) == Y[TEST]) > 0.7


@parametrize_models
@pytest.mark.parametrize(
    "labels", ["a", "aaa", "ab", "abc", "aaaab", "aaaabbbbc", "aaaabcdefghijklmnopqrstuvwxyz"]
)
@pytest.mark.filterwarnings("error")
def test_fits_classes_with_few_images(model, labels):
    labels = np.array(list(labels))
    vectors = (labels[:, None] == np.unique(labels)).astype(float)
    fitted = clone(model).fit(vectors, labels)
    assert fitted.predict(vectors[:1]).tolist() == ["a"]
    assert fitted.predict_proba(vectors).shape == (len(labels), len(set(labels)))
    assert np.isfinite(fitted.predict_proba(vectors)).all()


@pytest.mark.parametrize("classes", [2, 10])
def test_positive_min_margin_matches_libsvm_prediction(classes):
    svm = SVC(decision_function_shape="ovo").fit(X[TRAIN], Y[TRAIN] % classes)
    margins = compute_min_margins(svm, X[TEST])
    is_decisive = margins.max(axis=1) > 0
    assert is_decisive.mean() > 0.9
    np.testing.assert_array_equal(
        margins.argmax(axis=1)[is_decisive], svm.predict(X[TEST])[is_decisive]
    )


def test_svm_without_precomputed_kernel_gives_same_probabilities(monkeypatch):
    expected = TunedSVM().fit(X[TRAIN], Y[TRAIN]).predict_proba(X[TEST])
    monkeypatch.setattr(classifiers, "MAX_PRECOMPUTED_KERNEL_SIZE", 10)
    model = TunedSVM().fit(X[TRAIN], Y[TRAIN])
    assert model.svm_.kernel == "rbf"
    np.testing.assert_allclose(model.predict_proba(X[TEST]), expected, atol=0.01)


def test_grouped_duplicates_do_not_inflate_svm_confidence():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(60, 20)).repeat(2, axis=0), rng.integers(0, 3, 60).repeat(2)
    assert TunedSVM().fit(vectors, labels, groups=np.arange(60).repeat(2)).inverse_temperature_ < 1
    assert TunedSVM().fit(vectors, labels).inverse_temperature_ > 1


def test_random_thresholds_vary_and_optimal_threshold_is_midpoint():
    values, labels = np.repeat([[-1.0], [1.0]], 20, axis=0), np.repeat([0, 1], 20)

    def get_root_thresholds(model):
        return [tree.tree_.threshold[0] for tree in model.fit(values, labels).forest_.estimators_]

    assert set(get_root_thresholds(Forest(trees=20))) == {0}
    assert np.ptp(get_root_thresholds(RandomThresholdForest(trees=20))) > 1


def test_tuning_selects_many_features_when_one_is_informative():
    vectors = np.random.default_rng(0).normal(size=(300, 200))
    labels = vectors[:, 0] > 0
    models = Forest(trees=3, depth=2), TunedForest(trees=3, depth=2)
    untuned_accuracy, tuned_accuracy = (
        m.fit(vectors[:100], labels[:100]).score(vectors, labels) for m in models
    )
    assert models[1].forest_.max_features == 81
    assert tuned_accuracy > untuned_accuracy + 0.1


@pytest.mark.parametrize("groups", [[0, 0], [0, 1]])
def test_tuned_forest_fits_two_images(groups):
    model = TunedForest(trees=2).fit([[0], [1]], ["a", "b"], groups)
    assert model.predict([[0], [1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("class_count", [2, 10])
@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("unit_length", [True, False])
def test_default_svm_matches_libsvm_on_scaled_vectors(class_count, standardise, unit_length):
    labels = Y[TRAIN] % class_count
    steps = [StandardScaler()] * standardise + [Normalizer()] * unit_length
    expected = make_pipeline(*steps, SVC(gamma="auto")).fit(X[TRAIN], labels).predict(X[TEST])
    model = DefaultSVM(standardise=standardise, unit_length=unit_length).fit(X[TRAIN], labels)
    np.testing.assert_array_equal(model.predict(X[TEST]), expected)


def test_tuned_svm_rescales_gamma_grid_for_unit_length():
    model = TunedSVM(unit_length=True).fit(X[TRAIN], Y[TRAIN])
    assert model.gamma_ in classifiers.GAMMA_GRID
    assert model.score(X[TEST], Y[TEST]) > 0.7
