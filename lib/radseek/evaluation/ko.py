"""Ko's annotation experiment (Figure 7; notebook 06), and the numbers that the paper reports."""

from collections.abc import Callable
from dataclasses import replace
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_features
from radseek.errors import InputError
from radseek.evaluation.irma_error import compute_axis_error, compute_irma_error
from radseek.evaluation.splits import FOLD_COUNT, KO_QUERIES, make_ko_splits
from radseek.features.wavelet import WaveletPatterns
from radseek.methods.classifiers import (
    DefaultSVM,
    Forest,
    RandomThresholdForest,
    TunedForest,
    TunedSVM,
)
from radseek.methods.keywords import get_class_codes
from radseek.support import cache
from radseek.support.settings import Settings

SEED_COUNT = 3
TIMING_REPEATS = 5
#: With ten folds, a small collection's classes come nearer to the paper's 30 training images.
ERROR_RATE_FOLDS = 10

PAPER_TEST_IMAGES = 1500
PAPER_ANNOTATION = {
    "forest": {"error rate": 0.203, "error count A": 38.8, "error count D": 23.1},
    "svm": {"error rate": 0.255, "error count A": 57.31, "error count D": 36.96},
}
PAPER_SPEED_UP = {"train": 36.8, "test": 66.0}  # quoted from the authors' paper of 2011
PAPER_PRECISION = {  # Table 2, by the number of results
    "equal": {10: 0.77, 20: 0.705, 30: 0.654},
    "confidence": {10: 0.82, 20: 0.767, 30: 0.722},
}
PAPER_FEEDBACK = {  # Figure 8, averaged over its four cutoffs, by round
    "forest": {"precision": {0: 0.862, 3: 0.963}, "recall": {0: 0.826, 3: 0.901}},
    "svm": {"precision": {0: 0.835, 3: 0.932}, "recall": {0: 0.781, 3: 0.857}},
    "reweighting": {"precision": {0: 0.623, 3: 0.688}, "recall": {0: 0.617, 3: 0.683}},
}

_CLASSIFIERS: dict[str, type] = {
    "forest": Forest,
    "extra trees": RandomThresholdForest,
    "tuned forest": TunedForest,
    "svm": TunedSVM,
    "default svm": DefaultSVM,
}
_UNIT_LENGTH = ", unit length"


class Variant(NamedTuple):
    """One variant of the choices that the paper leaves open.

    Attributes
    ----------
    forest, svm : str
        The two methods that are compared, as in `build_classifier`.
    one_view : bool, default=True
        As in `make_ko_splits`.
    overrides : tuple of (str, object)
        Settings that this variant replaces.
    seeds : int, default=5
        Slow variants have fewer seeds, and are not run on phantoms.
    """

    forest: str = "forest"
    svm: str = "svm"
    one_view: bool = True
    overrides: tuple[tuple[str, Any], ...] = ()
    seeds: int = 5


ONE_VIEW, VIEWS_POOLED = "one view a class", "views pooled"
VARIANTS = {
    ONE_VIEW: Variant(),
    VIEWS_POOLED: Variant(one_view=False),
    "unit length": Variant("forest, unit length", "svm, unit length"),
    "random thresholds": Variant("extra trees"),
    "tuned forest": Variant("tuned forest", seeds=3),
    "db2 wavelet": Variant(overrides=(("wavelet", "db2"),), seeds=3),
    "LBP threshold 0.01": Variant(overrides=(("lbp_threshold", 0.01),), seeds=3),
    "default SVM": Variant(svm="default svm"),
    "default SVM, unit length": Variant("forest, unit length", "default svm, unit length"),
}
#: Ways to predict a whole IRMA code; see `predict_codes`.
STRATEGIES = ("flat", "flat over whole codes", "axis-wise")


def build_classifier(method: str, settings: Settings) -> BaseEstimator:
    """Construct an unfitted classifier.

    Parameters
    ----------
    method : {"forest", "extra trees", "tuned forest", "svm", "default svm"}
        With the suffix ", unit length", each standardised vector is scaled to unit length.
    settings : Settings

    Returns
    -------
    estimator
    """
    name = method.removesuffix(_UNIT_LENGTH)
    if name not in _CLASSIFIERS:
        raise InputError(f"method must be one of {', '.join(_CLASSIFIERS)}, got {method!r}.")
    classifier = _CLASSIFIERS[name]().set_params(seed=settings.seed, unit_length=name != method)
    if isinstance(classifier, Forest):
        classifier.set_params(trees=settings.trees, depth=settings.depth)
    return classifier


def _build_descriptor(settings: Settings) -> WaveletPatterns:
    return WaveletPatterns(wavelet=settings.wavelet, lbp_threshold=settings.lbp_threshold)


def extract_wavelet_vectors(collection: Collection, settings: Settings) -> NDArray:
    """Return each image's WCS-LBP vector, before standardisation.

    Parameters
    ----------
    collection : Collection
    settings : Settings

    Returns
    -------
    ndarray of shape (image_count, 768)
    """
    return extract_features(_build_descriptor(settings), collection)


def repeat_over_seeds(
    experiment: Callable[..., pd.DataFrame],
    collection: Collection,
    settings: Settings,
    *args: Any,
    seeds: int = SEED_COUNT,
) -> pd.DataFrame:
    """Run an experiment for several seeds, each with its own splits and forests.

    Parameters
    ----------
    experiment : callable
        `(collection, settings, *args) -> DataFrame`.
    collection : Collection
    settings : Settings
        The seeds count up from `settings.seed`.
    *args
        Passed to `experiment`.
    seeds : int, default=3
        The number of seeds. Phantoms are only a demonstration, so they get one.

    Returns
    -------
    DataFrame
        The concatenated results, with a column `seed`.
    """
    offsets = range(1 if collection.synthetic else seeds)
    tables = [
        experiment(collection, replace(settings, seed=seed), *args).assign(seed=seed)
        for seed in ((settings.seed + offset) % 2**31 for offset in offsets)
    ]
    return pd.concat(tables, ignore_index=True)


def list_variants(collection: Collection) -> list[str]:
    """Return the keys of `VARIANTS` that are run on a collection. Phantoms skip the slow ones.

    Parameters
    ----------
    collection : Collection

    Returns
    -------
    list of str
    """
    min_seeds = VARIANTS[ONE_VIEW].seeds if collection.synthetic else 1
    return [name for name, variant in VARIANTS.items() if variant.seeds >= min_seeds]


def run_variant(
    experiment: Callable[..., pd.DataFrame],
    collection: Collection,
    settings: Settings,
    variant: str,
    svm: bool = False,
) -> pd.DataFrame:
    """Run an experiment over a variant's seeds, with its classifier and settings.

    Parameters
    ----------
    experiment : callable
        `(collection, settings, method, one_view) -> DataFrame`.
    collection : Collection
    settings : Settings
    variant : str
        A key of `VARIANTS`.
    svm : bool, default=False
        Whether to use the variant's SVM in place of its forest.

    Returns
    -------
    DataFrame
        As in `repeat_over_seeds`.
    """
    forest_method, svm_method, one_view, overrides, seeds = VARIANTS[variant]
    settings, method = replace(settings, **dict(overrides)), svm_method if svm else forest_method
    return repeat_over_seeds(experiment, collection, settings, method, one_view, seeds=seeds)


def predict_annotations(
    collection: Collection,
    settings: Settings,
    method: str = "forest",
    one_view: bool | None = None,
    folds: int = FOLD_COUNT,
    max_queries: int | None = KO_QUERIES,
) -> pd.DataFrame:
    """Train a classifier on each of Ko's splits, and annotate that split's test images.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    method : str, default="forest"
        As in `build_classifier`.
    one_view, folds, max_queries
        As in `make_ko_splits`.

    Returns
    -------
    DataFrame
        One row per test image, in the same order for every method. `row` is its index in the
        queries of its `split`. `predicted`, `probability` and `predicted_code` are the output, and
        `wrong` says whether the class is wrong. The other columns are NaN for an image with no
        code: `code_wrong` compares whole codes, `floor` is `code_wrong` for a perfect classifier,
        and `error_A` and `error_D` are those axes' terms of the IRMA error, each at most 0.25.
    """
    descriptor, classifier = _build_descriptor(settings), build_classifier(method, settings)
    return _annotate(
        collection, descriptor, classifier, settings.seed, one_view, folds, max_queries
    )


def compute_paired_errors(collection: Collection, settings: Settings, variant: str) -> pd.DataFrame:
    """Return the class errors of a variant's forest and SVM on the same test images.

    Parameters
    ----------
    collection, settings, variant
        As in `run_variant`.

    Returns
    -------
    DataFrame
        One row per `seed` and test image, with its `group`. `forest` and `svm` are 1 where that
        classifier is wrong, and otherwise 0.
    """
    forest, svm = (
        run_variant(predict_annotations, collection, settings, variant, uses_svm)
        for uses_svm in (False, True)
    )
    errors = {"forest": forest["wrong"].astype(float), "svm": svm["wrong"].astype(float)}
    return forest[["seed", "group"]].assign(**errors)


def compute_code_errors(
    collection: Collection, settings: Settings, variant: str, svm: bool
) -> pd.DataFrame:
    """Return the three measures of Figure 7, weighted so that their means match the paper's scale.

    Each class has equal weight, and the error counts are scaled to the paper's 1,500 images.

    Parameters
    ----------
    collection, settings, variant, svm
        As in `run_variant`.

    Returns
    -------
    DataFrame
        One row per `seed` and test image that has a code, with its `group`, "error rate",
        "error count A", "error count D", and `floor`, the error rate of a perfect classifier.
    """
    table = run_variant(predict_annotations, collection, settings, variant, svm)
    table = table.dropna(subset="floor")
    class_sizes = table.groupby("label")["label"].transform("size")
    weights = len(table) / (class_sizes * table["label"].nunique())
    return table[["seed", "group"]].assign(
        **{
            "error rate": weights * table["code_wrong"],
            "error count A": weights * table["error_A"] * PAPER_TEST_IMAGES,
            "error count D": weights * table["error_D"] * PAPER_TEST_IMAGES,
            "floor": weights * table["floor"],
        }
    )


def find_wrong_codes(
    collection: Collection, settings: Settings, method: str, folds: int = ERROR_RATE_FOLDS
) -> pd.DataFrame:
    """Return whether each test image's whole code is wrong, with one view a class.

    Parameters
    ----------
    collection, settings, method
        As in `predict_annotations`.
    folds : int, default=10

    Returns
    -------
    DataFrame
        One row per `seed` and test image that has a code, with its `group`, `label` and `wrong`.
    """
    if not collection.has_codes:
        return pd.DataFrame(columns=["seed", "group", "label", "wrong"])
    table = repeat_over_seeds(predict_annotations, collection, settings, method, True, folds)
    table = table.dropna(subset="code_wrong")
    return table[["seed", "group", "label"]].assign(wrong=table["code_wrong"] == 1)


def predict_codes(
    collection: Collection, settings: Settings, strategy: str, one_view: bool
) -> pd.DataFrame:
    """Predict each test image's IRMA code with forests, by one of the paper's strategies.

    Parameters
    ----------
    collection : Collection
        Images with no IRMA code are omitted.
    settings : Settings
    strategy : {"flat", "flat over whole codes", "axis-wise"}
        "flat" is the paper's method: one forest predicts the class, which has one code. The second
        makes each whole code a class. "axis-wise" trains one forest for each of the four axes.
    one_view : bool
        As in `make_ko_splits`.

    Returns
    -------
    DataFrame
        One row per test image, in the same order for every strategy, with its `group`,
        `irma_code`, `predicted_code`, `code_wrong` and `irma_error`. `is_unseen` says whether no
        training image has the predicted code.
    """
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, got {strategy!r}.")
    forest, tables = build_classifier("forest", settings), []
    for split in make_ko_splits(collection, settings.seed, one_view):
        train, test = (
            part.take(part.get_column("irma_code") != "") for part in (split.gallery, split.queries)
        )
        if not len(train) or not len(test):
            continue
        X_train, X_test = (extract_wavelet_vectors(part, settings) for part in (train, test))
        codes, groups = train.get_column("irma_code"), pd.factorize(train.get_column("group"))[0]
        if strategy == "flat":
            classes, _ = _fit_and_predict(forest, X_train, train.labels, groups, X_test)
            predicted = pd.Series(classes).map(get_class_codes(train.labels, codes)).tolist()
        else:
            targets = [code.split("-") if strategy == "axis-wise" else [code] for code in codes]
            outputs = [
                _fit_and_predict(forest, X_train, y, groups, X_test)[0] for y in np.array(targets).T
            ]
            predicted = ["-".join(parts) for parts in zip(*outputs, strict=True)]
        table = test.table[["group", "irma_code"]].assign(predicted_code=predicted)
        tables.append(table.assign(is_unseen=~table["predicted_code"].isin(codes)))
    empty_table = pd.DataFrame(columns=["group", "irma_code", "predicted_code", "is_unseen"])
    table = pd.concat(tables or [empty_table], ignore_index=True)
    code_pairs = table["irma_code"], table["predicted_code"]
    return table.assign(
        code_wrong=table["irma_code"] != table["predicted_code"],
        irma_error=list(map(compute_irma_error, *code_pairs, strict=True)),
    )


def measure_classifier_timings(collection: Collection, settings: Settings) -> pd.DataFrame:
    """Time the forest and one LIBSVM fit on the first split. The timings are cached.

    The SVM's parameters are tuned beforehand, and the tuning is not timed.

    Parameters
    ----------
    collection : Collection
    settings : Settings

    Returns
    -------
    DataFrame
        One row per `method` and `repeat`, with the number of training `images` and the CPU seconds
        to `train` and to `test`.
    """
    forest = build_classifier("forest", settings)
    return _measure_timings(collection, _build_descriptor(settings), forest, settings.seed)


@cache.cached
def _annotate(
    collection: Collection,
    descriptor: WaveletPatterns,
    classifier: BaseEstimator,
    seed: int,
    one_view: bool | None,
    folds: int,
    max_queries: int | None,
) -> pd.DataFrame:
    tables = []
    splits = make_ko_splits(collection, seed, one_view, folds, max_queries)
    for split_index, split in enumerate(splits):
        train, test = split.gallery, split.queries
        X_train, X_test = extract_features(descriptor, train), extract_features(descriptor, test)
        groups = pd.factorize(train.get_column("group"))[0]
        predicted, probability = _fit_and_predict(classifier, X_train, train.labels, groups, X_test)
        code_by_class = get_class_codes(train.labels, train.get_column("irma_code"))
        table = test.table[["image", "group", "label", "irma_code", "view"]].assign(
            split=split_index,
            row=np.arange(len(test)),
            predicted=predicted,
            probability=probability,
        )
        table["predicted_code"] = table["predicted"].map(code_by_class)
        table["wrong"] = table["predicted"] != table["label"]
        errors = [
            _compare_codes(row.irma_code, row.predicted_code, code_by_class[row.label])
            for row in table.itertuples()
        ]
        table[["code_wrong", "floor", "error_A", "error_D"]] = np.array(errors, float)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


@cache.cached
def _fit_and_predict(
    classifier: BaseEstimator, X_train: NDArray, y: NDArray, groups: NDArray, X_test: NDArray
) -> tuple[NDArray, NDArray]:
    """Return each test row's class and its probability. Variants with equal data share the fit."""
    fitted = clone(classifier).fit(X_train, y, groups)
    posterior = fitted.predict_proba(X_test)
    return fitted.classes_[posterior.argmax(axis=1)], posterior.max(axis=1)


def _compare_codes(truth: str, predicted: str, true_class_code: str) -> list[float]:
    """Return `code_wrong`, `floor`, `error_A` and `error_D` for one image."""
    if not truth:
        return [np.nan] * 4
    prediction = predicted or "****-***-***-***"
    axis_errors = [compute_axis_error(truth, prediction, axis) / 4 for axis in (2, 1)]
    return [truth != predicted, truth != true_class_code, *axis_errors]


@cache.cached
def _measure_timings(
    collection: Collection, descriptor: WaveletPatterns, forest: BaseEstimator, seed: int
) -> pd.DataFrame:
    """Return the single-threaded CPU seconds to fit and to apply the forest and the SVM."""
    split = make_ko_splits(collection, seed, one_view=True)[0]
    X_train, X_test = (
        extract_features(descriptor, part) for part in (split.gallery, split.queries)
    )
    labels = split.gallery.labels
    tuned = TunedSVM(seed=seed).fit(X_train, labels, split.gallery.get_column("group"))
    svm = make_pipeline(StandardScaler(), SVC(C=tuned.C_, gamma=tuned.gamma_))
    rows = []
    with threadpool_limits(1):
        for repeat in range(1 if collection.synthetic else TIMING_REPEATS):
            for method, model in {"forest": clone(forest), "svm": svm}.items():
                start_time = process_time()
                model.fit(X_train, labels)
                fit_end_time = process_time()
                model.predict(X_test)
                seconds = fit_end_time - start_time, process_time() - fit_end_time
                rows.append((method, repeat, len(X_train), *seconds))
    return pd.DataFrame(rows, columns=["method", "repeat", "images", "train", "test"])
