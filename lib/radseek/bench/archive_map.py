"""A map of the archive: a 2-D t-SNE embedding in which similar images lie close together."""

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.decomposition import PCA
lazy from sklearn.manifold import TSNE

from radseek.support.cache import cached
from radseek.support.vectors import iter_slices

#: t-SNE embeds this many images. Each other image is positioned by its nearest landmarks.
LANDMARK_COUNT = 1200
NEIGHBOUR_COUNT = 5
BATCH_SIZE = 4096


@cached
def _embed_landmarks(embedding: NDArray) -> NDArray:
    if len(np.unique(embedding, axis=0)) < 4:  # too few points for t-SNE, so use a circle
        angles = np.linspace(0, 2 * np.pi, len(embedding), endpoint=False)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    reduced = PCA(min(50, *embedding.shape), random_state=0).fit_transform(embedding)
    perplexity = min(30, (len(embedding) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(reduced)


def compute_map_points(embedding: NDArray) -> NDArray:
    """Return two coordinates from 0 to 1 for each row of `embedding`, whose rows have unit norm."""
    landmark_rows = np.sort(np.random.default_rng(0).permutation(len(embedding))[:LANDMARK_COUNT])
    landmarks = np.asarray(embedding[landmark_rows], np.float32)
    landmark_points = _embed_landmarks(landmarks)
    points = np.zeros((len(embedding), 2))
    if len(embedding) > LANDMARK_COUNT:
        for batch in iter_slices(len(embedding), BATCH_SIZE):
            similarity = embedding[batch] @ landmarks.T
            neighbours = np.argpartition(-similarity, NEIGHBOUR_COUNT, axis=1)[:, :NEIGHBOUR_COUNT]
            # A mean would put an image in the gap between two clusters.
            points[batch] = np.median(landmark_points[neighbours], axis=1)
        # Jitter separates images that have the same neighbours.
        points += np.random.default_rng(0).normal(0, 0.004 * np.ptp(landmark_points), points.shape)
    points[landmark_rows] = landmark_points
    return (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
