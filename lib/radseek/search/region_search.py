"""Search by region: shortlist by whole-image similarity, then match a template (notebook 13)."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.images import Grey
from radseek.collection.reading.colour import Colour
from radseek.errors import InputError
from radseek.preprocessing.geometric_transform import GeometricTransform
from radseek.preprocessing.normalizer import get_transform
from radseek.search.index import Index, Queries
from radseek.search.template_matching import ZOOMS, Box, Match, Template
from radseek.support.parallel import map_parallel

#: The shortlist has this many neighbours of the whole query, and half as many of its crop.
SHORTLIST = 40
#: One zoom ranks about as well as five, so only this many images are matched at the other zooms.
FINALISTS = 12
#: The most that whole-image similarity adds to a region's correlation.
CONTEXT_WEIGHT = 0.15
_OTHER_ZOOMS = [zoom for zoom in ZOOMS if zoom != 1]


class RegionMatches(NamedTuple):
    """The result of `find_region`."""

    scores: NDArray  # for each gallery image; -inf if it is not a candidate
    boxes: dict[int, Box]  # the region's location in each finalist, by gallery row


def convert_pixel_box(edges: Sequence[float], size: tuple[int, int], name: str) -> Box:
    """Convert left, top, right and bottom in pixels to a `Box` on image `name` of this size."""
    if len(edges) == 4:
        box = Box(*(edge / side for edge, side in zip(edges, size * 2, strict=True)))
        if 0 <= box.left < box.right <= 1 and 0 <= box.top < box.bottom <= 1:
            return box
    raise InputError(
        f"{name}: the box does not fit. Expected left, top, right and bottom "
        f"within {size[0]} x {size[1]} pixels, got {', '.join(f'{edge:g}' for edge in edges)}."
    )


def compute_crop_scores(index: Index, crop: Grey, colour_crop: Colour) -> NDArray:
    """Return each gallery image's similarity to a crop, treated as a whole image."""
    parts = []
    for descriptor in index.descriptors:
        images = [colour_crop if descriptor.colour else crop]
        vectors = descriptor.transform(images)
        parts.append(np.vstack([vectors, descriptor.transform_flipped(images, vectors)]))
    return index.compute_crop_similarity(np.hstack(parts))


def map_box_to_roi(example: Collection, query: Queries, box: Box) -> tuple[Grey, Colour, Box]:
    """Return the preprocessed grey and RGB pixels of `example`, and `box` in their coordinates."""
    transform = get_transform(query.images, 0)
    mapped_box = Box(*transform.map_box_to_roi(box))
    clipped_box = Box(*np.clip(mapped_box, 0, 1).tolist())
    if clipped_box.compute_iou(mapped_box) < 0.8:  # the box covers the margin, so do not crop it
        transform = GeometricTransform(orientation=transform.orientation)
        clipped_box = Box(*np.clip(transform.map_box_to_roi(box), 0, 1).tolist())
    pixels = transform.apply(example.pixels(0))
    region = clipped_box.crop(pixels)
    if min(region.shape) < 8 or np.ptp(region) == 0:
        raise InputError(
            f"{example.table['image'][0]}: the box shows too little. Expected 8 x 8 pixels or more "
            f"with some contrast, got {region.shape[1]} x {region.shape[0]}: draw a larger one."
        )
    return pixels, transform.apply_in_colour(example, 0), clipped_box


def find_region(
    index: Index,
    example: Collection,
    query: Queries,
    box: Box,
    *,
    candidates: NDArray[np.bool_] | None = None,
) -> RegionMatches:
    """Rank the gallery, or the images in the mask `candidates`, by their match to `box`.

    The shortlist comes first, ordered by template matching. The other images follow in order of
    their similarity to the whole example, so the ranking does not depend on how much of it is used.

    `query` is `index.prepare_queries(example)`, for a single example. All boxes refer to the images
    as they are stored, before any cropping or rotation.
    """
    pixels, colour_pixels, box = map_box_to_roi(example, query, box)
    whole_order = np.argsort(-index.similarity(query)[0], kind="stable")
    crop_scores = compute_crop_scores(index, box.crop(pixels), box.crop(colour_pixels))
    crop_order = np.argsort(-crop_scores, kind="stable")
    if candidates is not None:
        whole_order, crop_order = (order[candidates[order]] for order in (whole_order, crop_order))
    rows = np.union1d(whole_order[:SHORTLIST], crop_order[: SHORTLIST // 2])
    whole_ranks = np.full(len(index.gallery), np.inf)
    whole_ranks[whole_order] = np.arange(len(whole_order))
    context_scores = CONTEXT_WEIGHT / (1 + whole_ranks[rows] / 20)

    template, shortlist = Template(pixels, box), index.get_normalized_gallery(rows)
    load_pixels = lru_cache(2 * SHORTLIST)(shortlist.pixels)

    def match_task(task: tuple[int, float]) -> Match:
        position, zoom = task
        return template.find(load_pixels(position), [zoom])

    def match_images(positions: Sequence[int], zooms: Sequence[float]) -> list[Match]:
        tasks = [(position, zoom) for zoom in zooms for position in positions]
        matches = list(map_parallel(match_task, tasks, "Matching"))
        return [max(matches[start :: len(positions)]) for start in range(len(positions))]

    matches = match_images(range(len(rows)), [1])
    correlations, boxes = np.array([match.fit for match in matches]), {}
    finalists = np.argsort(-correlations - context_scores, kind="stable")[:FINALISTS].tolist()
    for position, match in zip(finalists, match_images(finalists, _OTHER_ZOOMS), strict=True):
        correlations[position], best_box = max(matches[position], match)
        transform = get_transform(shortlist, position)
        boxes[int(rows[position])] = Box(*transform.map_box_to_image(best_box))
    scores = (correlations + context_scores).min() - (1 + whole_ranks) / len(index.gallery)
    scores[rows] = correlations + context_scores
    return RegionMatches(scores, boxes)


def locate_region(index: Index, example: Collection, box: Box, rows: list[int]) -> dict[int, Box]:
    """Return the best match to `box` on one example in each of the gallery's `rows`."""
    pixels, _, box = map_box_to_roi(example, index.prepare_queries(example), box)
    template = Template(pixels, box)
    images = index.get_normalized_gallery(rows)

    def locate_box(position: int) -> Box:
        match = template.find(images.pixels(position))
        return Box(*get_transform(images, position).map_box_to_image(match.box))

    return dict(zip(rows, map_parallel(locate_box, range(len(rows)), "Outlining"), strict=True))
