"""The factorial experiment of notebook 18: descriptor × classifier × augmentation.

Every cell is scored on the same splits, and everything is fitted on the split's gallery alone.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from radseek.collection.augmentation import AUGMENTATIONS, FLIPPED
from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_augmented, fit_descriptor
from radseek.evaluation.metrics import average_precision, ranked_hits
from radseek.evaluation.splits import make_ko_splits
from radseek.features.descriptor import Descriptor
from radseek.features.wavelet import WaveletPatterns
from radseek.features.words import VisualWords
from radseek.fusion.model import Fusion
from radseek.fusion.vlad import Vlad
from radseek.methods.classifiers import Forest, TunedSVM
from radseek.study.stock_dinov2 import StockDinov2
from radseek.support import cache
from radseek.support.settings import Settings

DESCRIPTORS = ("WCS-LBP", "bag of words", "VLAD", "DINOv2")
CLASSIFIERS = ("forest", "SVM", "ridge", "linear probe")
#: How many of `AUGMENTATIONS` each level of that factor uses.
AUGMENTATION_COUNTS = {"none": 1, "flips": 2, "all six": len(AUGMENTATIONS)}


class Cell(NamedTuple):
    """One level of each factor. The classifier "fusion" is that method's complete model."""

    descriptor: str
    classifier: str
    augmentation: str


class Trial(NamedTuple):
    """One split, with the settings whose seed made it."""

    gallery: Collection
    queries: Collection
    settings: Settings


def list_trials(collection: Collection, settings: Settings, seed_count: int) -> list[Trial]:
    """Return the first split of Ko's protocol for each of `seed_count` consecutive seeds."""
    trials = []
    for offset in range(seed_count):
        seed = (settings.seed + offset) % 2**31
        split = make_ko_splits(collection, seed)[0]
        trials.append(Trial(split.gallery, split.queries, replace(settings, seed=seed)))
    return trials


def score_cells(trials: Iterable[Trial], cells: Iterable[Cell]) -> pd.DataFrame:
    """Score each cell in each trial.

    The result has a row for each cell, trial and query. Its columns are the fields of `Cell`, the
    trial's `seed`, and the query's `image`, `group`, `error` (a boolean) and `mAP` (its average
    precision).
    """
    cells = list(cells)
    tables = [
        _score_cell(trial, cell).assign(seed=trial.settings.seed, **cell._asdict())
        for trial in trials
        for cell in cells
    ]
    return pd.concat(tables, ignore_index=True)


def predict_with_augmentation(
    classifier: Any,
    X_train: NDArray,
    y_train: NDArray,
    groups: NDArray,
    X_test: NDArray,
    mirror_class_index: NDArray,
) -> NDArray:
    """Train on every augmentation of the training images, and average over those of each query.

    `X_train` and `X_test` have shape (image_count, augmentation_count, feature_count), and
    `y_train` holds class indices. A flipped image of class c has class `mirror_class_index[c]`.
    Returns probabilities of shape (query_count, class_count).
    """
    query_count, augmentation_count, feature_count = X_test.shape
    targets = np.repeat(y_train[:, None], augmentation_count, axis=1)
    targets[:, FLIPPED] = mirror_class_index[targets[:, FLIPPED]]
    # An image's augmentations share its group, so that tuning never tests on a copy.
    classifier.fit(
        X_train.reshape(-1, feature_count), targets.ravel(), groups.repeat(augmentation_count)
    )
    proba = classifier.predict_proba(X_test.reshape(-1, feature_count))
    proba = proba.reshape(query_count, augmentation_count, -1)
    proba[:, FLIPPED] = proba[:, FLIPPED][..., mirror_class_index]
    return proba.mean(axis=1)


class LinearProbe:
    """Logistic regression on standardised features, at scikit-learn's default penalty."""

    def fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        """Fit on `X` and `y`. Nothing is tuned, so `groups` is unused."""
        self.pipeline_ = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(X, y)

    def predict_proba(self, X: NDArray) -> NDArray:
        """Return probabilities of shape (image_count, class_count)."""
        return self.pipeline_.predict_proba(X)


@cache.cached
def _score_cell(trial: Trial, cell: Cell) -> pd.DataFrame:
    """Return each query's error and average precision. Images rank by their class's probability."""
    gallery, queries, settings = trial
    classes, y = np.unique(gallery.labels, return_inverse=True)
    augmentation_count = AUGMENTATION_COUNTS[cell.augmentation]
    if cell.classifier == "fusion":
        proba, _ = _run_fusion(trial, augmentation_count)
    else:
        X_train, X_test = _extract_vectors(trial, cell.descriptor, augmentation_count)
        _, mirror_class_index = _run_fusion(trial, len(AUGMENTATIONS))
        classifier, groups = _build_classifier(cell, settings), gallery.get_column("group")
        proba = predict_with_augmentation(
            classifier, X_train, y, groups, X_test, mirror_class_index
        )
    hits = ranked_hits(proba[:, y], queries.labels, gallery.labels)
    return queries.table[["image", "group"]].assign(
        error=classes[proba.argmax(axis=1)] != queries.labels, mAP=average_precision(hits)
    )


@cache.cached
def _run_fusion(trial: Trial, augmentation_count: int) -> tuple[NDArray, NDArray]:
    """Return the queries' probabilities under `fusion`, and the mirror classes that it found."""
    gallery, _, settings = trial
    X_train, X_test = _extract_vectors(trial, "VLAD", augmentation_count)
    model = Fusion(settings.penalty, settings.landmarks, centred=settings.centred)
    model.fit(X_train, gallery.labels, gallery.get_column("group"), gallery.get_column("irma_code"))
    return model.predict_proba(X_test), model.mirror_class_index_


def _extract_vectors(trial: Trial, name: str, augmentation_count: int) -> list[NDArray]:
    """Return the gallery's and the queries' vectors, with an axis for the augmentations."""
    descriptor = fit_descriptor(_build_descriptor(name, trial.settings), trial.gallery)
    # Each image is extracted once, with as many augmentations as any cell needs, and is cached.
    cached_count = len(AUGMENTATIONS) if name in ("WCS-LBP", "VLAD") else 2
    vectors = [
        extract_augmented(descriptor, images, cached_count)[:, :augmentation_count].astype(
            "float32"
        )
        for images in (trial.gallery, trial.queries)
    ]
    # Word counts get square roots, as in Wu's graph.
    return [np.sqrt(X) for X in vectors] if name == "bag of words" else vectors


def _build_descriptor(name: str, settings: Settings) -> Descriptor:
    if name == "DINOv2":
        return StockDinov2()
    return {
        "WCS-LBP": WaveletPatterns(settings.wavelet, settings.lbp_threshold),
        "bag of words": VisualWords(settings.words, settings.flat, settings.seed),
        "VLAD": Vlad(seed=settings.seed),
    }[name]


def _build_classifier(cell: Cell, settings: Settings) -> Any:
    # As in `Archive`, the ridge centres every descriptor but its own.
    centred = settings.centred or cell.descriptor != "VLAD"
    penalty = settings.penalty * AUGMENTATION_COUNTS[cell.augmentation]
    return {
        "forest": Forest(settings.trees, settings.depth, settings.seed),
        "SVM": TunedSVM(settings.seed),
        "ridge": Fusion(penalty, settings.landmarks, centred=centred),
        "linear probe": LinearProbe(),
    }[cell.classifier]
