"""Rotation invariance by averaging, for images that have no upright, such as cells."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.images import Grey
from radseek.features.descriptor import Descriptor
from radseek.support.vectors import normalize_l2


def rotate_quarter_turns(images: Iterable[Grey], turn_count: int) -> list[Grey]:
    """Rotate each image anticlockwise by `turn_count` quarter turns."""
    return [np.ascontiguousarray(np.rot90(image, turn_count)) for image in images]


class RotationAverage(Descriptor):
    """The mean of a descriptor's vectors over the four quarter turns of an image.

    Parameters
    ----------
    descriptor : Descriptor
        Its vectors must fit in int16, and its `transform_flipped` must be computed from the
        vectors alone.
    """

    most_views = 2

    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.colour, self.sample_size = descriptor.colour, descriptor.sample_size

    def fit(self, X: Sequence[Grey], y: object = None) -> Self:
        """Fit a copy of `descriptor` on the images `X`, and keep it as `descriptor_`."""
        self.descriptor_ = copy(self.descriptor).fit(X)
        return self

    def transform(self, X: Iterable[Grey]) -> NDArray[np.int16]:
        """Return the mean vector of each image, scaled to the mean length of its four vectors."""
        images = list(X)
        vectors = np.array(
            [self.descriptor_.transform(rotate_quarter_turns(images, turn)) for turn in range(4)],
            float,
        )
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True).mean(axis=0)
        return np.rint(lengths * normalize_l2(vectors.sum(axis=0))).astype(np.int16)

    def describe(self, image: Grey) -> NDArray[np.int16]:
        """Return the feature vector of one image."""
        return self.transform([image])[0]

    def transform_flipped(self, images: Sequence[Grey], vectors: NDArray) -> NDArray:
        """Flip the mean vectors. The turns of a flipped image are the flips of its turns."""
        return self.descriptor_.transform_flipped(images, vectors)
