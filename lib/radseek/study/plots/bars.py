"""The horizontal bar chart that several notebooks share."""

from collections.abc import Sequence

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from radseek.support.style import BLACK


def draw_bars(
    ax: Axes,
    table: pd.DataFrame,
    *,
    x: str,
    y: str,
    xlabel: str,
    colours: Sequence[str],
    xmax: float | None = 1,
) -> None:
    """Draw one bar of length `table[x]` for each category in `table[y]`.

    `colours` is repeated as needed. Columns `low` and `high`, if present, are drawn as intervals.
    """
    palette = {name: colours[index % len(colours)] for index, name in enumerate(table[y])}
    sns.barplot(
        table, x=x, y=y, hue=y, palette=palette, saturation=1, width=0.65, errorbar=None, ax=ax
    )
    if "low" in table:
        ax.hlines(range(len(table)), table["low"], table["high"], color=BLACK)
    ax.set(xlabel=xlabel, ylabel="", ylim=(len(table) - 0.5, -0.5))
    if xmax is not None:
        ax.set_xlim(0, xmax)
