"""The experiments of notebook 21: the papers' claims and our methods on other kinds of image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from radseek.collection.collection import Collection
from radseek.evaluation import ko_claims, wu_claims
from radseek.evaluation.claims import Claim, evaluate_claims
from radseek.evaluation.splits import MIN_CLASS_SIZE, Split, make_wu_splits
from radseek.search.archive import Archive
from radseek.study import reference_results
from radseek.study.drawing import Drawing, encode_pdf
from radseek.study.method_scores import (
    MAJORITY_CLASS,
    STOCK_DINOV2,
    score_methods,
    summarize_scores,
    write_result_table,
    write_score_table,
)
from radseek.study.plots.external_validity import draw_half_panels, draw_knee_errors
from radseek.study.sampled_splits import (
    compute_development_mask,
    draw_patient_split,
    sample_per_class,
)
from radseek.study.verdict_plots import draw_verdict_chart, summarize_verdicts
from radseek.support.files import write_bytes
from radseek.support.settings import Settings
from radseek.support.style import use_style

#: The directory of the stored results, below figures/.
DIRECTORY_NAME = "other-domains"
#: The title of each collection on which the claims are tested, by the name of its directory.
DOMAIN_TITLES = {"blood-cells": "Blood cells", "medpix": "MedPix"}
KNEES = "knees"
_STORED = "Stored results, at the default settings."
DOMAIN_CAPTION = (
    f"{_STORED} Blood cells: Acevedo et al., doi:10.17632/snkd93bnjr.1, CC BY 4.0. "
    "CT and MRI slices: MedPix 2.0."
)
KNEE_CAPTION = (
    f"{_STORED} Knees: Chen 2018, from the Osteoarthritis Initiative, doi:10.17632/56rmx5bjcr.1, "
    "CC BY 4.0."
)

#: The limits of the sample on which Wu's claims and our methods are tested.
MAX_CLASS_SIZE, MAX_SAMPLE_SIZE = 100, 1000
SEED_COUNT = 2
#: The knees of each side in the sample. Each of three folds then has about 200 training images.
KNEES_PER_SIDE = 150
#: The Kellgren-Lawrence grades at which osteoarthritis is conventionally called present.
OSTEOARTHRITIS_GRADES = ("2", "3", "4")

DEVELOPMENT, TEST = "development", "test"
_COMPARED_METHODS = ("fusion", STOCK_DINOV2, MAJORITY_CLASS)
#: Nothing in the papers' methods was chosen on the development half, so they need only one half.
METHODS_BY_HALF = {
    DEVELOPMENT: _COMPARED_METHODS,
    TEST: ("gabor", "bow", "wu", "ko", "svm", *_COMPARED_METHODS),
}

_FURTHER_CLAIMS = (
    "The joint similarity beats Gabor features.",
    "Feedback improves the first results by more than the user's marks alone do.",
)


def _select_claims(claims: Sequence[Claim]) -> list[Claim]:
    """Return the headline claims and `_FURTHER_CLAIMS`, each in its main design only."""
    selected = [claim for claim in claims if claim.headline or claim.text in _FURTHER_CLAIMS]
    return [replace(claim, other=None, design="") for claim in selected]


WU_CLAIMS, KO_CLAIMS = _select_claims(wu_claims.CLAIMS), _select_claims(ko_claims.CLAIMS)


def _compute_class_size(collection: Collection) -> int:
    class_count = max(len(set(collection.labels) - {""}), 1)
    return int(np.clip(MAX_SAMPLE_SIZE // class_count, MIN_CLASS_SIZE, MAX_CLASS_SIZE))


def evaluate_main_claims(collection: Collection, settings: Settings) -> pd.DataFrame:
    """Return `evaluate_claims` for `WU_CLAIMS` and `KO_CLAIMS`.

    Ko's claims use the whole collection. Dense SIFT is slow, so Wu's use one split of a sample, on
    which a seed changes only the vocabulary.
    """
    split = draw_patient_split(collection, settings.seed, _compute_class_size(collection))
    parts = [split.gallery.table.assign(split="train"), split.queries.table.assign(split="test")]
    sample = replace(collection, table=pd.concat(parts, ignore_index=True))
    tables = [
        evaluate_claims(WU_CLAIMS, sample, settings),
        evaluate_claims(KO_CLAIMS, collection, settings),
    ]
    return pd.concat(tables, ignore_index=True)


def iter_half_splits(
    collection: Collection, settings: Settings
) -> Iterator[tuple[str, Split, Settings]]:
    """Yield the half, the `draw_patient_split` within it, and the settings of each trial.

    The halves are those of a sample. Each has `SEED_COUNT` seeds, which count up from
    `settings.seed`. Phantoms get one seed.
    """
    sample = sample_per_class(collection, _compute_class_size(collection), settings.seed)
    halves = np.where(compute_development_mask(sample), DEVELOPMENT, TEST)
    for half in (DEVELOPMENT, TEST):
        for offset in range(1 if collection.synthetic else SEED_COUNT):
            seed = (settings.seed + offset) % 2**31
            split = draw_patient_split(sample.take(halves == half), seed)
            yield half, split, replace(settings, seed=seed)


def list_representations(collection: Collection, settings: Settings) -> pd.DataFrame:
    """Return what `fusion` chooses in the gallery of each `half` and `seed`."""
    rows = [
        (half, trial_settings.seed, len(split.gallery), str(Archive(split.gallery).representation))
        for half, split, trial_settings in iter_half_splits(collection, settings)
    ]
    return pd.DataFrame(rows, columns=["half", "seed", "training_images", "representation"])


def evaluate_halves(
    collection: Collection,
    settings: Settings,
    methods_by_half: Mapping[str, Sequence[str]],
    baseline: str,
) -> pd.DataFrame:
    """Score methods on each split of `iter_half_splits`.

    Parameters
    ----------
    collection : Collection
    settings : Settings
    methods_by_half : mapping of {"development", "test"} to sequence of str
        As in `score_methods`.
    baseline : str
        As in `summarize_scores`.

    Returns
    -------
    DataFrame
        The result of `summarize_scores` for each `half`.
    """
    tables = [
        score_methods(split, methods_by_half[half], trial_settings).assign(half=half)
        for half, split, trial_settings in iter_half_splits(collection, settings)
    ]
    return summarize_scores(pd.concat(tables), ["half"], baseline)


def evaluate_knees(
    knees: Collection, settings: Settings, methods: Sequence[str] = _COMPARED_METHODS
) -> pd.DataFrame:
    """Cross-validate `methods` on three tasks, in the same three folds of patients.

    The labels of `knees` are the sides, and its column `grade` has the Kellgren-Lawrence grades.
    The sample is not balanced by grade. The result is the errors of `summarize_scores` for each
    `task`, with differences from stock DINOv2.
    """

    def get_labels(images: Collection, task: str) -> np.ndarray:
        grades = images.get_values("grade")
        diagnoses = np.where(np.isin(grades, OSTEOARTHRITIS_GRADES), "present", "absent")
        return {"side": images.labels, "grade": grades, "osteoarthritis": diagnoses}[task]

    graded = knees.take(knees.get_values("grade") != "")
    splits = make_wu_splits(sample_per_class(graded, KNEES_PER_SIDE, settings.seed), settings.seed)
    tables = []
    for task in ("side", "grade", "osteoarthritis"):
        for split in splits:
            gallery, queries = (
                images.relabel(get_labels(images, task))
                for images in (split.gallery, split.queries)
            )
            task_split = replace(split, gallery=gallery, queries=queries)
            tables.append(score_methods(task_split, methods, settings).assign(task=task))
    errors = pd.concat(tables).query("measure == 'error'")
    return summarize_scores(errors, ["task"], STOCK_DINOV2)


def write_domain_results(collections: Mapping[str, Collection], output_directory: Path) -> None:
    """Write the tables and charts of `collections`, whose keys are those of `DOMAIN_TITLES`."""

    def run_experiment(experiment: Callable[..., pd.DataFrame], *arguments: object) -> pd.DataFrame:
        tables = {
            DOMAIN_TITLES[name]: experiment(collection, Settings(), *arguments)
            for name, collection in collections.items()
        }
        return pd.concat(tables, names=["collection"]).reset_index("collection")

    verdicts = run_experiment(evaluate_main_claims)
    summaries = {
        str(title): summarize_verdicts(rows) for title, rows in verdicts.groupby("collection")
    }
    write_result_table(
        verdicts, output_directory / "domain_verdicts.csv", DOMAIN_CAPTION, summaries
    )
    scores = run_experiment(evaluate_halves, METHODS_BY_HALF, STOCK_DINOV2)
    write_score_table(scores, output_directory / "domain_scores.csv", DOMAIN_CAPTION)
    choices, path = (
        run_experiment(list_representations),
        output_directory / "domain_representations.csv",
    )
    write_result_table(choices, path, DOMAIN_CAPTION, {"Representations": choices})

    use_style()
    figures = {
        "domain_verdicts": [draw_verdict_chart(rows) for _, rows in verdicts.groupby("paper")],
        "domain_scores": [draw_half_panels(scores)],
    }
    for name, pages in figures.items():
        drawings = [Drawing.from_figure(figure, DOMAIN_CAPTION) for figure in pages]
        write_bytes(encode_pdf(drawings), output_directory / f"{name}.pdf")


def write_knee_results(knees: Collection, output_directory: Path) -> None:
    """Write the table and the chart of `evaluate_knees`."""
    errors = evaluate_knees(knees, Settings())
    write_score_table(errors, output_directory / "knee_errors.csv", KNEE_CAPTION)
    use_style()
    drawing = Drawing.from_figure(draw_knee_errors(errors), KNEE_CAPTION)
    write_bytes(encode_pdf([drawing]), output_directory / "knee_errors.pdf")


def read_stored_table(name: str) -> pd.DataFrame:
    """Read figures/other-domains/`name`.csv."""
    return reference_results.read_table(reference_results.FIGURES / DIRECTORY_NAME / f"{name}.csv")
