"""The figures of notebook 03."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.sparse import csr_array, triu

from radseek.methods.irma import describe_mask
from radseek.methods.propagation import normalise_rows
from radseek.support.style import BLUE, GREY, ORANGE


def draw_graphs(points: NDArray, is_dense: NDArray, weights: Mapping[str, csr_array]) -> Figure:
    """Draw two clusters of 2-D `points` under each named matrix of edge weights."""
    figure, axes = plt.subplots(1, len(weights), figsize=(9, 2.4), sharex=True, sharey=True)
    for ax, (name, matrix) in zip(axes, weights.items(), strict=True):
        edges = triu(matrix, format="coo")
        segments = list(np.stack([points[edges.row], points[edges.col]], axis=1))
        ax.add_collection(LineCollection(segments, lw=2.5 * edges.data, color=GREY, zorder=0))
        ax.scatter(*points[is_dense].T, color=BLUE, s=10)
        ax.scatter(*points[~is_dense].T, color=ORANGE, s=18, marker="^")
        ax.set(title=name, xlabel="First feature", aspect="equal")
    axes[0].set_ylabel("Second feature")
    return figure


def draw_propagation(
    points: NDArray, is_dense: NDArray, labelled: list[int], memberships: Mapping[str, NDArray]
) -> Figure:
    """Colour `points` by each named array of `memberships`, of shape (point_count, 2).

    Column 0 is the dense cluster's class. `labelled` has the index of each class's labelled point.
    """
    colormap = LinearSegmentedColormap.from_list("", [ORANGE, "0.93", BLUE])
    figure, axes = plt.subplots(1, len(memberships), figsize=(9, 2), sharex=True, sharey=True)
    for ax, (name, f) in zip(axes, memberships.items(), strict=True):
        is_reached, dense_membership = f.any(axis=1), normalise_rows(f)[:, 0]
        for cluster, marker in ((is_dense, "o"), (~is_dense, "^")):
            ax.scatter(*points[cluster].T, marker=marker, s=26, fc="none", ec="0.7", lw=0.5)
            rows = cluster & is_reached
            style = {"marker": marker, "s": 26, "cmap": colormap, "clim": (0, 1)}
            markers = ax.scatter(*points[rows].T, c=dense_membership[rows], **style)
        ax.scatter(*points[labelled].T, c=[BLUE, ORANGE], marker="*", s=190, ec="black")
        error_count = np.sum(is_reached & ((dense_membership > 0.5) != is_dense))
        ax.set(title=f"{name}: {is_reached.sum()} reached, {error_count} wrong", aspect="equal")
        ax.set_axis_off()
    label = "Membership of\nthe dense class"
    figure.colorbar(markers, ax=axes, label=label, ticks=[0, 0.5, 1], aspect=10)
    return figure


def draw_membership_matrix(means: pd.DataFrame) -> Figure:
    """Draw mean memberships, with a row per true class and a column per gallery class."""
    figure, ax = plt.subplots(figsize=(8.5, 7.5))
    sns.heatmap(
        means,
        cmap="Blues",
        vmin=0,
        vmax=1,
        xticklabels=[describe_mask(label) for label in means.columns],
        yticklabels=[describe_mask(label) for label in means.index],
        cbar_kws={"label": "Mean membership", "shrink": 0.6},
        ax=ax,
    )
    ax.tick_params(labelsize=7)
    ax.tick_params(axis="x", labelrotation=90)
    ax.tick_params(axis="y", labelrotation=0)
    ax.set(xlabel="Membership of", ylabel="The query's true class")
    return figure


def draw_accuracy_gains(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the `gain` of each variant in `memberships`, with its interval `low` to `high`."""
    ax.axvline(0, color=GREY)
    sns.scatterplot(table, x="gain", y="memberships", color=BLUE, s=40, linewidth=0, ax=ax)
    ax.hlines(table["memberships"], table["low"], table["high"], color=BLUE)
    ax.set(xlabel="Accuracy gain over the nearest image", ylabel="", ylim=(len(table) - 0.5, -0.5))
