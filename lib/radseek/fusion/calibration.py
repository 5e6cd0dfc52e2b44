"""Temperature scaling: the factor that turns ridge scores into probabilities (notebook 12)."""

import numpy as np
from numpy.typing import NDArray

INVERSE_TEMPERATURE_GRID = np.geomspace(1, 40, 40).round(1).tolist()


def fit_inverse_temperature(scores: NDArray, y: NDArray) -> float:
    """Return the grid value β that minimises the Brier score of `softmax(β * scores)`.

    `scores` has shape (image_count, class_count) and must be held out. `y` holds class indices.
    """
    # Platt's label smoothing keeps β finite when every prediction is correct.
    smoothing = 1 / (len(y) + 2)
    shifted, rows = scores - scores.max(axis=1, keepdims=True), np.arange(len(y))

    def compute_brier_score(beta: float) -> float:
        """Return the sum of |p - target|² over the images, less the terms that are constant."""
        weights = np.exp(beta * shifted)
        totals = weights.sum(axis=1, dtype=float)
        squared_norms = np.einsum("ij,ij->i", weights, weights, dtype=float) / totals**2
        return float(np.sum(squared_norms - 2 * (1 - smoothing) * weights[rows, y] / totals))

    return min(INVERSE_TEMPERATURE_GRID, key=compute_brier_score)
