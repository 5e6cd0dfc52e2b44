"""Ko's feedback experiments (Figures 5 and 8), and our stricter ones (notebook 08).

Each result has one row per `keyword`, `round` and cutoff `top`. Its measures are `precision` and
`recall` at that cutoff, and `ap`, the average precision of the whole candidate list. A column
`perfect_<measure>` is the measure for an oracle's order of the same candidates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.evaluation.ko_search import (
    KeywordSearch,
    choose_keywords,
    iter_narrow_searches,
    iter_searches,
)
from radseek.evaluation.metrics import average_precision
from radseek.evaluation.simulated_user import ROUND_COUNT, Round, simulate_user
from radseek.methods import feedback
from radseek.support.cache import cached
from radseek.support.settings import Settings

CUTOFFS = (10, 20, 30, 40)
METHODS = ("forest", "svm", "reweighting", "marks only")
ALPHAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
ALPHA_KEYWORDS = ("toe", "finger", "left hand", "right hand", "left breast", "right breast")
#: The probabilities with which the simulated user marks an image wrongly.
MARK_ERROR_RATES = (0.0, 0.1)

#: The sets of searches; see `list_searches`.
PAPER_LISTS, LONG_LISTS, NARROW_SEARCHES = DESIGNS = (
    "the paper's lists",
    "long lists",
    "narrow searches",
)
#: A long list has at least this many candidates for each mark of a whole session.
MIN_CANDIDATES_PER_MARK = 5

_COLUMNS = [
    *("keyword", "candidates", "round", "top", "precision", "recall", "ap"),
    *("perfect_precision", "perfect_recall", "perfect_ap"),
]

# Different values of α often lead to the same marks, and so to the same forest.
_predict_relevance = cached(feedback.forest_relevance)


def list_searches(collection: Collection, settings: Settings, design: str) -> list[KeywordSearch]:
    """Return the searches of one design.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    design : {"the paper's lists", "long lists", "narrow searches"}
        The first searches for each class among the paper's 50 test images per class. The second
        searches all test images, and keeps the lists with `MIN_CANDIDATES_PER_MARK`. The third is
        `iter_narrow_searches`, of which phantoms get every fourth to save time.

    Returns
    -------
    list of KeywordSearch
    """
    if design not in DESIGNS:
        raise InputError(f"design must be one of {', '.join(DESIGNS)}, got {design!r}.")
    if design == PAPER_LISTS:
        return list(iter_searches(collection, settings))
    if design == LONG_LISTS:
        min_length = MIN_CANDIDATES_PER_MARK * ROUND_COUNT * settings.marks
        searches = iter_searches(collection, settings, max_queries=None)
        return [search for search in searches if len(search.scores) >= min_length]
    return list(iter_narrow_searches(collection, settings))[:: 4 if collection.synthetic else 1]


def simulate_session(
    search: KeywordSearch,
    method: str,
    settings: Settings,
    judgements: NDArray | None = None,
    shown: NDArray | None = None,
) -> list[Round]:
    """Simulate three rounds of feedback on one search.

    Parameters
    ----------
    search : KeywordSearch
    method : str
        One of `METHODS`.
    settings : Settings
    judgements : ndarray of bool, shape (candidate_count,), optional
        How the user would mark each candidate. The default is `search.is_relevant`.
    shown : ndarray of bool, shape (candidate_count,), optional
        Only these candidates can be marked. The default is all of them.

    Returns
    -------
    list of Round
        Rounds 0 to 3.
    """

    def refine_scores(scores: NDArray, marked: NDArray, relevant: NDArray) -> NDArray:
        if method == "marks only":
            return feedback.apply_judgements_only(scores, marked, relevant)
        if method == "reweighting":
            return feedback.compute_reweighting_scores(search.X, marked, relevant)
        if method == "svm":
            return feedback.apply_svm_feedback(search.X, scores, marked, relevant, settings.alpha)
        order = np.argsort(marked)
        p_relevant = _predict_relevance(search.X, marked[order], relevant[order], settings.seed)
        return feedback.update_confidence(scores, p_relevant, settings.alpha)

    # Reweighting does not use the confidence, so it starts from the shuffled order.
    scores = np.zeros(len(search.scores)) if method == "reweighting" else search.scores
    judgements = search.is_relevant if judgements is None else judgements
    return list(simulate_user(scores, judgements, refine_scores, marks=settings.marks, shown=shown))


@cached
def run_feedback_rounds(collection: Collection, settings: Settings, design: str) -> pd.DataFrame:
    """Run the paper's Figure 8 with each of `METHODS`. Marked images are included in the measures.

    Parameters
    ----------
    collection, settings, design
        As in `list_searches`.

    Returns
    -------
    DataFrame
        The module's columns, `method`, and `candidates`, the length of the list.
    """
    rows = [
        (method, *row)
        for search in list_searches(collection, settings, design)
        for method in METHODS
        for round_index, (order, _) in enumerate(simulate_session(search, method, settings))
        for row in _iter_measures(search, round_index, order)
    ]
    return pd.DataFrame(rows, columns=["method", *_COLUMNS])


@cached
def run_held_out_feedback(
    collection: Collection,
    settings: Settings,
    methods: Sequence[str] = METHODS,
    error_rates: Sequence[float] = MARK_ERROR_RATES,
) -> pd.DataFrame:
    """Run the narrow searches with half of the candidates held out, and score only that half.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    methods : sequence of str, default=METHODS
    error_rates : sequence of float, default=(0, 0.1)
        The probabilities that a mark is wrong.

    Returns
    -------
    DataFrame
        The module's columns, `method` and `error_rate`. Every method is scored on the same images,
        none of which can be marked.
    """
    rng, rows = np.random.default_rng(settings.seed), []
    for search in list_searches(collection, settings, NARROW_SEARCHES):
        # Alternating within the relevant and the irrelevant candidates stratifies the halves.
        ranks = pd.Series(search.is_relevant).groupby(search.is_relevant).cumcount().to_numpy()
        shown, random_values = ranks % 2 == 0, rng.random(len(ranks))
        for error_rate, method in product(error_rates, methods):
            judgements = search.is_relevant ^ (random_values < error_rate)
            session = simulate_session(search, method, settings, judgements, shown)
            rows += [
                (method, error_rate, *row)
                for round_index, (order, _) in enumerate(session)
                for row in _iter_measures(search, round_index, order[~shown[order]])
            ]
    table = pd.DataFrame(rows, columns=["method", "error_rate", *_COLUMNS])
    return table.drop(columns=["recall", "perfect_recall"])


@cached
def run_alpha_sweep(collection: Collection, settings: Settings) -> pd.DataFrame:
    """Run the paper's Figure 5: the forest's feedback at each of `ALPHAS`.

    Parameters
    ----------
    collection : Collection
    settings : Settings

    Returns
    -------
    DataFrame
        The module's columns, and `alpha`.
    """
    keywords = choose_keywords(collection, settings, ALPHA_KEYWORDS)
    rows = [
        (alpha, *row)
        for search in iter_searches(collection, settings, keywords)
        for alpha in ALPHAS
        for round_index, (order, _) in enumerate(
            simulate_session(search, "forest", replace(settings, alpha=alpha))
        )
        for row in _iter_measures(search, round_index, order)
    ]
    return pd.DataFrame(rows, columns=["alpha", *_COLUMNS])


def summarize_final_round(rounds: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Average a measure over the cutoffs, after the last round of each search.

    Parameters
    ----------
    rounds : DataFrame
        A feedback experiment's result from `ko.repeat_over_seeds`.
    measure : {"precision", "recall", "ap"}

    Returns
    -------
    DataFrame
        One row per `seed` and `keyword`. It has a column per method, "no feedback" for the order
        by confidence, and "oracle" for the perfect order.
    """
    keys = ["seed", "keyword"]
    final = rounds[rounds["round"] == ROUND_COUNT].pivot_table(measure, keys, "method")
    initial = rounds.query("round == 0 and method == 'forest'").groupby(keys)
    final["no feedback"] = initial[measure].mean()
    final["oracle"] = initial[f"perfect_{measure}"].mean()
    return final.reset_index()


def _iter_measures(search: KeywordSearch, round_index: int, order: NDArray) -> Iterator[tuple]:
    """Yield a row of `_COLUMNS` per cutoff. Ranks beyond the list's end count as irrelevant."""
    hits = search.is_relevant[order]
    ap = average_precision(hits[None]).item()
    for top in CUTOFFS:
        hit_count, max_hit_count = hits[:top].sum(), min(top, hits.sum())
        yield (
            *(search.keyword, len(hits), round_index, top),
            *(hit_count / top, hit_count / search.relevant_count, ap),
            *(max_hit_count / top, max_hit_count / search.relevant_count, float(hits.any())),
        )
