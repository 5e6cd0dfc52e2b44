"""`radseek.compare`: score any methods under both papers' protocols, on the same splits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.evaluation import wu
from radseek.evaluation.intervals import mean_interval
from radseek.evaluation.metrics import ranked_hits
from radseek.evaluation.splits import Split, make_ko_splits, make_wu_splits
from radseek.search.archive import Archive
from radseek.search.archive_source import Where, open_source
from radseek.search.comparison_plot import draw_comparison
from radseek.support.settings import Settings

#: The protocol of each measure, and the column of the per-query scores that it averages.
MEASURES = {"mAP": ("Wu", "ap"), "precision at 30": ("Wu", "p30"), "error": ("Ko", "is_wrong")}
_COLUMNS = [
    *("method", "measure", "value", "low", "high"),
    *("against", "difference", "difference_low", "difference_high"),
    *("classes", "training_images", "test_images"),
]


class Comparison(pd.DataFrame):
    """The result of `compare`: a row for each method and measure.

    Attributes
    ----------
    curves : DataFrame
        The `recall` and `precision` of each `method`, as in Wu's Figure 5.
    class_sizes : DataFrame
        The `training_images` and `test_images` of each `label`, in each `split` of each `protocol`.
    notes : list of str
        A description of how each protocol divided the images.
    """

    _metadata: ClassVar = ["curves", "class_sizes", "notes", "provenance"]

    curves: pd.DataFrame
    class_sizes: pd.DataFrame
    notes: list[str]
    provenance: str

    def plot(self) -> Figure:
        """Draw precision against recall, beside a panel of intervals for each measure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return draw_comparison(self, self.curves, "\n".join([*self.notes, self.provenance]))


def compare(
    source: str | Path | Collection,
    methods: Mapping[str, Any] | Iterable[str],
    *,
    measures: Iterable[str] = tuple(MEASURES),
    seed: int = 0,
    labels: str | Path | None = None,
    label_from: str | None = None,
    image_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    patient_column: str | None = None,
    allow_missing_images: bool = False,
    where: Where | None = None,
    **settings: Any,
) -> Comparison:
    """Score each method on every measure that it supports.

    Every method is fitted on the same training images, and answers each test image on its own.

    Parameters
    ----------
    source : str, Path or Collection
        As in `Archive`.
    methods : mapping of str to method, or iterable of str
        A method is a name, a transformer, a DataFrame of precomputed vectors, or a pair of one of
        those and a dict of its settings and stages, such as `("wu", {"sigma_d": 0.5})` or
        `("ko", {"model": LogisticRegression()})`.
    measures : iterable of str
        Any of "mAP" and "precision at 30" (Wu's protocol), and "error" (Ko's).
    seed : int, default=0
        Chooses the splits, and is each method's default seed.
    labels, label_from, image_column, label_column, patient_column, allow_missing_images, where
        As in `Archive`. Several label columns are scored separately, and named in `label_column`.
    **settings
        Settings and stages for every method, unless its own dict gives them.

    Returns
    -------
    Comparison
        `value`, `low` and `high` are the mean and its 95% interval. `difference` is the paired
        difference from `against`, the first method with that measure. `classes`,
        `training_images` (a split's mean) and `test_images` (the total) describe the task.
    """
    measures = [measures] if isinstance(measures, str) else list(measures)
    if not measures or set(measures) - MEASURES.keys():
        raise InputError(f"measures must be some of {list(MEASURES)}, got {measures}.")
    if not isinstance(methods, Mapping):
        methods = {name: name for name in ([methods] if isinstance(methods, str) else methods)}
    collection, _ = open_source(
        source,
        where,
        labels=labels,
        label_from=label_from,
        image_column=image_column,
        label_column=label_column,
        patient_column=patient_column,
        allow_missing_images=allow_missing_images,
    )
    seed = Settings(seed=seed).seed
    archives = {
        name: _build_archive(collection, method, {"seed": seed} | settings)
        for name, method in methods.items()
    }
    if len(collection.label_columns) < 2:
        return _compare_archives(collection, archives, measures, seed)
    return _concatenate_comparisons(
        {
            name: _compare_archives(collection.select_label_column(name), archives, measures, seed)
            for name in collection.label_columns
        }
    )


def _build_archive(collection: Collection, method: Any, settings: dict[str, Any]) -> Archive:
    """Return the unfitted archive of one entry of `methods`. This validates its settings."""
    method, method_settings = method if isinstance(method, tuple) else (method, {})
    if isinstance(method, pd.DataFrame):
        return Archive(collection, vectors=method, **settings | method_settings)
    return Archive(collection, method, **settings | method_settings)


def _compare_archives(
    collection: Collection, archives: dict[str, Archive], measures: list[str], seed: int
) -> Comparison:
    """Score the methods of `archives` on the labels of `collection`."""
    protocols = {MEASURES[measure][0] for measure in measures}
    rankers = {name: a for name, a in archives.items() if a.can_search_by_example}
    annotators = {name: a for name, a in archives.items() if a.can_search_by_keyword}
    splits: dict[str, list[Split]] = {}
    scores: dict[str, dict[str, pd.DataFrame]] = {"Wu": {}, "Ko": {}}
    if rankers and "Wu" in protocols:
        splits["Wu"] = make_wu_splits(collection, seed)
        scores["Wu"] = {name: _score_rankings(a, splits["Wu"]) for name, a in rankers.items()}
    if annotators and "Ko" in protocols:
        splits["Ko"] = make_ko_splits(collection, seed, one_view=False)
        scores["Ko"] = {name: _score_labels(a, splits["Ko"]) for name, a in annotators.items()}
    if not splits:
        raise InputError(f"None of the methods {list(archives)} supports the measures {measures}.")

    class_sizes = _count_images(splits)
    rows = [row for measure in measures for row in _summarize_measure(measure, scores, class_sizes)]
    summary = pd.DataFrame(rows, columns=_COLUMNS)
    points = [
        (name, recall / 100, table[f"r{recall}"].mean())
        for name, table in scores["Wu"].items()
        for recall in wu.RECALLS
    ]
    curves = pd.DataFrame(points, columns=["method", "recall", "precision"])
    notes = [f"{protocol}'s protocol. {parts[0].note}" for protocol, parts in splits.items()]
    return _attach_details(summary, curves, class_sizes, notes, collection.provenance)


def _attach_details(table: pd.DataFrame, *details: Any) -> Comparison:
    """Return `table` as a `Comparison`, with `details` as the attributes in its `_metadata`."""
    comparison = Comparison(table)
    for name, value in zip(Comparison._metadata, details, strict=True):
        setattr(comparison, name, value)
    return comparison


def _concatenate_comparisons(comparisons: dict[str, Comparison]) -> Comparison:
    """Join the comparisons of several label columns, and name each in `label_column`."""

    def concatenate_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
        pairs = zip(comparisons, tables, strict=True)
        return pd.concat([t.assign(label_column=name) for name, t in pairs], ignore_index=True)

    parts = list(comparisons.values())
    return _attach_details(
        concatenate_tables(parts),
        concatenate_tables(part.curves for part in parts),
        concatenate_tables(part.class_sizes for part in parts),
        [f"{name}: {note}" for name, part in comparisons.items() for note in part.notes],
        parts[0].provenance,
    )


def _select_scored_queries(split: Split) -> Collection:
    return split.queries.take(split.queries.labels != "")


def _score_rankings(archive: Archive, splits: list[Split]) -> pd.DataFrame:
    """Return the retrieval measures and the `group` of each test image."""
    tables = []
    for split in splits:
        queries, index = _select_scored_queries(split), archive.with_collection(split.gallery).index
        similarities = index.similarity(index.prepare_queries(queries))
        hits = ranked_hits(similarities, queries.labels, split.gallery.labels)
        tables.append(wu.compute_query_measures(hits).assign(group=queries.get_column("group")))
    return pd.concat(tables, ignore_index=True)


def _score_labels(archive: Archive, splits: list[Split]) -> pd.DataFrame:
    """Return `is_wrong` and `group` for each test image."""
    tables = []
    for split in splits:
        queries = _select_scored_queries(split)
        predicted_labels = archive.with_collection(split.gallery).annotate(queries)["label"]
        columns = {"is_wrong": predicted_labels != queries.labels, "group": queries.table["group"]}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _count_images(splits: dict[str, list[Split]]) -> pd.DataFrame:
    """Return the numbers of training and test images of each class in each split."""
    rows = [
        (protocol, number, str(label), count, np.count_nonzero(split.queries.labels == label))
        for protocol, protocol_splits in splits.items()
        for number, split in enumerate(protocol_splits, 1)
        for label, count in zip(*np.unique(split.gallery.labels, return_counts=True), strict=True)
    ]
    columns = ["protocol", "split", "label", "training_images", "test_images"]
    return pd.DataFrame(rows, columns=columns)


def _summarize_measure(
    measure: str, scores: dict[str, dict[str, pd.DataFrame]], class_sizes: pd.DataFrame
) -> Iterator[tuple]:
    """Yield a row of `_COLUMNS` for each method that has scores for `measure`."""
    protocol, column = MEASURES[measure]
    counts = class_sizes[class_sizes["protocol"] == protocol]
    reference = next(iter(scores[protocol]), "")
    for name, table in scores[protocol].items():
        values, groups = table[column].astype(float), table["group"]
        differences = values - scores[protocol][reference][column]
        yield (
            *(name, measure, *mean_interval(values, groups, share=True)),
            *(reference, *mean_interval(differences, groups)),
            counts["label"].nunique(),
            round(counts["training_images"].sum() / counts["split"].nunique()),
            len(table),
        )
