"""The figures of notebook 02."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.features.grey import Grey
from radseek.features.words import VisualWords, resize
from radseek.support.image_grid import draw_image_grid
from radseek.support.style import ORANGE, get_colour

_BIN_DIRECTIONS = np.exp(1j * np.pi / 4 * np.arange(8))  # unit vectors, as complex numbers


def draw_sift_patch(patch: Grey, gx: NDArray, gy: NDArray, descriptor: NDArray) -> Figure:
    """Draw a patch's gradients, its cell histograms and their sum.

    `patch`, `gx` and `gy` have shape (16, 16), and `descriptor` has 128 values.
    """
    histograms = descriptor.reshape(4, 4, 8)
    figure, axes = plt.subplots(1, 3, figsize=(8, 2.8), width_ratios=[1, 1, 1.3])
    gradient_ax, cell_ax, total_ax = axes
    for ax, title in ((gradient_ax, "Gradients"), (cell_ax, "A histogram for each cell")):
        ax.imshow(patch)
        ax.set(title=title, xticks=[], yticks=[], xlim=(-0.5, 15.5), ylim=(15.5, -0.5))

    y, x = np.mgrid[:16:2, :16:2]
    scale = 7 * (np.hypot(gx, gy)[y, x].max() + 1e-6)
    gradient_ax.quiver(x, y, gx[y, x], gy[y, x], color=ORANGE, scale=scale, width=0.012)

    rows, columns, bins = np.indices(histograms.shape).reshape(3, -1)
    centres = (4 * columns + 1.5) + 1j * (4 * rows + 1.5)
    tips = centres + histograms.ravel() / 75 * _BIN_DIRECTIONS[bins].conj()  # y points down
    cell_ax.plot([centres.real, tips.real], [centres.imag, tips.imag], color=ORANGE)
    cell_ax.plot(centres.real, centres.imag, "o", color=get_colour("bow"), markersize=3)

    totals = pd.DataFrame({"degrees": range(0, 360, 45), "votes": histograms.sum(axis=(0, 1))})
    sns.barplot(totals, x="degrees", y="votes", color=ORANGE, saturation=1, ax=total_ax)
    total_ax.set(title="All cells", xlabel="Direction (degrees)", ylabel="Votes", ylim=(0, 2200))
    return figure


def draw_flat_patches(image: Grey, masks: Mapping[float, NDArray]) -> Figure:
    """Tint the 512-pixel `image` with each threshold's boolean mask, of shape (63, 63)."""
    captions = [f"flat = {level}\n{mask.mean():.0%} are flat" for level, mask in masks.items()]
    figure = draw_image_grid([image] * len(masks), captions, columns=len(masks))
    figure.set_size_inches(2 * len(masks), 2.6)
    for ax, mask in zip(figure.axes, masks.values(), strict=True):
        ax.imshow(mask[..., None] * [0.9, 0.6, 0, 0.55], extent=(4, 508, 508, 4))
    return figure


def draw_word_examples(examples: Mapping[str, NDArray]) -> Figure:
    """Draw one titled column of up to five patches for each word."""
    figure, axes = plt.subplots(5, len(examples), figsize=(9, 4.2), squeeze=False)
    for column, (title, patches) in zip(axes.T, examples.items(), strict=True):
        column[0].set_title(title, size=8)
        for ax, patch in zip(column, patches, strict=False):
            ax.imshow(patch)
    plt.setp(axes, xticks=[], yticks=[], frame_on=False)
    return figure


def draw_word_histograms(
    descriptor: VisualWords, images: Sequence[Grey], captions: Sequence[str]
) -> Figure:
    """Draw each image, its map of words and its histogram, coloured by gradient direction."""
    word_count = len(descriptor.vocabulary_)
    angles = np.angle(descriptor.vocabulary_.reshape(-1, 16, 8).sum(axis=1) @ _BIN_DIRECTIONS)
    order = np.argsort(angles, kind="stable")
    colours = plt.get_cmap("twilight")(angles / (2 * np.pi) + 0.5)
    figure, axes = plt.subplots(
        len(images), 3, figsize=(9, 2.1 * len(images)), width_ratios=[1, 1, 2.4], squeeze=False
    )
    for (image_ax, word_ax, chart), image, caption in zip(axes, images, captions, strict=True):
        words = descriptor.assign_words(image)
        frequencies = np.bincount(words, minlength=word_count) / len(words)
        image_ax.imshow(resize(image, 512, 512))
        image_ax.set(xticks=[], yticks=[], xlabel=caption)
        word_ax.imshow(colours[words.reshape(63, 63)])
        word_ax.set(xticks=[], yticks=[], xlabel="its words")
        chart.vlines(range(word_count), 0, np.sqrt(frequencies[order]), colours[order], lw=0.8)
        chart.set(xlabel="Word, in order of direction", ylabel="√ frequency")
        chart.sharey(axes[0, 2])
    return figure
