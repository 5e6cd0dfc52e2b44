"""The figures of notebook 13."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from numpy.typing import NDArray

from radseek.features.grey import Grey
from radseek.search.sheets import Tile
from radseek.search.template_matching import Box


def draw_match(query: Grey, box: Box, score_map: NDArray, result: Grey, match_box: Box) -> Figure:
    """Draw `box` on `query`, its `score_map` over `result`, and the best match, `match_box`."""
    figure, axes = plt.subplots(1, 3, figsize=(8, 2.9))
    query_ax, score_ax, result_ax = axes
    query_ax.imshow(Tile(query, "", [], box).render_image(200))
    heat_map = score_ax.imshow(score_map, "viridis", vmin=0, vmax=0.8)
    figure.colorbar(heat_map, label="score", shrink=0.8)
    result_ax.imshow(Tile(result, "", [], match_box).render_image(200))
    captions = ["the query", "the score at each position", f"the best match, {score_map.max():.2f}"]
    for ax, caption in zip(axes, captions, strict=True):
        ax.set(xticks=[], yticks=[], xlabel=caption)
    return figure
