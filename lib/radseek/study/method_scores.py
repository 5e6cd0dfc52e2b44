"""Score radseek's methods and two baselines on given splits, and tabulate the results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.evaluation.intervals import mean_interval
from radseek.evaluation.metrics import average_precision, ranked_hits
from radseek.evaluation.splits import Split
from radseek.search.archive import Archive
from radseek.study.factorial import LinearProbe
from radseek.study.latex import format_latex_table
from radseek.study.stock_dinov2 import extract_stock_features
from radseek.support.files import write_bytes, write_csv
from radseek.support.settings import Settings
from radseek.support.vectors import normalize_l2

STOCK_DINOV2, MAJORITY_CLASS = "stock DINOv2", "majority class"

#: Each query's predicted label, and its similarity to each gallery image. Either may be None.
type Answers = tuple[NDArray | None, NDArray | None]


def score_methods(split: Split, methods: Iterable[str], settings: Settings) -> pd.DataFrame:
    """Fit each method on a split's gallery, and score its answer to each query.

    Parameters
    ----------
    split : Split
    methods : iterable of str
        Names in `catalogue.METHODS`, `STOCK_DINOV2` or `MAJORITY_CLASS`.
    settings : Settings

    Returns
    -------
    DataFrame
        A row for each `method`, each `measure` that it supports, and each query, with the query's
        `image` and `group` and the `seed`. For the measure "error", `value` is 1 if the predicted
        label is wrong and otherwise 0. For "mAP" it is the query's average precision.
    """
    gallery, queries, tables = split.gallery, split.queries, []
    for method in methods:
        predicted, similarity = answer_queries(method, gallery, queries, settings)
        table = queries.table[["image", "group"]].assign(seed=settings.seed, method=method)
        if predicted is not None:
            tables.append(table.assign(measure="error", value=1.0 * (predicted != queries.labels)))
        if similarity is not None:
            hits = ranked_hits(similarity, queries.labels, gallery.labels)
            tables.append(table.assign(measure="mAP", value=average_precision(hits)))
    return pd.concat(tables, ignore_index=True)


def answer_queries(
    method: str, gallery: Collection, queries: Collection, settings: Settings
) -> Answers:
    """Label the queries and rank the gallery for them, as far as `method` can do each."""
    if method == MAJORITY_CLASS:
        return np.full(len(queries), gallery.table["label"].mode()[0]), None
    if method == STOCK_DINOV2:
        return _answer_with_linear_probe(gallery, queries)
    archive = Archive(gallery, method, **settings.get_method_settings(method))
    predicted = similarity = None
    if archive.can_search_by_keyword:
        predicted = archive.annotate(queries)["label"].to_numpy()
    if archive.can_search_by_example:
        similarity = archive.index.similarity(archive.index.prepare_queries(queries))
    return predicted, similarity


def _answer_with_linear_probe(gallery: Collection, queries: Collection) -> Answers:
    """Order classes by their probability, and a class's images by the cosine of class tokens."""
    X_train, X_test = (extract_stock_features(part).astype(float) for part in (gallery, queries))
    classes, y = np.unique(gallery.labels, return_inverse=True)
    probe = LinearProbe()
    probe.fit(X_train, y, gallery.get_column("group"))
    proba = probe.predict_proba(X_test)
    train_tokens, test_tokens = (normalize_l2(np.hsplit(X, 2)[0]) for X in (X_train, X_test))
    class_ranks = proba.argsort(axis=1).argsort(axis=1)
    # Two cosines differ by at most 2, so a step of 3 between ranks keeps the classes apart.
    return classes[proba.argmax(axis=1)], 3 * class_ranks[:, y] + test_tokens @ train_tokens.T


def summarize_scores(scores: pd.DataFrame, keys: Sequence[str], baseline: str) -> pd.DataFrame:
    """Average the results of `score_methods`, with 95% intervals over patients and seeds.

    Parameters
    ----------
    scores : DataFrame
        Concatenated results of `score_methods`, with the added columns `keys`.
    keys : sequence of str
        The columns that identify an experiment.
    baseline : str
        The method from which paired differences are taken.

    Returns
    -------
    DataFrame
        A row for each experiment, `measure` and `method`. `value`, `low` and `high` are the mean
        and its interval. `difference` is the method's value minus that of `baseline`, on the same
        queries, and is NaN if `baseline` lacks the measure. `queries` is the total over seeds.
    """
    rows = []
    for key, experiment in scores.groupby([*keys, "measure"], sort=False):
        values = experiment.pivot(index=["seed", "group", "image"], columns="method")["value"]
        seeds, groups = map(values.index.get_level_values, ("seed", "group"))
        for method in experiment["method"].unique():
            # Booleans get an exact interval, which has a width even if there are no errors.
            samples = values[method].astype(bool if key[-1] == "error" else float)
            estimate = mean_interval(samples, groups, seeds=seeds, share=True)
            difference: Sequence[float] = (np.nan,) * 3
            if baseline in values and method != baseline:
                difference = mean_interval(values[method] - values[baseline], groups, seeds=seeds)
            rows.append((*key, method, *estimate, *difference, len(values)))
    columns = [
        *(*keys, "measure", "method", "value", "low", "high"),
        *("difference", "difference_low", "difference_high", "queries"),
    ]
    return pd.DataFrame(rows, columns=columns)


def write_result_table(
    table: pd.DataFrame, path: Path, caption: str, latex_tables: Mapping[str, pd.DataFrame]
) -> None:
    """Write `table` to `path` as CSV, and `latex_tables` to a LaTeX file beside it.

    `latex_tables` are titled parts of `table` that each fit a page. `caption` follows each title.
    """
    write_csv(table, path)
    parts = [
        format_latex_table(part, f"{path.stem}-{title}", f"{title}. {caption}")
        for title, part in latex_tables.items()
    ]
    write_bytes("\n".join(parts).encode(), path.with_suffix(".tex"))


def write_score_table(scores: pd.DataFrame, path: Path, caption: str) -> None:
    """Write a result of `summarize_scores` against stock DINOv2, with a LaTeX table per measure."""
    latex_tables = {
        "Error" if measure == "error" else "mAP": rows.drop(columns="measure")
        for measure, rows in scores.groupby("measure")
    }
    caption += f" Intervals are 95%. A difference is the method minus {STOCK_DINOV2}."
    write_result_table(scores, path, caption, latex_tables)
