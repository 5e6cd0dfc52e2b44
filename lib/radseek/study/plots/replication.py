"""Charts of the two papers' experiments (notebooks 04, 06, 08, 10 and 19), from tidy tables."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radseek.study.reference_results import TITLES
from radseek.support.style import BLACK, build_palette

#: The legend entry of each method and collection.
DISPLAY_NAMES = TITLES | {
    "wu": "Wu's method",
    "no density": "Wu's without density",
    "lgc": "LGC",
    "bow": "bag of words",
    "gabor": "Gabor features",
    "svm": "SVM",
}
_MARKERS = "osD^vP*X"
_DASHES = ("", (4, 1.5), (1, 1), (3, 1.25, 1.5, 1.25), (5, 1, 1, 1))


def _rename_levels(table: pd.DataFrame, columns: Iterable[str | None]) -> pd.DataFrame:
    return table.replace({column: DISPLAY_NAMES for column in columns if column})


def _build_display_palette(levels: Iterable[str]) -> dict[str, str]:
    palette = build_palette(levels)
    palette |= {name: BLACK for name in ("ceiling", "oracle") if name in palette}
    return {DISPLAY_NAMES.get(name, name): colour for name, colour in palette.items()}


def _move_legends_to_figure(figure: Figure) -> None:
    """Replace the panels' legends with one legend above them."""
    handle_by_label: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        handle_by_label |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    if handle_by_label:
        handles, labels = list(handle_by_label.values()), list(handle_by_label)
        figure.legend(handles, labels, loc="outside upper center", ncols=5)


def draw_intervals(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None = None,
    limits: tuple[str, str] = ("low", "high"),
    xlabel: str | None = None,
    zero_line: bool = False,
) -> None:
    """Draw each row's estimate `x` as a point, with a bar between its `limits` columns.

    An interval with an infinite limit has no bar.
    """
    low, high = limits
    is_bounded = np.isfinite(table[[low, high]].astype(float)).all(axis=1)
    table = table.assign(**{limit: table[limit].where(is_bounded, table[x]) for limit in limits})
    keys = [y] if hue in (None, y) else [y, str(hue)]
    # The median of a row's three values is its estimate, and their range is its interval.
    points = _rename_levels(table, keys).melt(keys, [low, x, high], value_name="_value")
    level_count = table[hue].nunique() if hue else 1
    sns.pointplot(
        points,
        x="_value",
        y=y,
        hue=hue,
        orient="y",
        estimator="median",
        errorbar=("pi", 100),
        palette=_build_display_palette(table[hue]) if hue else None,
        markers=list(_MARKERS[:level_count]) if hue else "o",
        dodge=0.2 * level_count if level_count > 1 else False,
        linestyle="none",
        markersize=3.5,
        err_kws={"linewidth": 1.5},
        ax=ax,
    )
    if zero_line:
        ax.axvline(0, color=BLACK, linewidth=0.8, zorder=0)
    ax.set(xlabel=xlabel or x, ylabel="")
    ax.locator_params(axis="x", nbins=5)
    if hue:
        ax.legend(title="")


def draw_curves(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None = None,
    style: str | None = None,
    band: bool = False,
    log_ticks: Sequence[float] = (),
    **axis_options: object,
) -> None:
    """Draw `y` against `x`, with one line for each level of `hue` and `style`.

    Without `style`, each `hue` also has its own marker and dashes. With `band`, the columns `low`
    and `high` are shaded around a line at zero. `axis_options` go to `ax.set`.
    """
    keys = [key for key in (hue, style) if key]
    colours = _build_display_palette(table[hue]) if hue else {}
    table = _rename_levels(table, [hue])
    table["_line"] = table[keys].agg(", ".join, axis=1) if keys else ""
    style_indices = pd.factorize(table[style or "_line"])[0]
    style_by_line = dict(zip(table["_line"], style_indices % len(_DASHES), strict=True))
    palette = dict(zip(table["_line"], table[hue].map(colours), strict=True)) if hue else {"": "C0"}
    sns.lineplot(
        table,
        x=x,
        y=y,
        hue="_line",
        style="_line",
        palette=palette,
        markers={line: _MARKERS[index] for line, index in style_by_line.items()},
        dashes={line: _DASHES[index] for line, index in style_by_line.items()},
        markersize=4,
        markeredgewidth=0,
        errorbar=None,
        legend=bool(keys),
        ax=ax,
    )
    if keys:
        ax.legend(title="")
    if band:
        for line, rows in table.groupby("_line", sort=False):
            ax.fill_between(
                rows[x], rows["low"], rows["high"], color=palette[line], alpha=0.15, lw=0
            )
        ax.axhline(0, color=BLACK, linewidth=0.8, zorder=0)
    if log_ticks:
        ax.set_xscale("log")
        ax.set_xticks(log_ticks, [f"{tick:g}" for tick in log_ticks])
        ax.minorticks_off()
    ax.set(**axis_options)


def draw_class_scatter(ax: Axes, table: pd.DataFrame) -> None:
    """Draw each class's precision for `wu` against that of the better of `gabor` and `bow`."""
    points = table.assign(baseline=table[["gabor", "bow"]].max(axis=1))
    ax.axline((0, 0), slope=1, color="0.55", linewidth=0.8)
    sns.scatterplot(points, x="baseline", y="wu", s=22, alpha=0.7, ax=ax)
    ax.set(xlabel="Precision at 30, better baseline", ylabel="Precision at 30, Wu's method")
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02))


def draw_annotation_errors(table: pd.DataFrame) -> Figure:
    """Draw Ko's Figure 7, with one panel per `measure` and the paper's values where given."""
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    panels = zip(
        figure.subplots(1, 3, sharey=True), table.groupby("measure", sort=False), strict=True
    )
    for letter, (ax, (measure, rows)) in zip("abc", panels, strict=True):
        paper = rows.dropna(subset="paper").drop_duplicates("method")
        paper = paper.assign(
            reading="the paper", **dict.fromkeys(["ours", "low", "high"], paper["paper"])
        )
        draw_intervals(
            ax, pd.concat([paper, rows]), "ours", "reading", "method", xlabel=str(measure)
        )
        ax.set(title=f"({letter})", xlim=(0, None))
    _move_legends_to_figure(figure)
    return figure


def draw_feedback_rounds(ax: Axes, table: pd.DataFrame, measure: str = "precision") -> None:
    """Draw each `method`'s measure by `round`, with the oracle's if the table has it."""
    ylabel = "average precision" if measure == "ap" else measure
    draw_curves(ax, table, "round", measure, "method", xticks=range(4), ylabel=ylabel)
    if f"perfect_{measure}" in table:
        ax.axhline(table[f"perfect_{measure}"].mean(), color=BLACK, linewidth=1, label="oracle")
    ax.legend()


def draw_feedback_grid(table: pd.DataFrame) -> Figure:
    """Draw Ko's Figure 8: precision and recall by round, with one column per cutoff `top`."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axes = figure.subplots(2, 4, sharex=True, sharey="row")
    panels = product(["precision", "recall"], table["top"].unique())
    for ax, letter, (measure, top) in zip(axes.flat, "abcdefgh", panels, strict=True):
        draw_feedback_rounds(ax, table[table["top"] == top], measure)
        ax.set_title(f"({letter}) top {top}")
        ax.label_outer()
    _move_legends_to_figure(figure)
    return figure


def draw_seed_effects(
    table: pd.DataFrame, column_count: int, paper_values: Mapping[str, float] | None = None
) -> Figure:
    """Draw one panel per `effect`, one row per `reading` and one point per seed and `collection`.

    `paper_values` gives the effects for which to draw the paper's value as a dashed line.
    """
    effects = table.groupby("effect", sort=False)
    row_count = -(-len(effects) // column_count)
    height = 0.4 * effects["reading"].nunique().max() + 0.9
    figure = Figure(figsize=(10, row_count * height + 0.3), layout="constrained")
    axes = figure.subplots(
        row_count, column_count, squeeze=False, sharey="row" if row_count == 1 else False
    )
    palette = _build_display_palette(table["collection"])
    for ax, (effect, rows) in zip(axes.flat, effects, strict=False):
        options = {"hue_order": list(palette), "palette": palette, "dodge": True, "jitter": False}
        points = _rename_levels(rows, ["collection"])
        sns.stripplot(points, x="value", y="reading", hue="collection", size=4, ax=ax, **options)
        ax.axvline(0, color=BLACK, linewidth=0.8)
        if paper_values and effect in paper_values:
            ax.axvline(paper_values[str(effect)], color="grey", linestyle="--", label="the paper")
        ax.set(xlabel=effect, ylabel="")
        ax.locator_params(axis="x", nbins=5)
    for ax in axes.flat[len(effects) :]:
        ax.remove()
    _move_legends_to_figure(figure)
    return figure
