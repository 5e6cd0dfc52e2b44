"""The figures of notebook 14."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.features.grey import Grey
from radseek.support.style import get_colour


def draw_hog(image: Grey, histograms: NDArray) -> Figure:
    """Draw `image` under `histograms`, of shape (cell_count, cell_count, direction_count).

    Each bin is a line segment along its edge direction, with a length proportional to its value.
    """
    cell_count, _, direction_count = histograms.shape
    figure, ax = plt.subplots(figsize=(3.2, 3.5))
    ax.imshow(image, extent=(0, cell_count, cell_count, 0), alpha=0.6, aspect="auto")
    segments = []
    for (row, column, direction), value in np.ndenumerate(histograms / histograms.max()):
        angle = 2 * np.pi * direction / direction_count  # an edge is perpendicular to its gradient
        half_segment = 0.48 * value * np.array([-np.sin(angle), np.cos(angle)])
        centre = np.array([column, row]) + 0.5
        segments.append([centre - half_segment, centre + half_segment])
    ax.add_collection(LineCollection(segments, color="#D55E00", linewidth=1.3))
    ax.set_axis_off()
    return figure


def draw_grid_sweep(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the mAP `value`, with its interval `low` to `high`, against the grid size `cells`."""
    colour = get_colour("HOG")
    sns.lineplot(table, x="cells", y="value", marker="o", color=colour, errorbar=None, ax=ax)
    ax.vlines(table["cells"], table["low"], table["high"], colour)
    ax.set_xscale("log", base=2)
    ax.set_xticks(table["cells"], table["cells"])
    ax.set(xlabel="Cells a side", ylabel="mAP, with its 95% interval")
