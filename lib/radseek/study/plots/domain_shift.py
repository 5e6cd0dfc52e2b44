"""The charts of notebook 15: corrupted images, self-training, and another hospital."""

from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.support.style import BLUE, GREEN, GREY, ORANGE

# With an estimate and its two bounds as three observations, seaborn draws the given interval.
_GIVEN_INTERVAL: dict[str, Any] = {
    "estimator": "median",
    "errorbar": ("pi", 100),
    "linestyle": "none",
}


def _stack_interval(table: pd.DataFrame, id_columns: list[str]) -> pd.DataFrame:
    """Return three rows for each row of `table`, with `low`, `error` and `high` as `value`."""
    return table.melt(id_columns, ["low", "error", "high"])


def draw_corruption_errors(ax: Axes, table: pd.DataFrame) -> None:
    """Plot the error rate and its interval for each `corruption` and `preprocessing`."""
    sns.pointplot(
        _stack_interval(table, ["corruption", "preprocessing"]),
        x="value",
        y="corruption",
        hue="preprocessing",
        palette=[GREY, ORANGE, BLUE],
        markers=["s", "^", "o"],
        dodge=0.5,
        linewidth=1,
        markersize=4,
        ax=ax,
        **_GIVEN_INTERVAL,
    )
    ax.set(xlabel="Error rate", ylabel="Corruption", xlim=(-0.02, 1))


def draw_transfer_errors(ax: Axes, table: pd.DataFrame) -> None:
    """Plot each `variant`'s error rate with its interval, and its `error when sure`."""
    intervals = _stack_interval(table, ["variant"])
    style: dict[str, Any] = {"y": "variant", "linewidth": 1, "markersize": 5, "ax": ax}
    sns.pointplot(intervals, x="value", color=BLUE, label="all answers", **style, **_GIVEN_INTERVAL)
    label = "answers not marked unsure"
    sns.pointplot(
        table, x="error when sure", color=GREEN, marker="D", linestyle="none", label=label, **style
    )
    ax.set(xlabel="Error rate on these queries", ylabel="", xlim=(0, 0.5))


def draw_self_training(
    gallery: NDArray, queries: NDArray, labels: NDArray, predictions: NDArray
) -> Figure:
    """Plot two classes of 2-D points in two domains, with a cross on each misclassified query."""
    figure = Figure(figsize=(4.4, 3.1), layout="constrained")
    ax, is_wrong = figure.subplots(), predictions != labels
    for label, (colour, marker) in enumerate([(BLUE, "o"), (ORANGE, "s")]):
        style: dict[str, Any] = {"color": colour, "marker": marker, "linestyle": "none"}
        ax.plot(*gallery[labels == label].T, markersize=3, alpha=0.3, **style)
        ax.plot(*queries[(labels == label) & ~is_wrong].T, markersize=4, **style)
    ax.plot(*queries[is_wrong].T, "kx", label=f"{is_wrong.sum()} wrong")
    ax.set(xlabel="First feature", ylabel="Second feature")
    ax.legend(loc="lower right")
    return figure
