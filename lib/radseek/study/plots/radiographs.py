"""The figures of notebook 01."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.methods.irma import describe_mask
from radseek.support.image_grid import draw_image_grid
from radseek.support.style import BLACK, BLUE, GREY, RED


def draw_contrast_comparison(images: Mapping[str, NDArray]) -> Figure:
    """Draw two named 8-bit `images` beside the histograms of their grey levels."""
    figure, (*panels, chart) = plt.subplots(1, 3, figsize=(8.5, 2.7), width_ratios=[1, 1, 1.6])
    for ax, (name, image), colour in zip(panels, images.items(), (RED, BLUE), strict=True):
        ax.imshow(image, vmin=0, vmax=255)
        ax.set_title(name, fontsize=9)
        ax.set_axis_off()
        chart.stairs(*np.histogram(image, 64, (0, 256)), color=colour, label=name)
    chart.set(xlabel="Grey level", ylabel="Pixels", yscale="log")
    chart.legend()
    return figure


def _select_pairs(labels: NDArray, is_candidate: NDArray, sort_keys: NDArray) -> list[NDArray]:
    """Return up to 3 candidate index pairs with the smallest `sort_keys` and disjoint labels."""
    pairs: list[NDArray] = []
    used_labels: set[str] = set()
    for pair in np.argwhere(is_candidate)[np.argsort(sort_keys[is_candidate], kind="stable")]:
        if used_labels.isdisjoint(labels[pair]):
            pairs.append(pair)
            used_labels.update(labels[pair])
        if len(pairs) == 3:
            break
    return pairs


def draw_extreme_pairs(images: Collection, correlation: NDArray) -> Figure:
    """Draw the least similar pairs within a class above the most similar pairs across classes.

    `correlation` has shape (image_count, image_count).
    """
    labels = images.labels
    is_same_class = labels[:, None] == labels
    within = _select_pairs(labels, np.triu(is_same_class, 1), correlation)
    across = _select_pairs(labels, np.triu(~is_same_class), -correlation)
    pair_count = min(len(within), len(across))
    pixels, captions = [], []
    for number, (i, j) in enumerate(within[:pair_count] + across[:pair_count], 1):
        heading = f"pair {number}, r = {correlation[i, j]:.2f}"
        pixels += [images.pixels(i), images.pixels(j)]
        captions += [f"{heading}\n{describe_mask(label)}" for label in labels[[i, j]]]
    figure = draw_image_grid(pixels, captions, columns=2 * pair_count)
    figure.axes[0].set_ylabel("same class,\nleast similar")
    figure.axes[2 * pair_count].set_ylabel("different classes,\nmost similar")
    return figure


def draw_interval_coverage(
    estimates: Sequence[float] | NDArray, margins: Sequence[float] | NDArray, true_value: float
) -> Figure:
    """Draw each trial's interval, `estimate ± margin`, and mark those that miss `true_value`."""
    trials = pd.DataFrame({"estimate": estimates, "margin": margins})
    trials["trial"] = trials.index + 1
    palette = {"contains the true value": BLUE, "misses it": RED}
    is_miss = (trials["estimate"] - true_value).abs() > trials["margin"]
    trials["interval"] = np.where(is_miss, "misses it", "contains the true value")
    figure, ax = plt.subplots(figsize=(7.5, 2.8))
    low, high = trials["estimate"] - trials["margin"], trials["estimate"] + trials["margin"]
    ax.vlines(trials["trial"], low, high, trials["interval"].map(palette), linewidth=1)
    sns.scatterplot(
        trials, x="trial", y="estimate", hue="interval", style="interval", palette=palette, ax=ax
    )
    ax.axhline(true_value, color=BLACK, linewidth=1, label="true accuracy")
    ax.set(xlabel="Trial", ylabel="Measured accuracy", ylim=(0.4, 1))
    ax.legend(ncols=3, loc="upper center")
    return figure


def draw_class_sizes(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the column `images`, sorted in descending order, against its rank."""
    ranked = table.assign(rank=np.arange(1, len(table) + 1))
    sns.lineplot(ranked, x="rank", y="images", marker="o", ms=3, mew=0, color=BLUE, ax=ax)
    ax.axhline(30, color=GREY, linestyle="--", linewidth=1, label="30 images, one page of results")
    ax.set(xlabel="Class, from largest to smallest", ylabel="Images")
    ax.locator_params(axis="x", integer=True)
    ax.set_yscale("log")
    ax.legend()
