"""Extract the features of a collection. They are cached by each image's pixel digest."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from radseek.collection.augmentation import AUGMENTATIONS
from radseek.collection.collection import Collection
from radseek.features.descriptor import Descriptor
from radseek.support import cache
from radseek.support.parallel import BATCH_SIZE, map_batches, map_parallel, use_dask_cluster
from radseek.support.vectors import iter_slices


@runtime_checkable
class FeatureTable(Protocol):
    """A descriptor that finds features by the images' names or digests, and reads no pixels."""

    def look_up(self, collection: Collection, /) -> NDArray:
        """Return the features of `collection`, of shape (image_count, feature_count)."""


def sample_by_digest(gallery: Collection, sample_size: int) -> NDArray[np.intp]:
    """Return the row indices of the `sample_size` distinct images with the smallest digests.

    This sample is pseudo-random, is independent of file names and order, and changes little when
    a few images are added to a large gallery.
    """
    return np.unique(gallery.get_column("digest"), return_index=True)[1][:sample_size]


def read_input(descriptor: Descriptor, collection: Collection, row: int) -> NDArray[np.uint8]:
    """Return the image at `row` in the form that `descriptor` takes: in colour, or grey."""
    return collection.read_colour_pixels(row) if descriptor.colour else collection.pixels(row)


def list_input_digests(collection: Collection, colour: bool) -> list[str]:
    """Return a cache name for each image. With `colour`, it covers the colour pixels too."""
    digests = collection.table["digest"]
    return (digests + collection.table["colour_digest"] if colour else digests).tolist()


def fit_descriptor[D: Descriptor](descriptor: D, gallery: Collection) -> D:
    """Return a copy of `descriptor`, fitted on a sample of the gallery."""
    if not descriptor.sample_size:
        return copy(descriptor).fit([])
    sample = gallery.take(sample_by_digest(gallery, descriptor.sample_size))

    def fit() -> D:
        read = partial(read_input, descriptor, sample)
        return copy(descriptor).fit(list(map_parallel(read, range(len(sample)), "Sampling")))

    digests = list_input_digests(sample, descriptor.colour)
    return cache.get_or_compute(cache.make_key(fit_descriptor, descriptor, digests), fit)


def _extract_batch(
    descriptor: Descriptor, augmentation_count: int, collection: Collection
) -> NDArray:
    images = [read_input(descriptor, collection, row) for row in range(len(collection))]
    features = [descriptor.transform(images)]
    if augmentation_count > 1:
        features.append(descriptor.transform_flipped(images, features[0]))
    for augment in list(AUGMENTATIONS.values())[2:augmentation_count]:
        features.append(descriptor.transform([augment(image) for image in images]))
    return np.stack(features, axis=1)


def extract_augmented(
    descriptor: Descriptor, collection: Collection, augmentation_count: int
) -> NDArray:
    """Return a fitted descriptor's features of the first `augmentation_count` augmentations.

    The shape is (image_count, augmentation_count, feature_count).
    """
    if not len(collection):
        return np.empty((0, augmentation_count, 0))
    if isinstance(descriptor, FeatureTable):
        return descriptor.look_up(collection)[:, None]

    def compute_rows(rows: list[int]) -> Iterator[NDArray]:
        blocks = (collection.take(rows[batch]) for batch in iter_slices(len(rows), BATCH_SIZE))
        extract = partial(_extract_batch, descriptor, augmentation_count)
        with use_dask_cluster():
            yield from map_batches(extract, blocks, len(rows), type(descriptor).__name__)

    table_key = cache.make_key(extract_augmented, descriptor, augmentation_count)
    digests = list_input_digests(collection, descriptor.colour)
    return cache.get_or_compute_rows(table_key, digests, compute_rows)


def extract_features(descriptor: Descriptor, collection: Collection) -> NDArray:
    """Return a fitted descriptor's features, of shape (image_count, feature_count)."""
    return extract_augmented(descriptor, collection, 1)[:, 0]


def extract_concatenated(
    descriptors: Sequence[Descriptor], collection: Collection, augmentation_count: int
) -> NDArray:
    """Concatenate `extract_augmented` of several descriptors along the feature axis.

    A descriptor that supports fewer augmentations than the others repeats its own cyclically.
    """
    blocks = [
        extract_augmented(descriptor, collection, min(augmentation_count, descriptor.most_views))
        for descriptor in descriptors
    ]
    if len(blocks) == 1:
        return blocks[0]
    max_count = max(block.shape[1] for block in blocks)
    return np.concatenate(
        [block[:, np.arange(max_count) % block.shape[1]] for block in blocks], axis=2
    )
