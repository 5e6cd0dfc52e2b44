"""The charts of notebook 16: active learning."""

from collections.abc import Mapping

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.support.style import BLUE, GREEN, GREY, ORANGE

_CLASSIFIER_COLOURS = {"nearest label": GREY, "Wu's propagation": BLUE, "fusion": GREEN}


def draw_labelled_points(
    points: NDArray, selections: Mapping[str, tuple[NDArray, NDArray]]
) -> Figure:
    """Draw a panel for each title, given its labelled indices and its mask of wrong predictions."""
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = figure.subplots(1, len(selections), sharex=True, sharey=True)
    for ax, (title, (labelled, is_wrong)) in zip(panels, selections.items(), strict=True):
        ax.scatter(*points[~is_wrong].T, s=10, color=BLUE, label="correct")
        ax.scatter(*points[is_wrong].T, s=22, color=ORANGE, marker="x", label="wrong")
        ax.scatter(*points[labelled].T, s=150, c="white", ec="black", marker="*", label="labelled")
        ax.set(title=f"{title}: {is_wrong.mean():.0%} wrong", xticks=[], yticks=[])
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def draw_learning_curves(ax: Axes, table: pd.DataFrame) -> None:
    """Plot `wrong` against `labels`, with a line for each `classifier` and `choice` of images."""
    for (classifier, choice), curve in table.groupby(["classifier", "choice"]):
        sns.lineplot(
            curve,
            x="labels",
            y="wrong",
            color=_CLASSIFIER_COLOURS[str(classifier)],
            linestyle="-" if choice == "suggested" else "--",
            label=f"{classifier}, {choice}",
            ax=ax,
        )
    ax.set(xlabel="Labels given", ylabel="Fraction of the archive left wrong", ylim=(0, 0.7))
