"""The base class of descriptors."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.utils import TransformerTags

from radseek.features.grey import Grey
from radseek.support.estimator import Estimator


class Descriptor(Estimator):
    """A scikit-learn transformer from greyscale images to feature vectors.

    A subclass implements `describe`. One that learns from images also implements `fit`, and sets
    `sample_size`.

    Attributes
    ----------
    sample_size : int
        The number of gallery images that `Archive` passes to `fit`.
    most_views : int
        The maximum number of augmentations of each image, from 1 to 6, that `fusion` extracts.
        The first is the original image and the second is its horizontal flip.
    colour : bool
        Whether `Archive` passes RGB images, of shape (height, width, 3), in place of grey ones.
    """

    sample_size: int = 0
    most_views: int = 1
    colour: bool = False

    def fit(self, X: Sequence[Grey], y: object = None) -> Self:
        """Learn from a sample of images. The base class learns nothing.

        Parameters
        ----------
        X : sequence of ndarray of uint8, each of shape (height, width)
            The images may differ in size.
        y : ignored

        Returns
        -------
        self
        """
        return self

    def describe(self, image: Grey) -> NDArray:
        """Return the feature vector of one image.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width)

        Returns
        -------
        ndarray of shape (feature_count,)
            `feature_count` must not depend on the image.
        """
        raise NotImplementedError

    def transform(self, X: Iterable[Grey]) -> NDArray:
        """Apply `describe` to each image.

        Parameters
        ----------
        X : iterable of ndarray of uint8, each of shape (height, width)

        Returns
        -------
        ndarray of shape (image_count, feature_count)
        """
        return np.stack([self.describe(image) for image in X])

    def transform_flipped(self, images: Sequence[Grey], vectors: NDArray) -> NDArray:
        """Return the feature vectors of the horizontally flipped images.

        Parameters
        ----------
        images : sequence of ndarray of uint8, each of shape (height, width)
            The unflipped images.
        vectors : ndarray of shape (image_count, feature_count)
            `transform(images)`, from which a subclass may derive the result more cheaply.

        Returns
        -------
        ndarray of shape (image_count, feature_count)
        """
        return self.transform([np.ascontiguousarray(image[:, ::-1]) for image in images])

    def fit_transform(self, X: Sequence[Grey], y: object = None) -> NDArray:
        """Return `fit(X, y).transform(X)`."""
        return self.fit(X, y).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags, tags.requires_fit = TransformerTags(), self.sample_size > 0
        return tags
