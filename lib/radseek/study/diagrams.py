"""Box-and-arrow diagrams, for the papers' flow charts."""

from collections.abc import Collection, Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure


def draw_flow_chart(
    boxes: Mapping[str, tuple[float, float]],
    arrows: Sequence[tuple[str, ...]],
    *,
    strong: Collection[str] = (),
    cell: tuple[float, float] = (1.9, 0.9),
) -> tuple[Figure, pd.DataFrame]:
    """Draw boxes joined by arrows, and return the figure with a table of the arrows.

    `boxes` maps each box's text to its (column, row), with rows counted downwards. An arrow is
    (from, to) or (from, to, label), and names a box by the first line of its text. Boxes named in
    `strong` are highlighted. `cell` is a column's width and a row's height, in inches.
    """
    columns, rows = zip(*boxes.values(), strict=True)
    left, right = min(columns) - 0.5, max(columns) + 0.5
    top, bottom = min(rows) - 0.5, max(rows) + 0.5
    figure = plt.figure(figsize=(cell[0] * (right - left), cell[1] * (bottom - top) + 0.25))
    axes = figure.add_subplot(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    text_options: dict = {"ha": "center", "va": "center", "parse_math": False}
    artists = {}
    for text, position in boxes.items():
        name = text.partition("\n")[0]
        face_colour, line_width = ("#fdebc8", 1.8) if name in strong else ("#e8f0f7", 0.8)
        box_style = {"boxstyle": "round,pad=0.5", "fc": face_colour, "ec": "0.25", "lw": line_width}
        artists[name] = axes.text(*position, text, size=9, bbox=box_style, **text_options)
    table = pd.DataFrame([(*arrow, "")[:3] for arrow in arrows], columns=["from", "to", "label"])
    for source, target, label in table.to_numpy():
        start, end = artists[source], artists[target]
        end_patches = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
        style = {"arrowstyle": "-|>", "color": "0.25", **end_patches}
        (x0, y0), (x1, y1) = start.get_position(), end.get_position()
        axes.annotate("", (x1, y1), (x0, y0), arrowprops=style)
        if label:
            background = {"fc": "white", "ec": "none", "pad": 1}
            axes.text(
                (x0 + x1) / 2,
                (y0 + y1) / 2,
                label,
                size=8,
                bbox=background,
                zorder=4,
                **text_options,
            )
    return figure, table
