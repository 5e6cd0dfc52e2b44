"""Hyperparameter search for each method in Wu's experiments (notebook 04).

The candidate with the highest mAP in threefold cross-validation inside the gallery is evaluated
once on the queries.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.evaluation import wu
from radseek.evaluation.metrics import Floats, average_precision, ranked_hits
from radseek.evaluation.splits import Split, make_wu_splits
from radseek.methods.folds import assign_folds
from radseek.methods.graph import WIDTH
from radseek.methods.similarity import EuclideanRanker, HistogramRanker
from radseek.support.cache import cached
from radseek.support.settings import Settings
from radseek.support.vectors import normalize_l2

WIDTHS = (0.035, 0.05, 0.07, 0.1, 0.14, 0.2, 1 / 3, 0.5, 1.0)
DENSITY_WIDTHS = (0.1, 0.3, 1.0, 3.0)
LGC_ALPHAS = (0.02, 0.2, 0.8)
_FOLD_COUNT = 3

#: The three versions of a method; see `score_version`.
AS_DESCRIBED, UNTUNED, TUNED = VERSIONS = "as described", "our equation 13", "tuned"


def _compare_standardised(gallery: NDArray, queries: NDArray) -> Floats:
    return EuclideanRanker().fit(gallery).similarity(queries)


def _compare_whitened(gallery: NDArray, queries: NDArray, power: float) -> Floats:
    """Return negative distances after dividing each principal component by `std ** power`."""
    _, singular_values, components = np.linalg.svd(
        gallery - gallery.mean(axis=0), full_matrices=False
    )
    projection = components.T / (singular_values + 0.01 * singular_values[0] + 1e-12) ** power
    return -cdist(queries @ projection, gallery @ projection)


def _compare_tf_idf(gallery: NDArray, queries: NDArray) -> Floats:
    idf = np.log((1 + len(gallery)) / (1 + np.count_nonzero(gallery, axis=0))) + 1
    return np.inner(normalize_l2(queries * idf), normalize_l2(gallery * idf))


def _compose(transform: Callable, compare: Callable, **options: float) -> Callable:
    """Return `compare` with `transform` applied first to the gallery and the queries."""
    return lambda *arrays: compare(*(transform(X.astype(float)) for X in arrays), **options)


def _compute_log(magnitudes: Floats) -> Floats:
    return np.log(magnitudes + 1e-4)


#: The similarity functions that the two baselines choose from. The paper's comes first.
DISTANCES: dict[str, dict[str, Callable[[NDArray, NDArray], Floats]]] = {
    "bow": {
        "divergence": lambda gallery, queries: HistogramRanker().fit(gallery).similarity(queries),
        "tf-idf of roots": _compose(np.sqrt, _compare_tf_idf),
        "standardised roots": _compose(np.sqrt, _compare_standardised),
        "half-whitened roots": _compose(np.sqrt, _compare_whitened, power=0.5),
    },
    "gabor": {
        "standardised": _compare_standardised,
        "unscaled": partial(_compare_whitened, power=0),
        "standardised logarithms": _compose(_compute_log, _compare_standardised),
        "half-whitened logarithms": _compose(_compute_log, _compare_whitened, power=0.5),
        "whitened logarithms": _compose(_compute_log, _compare_whitened, power=1),
    },
}
#: The parameter grid of each method.
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    **{method: [{"distance": name} for name in names] for method, names in DISTANCES.items()},
    # With a Parzen window as narrow as the smallest width, every density would underflow to 0.
    "wu": [
        {"width": width, "density_width": density_width, "parzen_width": max(width, WIDTH)}
        for width in WIDTHS
        for density_width in DENSITY_WIDTHS
    ],
    "no density": [{"width": width} for width in WIDTHS],
    "lgc": [{"width": width, "lgc_alpha": alpha} for width in WIDTHS for alpha in LGC_ALPHAS],
}


def _build_similarity_function(
    gallery: NDArray, labels: NDArray, queries: NDArray, settings: Settings, method: str
) -> Callable[..., Floats]:
    """Return a function from one of the method's `CANDIDATES` to its similarity matrix."""
    if method in DISTANCES:
        return lambda distance: DISTANCES[method][distance](gallery, queries)
    graph = wu.build_transductive_graph(
        gallery, labels, queries, settings.neighbours, settings.histogram_root
    )
    return lambda **candidate: graph.similarity(
        *wu.build_graph_model(settings, method, **candidate)
    )


def tune_method(split: Split, settings: Settings, method: str) -> dict[str, Any]:
    """Select a method's parameters by cross-validation inside the gallery.

    Parameters
    ----------
    split : Split
        Its queries have no influence on the result.
    settings : Settings
    method : str
        A key of `CANDIDATES`.

    Returns
    -------
    dict
        The candidate with the highest mAP, or the first of several that tie.
    """
    X, _ = wu.extract_split_vectors(split, settings, method)
    labels = split.gallery.labels
    class_indices = np.unique(labels, return_inverse=True)[1]
    folds = assign_folds(class_indices, split.gallery.get_column("group"), _FOLD_COUNT)
    ap_sums = np.zeros(len(CANDIDATES[method]))
    for is_test in (folds == fold for fold in np.unique(folds)):
        if is_test.all():
            continue
        compute_similarity = _build_similarity_function(
            X[~is_test], labels[~is_test], X[is_test], settings, method
        )
        for index, candidate in enumerate(CANDIDATES[method]):
            similarity = compute_similarity(**candidate)
            hits = ranked_hits(similarity, class_indices[is_test], class_indices[~is_test])
            ap_sums[index] += average_precision(hits).sum()
    return CANDIDATES[method][int(ap_sums.round(6).argmax())]


@cached
def compute_tuned_scores(collection: Collection, settings: Settings, method: str) -> pd.DataFrame:
    """Score a method on all of Wu's splits, tuning it separately on each gallery.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    method : str
        A key of `CANDIDATES`.

    Returns
    -------
    DataFrame
        The columns of `wu.query_scores`, and one for each selected parameter.
    """
    tables = []
    for split in make_wu_splits(collection, settings.seed):
        gallery, queries = wu.extract_split_vectors(split, settings, method)
        best_parameters = tune_method(split, settings, method)
        compute_similarity = _build_similarity_function(
            gallery, split.gallery.labels, queries, settings, method
        )
        scores = wu.score_split(split, compute_similarity(**best_parameters))
        tables.append(scores.assign(**best_parameters))
    return pd.concat(tables, ignore_index=True)


def score_version(
    collection: Collection, settings: Settings, method: str, version: str
) -> pd.DataFrame:
    """Score one version of a method over all seeds.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    method : str
        One of `wu.METHODS`, or `wu.NEAREST_CLASS`, which has no parameter to tune.
    version : {"as described", "our equation 13", "tuned"}
        "as described" uses equation 13 as printed, and the others use `settings.normalisation`.
        "tuned" selects the parameters in `CANDIDATES` on each gallery.

    Returns
    -------
    DataFrame
        The columns of `wu.query_scores`, and `seed`. The rows are in the same order for every
        method and version.
    """
    if version not in VERSIONS:
        raise InputError(f"version must be one of {', '.join(VERSIONS)}, got {version!r}.")
    if version == AS_DESCRIBED:
        settings = replace(settings, normalisation="printed")
    is_tuned = version == TUNED and method in CANDIDATES
    experiment = compute_tuned_scores if is_tuned else wu.query_scores
    return wu.repeat_over_seeds(experiment, collection, settings, method)


def format_version(version: str, settings: Settings) -> str:
    """Return a version's label, which says "as described" only at the paper's values.

    Parameters
    ----------
    version : str
        One of `VERSIONS`. Any other text is returned unchanged.
    settings : Settings

    Returns
    -------
    str
    """
    has_paper_values = (settings.words, settings.sigma_d) == (Settings.words, Settings.sigma_d)
    return "printed equation 13" if version == AS_DESCRIBED and not has_paper_values else version
