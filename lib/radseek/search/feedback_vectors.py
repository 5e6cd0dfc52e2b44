"""The label-free vectors on which `fusion` fits relevance feedback and tags (notebook 17)."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_concatenated, sample_by_digest
from radseek.fusion.colour_histogram import ColourHistogram
from radseek.fusion.ridge_feedback import Whitening
from radseek.search.feature_pipeline import FeaturePipeline
from radseek.search.index import Index
from radseek.support import cache
from radseek.support.vectors import iter_slices, normalize_l2

#: The embedding's fraction of each vector's squared length. Only it distinguishes left from right.
EMBEDDING_WEIGHT = 0.05
_BATCH_SIZE = 2048  # images


def compute_mean_vectors(pipeline: FeaturePipeline, images: Collection) -> NDArray[np.float32]:
    """Return the mean feature vector of each of the normalised `images`, over its augmentations.

    Flips are included, since a finding is the same on either side. VLAD is left out of `hybrid`,
    whose network alone needs fewer judgements than the two together.
    """
    *others, last = pipeline.descriptors
    descriptors = [*(other for other in others if isinstance(other, ColourHistogram)), last]
    X = extract_concatenated(descriptors, images, pipeline.augmentation_count)
    return np.array(
        [normalize_l2(normalize_l2(vectors.astype(np.float32)).sum(axis=0)) for vectors in X]
    )


def compute_feedback_vectors(index: Index, pipeline: FeaturePipeline) -> NDArray[np.float32]:
    """Return each gallery image's whitened mean vector joined to its embedding, at unit length."""
    gallery, parent_key = index.gallery, pipeline.cache_key

    def fit_whitening() -> tuple[Whitening, list[str]]:
        sample = sample_by_digest(gallery, index.model.landmarks)
        digests = gallery.get_column("digest")[sample].tolist()
        vectors = compute_mean_vectors(pipeline, index.get_normalized_gallery(sample))
        return Whitening.fit(vectors), digests

    whitening_key = parent_key.make_child_key(compute_feedback_vectors)
    whitening, sample_digests = cache.get_or_compute(whitening_key, fit_whitening)

    def compute(rows: list[int]) -> Iterator[NDArray]:
        for batch in iter_slices(len(rows), _BATCH_SIZE):
            indices = np.array(rows[batch])
            vectors = compute_mean_vectors(pipeline, index.get_normalized_gallery(indices))
            parts = [
                np.sqrt(1 - EMBEDDING_WEIGHT) * whitening.transform(vectors),
                np.sqrt(EMBEDDING_WEIGHT) * index.embedding[indices],
            ]
            yield np.hstack(parts, dtype=np.float32)

    rows_key = parent_key.make_child_key(compute_feedback_vectors, sample_digests)
    return cache.get_or_compute_rows(rows_key, pipeline.list_row_names(gallery), compute)
