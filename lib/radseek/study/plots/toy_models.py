"""Drawings for the worked examples of notebooks 04, 06 and 08."""

import textwrap
from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.features import gabor
from radseek.support.style import BLUE, ORANGE, RED, get_colour

_REGION_COLOURS = ["#c4def0", "#e6f1f8", "#fdf3de", "#f8e0ab"]


def draw_gabor_filters() -> Figure:
    """Draw the real part of each filter, with one row per frequency and one column per angle."""
    figure = Figure(figsize=(5.4, 3.8))
    axes = figure.subplots(len(gabor.FREQUENCIES), len(gabor.ANGLES))
    for ax, spectrum in zip(axes.flat, gabor.FILTER_BANK, strict=True):
        kernel = np.fft.fftshift(np.fft.ifft2(spectrum).real)[34:-33, 34:-33]
        ax.imshow(kernel, vmin=-kernel.max(), vmax=kernel.max())
        ax.set(xticks=[], yticks=[])
    for ax, angle in zip(axes[0], gabor.ANGLES, strict=True):
        ax.set_title(f"{np.degrees(angle):.0f}°")
    for ax, frequency in zip(axes[:, 0], gabor.FREQUENCIES, strict=True):
        ax.set_ylabel(f"{1 / frequency:.0f} pixels")
    return figure


def draw_tree(
    ax: Axes, node: tuple | float, x: float = 0.0, y: float = 0.0, half_width: float = 1.0
) -> None:
    """Draw a tree whose nodes are (feature, threshold, left, right) and whose leaves are floats."""
    if isinstance(node, tuple):
        feature, threshold, *children = node
        text = f"v{'₀₁'[feature]} < {threshold:.2f}?"
        for child, offset, answer in zip(
            children, (-half_width, half_width), ("yes", "no"), strict=True
        ):
            ax.plot([x, x + offset], [y, y - 1], color="0.5")
            ax.text(x + offset / 2, y - 0.5, answer, ha="center", backgroundcolor="white", size=9)
            draw_tree(ax, child, x + offset, y - 1, half_width / 2)
    else:
        text = f"{node:.0%}\nclass 1"
    ax.text(x, y, text, ha="center", va="center", bbox={"boxstyle": "round", "fc": "#e8f0f7"})
    ax.set_axis_off()


def draw_decision_regions(
    ax: Axes, predict_proba: Callable[[NDArray], NDArray], points: NDArray, classes: NDArray
) -> None:
    """Shade the plane by the probability of class 1, under the two-dimensional training points."""
    x, y = np.meshgrid(np.linspace(-2, 3, 150), np.linspace(-1.4, 1.9, 150))
    probabilities = predict_proba(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    ax.contourf(x, y, probabilities, [-1, 0.25, 0.5, 0.75, 2], colors=_REGION_COLOURS)
    ax.contour(x, y, probabilities, [0.5], colors="black", linewidths=1)
    for label, (marker, colour) in enumerate([("o", BLUE), ("^", ORANGE)]):
        class_x, class_y = points[classes == label].T
        ax.scatter(class_x, class_y, 16, colour, marker=marker, label=f"class {label}")
    ax.set(xlabel="v₀", ylabel="v₁")


def draw_posteriors(
    image: NDArray, label: str, classes: NDArray, posteriors: Mapping[str, NDArray]
) -> Figure:
    """Draw an image beside a bar chart of each titled posterior, sorted by the last one."""
    table = np.array(list(posteriors.values()))
    indices = np.argsort(-table.sum(axis=0), kind="stable")[:6]
    indices = indices[np.argsort(-table[-1, indices], kind="stable")]
    figure = Figure(figsize=(10, 2.5))
    image_ax, *bar_axes = figure.subplots(1, 1 + len(posteriors))
    image_ax.imshow(image)
    image_ax.set(title=textwrap.fill(label, 24, max_lines=2), xticks=[], yticks=[])
    for ax, (title, posterior) in zip(bar_axes, posteriors.items(), strict=True):
        ax.barh(range(len(indices)), posterior[indices], color=get_colour("forest"))
        ax.set(title=title, xlim=(0, 1), xlabel="posterior", yticks=[])
        ax.set_ylim(len(indices) - 0.5, -0.5)
    bar_axes[0].set_yticks(range(len(indices)), [name[:24] for name in classes[indices]])
    return figure


def draw_updated_ranking(scores: NDArray, is_relevant: NDArray, marked: NDArray) -> Figure:
    """Draw each candidate's score against its rank, and circle the `marked` indices."""
    ranks = 1 + np.argsort(-scores, kind="stable").argsort()
    figure = Figure(figsize=(3.7, 3.4))
    ax = figure.subplots()
    ax.scatter(ranks[is_relevant], scores[is_relevant], 22, BLUE, label="relevant")
    ax.scatter(ranks[~is_relevant], scores[~is_relevant], 22, RED, marker="x", label="irrelevant")
    ax.scatter(ranks[marked], scores[marked], 90, "none", edgecolors="0.3", label="marked")
    ax.set(xlabel="new rank", ylabel="new confidence", ylim=(-1.1, 2.2))
    ax.set_title(f"{is_relevant[ranks <= 20].sum()} of the first 20 are relevant")
    ax.legend(loc="lower left" if scores.min() > 0 else "upper right")
    return figure
