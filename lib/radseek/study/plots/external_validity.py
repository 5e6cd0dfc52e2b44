"""Charts of notebook 21, from the tables of `method_scores.summarize_scores`."""

import pandas as pd
from matplotlib.figure import Figure

from radseek.study.plots.replication import draw_intervals

_MEASURE_LABELS = {"error": "error rate (lower is better)", "mAP": "mAP (higher is better)"}
_TASK_TITLES = {
    "side": "Side: left or right",
    "grade": "Kellgren-Lawrence grade: 0 to 4",
    "osteoarthritis": "Osteoarthritis: grade 2 or more",
}


def draw_half_panels(scores: pd.DataFrame) -> Figure:
    """Draw each `half`, with a row of panels per collection and a column per measure."""
    scores = scores.replace({"method": {"ko": "Ko's forest"}}).sort_values(
        "half", ascending=False, kind="stable"
    )
    collections = scores.groupby("collection", sort=False)
    figure = Figure(figsize=(8.8, 2.7 * len(collections) + 0.3), layout="constrained")
    axes = figure.subplots(len(collections), len(_MEASURE_LABELS), squeeze=False)
    for row_axes, (title, rows) in zip(axes, collections, strict=True):
        for ax, (measure, label) in zip(row_axes, _MEASURE_LABELS.items(), strict=True):
            panel_rows = rows[rows["measure"] == measure]
            draw_intervals(ax, panel_rows, "value", "method", "half", xlabel=label)
            ax.set(title=title, xlim=(0, 1))
            ax.grid(axis="x", color="0.9")
            ax.legend().remove()
    handles, halves = axes[0, 0].get_legend_handles_labels()
    figure.legend(handles, [f"{half} half" for half in halves], loc="outside upper center", ncols=2)
    return figure


def draw_knee_errors(errors: pd.DataFrame) -> Figure:
    """Draw each method's error rate, with one panel per `task`."""
    figure = Figure(figsize=(9.2, 2.2), layout="constrained")
    axes = figure.subplots(1, len(_TASK_TITLES), sharex=True, sharey=True)
    for ax, (task, title) in zip(axes, _TASK_TITLES.items(), strict=True):
        rows = errors[errors["task"] == task]
        draw_intervals(ax, rows, "value", "method", xlabel=_MEASURE_LABELS["error"])
        ax.set_title(title)
        ax.grid(axis="x", color="0.9")
    return figure
