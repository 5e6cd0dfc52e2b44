"""The effect of a horizontal flip on each class, estimated from the images (notebook 09).

A class may have a mirror class, as left knees have right knees, or it may be symmetric. It may also
show one side only, and then a flipped image belongs to no class of the gallery.

Throughout, `Z` has shape (image_count, 2, coordinate_count), for each image and its flip, and
`scores` has shape (image_count, 2, class_count). `y` holds class indices.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.fusion.ridge import invert_positive_definite
from radseek.support.vectors import normalize_l2

#: A projection onto a laterality direction below this value shows the side that the class lacks.
LATERALITY_THRESHOLD = -0.25
_MAX_IMAGES_PER_CLASS = 30
# The time is cubic in the sample size, which therefore grows only if there are many classes.
_SAMPLE_SIZE_LIMITS, _MEAN_IMAGES_PER_CLASS = (750, 1500), 8
_MIN_MEAN_TO_STD = 1.5  # of the projections; below it, a few images may agree by chance


def sample_balanced(y: NDArray) -> NDArray[np.intp]:
    """Return the indices of the first few images of each class."""
    rank_in_class = pd.Series(y).groupby(y).cumcount().to_numpy()
    sample_size = np.clip(_MEAN_IMAGES_PER_CLASS * len(np.unique(y)), *_SAMPLE_SIZE_LIMITS)
    order = np.argsort(rank_in_class, kind="stable")[:sample_size]
    return order[rank_in_class[order] < _MAX_IMAGES_PER_CLASS]


def compute_flip_scores(Z: NDArray, y: NDArray, class_count: int, penalty: float) -> NDArray:
    """Return the leave-one-out scores of a kernel ridge that is fitted on unflipped images only."""
    originals, flips = np.ascontiguousarray(Z[:, 0]), Z[:, 1]
    inverse = invert_positive_definite(originals @ originals.T + penalty * np.eye(len(Z)))
    targets = y[:, None] == np.arange(class_count)
    dual_weights = inverse @ targets
    held_out_residuals = dual_weights / np.diag(inverse)[:, None]
    flip_kernel = (flips @ originals.T).astype(float)
    # Removing image i changes the dual weights by -inverse[:, i] * held_out_residuals[i].
    self_influence = np.vecdot(flip_kernel, inverse)[:, None] * held_out_residuals
    flip_scores = flip_kernel @ dual_weights - self_influence
    return np.stack([targets - held_out_residuals, flip_scores], axis=1)


def _compute_class_means(scores: NDArray, y: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return each class's size, and the mean scores of its images and of their flips."""
    sizes = np.bincount(y, minlength=scores.shape[2])
    sums = np.zeros((len(sizes), *scores.shape[1:]))
    np.add.at(sums, y, scores)
    original_means, flip_means = sums.swapaxes(0, 1) / np.maximum(sizes, 1)[:, None]
    return sizes, original_means, flip_means


def _find_best_match(flip_means: NDArray, is_allowed: NDArray | bool) -> NDArray[np.intp]:
    """Return, for each class, the allowed class with the largest symmetrised flip score."""
    return np.where(is_allowed, flip_means + flip_means.T, -np.inf).argmax(axis=1)


def match_mirror_classes(scores: NDArray, y: NDArray, is_allowed: NDArray | bool = True) -> NDArray:
    """Return the index of each class's mirror class, or its own index if it has none.

    `scores` must be held-out scores. `is_allowed` masks the pairs of classes that may match.
    """
    sizes, original_means, flip_means = _compute_class_means(scores, y)
    identity, best = np.arange(len(sizes)), _find_best_match(flip_means, is_allowed)
    # A class's flips must score higher for the other class than for their own, and at least half
    # as high as the other class's own images do.
    minimum = np.maximum(flip_means[identity, identity], original_means[best, best] / 2)
    is_match = (flip_means[identity, best] > minimum) & (sizes > 1)
    return np.where(is_match & is_match[best] & (best[best] == identity), best, identity)


def match_mirror_subclasses(
    scores: NDArray, y: NDArray, class_index: NDArray, mirror_class_index: NDArray
) -> NDArray:
    """Return the index of each subclass's best match among the subclasses of its mirror class.

    Here `scores` and `y` refer to subclasses, and the other two arguments give each subclass's
    class and mirror class. Classes are matched first because they have more images. Several
    subclasses may have the same match.
    """
    is_allowed = mirror_class_index[:, None] == class_index
    within_class = match_mirror_classes(scores, y, is_allowed)
    across_classes = _find_best_match(_compute_class_means(scores, y)[2], is_allowed)
    return np.where(mirror_class_index == class_index, within_class, across_classes)


def map_flipped_scores(scores: NDArray, mirror_index: NDArray) -> NDArray:
    """Convert flipped images' scores, of shape (image_count, class_count), to their originals'.

    Each row's total is preserved, even if `mirror_index` is not a permutation.
    """
    match_counts = np.bincount(mirror_index, minlength=len(mirror_index)).astype(scores.dtype)
    mapped = scores[:, mirror_index] / match_counts[mirror_index]
    for unmatched in np.flatnonzero(match_counts == 0):
        mapped[:, mirror_index[unmatched]] += scores[:, unmatched]
    return mapped


def fit_laterality_directions(Z: NDArray, y: NDArray, mirror_index: NDArray) -> NDArray:
    """Return a direction for each class that shows one side only, and zeros for the others.

    The result has shape (coordinate_count, class_count). An image minus its flip projects to about
    1 if it shows the gallery's side, and to about -1 if it shows the other side.
    """
    directions = np.zeros((Z.shape[2], len(mirror_index)), np.float32)
    for class_index in np.flatnonzero(mirror_index == np.arange(len(mirror_index))):
        differences = Z[y == class_index, 0] - Z[y == class_index, 1]
        if len(differences) >= 3:
            total = differences.sum(axis=0)
            held_out = np.vecdot(differences, normalize_l2(total - differences))
            is_consistent = held_out.mean() > _MIN_MEAN_TO_STD * held_out.std()
            if is_consistent and held_out.min() > LATERALITY_THRESHOLD * held_out.mean():
                directions[:, class_index] = normalize_l2(total) / held_out.mean()
    return directions
