"""The experiments of Wu, Sun and Wang, with all queries in one graph (notebooks 02 to 04).

Each stage is cached under the settings that it uses, so a new σ_d recomputes only the rankings.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_features, fit_descriptor
from radseek.errors import InputError
from radseek.evaluation.metrics import (
    Floats,
    Hits,
    average_precision,
    compute_precision_curve,
    precision_at,
    ranked_hits,
)
from radseek.evaluation.splits import Split, make_wu_splits
from radseek.features.descriptor import Descriptor
from radseek.features.gabor import Gabor
from radseek.features.words import VisualWords
from radseek.methods.similarity import EuclideanRanker, HistogramRanker, JointRanker
from radseek.methods.transductive import TransductiveGraph
from radseek.support.cache import cached
from radseek.support.settings import Settings

GRAPH_METHODS = ("wu", "no density", "lgc")
METHODS = ("gabor", "bow", *GRAPH_METHODS)
#: Our control, which uses the gallery's labels but no graph.
NEAREST_CLASS = "nearest class"
#: The ranks, and the recalls in percent, at which precision is measured.
CUTOFFS = (1, 2, 3, 5, 10, 15, 20, 30, 40, 50, 75, 100)
RECALLS = tuple(range(10, 101, 10))

SEED_COUNT = 5
#: The sample size for each seed.
MAX_IMAGES, MAX_PHANTOMS = 1500, 600


def list_repeats(
    collection: Collection, settings: Settings, seeds: int = SEED_COUNT
) -> list[tuple[Collection, Settings]]:
    """Return the images and settings for each seed. A seed sets the splits and the vocabularies.

    Parameters
    ----------
    collection : Collection
        Each seed samples `MAX_IMAGES` of its labelled images, unless it names its test images.
    settings : Settings
        The seeds count up from `settings.seed`.
    seeds : int, default=SEED_COUNT
        The number of seeds. Phantoms are only a demonstration, so they get one.

    Returns
    -------
    list of (Collection, Settings)
    """
    sample_size = MAX_PHANTOMS if collection.synthetic else MAX_IMAGES
    has_test_part = "test" in collection.get_column("split") and not collection.synthetic
    labelled_indices, repeats = np.flatnonzero(collection.labels != ""), []
    uses_all = has_test_part or len(labelled_indices) <= sample_size
    for offset in range(1 if collection.synthetic else seeds):
        seed = (settings.seed + offset) % 2**31
        sample = np.sort(np.random.default_rng(seed).permutation(labelled_indices)[:sample_size])
        images = collection if uses_all else collection.take(sample)
        repeats.append((images, replace(settings, seed=seed)))
    return repeats


def get_first_split(collection: Collection, settings: Settings) -> Split:
    """Return the first split of the first seed, from which the notebooks take their examples.

    Parameters
    ----------
    collection : Collection
    settings : Settings

    Returns
    -------
    Split
    """
    images, settings = list_repeats(collection, settings)[0]
    return make_wu_splits(images, settings.seed)[0]


@cached
def _fit_and_extract(
    descriptor: Descriptor, gallery: Collection, queries: Collection
) -> list[NDArray]:
    fitted = fit_descriptor(descriptor, gallery)
    return [extract_features(fitted, gallery), extract_features(fitted, queries)]


def extract_split_vectors(split: Split, settings: Settings, method: str = "wu") -> list[NDArray]:
    """Extract a method's features, with a descriptor that is fitted on the gallery only.

    Parameters
    ----------
    split : Split
    settings : Settings
    method : str, default="wu"
        "gabor" gives Gabor features. Every other method uses visual word counts.

    Returns
    -------
    gallery_vectors : ndarray of shape (gallery_count, feature_count)
    query_vectors : ndarray of shape (query_count, feature_count)
    """
    visual_words = VisualWords(words=settings.words, flat=settings.flat, seed=settings.seed)
    descriptor = Gabor() if method == "gabor" else visual_words
    return _fit_and_extract(descriptor, split.gallery, split.queries)


def build_graph_model(
    settings: Settings, method: str, **bandwidths: float
) -> tuple[JointRanker, float | None]:
    """Build the arguments of `TransductiveGraph.similarity` for a graph method.

    Parameters
    ----------
    settings : Settings
    method : {"wu", "no density", "lgc"}
        Only "wu" weights the edges by density.
    **bandwidths : float
        `width`, `density_width`, `parzen_width` or `lgc_alpha`, to override `settings`.

    Returns
    -------
    model : JointRanker
    lgc_alpha : float or None
        None unless `method` is "lgc".
    """
    model = JointRanker(
        neighbours=settings.neighbours,
        sigma_d=settings.sigma_d,
        normalisation=settings.normalisation,
        histogram_root=settings.histogram_root,
        width=settings.width,
        density_width=settings.density_width,
        parzen_width=settings.parzen_width,
    )
    lgc_alpha = bandwidths.pop("lgc_alpha", settings.lgc_alpha)
    model.set_params(**bandwidths)
    if method != "wu":
        model.set_params(density_width=np.inf)
    return model, lgc_alpha if method == "lgc" else None


@cached
def build_transductive_graph(
    gallery: NDArray, labels: NDArray, queries: NDArray, neighbour_count: int, histogram_root: bool
) -> TransductiveGraph:
    """Find the neighbours and divergences of a gallery and its queries, and cache them.

    Parameters
    ----------
    gallery : ndarray of shape (gallery_count, word_count)
    labels : ndarray of shape (gallery_count,)
    queries : ndarray of shape (query_count, word_count)
    neighbour_count : int
    histogram_root : bool
        Whether distances are between the square roots of the histograms.

    Returns
    -------
    TransductiveGraph
    """
    model = JointRanker(neighbour_count, histogram_root=histogram_root)
    return TransductiveGraph.from_histograms(gallery, labels, queries, model)


def compute_similarity(
    split: Split, settings: Settings, method: str, **bandwidths: float
) -> Floats:
    """Compute a method's similarity between each query and each gallery image.

    Parameters
    ----------
    split : Split
    settings : Settings
    method : str
        One of `METHODS`, or `NEAREST_CLASS`.
    **bandwidths : float
        Passed to `build_graph_model`.

    Returns
    -------
    ndarray of shape (query_count, gallery_count)
        Larger values rank first.
    """
    if method not in (methods := (*METHODS, NEAREST_CLASS)):
        raise InputError(f"method must be one of {', '.join(methods)}, got {method!r}.")
    gallery, queries = extract_split_vectors(split, settings, method)
    labels = split.gallery.labels
    if method not in GRAPH_METHODS:
        ranker = EuclideanRanker() if method == "gabor" else HistogramRanker()
        similarity = ranker.fit(gallery, labels).similarity(queries)
        return rank_by_nearest_class(similarity, labels) if method == NEAREST_CLASS else similarity
    model, lgc_alpha = build_graph_model(settings, method, **bandwidths)
    graph = build_transductive_graph(
        gallery, labels, queries, model.neighbours, model.histogram_root
    )
    return graph.similarity(model, lgc_alpha)


def rank_by_nearest_class(similarity: Floats, labels: NDArray) -> Floats:
    """Order the classes by their most similar image, and each class's images by similarity.

    Parameters
    ----------
    similarity : ndarray of shape (query_count, gallery_count)
    labels : ndarray of shape (gallery_count,)

    Returns
    -------
    ndarray of shape (query_count, gallery_count)
        Minus each gallery image's rank, so that larger values rank first.
    """
    class_similarity = np.empty_like(similarity)
    for label in np.unique(labels):
        in_class = labels == label
        class_similarity[:, in_class] = similarity[:, in_class].max(axis=1, keepdims=True)
    return -np.lexsort((-similarity, -class_similarity)).argsort(axis=1).astype(float)


def compute_query_measures(hits: Hits) -> pd.DataFrame:
    """Compute the ranking metrics of each query.

    Parameters
    ----------
    hits : ndarray of bool, shape (query_count, gallery_count)
        Each row must hold at least one relevant result.

    Returns
    -------
    DataFrame
        One row per query. `relevant` counts the relevant images, and `chance` is their fraction of
        the gallery. `ap` is average precision. `fall` is the precision at rank 1 minus that at
        rank `relevant`, which is 0 for a perfect ranking. `p30` is the precision at rank 30, for
        each of `CUTOFFS`, and `r30` is the precision at 30% recall, for each of `RECALLS`.
    """
    curve, relevant_counts = compute_precision_curve(hits), hits.sum(axis=1)
    hit_precisions, row_starts = curve[hits], relevant_counts.cumsum() - relevant_counts
    return pd.DataFrame(
        {
            "relevant": relevant_counts,
            "chance": hits.mean(axis=1),
            "ap": average_precision(hits),
            "fall": curve[:, 0] - curve[np.arange(len(hits)), relevant_counts - 1],
            **{f"p{cutoff}": precision_at(hits, cutoff) for cutoff in CUTOFFS},
            **{
                f"r{recall}": hit_precisions[row_starts + (relevant_counts * recall - 1) // 100]
                for recall in RECALLS
            },
        }
    )


def score_split(split: Split, similarity: Floats) -> pd.DataFrame:
    """Score the rankings of a split's labelled queries.

    Parameters
    ----------
    split : Split
    similarity : ndarray of shape (query_count, gallery_count)

    Returns
    -------
    DataFrame
        Each query's `image`, `label` and `group`, and the columns of `compute_query_measures`.
    """
    is_scored = split.queries.labels != ""
    queries = split.queries.take(is_scored)
    hits = ranked_hits(similarity[is_scored], queries.labels, split.gallery.labels)
    return queries.table[["image", "label", "group"]].join(compute_query_measures(hits))


@cached
def query_scores(
    collection: Collection, settings: Settings, method: str, **bandwidths: float
) -> pd.DataFrame:
    """Score a method on all of Wu's splits at `settings.seed`.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    method : str
        One of `METHODS`, or `NEAREST_CLASS`.
    **bandwidths : float
        `width`, `density_width`, `parzen_width` or `lgc_alpha`, to override `settings`.

    Returns
    -------
    DataFrame
        The rows of `score_split`. The queries are in the same order for every method.
    """
    tables = [
        score_split(split, compute_similarity(split, settings, method, **bandwidths))
        for split in make_wu_splits(collection, settings.seed)
    ]
    return pd.concat(tables, ignore_index=True)


def repeat_over_seeds(
    experiment: Callable[..., pd.DataFrame],
    collection: Collection,
    settings: Settings,
    method: str,
    seeds: int = SEED_COUNT,
    **bandwidths: float,
) -> pd.DataFrame:
    """Run an experiment for each seed of `list_repeats`.

    Parameters
    ----------
    experiment : callable
        `query_scores` or `wu_tuning.compute_tuned_scores`.
    collection, settings, method, **bandwidths
        Passed to `experiment`.
    seeds : int, default=SEED_COUNT

    Returns
    -------
    DataFrame
        The concatenated results, with a column `seed`.
    """
    tables = [
        experiment(images, seed_settings, method, **bandwidths).assign(seed=seed_settings.seed)
        for images, seed_settings in list_repeats(collection, settings, seeds)
    ]
    return pd.concat(tables, ignore_index=True)
