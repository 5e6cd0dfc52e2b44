"""Radiographs in a grid, as a matplotlib figure."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.support.style import BLUE, RED


def draw_image_grid(
    images: Sequence[NDArray],
    captions: Sequence[str],
    is_correct: Sequence[bool | None] | None = None,
    columns: int = 6,
) -> Figure:
    """Draw `images` with `captions`, in `columns` columns.

    Where `is_correct` is True, an image gets a tick and a solid border; where it is False, a cross
    and a dashed border.
    """
    row_count = max(math.ceil(len(images) / columns), 1)
    figure = Figure(figsize=(1.55 * columns, 1.9 * row_count + 0.3), layout="constrained")
    axes = np.ravel(figure.subplots(row_count, columns))
    for unused_ax in axes[len(images) :]:
        unused_ax.set_axis_off()
    correctness = [None] * len(images) if is_correct is None else is_correct
    for ax, image, caption, correct in zip(axes, images, captions, correctness, strict=False):
        ax.imshow(image, cmap="gray")
        symbol = "" if correct is None else "✓ " if correct else "✗ "
        lines = [textwrap.fill(line, 22, max_lines=2) for line in (symbol + caption).splitlines()]
        ax.set(xticks=[], yticks=[])
        ax.set_xlabel("\n".join(lines), fontsize=8, labelpad=3, parse_math=False)
        for spine in ax.spines.values():
            spine.set(visible=correct is not None, linewidth=2.5)
            spine.set(color=BLUE if correct else RED, linestyle="-" if correct else (0, (2, 2)))
    return figure
