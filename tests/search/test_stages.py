"""`descriptor=`, `model=` and `divergence=` replace a stage of either paper."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import radseek
from radseek import Archive, InputError
from radseek.collection.sources import open_collection
from radseek.search.classifier_adapters import ClassifierAdapter


class NearestMean:
    """A classifier that is no scikit-learn estimator, and has only `fit` and `predict`."""

    def fit(self, X, y):
        self.means = [X[y == label].mean(axis=0) for label in np.unique(y)]

    def predict(self, X):
        return cdist(X, self.means).argmin(axis=1)


class CosineRanker:
    def fit(self, X, y):
        self.gallery = X

    def similarity(self, X):
        return 1 - cdist(X, self.gallery, "cosine")


def compute_cityblock(queries, gallery):
    return cdist(queries, gallery, "cityblock")


@pytest.fixture(scope="module")
def collection(table_directory, table_options):
    return open_collection(table_directory / "scans", label_column="region", **table_options)


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        SVC(),
        RidgeClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        NearestMean(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_classifier_replaces_the_forest(collection, table_directory, thumbnail, model):
    archive = Archive(collection, "ko", descriptor=thumbnail, model=model)
    annotations = archive.annotate(table_directory / "new")
    assert annotations["label"].tolist() == ["hand", "leg"]
    assert annotations["probability"].between(0.5, 1).all()
    results = archive.search(keyword="leg", top=24)
    assert results["label"].tolist() == ["leg"] * 12
    assert not hasattr(model, "classes_")


def test_classifier_gets_seed_and_tolerates_one_class():
    X = np.random.default_rng(0).normal(size=(20, 3))
    first, repeated, other = (
        ClassifierAdapter(ExtraTreesClassifier(3), seed).fit(X, ["a", "b"] * 10).predict_proba(-X)
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
    one_class = ClassifierAdapter(LogisticRegression()).fit(X, ["a"] * 20)
    assert one_class.predict_proba(X[:2]).tolist() == [[1], [1]]


def test_classifier_replaces_label_propagation(collection, table_directory, thumbnail):
    mislabelled = collection.relabel(["leg", "", *collection.labels[2:]])
    model = ExtraTreesClassifier(10)  # it memorises the labels that it is fitted on
    archive = Archive(mislabelled, "wu", descriptor=thumbnail, model=model, sigma_d=100)
    results = archive.search(table_directory / "scans/00.png", top=12)
    assert sorted(results["image"]) == [f"{index:02}.png" for index in range(12)]


def test_ranker_replaces_the_model(collection, table_directory, thumbnail):
    archive = Archive(collection, "wu", descriptor=thumbnail, model=CosineRanker())
    best = archive.search(table_directory / "scans/05.png").iloc[0]
    assert (best["image"], best["score"]) == ("05.png", pytest.approx(1))


@pytest.mark.parametrize("method", ["wu", "bow"])
def test_divergence_decides_the_order(collection, table_directory, thumbnail, method):
    def compute_descending_values(queries, gallery):
        return np.tile(np.arange(len(gallery), 0.0, -1), (len(queries), 1))

    archive = Archive(
        collection, method, descriptor=thumbnail, divergence=compute_descending_values
    )
    results = archive.search(table_directory / "new/leg.png", top=3)
    assert results["image"].tolist() == ["23.png", "22.png", "21.png"]


def test_compare_takes_stages_for_one_method_or_for_all(collection, thumbnail):
    methods = {
        "cityblock": ("bow", {"divergence": compute_cityblock}),
        "reversed": ("bow", {"divergence": lambda *pair: 2 - compute_cityblock(*pair)}),
        "naive Bayes": ("ko", {"model": GaussianNB()}),
    }
    comparison = radseek.compare(
        collection, methods, measures=["mAP", "error"], descriptor=thumbnail
    )
    values = comparison.set_index("method")["value"]
    assert values["cityblock"] > 0.8 > 0.5 > values["reversed"]
    assert values["naive Bayes"] == 0


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("ko", {"model": LinearRegression()}, "model must be a classifier"),
        ("ko", {"model": SVC}, "model must be a classifier"),
        ("ko", {"model": SVC(), "trees": 5}, "no setting 'trees'"),
        ("ko", {"divergence": compute_cityblock}, "no setting 'divergence'"),
        ("wu", {"divergence": "chi2"}, "divergence must be a function"),
        ("wu", {"descriptor": len}, "FunctionTransformer"),
        (StandardScaler(), {"descriptor": StandardScaler()}, "only one of"),
    ],
)
def test_rejects_invalid_stage(collection, method, options, message):
    with pytest.raises(InputError, match=message):
        Archive(collection, method, **options)
