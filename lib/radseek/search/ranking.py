"""Rank a gallery for each query, within the query's filters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.search.annotation import get_applied_transforms
from radseek.search.index import Index
from radseek.search.keyword_search import KeywordIndex
from radseek.search.region_search import convert_pixel_box, find_region
from radseek.search.results import Ranking
from radseek.search.same_patient import iter_same_patient_masks
from radseek.search.template_matching import Box
from radseek.support.vectors import iter_slices

Mask = NDArray[np.bool_]

_MAX_SCORES_PER_BATCH = 4_000_000


def rank_keyword(keyword_index: KeywordIndex, keyword: str, candidates: Mask | None) -> Ranking:
    """Return the ranking for a resolved keyword query, among `candidates` or the whole gallery."""
    scores = keyword_index.compute_scores(keyword)
    if candidates is not None and np.isinf(scores[candidates]).all():
        raise InputError(f"No image that matches where has the keyword {keyword!r}.")
    return Ranking(keyword, scores, scores, keyword=keyword, candidates=candidates)


def rank_examples(
    index: Index,
    examples: Collection,
    box: Sequence[float] | None = None,
    keyword: str = "",
    candidates: Mask | None = None,
    exclude_same_patient: bool = False,
) -> Iterator[Ranking]:
    """Yield a ranking for each of `examples`, or for `box` on a single example.

    `candidates` masks the images that may be listed. If it was narrowed by a keyword query, that
    is given as `keyword`, for the results' title and warnings.
    """
    names = examples.table["image"].tolist()
    if box is not None and len(examples) > 1:
        raise InputError(f"box needs a single image as the example, got {len(examples):,}.")
    if box is not None and not isinstance(box, Box):
        box = convert_pixel_box(box, examples.get_original_size(0), names[0])
    masks: Iterator[Mask | None] = repeat(candidates)
    if exclude_same_patient:
        masks = _iter_other_patient_masks(index, examples, candidates)
    queries = index.prepare_queries(examples)
    reasons, transforms = index.predict(queries).reasons, get_applied_transforms(queries)

    def build_ranking(row: int, scores: NDArray, mask: Mask | None) -> Ranking:
        example, warning, transform = examples.take([row]), reasons[row], transforms[row]
        ranking = Ranking(names[row], scores, scores, example, None, warning, transform)
        return replace(ranking, keyword=keyword, candidates=mask)

    if box is not None:
        mask = next(masks)
        scores, boxes = find_region(index, examples, queries, box, candidates=mask)
        yield replace(build_ranking(0, scores, mask), box=box, boxes=boxes)
        return
    for batch in iter_slices(len(examples), max(64, _MAX_SCORES_PER_BATCH // len(index.gallery))):
        for row, scores in enumerate(index.similarity(queries.take(batch)), batch.start):
            yield build_ranking(row, scores, next(masks))


def _iter_other_patient_masks(
    index: Index, examples: Collection, candidates: Mask | None
) -> Iterator[Mask]:
    """Yield for each example the candidates that do not belong to its patient."""
    masks = iter_same_patient_masks(index.gallery, examples, index.find_gallery_indices(examples))
    for name, is_same_patient in zip(examples.table["image"], masks, strict=True):
        mask = ~is_same_patient if candidates is None else candidates & ~is_same_patient
        if not mask.any():
            raise InputError(f"{name}: exclude_same_patient leaves no image to list.")
        yield mask
