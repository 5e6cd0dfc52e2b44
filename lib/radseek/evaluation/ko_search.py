"""Keyword searches over the test images, and Ko's Table 2 (notebook 07).

Every search uses the reading in which a class has one view. An experiment gives several rows per
keyword, so `keyword` is the group for its intervals.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from radseek.collection.collection import Collection
from radseek.evaluation.ko import extract_wavelet_vectors, predict_annotations
from radseek.evaluation.splits import KO_QUERIES
from radseek.methods.keywords import compute_keyword_scores, get_axis_terms, keyword_steps
from radseek.support.settings import Settings

#: A narrow search needs this many relevant candidates, and as many irrelevant ones.
MIN_CANDIDATES_PER_SIDE = 10


class KeywordSearch(NamedTuple):
    """The candidates for one keyword, shuffled so that ties favour no class.

    Attributes
    ----------
    keyword : str
    images : Collection
        The candidates: the test images that the classifier gave this keyword.
    X : ndarray of shape (candidate_count, 768)
        Their standardised WCS-LBP vectors.
    scores : ndarray of shape (candidate_count,)
        The keyword's confidence (equation 4).
    is_relevant : ndarray of bool, shape (candidate_count,)
    relevant_count : int
        The number of relevant test images, including those that are not candidates.
    """

    keyword: str
    images: Collection
    X: NDArray
    scores: NDArray
    is_relevant: NDArray
    relevant_count: int


def iter_searches(
    collection: Collection,
    settings: Settings,
    keywords: Sequence[str] | None = None,
    max_queries: int | None = KO_QUERIES,
) -> Iterator[KeywordSearch]:
    """Search the test images for each keyword.

    The test images of all folds are searched together, so the lists are as long as a small
    collection allows. Each image was annotated by a classifier that was not trained on it.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    keywords : sequence of str, optional
        The default is every class. A keyword with no relevant test image is skipped.
    max_queries : int or None, default=50
        The maximum number of test images per class in a split. None keeps them all.

    Yields
    ------
    KeywordSearch
    """
    table = predict_annotations(collection, settings, one_view=True, max_queries=max_queries)
    table = table.sample(frac=1, random_state=settings.seed)
    images, X = _load_test_images(collection, settings, table)
    for keyword in sorted(set(table["label"])) if keywords is None else keywords:
        scores, is_relevant = _score_keyword(table, keyword, settings.gamma)
        if is_relevant.any():
            yield _build_search(keyword, images, X, scores, is_relevant)


def iter_narrow_searches(collection: Collection, settings: Settings) -> Iterator[KeywordSearch]:
    """Search for a region, such as the leg, when only one view or part of it is relevant.

    This is the situation of the paper's Figure 9. It needs IRMA codes or recorded views. The
    number of test images per class is not limited.

    Parameters
    ----------
    collection : Collection
    settings : Settings

    Yields
    ------
    KeywordSearch
        Named "region: target", with at least `MIN_CANDIDATES_PER_SIDE` candidates on each side.
    """
    table = predict_annotations(collection, settings, one_view=True, max_queries=None)
    table = table.sample(frac=1, random_state=settings.seed)
    images, X = _load_test_images(collection, settings, table)
    anatomy = pd.DataFrame(
        map(_parse_anatomy, table["label"], table["irma_code"], table["view"], strict=True),
        columns=["region", "part", "view"],
    )
    if not collection.has_codes:  # without a body relation graph, "leg, lateral" becomes "leg"
        region_by_class = dict(zip(table["label"], anatomy["region"], strict=True))
        table = table.replace({"label": region_by_class, "predicted": region_by_class})
    for region, members in anatomy.groupby("region"):
        scores, _ = _score_keyword(table, str(region), settings.gamma)
        for target in sorted({*members["part"], *members["view"]} - {""}):
            has_target = (anatomy[["part", "view"]] == target).any(axis=1)
            is_relevant = ((anatomy["region"] == region) & has_target).to_numpy()
            search = _build_search(f"{region}: {target}", images, X, scores, is_relevant)
            if np.bincount(search.is_relevant, minlength=2).min() >= MIN_CANDIDATES_PER_SIDE:
                yield search


def choose_keywords(
    collection: Collection, settings: Settings, requested: Sequence[str]
) -> list[str]:
    """Return the requested keywords, with the largest classes in place of any that are absent.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    requested : sequence of str

    Returns
    -------
    list of str
        At most `len(requested)` keywords, each with a relevant test image.
    """
    table = predict_annotations(collection, settings, one_view=True)
    available = set().union(*map(keyword_steps, table["label"], table["irma_code"], strict=True))
    classes = table.groupby("label").size().sort_values(ascending=False, kind="stable").index
    keywords = dict.fromkeys(
        [*(keyword for keyword in requested if keyword in available), *classes]
    )
    return list(keywords)[: len(requested)]


def measure_keyword_precision(
    collection: Collection, settings: Settings, method: str = "forest", one_view: bool = True
) -> pd.DataFrame:
    """Measure the precision of a search for each class, as in the paper's Table 2.

    Parameters
    ----------
    collection, settings, method, one_view
        As in `ko.predict_annotations`.

    Returns
    -------
    DataFrame
        One row per `keyword` and cutoff `top` (10, 20, 30). The columns `equal`, `confidence` and
        `perfect` are the precision of the candidates in random, confidence and oracle order.
    """
    table = predict_annotations(collection, settings, method, one_view)
    table = table.sample(frac=1, random_state=settings.seed)
    rows = []
    for keyword in sorted(set(table["label"])):
        scores, is_relevant = _score_keyword(table, keyword, settings.gamma)
        hits = is_relevant[np.argsort(-scores, kind="stable")][: np.isfinite(scores).sum()]
        for top in (10, 20, 30):
            # In expectation over all orders, each filled rank has the whole list's precision.
            expected_hit_count = hits.sum() * min(top / max(len(hits), 1), 1)
            hit_counts = np.array([expected_hit_count, hits[:top].sum(), min(top, hits.sum())])
            rows.append((keyword, top, *hit_counts / top))
    return pd.DataFrame(rows, columns=["keyword", "top", "equal", "confidence", "perfect"])


def _parse_anatomy(label: str, code: str, view: str) -> tuple[str, str, str]:
    """Return an image's region, part and view, from its IRMA code if it has one."""
    if not code:
        return label.removesuffix(f", {view}"), "", view
    region, part, *_ = [*get_axis_terms(code, 2), "", ""]
    return region, part, next(iter(get_axis_terms(code, 1)), "")


def _score_keyword(table: pd.DataFrame, keyword: str, gamma: float) -> tuple[NDArray, NDArray]:
    """Return each image's confidence in `keyword`, and whether its true class has that keyword."""
    predicted = table["predicted"].tolist(), table["predicted_code"].tolist()
    actual = table["label"].tolist(), table["irma_code"].tolist()
    return (
        compute_keyword_scores(keyword, *predicted, table["probability"], gamma),
        np.isfinite(compute_keyword_scores(keyword, *actual, np.ones(len(table)))),
    )


def _load_test_images(
    collection: Collection, settings: Settings, table: pd.DataFrame
) -> tuple[Collection, NDArray]:
    """Return the images that `table` lists, in its order, and their standardised vectors."""
    indices = pd.Index(collection.table["image"]).get_indexer(table["image"])
    images = collection.take(indices).relabel(table["label"])
    return images, StandardScaler().fit_transform(extract_wavelet_vectors(images, settings))


def _build_search(
    keyword: str, images: Collection, X: NDArray, scores: NDArray, is_relevant: NDArray
) -> KeywordSearch:
    """Keep the images with a finite score as the candidates."""
    indices = np.flatnonzero(np.isfinite(scores))
    candidates = images.take(indices), X[indices], scores[indices], is_relevant[indices]
    return KeywordSearch(keyword, *candidates, int(is_relevant.sum()))
