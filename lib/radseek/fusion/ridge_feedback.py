"""Relevance feedback by ridge regression, over the whole archive (notebook 17)."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from radseek.support.parallel import limit_blas_threads
from radseek.support.vectors import normalize_l2

PENALTY = 0.15  # the ridge penalty, which limits the influence of a single judgement
DAMPING = 3.0  # this multiple of the mean variance is added to each variance before whitening


class Whitening(NamedTuple):
    """Regularised PCA whitening.

    The directions of largest variance separate body parts. Without whitening they would dominate
    a small finding, such as a screw or a fracture.
    """

    mean: NDArray[np.float32]
    components: NDArray[np.float32]  # (feature_count, component_count), divided by the damped std

    @classmethod
    def fit(cls, vectors: NDArray[np.float32]) -> Self:
        """Fit on `vectors` of shape (image_count, feature_count)."""
        centred = vectors - (mean := vectors.mean(axis=0))
        # The Gram matrix and the scatter matrix have the same eigenvalues; use the smaller one.
        uses_gram = len(vectors) < vectors.shape[1]
        variances, components = np.linalg.eigh(
            centred @ centred.T if uses_gram else centred.T @ centred
        )
        is_nonzero = variances > 1e-5 * max(variances[-1], 1e-6)
        damping = DAMPING * variances.mean()
        variances, components = variances[is_nonzero], components[:, is_nonzero]
        if uses_gram:
            components = centred.T @ (components / np.sqrt(variances))
        return cls(mean, components / np.sqrt(variances + damping))

    def transform(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the whitened vectors, at unit length."""
        return normalize_l2((vectors - self.mean) @ self.components)


@limit_blas_threads()
def fit_feedback_residuals(
    vectors: NDArray, prior: NDArray, feedback_indices: NDArray, is_relevant: NDArray
) -> NDArray:
    """Return each image's relevance: `prior` plus a ridge regression on the feedback's residuals.

    `vectors` has one row of unit length for each image, and `prior` a value from 0 to 1.
    `is_relevant` holds the judgements of the images at `feedback_indices`; one is enough.
    """
    examples, residuals = vectors[feedback_indices], is_relevant - prior[feedback_indices]
    gram = examples @ examples.T + PENALTY * np.eye(len(feedback_indices))
    weights = np.linalg.solve(gram, residuals).astype(vectors.dtype) @ examples
    return prior + vectors @ weights


def apply_ridge_feedback(
    vectors: NDArray, prior: NDArray, feedback_indices: NDArray, is_relevant: NDArray
) -> NDArray:
    """Return the scores of `fit_feedback_residuals`, with judged images ranked first or last."""
    scores = fit_feedback_residuals(vectors, prior, feedback_indices, is_relevant)
    scores[feedback_indices] += np.where(is_relevant, 1, -1) * (np.ptp(scores) + 0.1)
    return scores
