"""Crop images to their region of interest, and orient them like the archive's (notebook 15)."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import sample_by_digest
from radseek.collection.images import Grey
from radseek.collection.reading.colour import Colour
from radseek.preprocessing.geometric_transform import GeometricTransform
from radseek.preprocessing.orientation import (
    ORIENTATION_COUNT,
    ORIENTATION_PENALTIES,
    OrientationScorer,
    extract_coarse_patches,
)
from radseek.preprocessing.roi import Corners, crop_roi, find_roi
from radseek.support import cache
from radseek.support.parallel import BATCH_SIZE, limit_blas_threads, map_batches, map_parallel
from radseek.support.vectors import iter_slices

#: The orientations that score within this margin of the best one are also classified.
AMBIGUITY_MARGIN = 0.1
#: The weight with which the classifier's best score is then added to the orientation's score.
CLASS_WEIGHT = 0.5
#: One image's estimate: the corners of its region of interest, and a score for each orientation.
ORIENTATION_ESTIMATE = np.dtype([("corners", float, (4, 2)), ("scores", float, ORIENTATION_COUNT)])
_CANDIDATE_BATCH_SIZE = 1024


@dataclass(frozen=True, eq=False, repr=False)
class NormalizedCollection(Collection):
    """A collection whose `pixels` and `digest` are those of the normalised images.

    Its table has three more columns: `source_digest`, the digest of the original image;
    `transform`, a `GeometricTransform`; and `undone`, the description of that transform.
    """

    reader: Collection = field(kw_only=True)  # has no rows; its `load` reads the original images

    @classmethod
    def from_transforms(cls, images: Collection, transforms: Sequence[GeometricTransform]) -> Self:
        """Wrap `images` with one transform each. No file is read."""
        source_digests = images.table["digest"].tolist()
        code_key = cache.make_key(GeometricTransform).encode()
        suffixes = [
            hashlib.sha256(code_key + corners.tobytes() + bytes([orientation])).hexdigest()[:12]
            for corners, orientation in transforms
        ]
        table = images.table.assign(
            source_digest=source_digests,
            digest=list(map(str.__add__, source_digests, suffixes, strict=True)),
            transform=transforms,
            undone=[transform.description for transform in transforms],
        )
        attributes = {item.name: getattr(images, item.name) for item in fields(Collection)}
        return cls(**attributes | {"table": table}, reader=images.take(np.zeros(0, int)))

    def undo_reorientation(self) -> Self:
        """Return the same images with the same crops, in the orientation in which they came."""
        table = self.table.assign(digest=self.table["source_digest"])
        transforms = [GeometricTransform(transform.corners) for transform in table["transform"]]
        return replace(
            self.from_transforms(replace(self, table=table), transforms), reader=self.reader
        )

    def pixels(self, row: int) -> Grey:
        """Return the normalised image at `row`."""
        image = self.reader.load(self.table["path"].iat[row], self.table["source_digest"].iat[row])
        return get_transform(self, row).apply(image)

    def read_colour_pixels(self, row: int) -> Colour:
        """Return the normalised image at `row`, as RGB."""
        table = self.table.iloc[[row]].reset_index(drop=True)
        source = replace(self.reader, table=table.assign(digest=table["source_digest"]))
        return get_transform(self, row).apply_in_colour(source, 0)


def get_transform(images: Collection, row: int) -> GeometricTransform:
    """Return the transform of the image at `row`: the identity, unless `images` is normalised."""
    if isinstance(images, NormalizedCollection):
        return images.table["transform"].iat[row]
    return GeometricTransform()


def is_reoriented(images: Collection) -> NDArray[np.bool_]:
    """Return a mask of the images that normalisation rotated or inverted."""
    return np.array(
        [get_transform(images, row).orientation > 0 for row in range(len(images))], bool
    )


def _extract_roi_patches(images: Collection, row: int) -> tuple[Corners, NDArray]:
    """Return the corners of an image's region of interest, and the coarse patches inside it."""
    image = images.pixels(row)
    corners = find_roi(image)
    return corners, extract_coarse_patches(crop_roi(image, corners))


def _build_transforms(corners: NDArray, orientations: NDArray) -> list[GeometricTransform]:
    return list(map(GeometricTransform, corners, orientations.tolist(), strict=True))


def apply_estimates(images: Collection, estimates: NDArray) -> NormalizedCollection:
    """Crop each image, and give it the orientation with the best penalised score."""
    orientations = (estimates["scores"] - ORIENTATION_PENALTIES).argmax(axis=1)
    transforms = _build_transforms(estimates["corners"], orientations)
    return NormalizedCollection.from_transforms(images, transforms)


@dataclass(eq=False)
class OrientationNormalizer:
    """Normalises images against one archive. No image's result depends on the others in a call."""

    scorer: OrientationScorer
    key: str  # equal for two normalizers only if they give the same estimates
    sample_digests: list[str]  # of the gallery images that `scorer` was fitted on
    sample_estimates: NDArray  # an `ORIENTATION_ESTIMATE` for each of those

    @classmethod
    def fit(cls, gallery: Collection) -> Self:
        """Fit on a sample of `gallery`, or load the result from the cache. No label is used."""
        sample = gallery.take(sample_by_digest(gallery, OrientationScorer.sample_size))
        digests = sample.table["digest"].tolist()
        key = cache.make_key(cls, digests)

        def fit() -> Any:
            extract = partial(_extract_roi_patches, sample)
            results = map_parallel(extract, range(len(sample)), "Cropping")
            corners, patches_by_image = zip(*results, strict=True)
            with limit_blas_threads():
                scorer = OrientationScorer().fit(patches_by_image)
            estimates = list(zip(corners, scorer.sample_scores_, strict=True))
            return cls(scorer, str(key), digests, np.array(estimates, ORIENTATION_ESTIMATE))

        return cache.get_or_compute(key, fit)

    def normalize(
        self,
        images: Collection,
        compute_class_score: Callable[[NormalizedCollection], NDArray] | None = None,
        is_in_gallery: NDArray[np.bool_] | None = None,
    ) -> NormalizedCollection:
        """Crop and orient each of `images`.

        `compute_class_score` returns each image's best class score, which breaks near-ties between
        orientations. It is not used where `is_in_gallery`, so that those images match the index.
        """
        estimates = self.estimate_orientations(images)
        if compute_class_score is not None:
            scores = estimates["scores"] - ORIENTATION_PENALTIES
            is_candidate = scores >= scores.max(axis=1, keepdims=True) - AMBIGUITY_MARGIN
            is_candidate[is_candidate.sum(axis=1) == 1] = False
            if is_in_gallery is not None:
                is_candidate[is_in_gallery] = False
            candidates = np.argwhere(is_candidate)
            for batch in iter_slices(len(candidates), _CANDIDATE_BATCH_SIZE):
                rows, orientations = candidates[batch].T
                transforms = _build_transforms(estimates["corners"][rows], orientations)
                class_scores = compute_class_score(
                    NormalizedCollection.from_transforms(images.take(rows), transforms)
                )
                estimates["scores"][rows, orientations] += CLASS_WEIGHT * class_scores
        return apply_estimates(images, estimates)

    def estimate_orientations(self, images: Collection) -> NDArray:
        """Return an `ORIENTATION_ESTIMATE` for each image, from the cache where possible."""

        def compute(rows: list[int]) -> Iterator[NDArray]:
            batches = (images.take(rows[batch]) for batch in iter_slices(len(rows), BATCH_SIZE))
            return map_batches(self._estimate_batch, batches, len(rows), "Orienting")

        if not len(images):
            return np.empty(0, ORIENTATION_ESTIMATE)
        key = cache.make_key(OrientationNormalizer.estimate_orientations, self.key)
        return cache.get_or_compute_rows(key, images.table["digest"].tolist(), compute)

    def _estimate_batch(self, images: Collection) -> NDArray:
        estimates = np.empty(len(images), ORIENTATION_ESTIMATE)
        for row, digest in enumerate(images.table["digest"]):
            if digest in self.sample_digests:
                estimates[row] = self.sample_estimates[self.sample_digests.index(digest)]
            else:
                corners, patches = _extract_roi_patches(images, row)
                estimates[row] = corners, self.scorer.score_orientations(patches)
        return estimates
