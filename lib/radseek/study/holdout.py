"""The holdout experiment: every method and stock DINOv2, on images that none was designed on.

The protocol is fixed here, and has no options, so that nothing can be chosen on the holdout set.
Each seed gives one split by patient, and one split for each hospital that is held out. A class has
about 20 gallery images and 10 queries in a split, or fewer. All settings are the defaults.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.evaluation.splits import Split
from radseek.study.method_scores import (
    STOCK_DINOV2,
    score_methods,
    summarize_scores,
    write_result_table,
    write_score_table,
)
from radseek.study.sampled_splits import draw_hospital_split, draw_patient_split
from radseek.support.settings import Settings

METHODS = ("gabor", "bow", "wu", "ko", "svm", "fusion", "dinov2", "hybrid", STOCK_DINOV2)
SEEDS = (0, 1, 2)
BY_PATIENT = "by patient"
#: The `split` of the rows that pool the queries of every held-out hospital.
BY_HOSPITAL = "by hospital"


def iter_holdout_splits(collection: Collection) -> Iterator[tuple[str, int, Split]]:
    """Yield the name, the seed and the images of each split."""
    hospitals = sorted(set(collection.get_values("hospital").tolist()) - {""})
    if len(hospitals) < 2:
        raise InputError(f"The column hospital must have 2 or more values, got {hospitals}.")
    if not collection.patient_origins:
        raise InputError(f"{collection.name} must name its patients: add a column patient.")
    for seed in SEEDS:
        yield BY_PATIENT, seed, draw_patient_split(collection, seed)
        for hospital in hospitals:
            yield f"hospital {hospital}", seed, draw_hospital_split(collection, hospital, seed)


def evaluate_holdout(
    collection: Collection, methods: Sequence[str] = METHODS
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Score `methods` on every split of `iter_holdout_splits`.

    Returns
    -------
    scores : DataFrame
        The result of `summarize_scores` for each `split`, with differences from stock DINOv2.
    sizes : DataFrame
        The `classes`, `training_images` and `test_images` of each `split` and `seed`.
    """
    tables, sizes = [], []
    # All splits are drawn first, so that an invalid one is reported before any method runs.
    for name, seed, split in list(iter_holdout_splits(collection)):
        logging.getLogger("radseek").info("Scoring %s, seed %d", name, seed)
        tables.append(score_methods(split, methods, Settings(seed=seed)).assign(split=name))
        gallery = split.gallery
        sizes.append((name, seed, len(set(gallery.labels)), len(gallery), len(split.queries)))
    scores = pd.concat(tables)
    pooled = scores[scores["split"] != BY_PATIENT].assign(split=BY_HOSPITAL)
    return (
        summarize_scores(pd.concat([scores, pooled]), ["split"], STOCK_DINOV2),
        pd.DataFrame(sizes, columns=["split", "seed", "classes", "training_images", "test_images"]),
    )


def write_holdout_tables(
    collection: Collection, output_directory: Path, commit: str, methods: Sequence[str] = METHODS
) -> None:
    """Run the experiment, and write holdout_scores and holdout_splits as CSV and LaTeX.

    `commit` identifies the code that was tested. It is in each caption, and is a column of
    holdout_splits.csv.
    """
    scores, sizes = evaluate_holdout(collection, methods)
    caption = f"Holdout set of {len(collection):,} images, tested at commit {commit}."
    write_score_table(scores, output_directory / "holdout_scores.csv", caption)
    record = sizes.assign(collection_images=len(collection), commit=commit)
    write_result_table(record, output_directory / "holdout_splits.csv", caption, {"Splits": sizes})
