"""The charts of notebook 12: calibration and selective prediction."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from radseek.support.style import GREY, get_colour


def draw_reliability_diagram(ax: Axes, bins: pd.DataFrame) -> None:
    """Plot each bin's `accuracy` against its mean `probability`, sized by its `images`."""
    gaps = abs(bins["probability"] - bins["accuracy"])
    sizes = 12 + 300 * bins["images"] / bins["images"].sum()
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    sns.scatterplot(bins, x="probability", y="accuracy", s=sizes, color=get_colour("fusion"), ax=ax)
    ax.text(0, 1.1, f"calibration error {np.average(gaps, weights=bins['images']):.3f}")
    ax.set(ylim=(-0.05, 1.2), yticks=np.linspace(0, 1, 6))
    ax.set(xlabel="Predicted probability (larger dot: more images)", ylabel="Accuracy")


def draw_risk_coverage(ax: Axes, table: pd.DataFrame) -> None:
    """Plot `error` against `coverage`, with a dotted line at the error of all the images."""
    sns.lineplot(table, x="coverage", y="error", color=get_colour("fusion"), ax=ax)
    ax.axhline(table["error"].iloc[-1], linestyle=":", color=GREY)
    ax.set(xlabel="Coverage (fraction answered)", ylabel="Error rate among those")
