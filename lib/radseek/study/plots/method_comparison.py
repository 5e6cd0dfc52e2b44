"""Charts that compare methods and their parts (notebooks 09 and 18), from tidy tables."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.features.grey import Grey
from radseek.study.plots.replication import draw_intervals
from radseek.study.reference_results import TITLES

_MEASURE_LABELS = {"error": "error rate (lower is better)", "mAP": "mAP (higher is better)"}
_ROW_INCHES = 0.24


def draw_measure_panels(
    table: pd.DataFrame, y: str = "method", hue: str | None = None, x: str = "value"
) -> Figure:
    """Draw estimates with intervals: a column of panels per measure, and a row per collection.

    `table` has the columns `measure`, `low`, `high`, `x` and `y`, and may have `collection`. If `x`
    is "difference", a line marks zero.
    """
    table = table.replace({y: {"ko": "Ko's forest"}})
    collections = table["collection"].map(TITLES) if "collection" in table else [""] * len(table)
    tables = dict(list(table.assign(title=collections).groupby("title", sort=False)))
    panel_height = 0.8 + _ROW_INCHES * table[y].nunique() * (1.3 if hue else 1)
    figure = Figure(figsize=(8.4, panel_height * len(tables) + 0.3), layout="constrained")
    axes = figure.subplots(len(tables), len(_MEASURE_LABELS), sharex="col", squeeze=False)
    is_difference = x == "difference"
    for row_axes, (title, rows) in zip(axes, tables.items(), strict=True):
        for ax, (measure, label) in zip(row_axes, _MEASURE_LABELS.items(), strict=True):
            xlabel = f"difference in {label}" if is_difference else label
            panel_rows = rows[rows["measure"] == measure]
            draw_intervals(ax, panel_rows, x, y, hue, xlabel=xlabel, zero_line=is_difference)
            ax.set_title(str(title))
            ax.tick_params(axis="x", labelbottom=True)
            if not is_difference:  # a grid line would cover the zero line
                ax.grid(axis="x", color="0.9")
    if hue:
        handles, labels = axes[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, title=hue, loc="outside upper center", ncols=len(labels))
        for ax in axes.flat:
            ax.legend().remove()
    return figure


def draw_cell_panels(table: pd.DataFrame) -> Figure:
    """Draw the factorial experiment, with a line for each descriptor and classifier."""
    pairs = table["descriptor"] + ", " + table["classifier"]
    return draw_measure_panels(table.assign(pair=pairs), "pair", "augmentation")


def draw_ablation(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the error rate after each `step` of an ablation."""
    draw_intervals(ax, table, "error", "step", xlabel=_MEASURE_LABELS["error"])
    ax.grid(axis="x", color="0.9")


def draw_patch_words(image: Grey, positions: NDArray, word_indices: NDArray) -> Figure:
    """Draw a dot at each patch's (y, x) position in pixels, coloured by its visual word."""
    figure = Figure(figsize=(3, 3), layout="constrained")
    ax = figure.subplots()
    ax.imshow(image, cmap="gray")
    y, x = positions.T
    palette = dict(enumerate(sns.color_palette("tab10")))
    sns.scatterplot(
        x=x, y=y, hue=word_indices, palette=palette, s=10, linewidth=0, legend=False, ax=ax
    )
    ax.set_axis_off()
    return figure
