"""The figures of notebook 07."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radseek.features.grey import Grey
from radseek.methods.irma import get_term
from radseek.support.style import BLACK, get_colour

_LAYER_TITLES = {0: "T", 1: "A, region", 2: "A, part", 3: "A, detail", 4.2: "D", 5.1: "B"}


def draw_body_relation_graph(graph: pd.DataFrame) -> Figure:
    """Draw Ko's Figure 3 from the columns `A`, `parent`, `D`, `B` and `keyword`.

    `D` and `B` are missing for a node that is not a class.
    """
    class_nodes = graph.dropna()["A"].tolist()
    node_y = {node: float(index) for index, node in enumerate(class_nodes)}
    for node in {"", *graph["A"]} - set(class_nodes):
        descendants = [index for index, code in enumerate(class_nodes) if code.startswith(node)]
        node_y[node] = float(np.mean(descendants))
    figure, ax = plt.subplots(figsize=(10, 8))

    def draw_node(x: float, y: float, text: str, fill: str, weight: str = "normal") -> None:
        frame = {"boxstyle": "round,pad=0.25", "fc": fill, "ec": "0.4"}
        ax.text(x, y, text, va="center", size=8, bbox=frame, weight=weight)

    draw_node(0, node_y[""], "11  radiography", "#e8f0f7")
    for node, parent, direction, system, keyword in graph.to_numpy():
        x, y, is_class = len(node), node_y[node], node in class_nodes
        ax.plot([x - 0.9, x - 0.1, x - 0.1, x], [node_y[parent]] * 2 + [y] * 2, color="0.6", lw=1)
        draw_node(x, y, f"{node}  {keyword}", "#e8f0f7", "bold" if is_class else "normal")
        if is_class:
            ax.plot([x + 0.2, 5.1], [y, y], ":", color="0.6", lw=1)
            draw_node(4.2, y, f"{direction}  {get_term(1, direction[0])}", "#fdebc8")
            draw_node(5.1, y, f"{system}  {get_term(3, system[0]) or 'unspecified'}", "#d9f0e6")
    for position, title in _LAYER_TITLES.items():
        ax.text(position, -1.3, title, weight="bold")
    ax.set(xlim=(0, 6), ylim=(len(class_nodes), -2))
    ax.set_axis_off()
    return figure


def _draw_confidence_bars(ax: Axes, confidences: Mapping[str, float]) -> None:
    table = pd.DataFrame(confidences.items(), columns=["keyword", "confidence"])
    sns.barplot(table, x="confidence", y="keyword", color=get_colour("forest"), saturation=1, ax=ax)
    for index, confidence in enumerate(confidences.values()):
        ax.text(confidence, index, f" {confidence:.2f}", va="center")
    ax.set(xlim=(0, 2.2), ylabel="", ylim=(max(len(table), 6) - 0.4, -0.6))


def draw_confidences(confidences: Mapping[str, float]) -> Figure:
    """Draw each keyword's confidence."""
    figure, ax = plt.subplots(figsize=(4.8, 3))
    _draw_confidence_bars(ax, confidences)
    return figure


def draw_annotation(image: Grey, annotation: pd.Series, confidences: Mapping[str, float]) -> Figure:
    """Draw Ko's Figure 4 for `annotation`, a row of `evaluation.ko.predict_annotations`."""
    figure, (image_ax, chart) = plt.subplots(1, 2, figsize=(8.5, 3.4), width_ratios=[1, 1.4])
    image_ax.imshow(image)
    true_class = f"true class: {annotation['label']}\n{annotation['irma_code']}"
    image_ax.set(xticks=[], yticks=[], xlabel=true_class)
    _draw_confidence_bars(chart, confidences)
    chart.set_title(f"predicted: {annotation['predicted_code'] or annotation['predicted']}")
    return figure


def draw_precision(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the precision of Ko's Table 2 against the length of the result list, for each order."""
    names = {"perfect": "a perfect order", "confidence": "by confidence", "equal": "shuffled"}
    rows = table[table["results"] != "mean"].rename(columns=names)
    tidy = rows.melt("results", list(names.values()), var_name="order", value_name="precision")
    sns.lineplot(
        tidy,
        x="results",
        y="precision",
        hue="order",
        style="order",
        palette=[BLACK, get_colour("ko"), get_colour("equal")],
        dashes=[(1, 1.5), "", (4, 2)],
        markers=["D", "o", "s"],
        errorbar=None,
        ax=ax,
    )
    ax.set(xlabel="", ylabel="Precision", ylim=(0, 1.05))
    ax.legend()
