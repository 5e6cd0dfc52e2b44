"""The label-free part of a `fusion` index, which is slow to fit and survives small changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.augmentation import AUGMENTATIONS
from radseek.collection.collection import Collection
from radseek.collection.custom_features import PrecomputedFeatures
from radseek.collection.extraction import (
    extract_concatenated,
    fit_descriptor,
    list_input_digests,
    sample_by_digest,
)
from radseek.features.descriptor import Descriptor
from radseek.fusion.model import Fusion
from radseek.fusion.nystrom import NystromProjection
from radseek.preprocessing.normalizer import OrientationNormalizer
from radseek.support import cache
from radseek.support.chunked_array import ChunkedArray
from radseek.support.vectors import iter_slices

#: A larger gallery is augmented by flips only: rotations and crops then add little accuracy.
MAX_FULLY_AUGMENTED_SIZE = 1500
#: The fraction of the gallery that may be added or removed before the pipeline is refitted.
MAX_CHANGED_FRACTION = 0.1
_BATCH_SIZE = 8192  # images


def choose_augmentation_count(gallery: Collection) -> int:
    """Return how many of `AUGMENTATIONS` to use for `gallery` and its queries."""
    return len(AUGMENTATIONS) if len(gallery) <= MAX_FULLY_AUGMENTED_SIZE else 2


@dataclass(eq=False)
class FeaturePipeline:
    """The fitted preprocessing, descriptors and projection that map an image to coordinates."""

    orientation_normalizer: OrientationNormalizer | None  # None if images are used as they are
    descriptors: list[Descriptor]
    projection: NystromProjection
    augmentation_count: int
    digests: NDArray[np.bytes_]  # of the gallery that it was fitted on
    name: str  # equal for two pipelines only if they give the same coordinates
    dependency_keys: set[str]  # the cache entries that fitting used: codebooks, estimates, vectors

    @classmethod
    def fit(cls, descriptors: list[Descriptor], model: Fusion, gallery: Collection) -> Self:
        """Fit on `gallery`, with the settings `settle`, `landmarks` and `centred` of `model`."""
        should_normalize = model.settle and not isinstance(descriptors[0], PrecomputedFeatures)
        augmentation_count = choose_augmentation_count(gallery)
        with cache.record_keys() as dependency_keys:
            normalizer = OrientationNormalizer.fit(gallery) if should_normalize else None
            images = normalizer.normalize(gallery) if normalizer else gallery
            fitted = [fit_descriptor(descriptor, images) for descriptor in descriptors]
            landmarks = images.take(sample_by_digest(images, model.landmarks))
            vectors = extract_concatenated(fitted, landmarks, augmentation_count)
        return cls(
            normalizer,
            fitted,
            NystromProjection.fit(vectors, model.landmarks, model.centred),
            augmentation_count,
            _list_unique_digests(gallery),
            str(cls.make_key(fitted, model, list_input_digests(gallery, colour=True))),
            dependency_keys,
        )

    @classmethod
    def make_key(
        cls, descriptors: list[Descriptor], model: Fusion, gallery_id: object
    ) -> cache.Key:
        """Return a pipeline's cache key. `gallery_id` is an archive's id or a list of digests."""
        return cache.make_key(
            cls, descriptors, model.landmarks, model.centred, model.settle, gallery_id
        )

    def iter_vectors(self, images: Collection) -> Iterator[NDArray]:
        """Yield gallery images' vectors in batches of shape (n, augmentation_count, features)."""
        for rows in iter_slices(len(images), _BATCH_SIZE):
            batch = images.take(np.arange(len(images))[rows])
            if self.orientation_normalizer:
                batch = self.orientation_normalizer.normalize(batch)
            yield extract_concatenated(self.descriptors, batch, self.augmentation_count)

    def is_valid_for(self, gallery: Collection) -> bool:
        """Return whether `gallery` is within `MAX_CHANGED_FRACTION` of the one that was fitted."""
        changed = np.setxor1d(self.digests, _list_unique_digests(gallery), assume_unique=True)
        return len(changed) <= MAX_CHANGED_FRACTION * len(self.digests)

    def compute_coordinates(self, images: Collection) -> ChunkedArray:
        """Return cached coordinates, of shape (image_count, augmentation_count, coordinates)."""

        def compute(rows: list[int]) -> Iterator[NDArray]:
            return map(self.projection.transform, self.iter_vectors(images.take(rows)))

        return cache.map_rows(self.cache_key, self.list_row_names(images), compute)

    def list_row_names(self, images: Collection) -> list[str]:
        """Return a name for each image, which changes with any pixel that a descriptor reads."""
        return list_input_digests(images, any(stage.colour for stage in self.descriptors))

    @property
    def cache_key(self) -> cache.Key:
        """The key of the coordinates, and the parent of every other key of this pipeline."""
        return cache.make_key(FeaturePipeline, self.descriptors, self.name)

    def evict_superseded(self, successor: Self) -> None:
        """Delete the cache entries that this pipeline uses and `successor` does not."""
        for key in {self.cache_key, *(self.dependency_keys - successor.dependency_keys)}:
            cache.delete_entry(key)


def _list_unique_digests(gallery: Collection) -> NDArray[np.bytes_]:
    return np.array(sorted(set(gallery.table["digest"].tolist())), np.bytes_)
