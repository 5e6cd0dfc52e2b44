"""The figure of a comparison: precision-recall curves, and each measure's intervals."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radseek.support.style import build_palette

_MARKERS = "osD^vP*X"


def draw_comparison(summary: pd.DataFrame, curves: pd.DataFrame, footnote: str) -> Figure:
    """Return a figure with a row of panels for each label column of a `Comparison`."""
    names = list(summary["label_column"].unique()) if "label_column" in summary else [""]
    measures, palette = list(summary["measure"].unique()), build_palette(summary["method"])
    height = max(3.6, len(measures) * (0.6 + 0.25 * len(palette)))
    figure = Figure(figsize=(9, 0.4 + height * len(names)), layout="constrained")
    subfigures = figure.subfigures(len(names), squeeze=False).ravel()
    for name, subfigure in zip(names, subfigures, strict=True):
        rows, points = (t[t["label_column"] == name] if name else t for t in (summary, curves))
        mosaic = [["curves", measure] if len(points) else [measure] for measure in measures]
        panels = subfigure.subplot_mosaic(mosaic)
        if name:
            subfigure.suptitle(name, parse_math=False)
        if len(points):
            draw_curves(panels["curves"], points, palette)
        for measure in measures:
            draw_intervals(panels[measure], rows[rows["measure"] == measure], palette)
    figure.supxlabel(footnote, x=0.01, ha="left", size=7, parse_math=False, wrap=True)
    return figure


def draw_curves(ax: Axes, curves: pd.DataFrame, palette: dict[str, str] | None = None) -> None:
    """Draw `precision` against `recall`, with a line and a marker for each `method`."""
    methods = curves["method"].unique()
    sns.lineplot(
        curves,
        x="recall",
        y="precision",
        hue="method",
        style="method",
        palette=palette or build_palette(methods),
        markers={name: _MARKERS[index % len(_MARKERS)] for index, name in enumerate(methods)},
        dashes=False,
        errorbar=None,
        ax=ax,
    )
    ax.set(xlabel="Recall", ylabel="Precision", ylim=(0, 1.02))
    for text in ax.legend().get_texts():
        text.set_parse_math(False)


def draw_intervals(ax: Axes, rows: pd.DataFrame, palette: dict[str, str] | None = None) -> None:
    """Draw each `method`'s `value` and interval, from a comparison's rows for one measure."""
    palette = palette or build_palette(rows["method"])
    colours, positions = [palette[name] for name in rows["method"]], range(len(rows))
    ax.hlines(positions, rows["low"], rows["high"], colours)
    ax.scatter(rows["value"], positions, c=colours)
    ax.set_yticks(positions, rows["method"], parse_math=False)
    ax.set(ylim=(len(rows) - 0.5, -0.5))
    for row in rows.head(1).itertuples():
        task = f"{row.classes} classes, {row.training_images:,} training images"
        ax.set_xlabel(f"{row.measure} and its 95% interval\n({task}, {row.test_images:,} test)")
