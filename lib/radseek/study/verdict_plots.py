"""Tables and charts of `evaluation.claims.evaluate_claims`, with an added column `collection`."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from radseek.evaluation.claims import NOT_TESTABLE
from radseek.evaluation.intervals import Interval
from radseek.study.plots.replication import draw_intervals
from radseek.study.reference_results import TITLES
from radseek.support.style import BLACK

_RESULT_COLUMNS = ("design", "mean", "low", "high", "oracle_gain", "verdict", "reason")
#: The columns that these functions need.
COLUMNS = (
    *("paper", "place", "claim", "source", "headline", "kind", "measure", "reported", "baseline"),
    *("margin", *_RESULT_COLUMNS),
)


def stack_designs(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Give each alternative design its own row, after the row of the claim's main design."""
    verdicts = verdicts.reset_index(drop=True).fillna({"design": ""})
    if "other_design" not in verdicts:
        return verdicts
    others = verdicts.dropna(subset="other_design")
    others = others.assign(**{column: others[f"other_{column}"] for column in _RESULT_COLUMNS})
    return pd.concat([verdicts, others]).sort_index(kind="stable", ignore_index=True)


def _format_verdicts(verdicts: pd.DataFrame) -> list[str]:
    """Return each row's verdict, followed by its estimate and interval if it has them."""
    texts = []
    for verdict, mean, low, high in verdicts[["verdict", "mean", "low", "high"]].to_numpy():
        estimate = f"{mean:z.3f} (too few groups)" if pd.isna(low) else Interval(mean, low, high)
        texts.append(verdict if verdict == NOT_TESTABLE else f"{verdict}: {estimate}")
    return texts


def build_verdict_table(verdicts: pd.DataFrame, figures: bool = True) -> pd.DataFrame:
    """Return one row per claim and design, and one column per collection.

    With `figures`, the table also has the measure, the paper's value and our estimates.
    """
    rows, keys = stack_designs(verdicts), ["claim", "design"]
    rows["cell"] = _format_verdicts(rows) if figures else rows["verdict"]
    table = rows.drop_duplicates(keys).set_index(keys)
    table = table[["measure", "reported"] if figures else ["paper"]]
    for collection, cells in rows.set_index(keys).groupby("collection", sort=False)["cell"]:
        table[TITLES.get(str(collection), str(collection))] = cells
    return table.rename(columns={"reported": "in the paper"}).reset_index()


def summarize_verdicts(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return one collection's verdicts in columns that fit a page, with a row for each design."""
    rows = stack_designs(verdicts)
    designs = rows["design"].map(lambda design: f" ({design})" if design else "")
    claims = rows["paper"] + ": " + rows["claim"] + " Measure: " + rows["measure"] + designs + "."
    table = rows.assign(claim=claims)[["claim", "reported", "mean", "low", "high", "verdict"]]
    return table.rename(columns={"reported": "in the paper", "mean": "estimate"})


def draw_verdict_chart(verdicts: pd.DataFrame) -> Figure:
    """Draw one panel per claim, with each interval, the margin and the paper's value."""
    rows = stack_designs(verdicts)
    titles = rows["collection"].replace(TITLES)
    rows["label"] = titles.where(rows["design"] == "", titles + ", " + rows["design"])
    claims = rows.groupby("claim", sort=False)
    heights = 0.95 + 0.2 * claims.size().to_numpy()
    figure = Figure(figsize=(9.5, heights.sum() + 0.3))
    figure.set_layout_engine("constrained", h_pad=0.1)
    axes = np.ravel(figure.subplots(len(claims), height_ratios=heights - 0.8))
    for ax, (claim, results) in zip(axes, claims, strict=True):
        first = results.iloc[0]
        draw_intervals(ax, results, "mean", "label")
        band_limits = first["baseline"] + first["margin"] * np.array([-1, 1])
        ax.axvspan(*band_limits, color="0.88", label="margin", zorder=0)
        ax.axvline(first["baseline"], color="0.6", linewidth=0.8, zorder=1)
        ax.axvline(first["reported"], color=BLACK, linestyle="--", label="the paper's value")
        reported = "no number" if pd.isna(first["reported"]) else f"{first['reported']:.3f}"
        ax.set_xlabel(textwrap.fill(f"{first['measure']} (the paper: {reported})", 72), size=8.5)
        ax.set_title(str(claim), loc="left", weight="bold")
        for position, text in enumerate(_format_verdicts(results)):
            ax.text(1.02, position, text, transform=ax.get_yaxis_transform(), va="center", size=9)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
