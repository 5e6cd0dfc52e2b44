import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from radseek.evaluation.metrics import compute_calibration_error
from radseek.fusion.abstention import truncate_uncertain_code
from radseek.fusion.calibration import INVERSE_TEMPERATURE_GRID, fit_inverse_temperature
from radseek.fusion.embedding import compute_residual_components
from radseek.fusion.mirror_classes import compute_flip_scores
from radseek.fusion.model import Fusion, TrainingMetadata, compute_small_class_gain
from radseek.fusion.nystrom import NystromProjection
from radseek.support.vectors import normalize_l2, softmax


def make_clusters(seed, class_size, std=1.0, classes=("left", "right", "skull")):
    """Return vectors and their flips, where a flip reverses a vector. "skull" is symmetric."""
    left, half = np.random.default_rng(0).normal(size=(2, 40))
    centres = {"left": left, "right": left[::-1], "skull": (half + half[::-1]) / 1.4}
    y = np.repeat(classes, class_size)
    noise = np.random.default_rng(seed).normal(0, std, (len(y), 40))
    X = 1 + np.array([centres[label] for label in y]) + noise
    return np.stack([X, X[:, ::-1]], axis=1).astype(np.float32), y


def fit_with_codes(projection, X, y, codes, previous=None):
    rows = np.arange(len(X))
    metadata = TrainingMetadata(y, codes, rows, rows)
    return Fusion().fit_coordinates(projection, projection.transform(X), metadata, previous)


@pytest.mark.filterwarnings("ignore:Estimator Fusion does not inherit")  # to import sklearn lazily
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # from a y of NaN
@pytest.mark.parametrize("centred", [False, True])
def test_passes_scikit_learn_estimator_checks(centred):
    results = check_estimator(Fusion(centred=centred), on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 50
    assert failures == {}


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function", "similarity"])
def test_rejects_nan(method):
    X, y = make_clusters(1, 5)
    model = Fusion().fit(X, y)
    X[0, 1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        getattr(model, method)(X)
    with pytest.raises(ValueError, match="NaN"):
        Fusion().fit(X, y)


def test_supports_roc_auc_scoring():
    X, y = make_clusters(1, 20, classes=("left", "skull"))
    assert cross_val_score(Fusion(), X[:, 0], y, scoring="roc_auc", error_score="raise").min() > 0.9


def test_equals_kernel_ridge_when_every_image_is_a_landmark():
    X, y = (array[::3] for array in make_clusters(1, 30))
    queries = make_clusters(2, 5)[0][:, 0]
    exact = KernelRidge(alpha=Fusion().penalty)
    exact.fit(normalize_l2(X[:, 0]), (y[:, None] == np.unique(y)).astype(float))
    scores = Fusion().fit(X[:, 0], y).compute_subclass_scores(queries)
    gains = compute_small_class_gain(np.full(3, 10))
    assert np.allclose(scores / gains, exact.predict(normalize_l2(queries)), atol=0.03)


def test_small_class_has_fewer_errors_than_with_plain_ridge():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 0, 1], [60, 4, 200, 200])
    X = normalize_l2(rng.normal(size=(2, 500))[y] + rng.normal(0, 4, (len(y), 500)))
    plain = KernelRidge(alpha=Fusion().penalty).fit(X[:64], np.eye(2)[y[:64]]).predict(X[64:])
    predicted = Fusion().fit(X[:64], y[:64]).predict(X[64:])
    assert (predicted != y[64:]).sum() < 0.9 * (plain.argmax(axis=1) != y[64:]).sum()


def test_accepts_integer_labels():
    X, y = make_clusters(1, 10)
    integers = np.unique(y, return_inverse=True)[1] * 5
    model = Fusion().fit(X, integers)
    assert model.classes_.tolist() == [0, 5, 10]
    assert model.score(make_clusters(2, 10)[0], integers) > 0.9


@pytest.mark.parametrize(
    ("classes", "expected"), [(("left", "right", "skull"), [1, 0, 2]), (("left", "skull"), [0, 1])]
)
def test_matches_mirror_classes(classes, expected):
    model = Fusion().fit(*make_clusters(1, 20, classes=classes))
    assert model.mirror_subclass_index_.tolist() == expected


def test_flip_scores_equal_refit_without_the_image():
    Z, y = np.random.default_rng(0).normal(size=(12, 2, 20)), np.arange(12) % 3
    refitted = KernelRidge(alpha=0.5).fit(Z[1:, 0], np.eye(3)[y[1:]])
    assert np.allclose(compute_flip_scores(Z, y, 3, 0.5)[0], refitted.predict(Z[0]))


@given(st.integers(0, 99))
def test_inverse_temperature_minimises_brier_score(seed):
    y = np.arange(40) % 4
    scores = np.eye(4)[y] + np.random.default_rng(seed).normal(0, 0.4, (40, 4))
    targets = np.eye(4)[y] * 41 / 42 + 1 / 42 / 4
    losses = [((softmax(beta * scores) - targets) ** 2).sum() for beta in INVERSE_TEMPERATURE_GRID]
    assert fit_inverse_temperature(scores, y) == INVERSE_TEMPERATURE_GRID[np.argmin(losses)]


@given(st.integers(0, 1000), st.integers(2, 12))
def test_codes_do_not_change_class_probabilities(seed, code_count):
    (X, y), queries = make_clusters(seed, 12), make_clusters(seed + 1, 10, std=3)[0]
    codes = np.random.default_rng(seed).integers(code_count, size=len(y)).astype(str)
    plain, coded = Fusion().fit(X, y), Fusion().fit(X, y, codes=codes)
    assert len(coded.subclasses_) > len(plain.subclasses_)
    assert np.allclose(coded.predict_proba(queries), plain.predict_proba(queries), atol=1e-3)
    scores = coded.compute_subclass_scores(queries)
    proba = coded.compute_subclass_proba(scores, coded.compute_in_distribution_score(queries))
    assert np.allclose(coded.sum_by_class(proba), coded.predict_proba(queries))


def test_centring_keeps_class_priors():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 600, p=[0.7, 0.1, 0.1, 0.1])
    X = 50 + rng.normal(size=(4, 30))[y] + rng.normal(0, 3, (600, 30))
    model = Fusion(centred=True).fit(X[:200], y[:200])
    with_intercept = RidgeClassifier().fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > with_intercept.score(X[200:], y[200:]) - 0.02


def test_probabilities_are_calibrated_on_new_images():
    model = Fusion(landmarks=100).fit(*make_clusters(1, 150, 3.5))
    queries, expected = make_clusters(2, 700, 3.5)
    proba = model.predict_proba(queries)
    is_correct = model.classes_[proba.argmax(axis=1)] == expected
    assert 0.6 < is_correct.mean() < 0.9
    assert compute_calibration_error(proba.max(axis=1), is_correct) < 0.05


def test_held_out_probabilities_do_not_leak_through_duplicates():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 300)).repeat(2, axis=0), rng.choice(["a", "b"], 100).repeat(2)

    def compute_accuracy(groups):
        model = Fusion().fit(X, y, groups)
        return np.mean(model.classes_[model.held_out_proba_.argmax(axis=1)] == y)

    assert compute_accuracy(np.arange(200) // 2) < 0.65 < 0.95 < compute_accuracy(None)


@given(st.integers(0, 99), st.lists(st.sampled_from(["", "a", "b"]), min_size=1, max_size=7))
def test_tiny_gallery_gives_finite_similarities_independent_of_batch(seed, labels):
    X = np.random.default_rng(seed).integers(-9, 9, (len(labels), 2, 30)).astype(np.int8)
    model = Fusion().fit(X, labels)
    similarities = model.similarity(X)
    assert np.isfinite(similarities).all()
    assert np.array_equal(model.similarity(X[:1])[0], similarities[0])


@pytest.mark.parametrize(
    ("best_index", "proba", "expected"),
    [
        (0, [0.4, 0.35, 0.25], "1121-120-94*-700"),
        (2, [0.3, 0.3, 0.4], "1121-***-***-700"),
        (0, [0.9, 0.1, 0], "1121-120-942-700"),
    ],
)
def test_truncates_code_where_probability_falls_to_one_half(best_index, proba, expected):
    codes = ["1121-120-942-700", "1121-120-943-700", "1121-230-411-700"]
    assert truncate_uncertain_code(codes[best_index], codes, np.array(proba)) == expected


@given(st.integers(0, 99), st.integers(0, 2), st.booleans(), st.booleans())
def test_update_equals_new_fit(seed, removed_count, has_new_code, has_new_groups):
    rng, (X, y) = np.random.default_rng(seed), make_clusters(seed, 50, std=2)
    projection, codes = NystromProjection.fit(X, 100), np.full(150, "", object)
    Z, y[::7], groups = projection.transform(X), "", np.arange(150)

    def fit(rows, previous=None):
        metadata = TrainingMetadata(y[rows], codes[rows], groups[rows], rows)
        return Fusion().fit_coordinates(projection, Z[rows], metadata, previous)

    order = rng.permutation(150)
    previous = fit(order[2:])
    y[-1], codes[-2] = "left", "new" if has_new_code else ""
    groups //= 1 + has_new_groups
    rows = np.sort(order[: 150 - removed_count])
    updated, refitted = fit(rows, previous), fit(rows)
    for name in ("scores_", "held_out_proba_", "ood_threshold_", "temperature_threshold_"):
        assert np.allclose(getattr(updated, name), getattr(refitted, name), atol=1e-4), name
    assert np.allclose(updated.predict_proba(X[::9]), refitted.predict_proba(X[::9]), atol=1e-4)
    assert np.allclose(updated.similarity(X[::9]), refitted.similarity(X[::9]), atol=1e-4)


def test_residual_similarity_is_product_of_residual_components():
    X, y = make_clusters(1, 10)
    embedding = Fusion().fit(X, y).gallery_embedding_
    queries = embedding.transform(make_clusters(2, 3)[0][:, 0])
    gallery = compute_residual_components(embedding.transform(X[:, 0]))
    expected = compute_residual_components(queries) @ gallery.T
    assert np.allclose(embedding.compute_residual_similarity(queries), expected, atol=1e-5)


def test_matches_mirror_subclass_that_is_added_incrementally():
    X, codes = make_clusters(1, 200, classes=("left", "skull", "right"))
    y = np.where(codes == "skull", "skull", "knee")
    projection, model = NystromProjection.fit(X, 100), None
    for count in range(400, 409):
        model = fit_with_codes(projection, X[:count], y[:count], codes[:count], model)
        # At first the knees show one side only.
        assert count > 400 or model.laterality_directions_.on_features.any()
    assert model.subclasses_ == [("knee", "left"), ("knee", "right"), ("skull", "skull")]
    assert model.mirror_subclass_index_.tolist() == [1, 0, 2]
    assert not model.laterality_directions_.on_features.any()


def test_matches_new_code_within_the_mirror_class():
    X, y = make_clusters(1, 200, classes=("left", "skull", "right"))
    projection, codes = NystromProjection.fit(X, 100), np.full(600, "a")
    previous = fit_with_codes(projection, X, y, codes)
    codes[:3] = "b"
    model = fit_with_codes(projection, X, y, codes, previous)
    assert model.subclasses_ == [("left", "a"), ("left", "b"), ("right", "a"), ("skull", "a")]
    assert model.mirror_subclass_index_[[0, 1, 3]].tolist() == [2, 2, 3]


def test_pickled_model_predicts_the_same_without_its_projection():
    model = Fusion().fit(*make_clusters(1, 20, classes=("left", "skull")))
    queries, pickled = make_clusters(2, 5)[0], pickle.dumps(model)
    assert b"NystromProjection" not in pickled
    loaded = pickle.loads(pickled)
    assert np.array_equal(loaded.predict_proba(queries), model.predict_proba(queries))
    is_mismatch = loaded.detect_laterality_mismatch(queries, np.zeros(15, int))
    assert is_mismatch[:10].tolist() == [False] * 5 + [True] * 5
