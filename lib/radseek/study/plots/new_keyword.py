"""The figures of notebook 17."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from radseek.support.style import GREEN, GREY, ORANGE, RED

_BODY_PARTS = ["wrist", "hip", "knee", "ankle"]


def draw_toy_scores(
    scores: NDArray, body_parts: NDArray, has_metal: NDArray, marked: NDArray
) -> Figure:
    """Draw `scores` by body part (an index from 0 to 3), and circle the `marked` indices."""
    table = pd.DataFrame({"part": body_parts, "score": scores})
    table["finding"] = np.where(has_metal, "metal", "no metal")
    table["x"] = body_parts + 0.6 * (table.groupby("part")["part"].rank("first", pct=True) - 0.5)
    figure, ax = plt.subplots(figsize=(5, 3.3))
    sns.scatterplot(
        table,
        x="x",
        y="score",
        hue="finding",
        style="finding",
        size="finding",
        palette={"no metal": GREY, "metal": ORANGE},
        markers={"no metal": "o", "metal": "^"},
        sizes={"no metal": 12, "metal": 36},
        linewidth=0,
        ax=ax,
    )
    ax.scatter(table["x"][marked], scores[marked], s=130, fc="none", ec="black", label="marked")
    ax.set_xticks(range(len(_BODY_PARTS)), _BODY_PARTS)
    ax.set(xlabel="", ylabel="Score", ylim=(-0.6, 1.05))
    ax.set_title(f"Average precision {average_precision_score(has_metal, scores):.2f}")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3)
    return figure


def draw_learning_curves(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the average `precision` of the notebook's five methods after each `round`."""
    task = table["task"].iloc[0]
    sns.lineplot(
        table[table["task"] == task],
        x="round",
        y="precision",
        hue="method",
        style="method",
        palette=[GREY, RED, RED, GREEN, GREEN],
        dashes=[(1, 1.5), "", (4, 2), (4, 2), ""],
        errorbar=None,
        ax=ax,
    )
    ax.set(xlabel=f"Rounds of ten marks, looking for {task}", xticks=table["round"].unique())
    ax.set(ylabel="Average precision, held-out half", ylim=(0, 1.02))
    ax.legend()
