"""Label-free dimensionality reduction of long feature vectors, by the Nyström method."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy import linalg
lazy from sklearn.utils.extmath import randomized_svd

from radseek.support.parallel import limit_blas_threads
from radseek.support.vectors import iter_slices, normalize_l2

Matrix = NDArray[np.float32]

COMPONENT_COUNT = 256  # of the embedding in which two images are compared
_JITTER = 1e-3  # keeps the Gram matrix positive definite when two landmarks are duplicates
_BATCH_SIZE = 1024  # vectors that are converted to float32 at a time


class CenteringNormalizer(NamedTuple):
    """L2 normalisation, optionally after mean-centring and prepending a constant feature.

    Centred vectors sum to zero, so a ridge without an intercept could not learn class priors from
    them. The constant feature `bias_value` serves as that intercept.
    """

    mean: Matrix | None = None
    bias_value: float = 0.0

    @classmethod
    def fit(cls, vectors: Matrix) -> Self:
        """Centre on the mean of `vectors`, with their RMS distance from it as the constant."""
        rms_distance = float(np.sqrt(vectors.var(axis=0, dtype=float).sum()))
        return cls(vectors.mean(axis=0), rms_distance or 1.0)

    def normalize(self, vectors: NDArray) -> Matrix:
        """Return the vectors along the last axis, centred if `mean` is set, at unit length."""
        vectors = vectors.astype(np.float32, copy=False)
        if self.mean is not None:
            vectors = np.insert(vectors - self.mean, 0, self.bias_value, axis=-1)
        return normalize_l2(vectors)


class NystromProjection(NamedTuple):
    """An orthonormal basis of the span of some gallery vectors, the landmarks, and their SVD."""

    normalizer: CenteringNormalizer
    basis: Matrix  # (feature_count, coordinate_count)
    components: Matrix  # (coordinate_count, component_count): the leading singular vectors
    centre: Matrix  # (component_count,): the projection of the landmarks' mean

    @classmethod
    def fit(cls, X: NDArray, max_landmarks: int, centred: bool = False) -> Self:
        """Fit on `X`, of shape (image_count, augmentation_count, feature_count).

        Every image's first augmentation becomes a landmark before any image's second.
        """
        indices = np.arange(min(max_landmarks, X.shape[0] * X.shape[1]))
        vectors = X[indices % len(X), indices // len(X)].astype(np.float32)
        normalizer = CenteringNormalizer.fit(vectors) if centred else CenteringNormalizer()
        landmarks = normalizer.normalize(vectors)
        if landmarks.shape[1] <= len(landmarks):
            basis, coordinates = np.eye(landmarks.shape[1], dtype=np.float32), landmarks
        else:
            # The rows of the Cholesky factor have the same dot products as the landmarks.
            gram = landmarks @ landmarks.T + _JITTER * np.eye(len(landmarks), dtype=np.float32)
            coordinates = linalg.cholesky(gram, lower=True)
            basis = linalg.blas.strsm(1, coordinates, landmarks.T, side=1, lower=1, trans_a=1)
        component_count = min(COMPONENT_COUNT, *coordinates.shape)
        # randomized_svd alternates between NumPy's and SciPy's BLAS, whose thread pools contend.
        with limit_blas_threads():
            components = randomized_svd(coordinates, component_count, n_iter=2, random_state=0)[2].T
        return cls(normalizer, basis, components, coordinates.mean(axis=0) @ components)

    def transform(self, X: NDArray) -> Matrix:
        """Normalise the vectors along the last axis of `X`, and return their coordinates."""
        vectors = X.reshape(-1, X.shape[-1])
        coordinates = np.empty((len(vectors), self.basis.shape[1]), np.float32)
        for batch in iter_slices(len(vectors), _BATCH_SIZE):
            coordinates[batch] = self.normalizer.normalize(vectors[batch]) @ self.basis
        return coordinates.reshape(*X.shape[:-1], -1)

    def project_to_feature_space(self, weights: NDArray) -> Matrix:
        """Convert weights on the coordinates to equivalent weights on normalised features."""
        return self.basis @ weights.astype(np.float32)


class ProjectedWeights:
    """Weights on Nyström coordinates, converted to feature space on first use.

    Relabelling a gallery never needs the conversion. Pickling stores the converted weights in
    place of the much larger basis.
    """

    def __init__(self, projection: NystromProjection, on_coordinates: NDArray) -> None:
        self._projection, self.on_coordinates = projection, on_coordinates

    @classmethod
    def from_features(cls, on_features: Matrix) -> Self:
        """Wrap weights that are already in feature space, as a saved model's are."""
        weights = cls.__new__(cls)
        weights.on_features = on_features
        return weights

    @cached_property
    def on_features(self) -> Matrix:
        return self._projection.project_to_feature_space(self.on_coordinates)

    def __getstate__(self) -> dict[str, NDArray]:
        return {"on_coordinates": self.on_coordinates, "on_features": self.on_features}
