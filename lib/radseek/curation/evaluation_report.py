"""`radseek evaluate`: write an archive's cross-validated errors and confusion matrix."""

import io
import warnings
from pathlib import Path
from typing import Protocol

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from radseek.curation.output_directory import check_output_directory, write_output_directory
from radseek.search import cross_validation
from radseek.search.outputs import Inputs
from radseek.support.files import encode_csv
from radseek.support.outputs import expand_path

FILE_NAMES = ("errors.csv", "classes.csv", "confusion.csv", "predictions.csv", "confusion.png")
RECORD_NAME = ".evaluation"
#: A larger matrix is unreadable, so the chart keeps the classes with the most errors.
MAX_PLOTTED_CLASSES = 40
MAX_TICK_LABEL_LENGTH = 30
PRINTED_CLASS_COUNT = 5


class Evaluable(cross_validation.Refittable, Protocol):
    """The part of `Archive` that the report needs."""

    @property
    def inputs(self) -> Inputs: ...


def write_evaluation(
    archive: Evaluable, output_directory: str | Path, group_by: str | None = None
) -> str:
    """Cross-validate the archive, write `FILE_NAMES`, and return a summary for the terminal."""
    output_directory = expand_path(output_directory)
    check_output_directory(output_directory, FILE_NAMES, archive.inputs, RECORD_NAME)
    predictions = cross_validation.predict_out_of_fold(archive, group_by)
    errors = cross_validation.summarize_errors(predictions)
    classes = cross_validation.summarize_classes(predictions)
    confusions = cross_validation.count_confusions(predictions)

    protocol = f"Each {group_by} held out in turn" if group_by else "Cross-validated by patient"
    caption = f"{protocol}: {archive.collection.provenance}"
    image_file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A placeholder is drawn instead.
        draw_confusion_matrices(confusions, caption).savefig(image_file, format="png", dpi=130)
    contents = [*map(encode_csv, (errors, classes, confusions, predictions)), image_file.getvalue()]
    files = dict(zip(FILE_NAMES, contents, strict=True))
    write_output_directory(output_directory, files, archive.inputs, RECORD_NAME)

    sections = [f"{caption}. Intervals are 95%.", _format_table(errors)]
    if len(worst_classes := classes[classes["error"] > 0].head(PRINTED_CLASS_COUNT)):
        sections += ["The classes with the highest error:", _format_table(worst_classes)]
    return "\n\n".join([*sections, f"The tables and confusion.png are in {output_directory}."])


def _format_table(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.3f}".format)


def draw_confusion_matrices(confusions: pd.DataFrame, caption: str) -> Figure:
    """Draw one heat map per label column of `count_confusions`, shaded by fraction of the row."""
    matrices = {name: _pivot_confusions(rows) for name, rows in confusions.groupby("label_column")}
    sides = [3 + 0.32 * len(counts) for counts in matrices.values()]
    figure = Figure(figsize=(max(*sides, 6) + 1, sum(sides)), layout="constrained")
    axes = figure.subplots(len(matrices), squeeze=False, height_ratios=sides)[:, 0]
    for ax, (label_column, counts) in zip(axes, matrices.items(), strict=True):
        sns.heatmap(
            counts.div(counts.sum(axis=1).clip(lower=1), axis=0),
            annot=counts.astype(str).where(counts > 0, ""),
            fmt="",
            annot_kws={"size": 8},
            cmap="Blues",
            vmin=0,
            vmax=1,
            xticklabels=False,
            yticklabels=False,
            cbar_kws={"label": "Fraction of the row's images", "shrink": 0.6},
            ax=ax,
        )
        # Labels are the user's text, so "$x^$" must not be parsed as mathematics.
        positions = [index + 0.5 for index in range(len(counts))]
        names = [name[:MAX_TICK_LABEL_LENGTH] for name in counts.index]
        ax.set_xticks(positions, names, rotation=90, parse_math=False)
        ax.set_yticks(positions, names, parse_math=False)
        ax.set_xlabel(f"Predicted {label_column}", parse_math=False)
        ax.set_ylabel(f"True {label_column}", parse_math=False)
    figure.suptitle(caption, size=9, wrap=True, parse_math=False)
    return figure


def _pivot_confusions(confusions: pd.DataFrame) -> pd.DataFrame:
    """Return a square table of counts. Classes past `MAX_PLOTTED_CLASSES` are pooled."""
    is_error = confusions["label"] != confusions["predicted"]
    error_counts = (confusions["images"] * is_error).groupby(confusions["label"]).sum()
    classes = sorted(error_counts.nlargest(MAX_PLOTTED_CLASSES).index)
    labels = confusions[["label", "predicted"]]
    if len(classes) < len(error_counts):
        labels = labels.where(labels.isin(classes), "(other classes)")
        classes.append("(other classes)")
    counts = confusions["images"].groupby([labels["label"], labels["predicted"]]).sum().unstack()
    return counts.reindex(index=classes, columns=classes).fillna(0).astype(int)
