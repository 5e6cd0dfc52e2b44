"""The figures of notebook 05."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.study.plots.bars import draw_bars
from radseek.support.style import BLACK, get_colour

SUB_IMAGE_NAMES = ("energy W¹", "energy W²", "low pass LL")


def clip_outliers(band: NDArray) -> NDArray:
    """Clip `band` at the 99th percentile of its magnitude, so that weak responses are visible."""
    limit = np.quantile(abs(band), 0.99) + 1e-6
    return band.clip(-limit, limit)


def draw_pattern_maps(pattern_maps: Sequence[NDArray]) -> Figure:
    """Draw the CS-LBP codes of the three sub-images, from 0 (black) to 15 (white)."""
    figure, axes = plt.subplots(1, 3, figsize=(7.5, 3))
    for ax, name, patterns in zip(axes, SUB_IMAGE_NAMES, pattern_maps, strict=True):
        ax.imshow(patterns, vmin=0, vmax=15)
        ax.set(xticks=[], yticks=[], xlabel=f"{name}: {np.mean(patterns == 0):.0%} pattern 0")
    return figure


def draw_descriptor(
    sub_images: Sequence[NDArray], pattern_maps: Sequence[NDArray], vector: NDArray
) -> Figure:
    """Draw Ko's Figure 1: each sub-image, its patterns and its 256 of `vector`'s 768 values."""
    figure, axes = plt.subplots(3, 3, figsize=(10, 5.6), width_ratios=[1, 1, 3.4])
    for row, (image_ax, pattern_ax, chart) in enumerate(axes):
        extent, start = (0, 4, 4, 0), 256 * row
        image_ax.imshow(clip_outliers(sub_images[row]), extent=extent)
        image_ax.set_ylabel(SUB_IMAGE_NAMES[row])
        pattern_ax.imshow(
            pattern_maps[row], vmin=0, vmax=15, extent=extent, interpolation="nearest"
        )
        for ax in (image_ax, pattern_ax):
            ax.set(xticks=range(5), yticks=range(5), xticklabels=[], yticklabels=[])
            ax.grid(color="orange")
        chart.stairs(vector[start : start + 256], start + np.arange(257), fill=True, linewidth=0)
        chart.set(xticks=start + np.arange(0, 257, 16), ylabel="frequency in the cell", xmargin=0)
        chart.grid(axis="x")
    for ax, name in zip(axes[2], ["sub-image", "patterns", "index in the vector"], strict=True):
        ax.set_xlabel(name)
    return figure


def draw_distances(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the relative `distance` by which each `change` moves the descriptor."""
    xlabel = "Distance moved (1 = an unrelated image)"
    colours = [get_colour("ko")]
    draw_bars(ax, table, x="distance", y="change", xlabel=xlabel, colours=colours, xmax=None)
    ax.axvline(1, color=BLACK, linestyle=":")
