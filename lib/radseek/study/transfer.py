"""Domain shift: one hospital's gallery labels another hospital's images (notebook 15)."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.evaluation.intervals import mean_interval
from radseek.evaluation.splits import relabel_by_code
from radseek.search.archive import Archive
from radseek.study.latex import format_latex_table
from radseek.support.files import write_bytes, write_csv

MIN_CLASS_SIZE, MAX_CLASS_SIZE = 8, 30  # images of a body part, in each collection
LABEL_BUDGET, PAGE_SIZE = 40, 10  # images of the second hospital that a user labels
#: UNIFESP's body parts, by a prefix of an IRMA code's anatomy axis. The longest match counts.
BODY_PARTS = {
    "2": "Skull", "213": "Sinus", "31": "Cervical Spine", "32": "Thoracic Spine",
    "33": "Lumbar Spine", "41": "Hand", "411": "Finger", "42": "Wrist", "43": "Forearm",
    "44": "Elbow", "46": "Shoulder", "50": "Chest", "7": "Abdomen", "8": "Pelvis", "91": "Feet",
    "92": "Ankle", "93": "Lower Leg", "94": "Knee", "95": "Thigh", "96": "Hip",
}  # fmt: skip


def get_body_part(code: str) -> str | None:
    """Return UNIFESP's name for the anatomy of an IRMA code, or None if it has none."""
    anatomy = code.split("-")[2] if code else ""
    return next(filter(None, (BODY_PARTS.get(anatomy[:length]) for length in (3, 2, 1))), None)


def _sample_body_parts(collection: Collection, seed: int) -> Collection:
    """Sample each body part that has `MIN_CLASS_SIZE` images, and label by body part alone."""
    if collection.has_codes:
        collection = relabel_by_code(collection, get_body_part)
    table = collection.table[collection.table["label"] != ""].sample(frac=1, random_state=seed)
    table = table[table.groupby("label")["label"].transform("size") >= MIN_CLASS_SIZE]
    sample = table.groupby("label").head(MAX_CLASS_SIZE).assign(irma_code="")
    return replace(collection, table=sample.reset_index(drop=True))


def sample_common_classes(
    source: Collection, target: Collection, seed: int
) -> tuple[Collection, Collection]:
    """Return a sample of each collection, restricted to the body parts that both have."""
    source, target = _sample_body_parts(source, seed), _sample_body_parts(target, seed)
    if len(classes := np.intersect1d(source.labels, target.labels)) < 2:
        raise InputError(
            f"{source.name} and {target.name} must share 2 or more labels with {MIN_CLASS_SIZE} "
            f"images each, got {len(classes)}."
        )
    return source.take(np.isin(source.labels, classes)), target.take(
        np.isin(target.labels, classes)
    )


def evaluate_transfer(source: Collection, target: Collection, seed: int = 0) -> pd.DataFrame:
    """Measure the error of `fusion` on images of `target`, with a gallery from `source`.

    There is one row for each `variant`. `sure` is the fraction of answers not marked `unsure`.
    """
    source, target = sample_common_classes(source, target, seed)
    classes = np.unique(source.labels)
    archive = Archive(source, seed=seed)
    single_class_batches = [
        archive.annotate(target.take(rows), adapt=True).set_index(rows)
        for rows in (np.flatnonzero(target.labels == label) for label in classes)
    ]
    predictions = {
        "no preprocessing": Archive(source, settle=False, seed=seed).annotate(target),
        "default": archive.annotate(target),
        "adapt": archive.annotate(target, adapt=True),
        "adapt, one body part at a time": pd.concat(single_class_batches).sort_index(),
    }
    rows = []
    for variant, table in predictions.items():
        is_wrong, is_sure = table["label"].to_numpy() != target.labels, ~table["unsure"].to_numpy()
        error = mean_interval(is_wrong, target.get_column("group"))
        error_when_sure = is_wrong[is_sure].mean() if is_sure.any() else np.nan
        rows.append((source.name, variant, len(target), *error, is_sure.mean(), error_when_sure))
    columns = ["gallery", "variant", "queries", "error", "low", "high", "sure", "error when sure"]
    return pd.DataFrame(rows, columns=columns)


def simulate_labelling(source: Collection, target: Collection, seed: int = 0) -> pd.DataFrame:
    """Label `LABEL_BUDGET` images of `target`, as suggested or at random, and predict the rest.

    There is one row for each `choice` and image of `target`, with its `label`, `group` and
    `prediction`. A labelled image is its own prediction, so all choices cover the same images.
    """
    source, target = sample_common_classes(source, target, seed)
    table = pd.concat([source.table, target.table], ignore_index=True)
    images = replace(source, table=table.assign(image=table.index.astype(str)), metadata=None)
    is_source = table.index < len(source)
    unlabelled_archive = Archive(images.relabel(np.where(is_source, images.labels, "")), seed=seed)

    suggested, archive = is_source.copy(), unlabelled_archive
    for _ in range(LABEL_BUDGET // PAGE_SIZE):
        suggested[archive.suggest(top=PAGE_SIZE)["image"].astype(int)] = True
        archive = archive.updated(images.relabel(np.where(suggested, images.labels, "")))
    at_random = is_source.copy()
    at_random[
        np.random.default_rng(seed).permutation(np.flatnonzero(~is_source))[:LABEL_BUDGET]
    ] = True

    tables = []
    choices = {"no labels": is_source, "at random": at_random, "suggested": suggested}
    for choice, is_labelled in choices.items():
        archive = unlabelled_archive.updated(
            images.relabel(np.where(is_labelled, images.labels, ""))
        )
        predictions = images.labels.copy()
        if not is_labelled.all():
            predictions[~is_labelled] = archive.annotate(images.take(~is_labelled), adapt=True)[
                "label"
            ]
        answers = table[["label", "group"]].assign(choice=choice, prediction=predictions)
        tables.append(answers[~is_source])
    return pd.concat(tables, ignore_index=True)


def summarize_labelling(answers: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the error of each choice, and the commonest confusions after the suggested labels."""
    answers = answers.assign(is_wrong=answers["label"] != answers["prediction"])
    rows = [
        (choice, len(part), *mean_interval(part["is_wrong"].to_numpy(), part["group"]))
        for choice, part in answers.groupby("choice", sort=False)
    ]
    errors = pd.DataFrame(rows, columns=["choice", "images", "error", "low", "high"])
    mistakes = answers[answers["is_wrong"] & (answers["choice"] == "suggested")]
    confusions = mistakes.value_counts(["label", "prediction"]).head(5).reset_index(name="images")
    return errors, confusions


def write_transfer_tables(
    collections: Mapping[str, Collection], figures_directory: Path, seed: int = 0
) -> list[Path]:
    """Evaluate both directions between two collections, and return the paths that were written.

    Each table goes to `figures_directory/NAME/arrival_*.csv`, where NAME is the key of the
    collection that supplies the queries. A LaTeX copy is written beside it.
    """
    if len(collections) != 2:
        raise InputError(f"collections must have 2 entries, got {len(collections)}.")
    paths = []
    for source, target in permutations(collections):
        pair = collections[source], collections[target]
        errors, confusions = summarize_labelling(simulate_labelling(*pair, seed))
        tables = {
            "arrival_transfer": evaluate_transfer(*pair, seed).assign(gallery=source),
            "arrival_labelling": errors,
            "arrival_confusions": confusions,
        }
        caption = f"Gallery: {pair[0].provenance}. Queries: {pair[1].provenance}"
        for name, table in tables.items():
            paths.append(figures_directory / target / f"{name}.csv")
            write_csv(table, paths[-1])
            latex = format_latex_table(table, name, caption)
            write_bytes(latex.encode(), paths[-1].with_suffix(".tex"))
    return paths
