"""A label-free, low-dimensional embedding of the gallery, for nearest-neighbour similarity."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from radseek.fusion.nystrom import CenteringNormalizer, Matrix, NystromProjection
from radseek.support.chunked_array import ChunkedArray, iter_row_batches
from radseek.support.parallel import limit_blas_threads
from radseek.support.vectors import normalize_l2

#: The leading components, along which even a photograph is close to some radiograph. The
#: remaining ones are called the residual components.
DOMINANT_COMPONENT_COUNT = 4


class GalleryEmbedding(NamedTuple):
    """The gallery's projections onto the singular vectors: `centre + distances * embedding`."""

    normalizer: CenteringNormalizer
    components: Matrix  # (feature_count, component_count)
    centre: Matrix  # (component_count,)
    embedding: Matrix  # (image_count, component_count), with rows of unit length
    distances: Matrix  # (image_count,): from the centre
    residual_norms: Matrix  # (image_count,): the length outside the dominant components

    @classmethod
    def from_coordinates(
        cls,
        projection: NystromProjection,
        Z: Matrix | ChunkedArray,
        previous: Self | None,
        index_map: NDArray,
    ) -> Self:
        """Embed the images with Nyström coordinates `Z`, reusing the rows of `previous`.

        `index_map` gives the row in `Z` of each row of `previous`, or -1 if it was removed.
        """
        if previous is not None and np.array_equal(index_map, np.arange(len(Z))):
            return previous
        centre = projection.centre
        embedding = np.empty((len(Z), len(centre)), np.float32)
        distances = np.empty(len(Z), np.float32)
        if previous is None:
            components = projection.project_to_feature_space(projection.components)
        else:
            components, is_kept = previous.components, index_map >= 0
            embedding[index_map[is_kept]] = previous.embedding[is_kept]
            distances[index_map[is_kept]] = previous.distances[is_kept]
        for rows, batch in iter_row_batches(Z, np.setdiff1d(np.arange(len(Z)), index_map)):
            offsets = batch[:, 0] @ projection.components - centre
            embedding[rows] = normalize_l2(offsets)
            distances[rows] = np.linalg.norm(offsets, axis=1)
        dominant = slice(DOMINANT_COMPONENT_COUNT)
        norms = _compute_residual_norms(
            centre[dominant] + distances[:, None] * embedding[:, dominant]
        )
        return cls(projection.normalizer, components, centre, embedding, distances, norms)

    @limit_blas_threads()
    def transform(self, vectors: NDArray) -> Matrix:
        """Project feature vectors of shape (image_count, feature_count) onto the components."""
        return np.stack([self.normalizer.normalize(vector) @ self.components for vector in vectors])

    def get_projections(self, rows: NDArray | slice = slice(None)) -> Matrix:
        """Return the projections of the gallery images at `rows`."""
        return self.centre + self.distances[rows, None] * self.embedding[rows]

    def compute_residual_similarity(self, projections: Matrix) -> Matrix:
        """Return the dot products of residual components, of shape (query_count, image_count)."""
        residuals = np.zeros_like(projections)
        residuals[:, DOMINANT_COMPONENT_COUNT:] = compute_residual_components(projections)
        products = residuals @ self.embedding.T
        products *= self.distances
        products += (residuals @ self.centre)[:, None]
        products /= self.residual_norms
        return products


def compute_residual_components(projections: Matrix) -> Matrix:
    """Drop the dominant components, and divide by the length of the vector without them.

    The result is shorter than 1 to the extent that the image lies outside all the components.
    """
    return projections[:, DOMINANT_COMPONENT_COUNT:] / _compute_residual_norms(projections)[:, None]


def _compute_residual_norms(projections: Matrix) -> Matrix:
    """Return the length of each unit feature vector outside the dominant components."""
    dominant = projections[:, :DOMINANT_COMPONENT_COUNT]
    return np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", dominant, dominant), 0.01))
