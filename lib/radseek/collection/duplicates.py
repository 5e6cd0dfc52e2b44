"""Near-duplicates: one radiograph saved with another crop, size, tone curve or orientation.

Two chests are similar overall, but only duplicates agree in their fine detail. A short signature
selects a few candidates for each image; each pair is then aligned and its detail is correlated.
"""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from radseek.collection.collection import Collection
from radseek.collection.images import Grey
from radseek.support import cache
from radseek.support.neighbours import InvertedFileIndex
from radseek.support.parallel import limit_blas_threads, map_parallel
from radseek.support.vectors import normalize_l2

SIDE = 96  # of a thumbnail, in pixels
SIGNATURE_DIMENSION = 48
CANDIDATE_COUNT = 3  # for each image in its stored orientation
# The correlation that a pair must reach at each stage.
MIN_SIGNATURE_CORRELATION = 0.65
MIN_ALIGNMENT_CORRELATION = {24: 0.95, 48: 0.98}  # after alignment at each of these sides
MIN_DETAIL_CORRELATION = 0.75

_COARSE_SIDE = 16
_MAX_EXHAUSTIVE_COUNT = 20  # images; too few to fit a signature, so all their pairs are compared
_DIHEDRAL_COUNT = 8  # four quarter turns, each with and without a flip
# A shared frame is equal to within this many grey levels, holds this fraction of the detail's
# energy, and surrounds a region with at least this many thumbnail pixels on each side.
_MAX_UNCHANGED_DIFFERENCE, _MIN_FRAME_ENERGY, _MIN_FRAMED_SIDE = 4, 0.3, 12


class DuplicatePair(NamedTuple):
    """Two rows, `first` < `second`, and the correlation of their detail."""

    first: int
    second: int
    score: float


class _Candidate(NamedTuple):
    """A pair to verify, with the transform that makes `row` resemble `other_row`."""

    row: int
    other_row: int
    dihedral_index: int = 0
    is_inverted: bool = False


def extract_thumbnails(collection: Collection) -> NDArray[np.uint8]:
    """Return the images resized to squares, of shape (image_count, SIDE, SIDE).

    They are never cached, so that a deleted image leaves no recognisable copy.
    """

    def extract_thumbnail(row: int) -> Grey:
        return _resize_square(collection.pixels(row), SIDE)

    thumbnails = map_parallel(extract_thumbnail, range(len(collection)), "Reading")
    return np.fromiter(thumbnails, (np.uint8, (SIDE, SIDE)), len(collection))


def _resize_square(image: NDArray, side: int) -> NDArray:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def _apply_dihedral(images: NDArray, dihedral_index: int) -> NDArray:
    """Rotate the last two axes by `dihedral_index // 2` quarter turns, and flip if it is odd."""
    rotated = np.rot90(images, dihedral_index // 2, axes=(-2, -1))
    return np.ascontiguousarray(rotated[..., ::-1] if dihedral_index % 2 else rotated)


def _apply_equalization(thumbnail: Grey) -> NDArray[np.float32]:
    """Equalise the histogram, to undo any tone curve. A clip limit keeps backgrounds flat."""
    counts = np.minimum(np.bincount(thumbnail.ravel(), minlength=256), thumbnail.size / 64)
    return ((np.cumsum(counts) - counts / 2) / counts.sum()).astype(np.float32)[thumbnail]


def _compute_coarse_image(thumbnail: Grey) -> NDArray[np.float32]:
    """Return a small equalised copy, with zero mean and unit variance."""
    coarse = _resize_square(_apply_equalization(thumbnail), _COARSE_SIDE)
    return (coarse - coarse.mean()) / (coarse.std() + 1e-6)


def _fit_signature_projection(thumbnails: NDArray, coarse_images: NDArray) -> NDArray[np.float32]:
    """Fit Fisher's discriminant: directions that vary between images, and little under crops."""
    rng, crop_differences = np.random.default_rng(0), []
    vectors = coarse_images.reshape(len(coarse_images), -1)
    for row in rng.integers(len(vectors), size=1500):
        top, bottom, left, right = rng.integers(SIDE // 12 + 1, size=4)
        cropped = thumbnails[row, top : SIDE - bottom, left : SIDE - right]
        crop_differences.append(_compute_coarse_image(cropped).ravel() - vectors[row])
    variances, directions = np.linalg.eigh(np.cov(np.transpose(crop_differences)))
    whitening = directions / np.sqrt(variances + 0.03 * variances.mean() + 1e-9)
    # The mean is projected out, not subtracted, so that inversion only negates a signature.
    whitened = vectors @ whitening
    mean_direction = normalize_l2(whitened.mean(axis=0))
    whitening -= np.outer(whitening @ mean_direction, mean_direction)
    whitened -= np.outer(whitened @ mean_direction, mean_direction)
    components = np.linalg.eigh(whitened.T @ whitened)[1][:, -SIGNATURE_DIMENSION:]
    return (whitening @ components).astype(np.float32)


def _iter_candidates(thumbnails: NDArray) -> Iterator[_Candidate]:
    """Yield the pairs whose signatures are similar enough to justify an alignment."""
    image_count = len(thumbnails)
    if image_count <= _MAX_EXHAUSTIVE_COUNT:
        yield from (_Candidate(row, other) for row, other in combinations(range(image_count), 2))
    coarse_images = np.stack([_compute_coarse_image(thumbnail) for thumbnail in thumbnails])
    projection = _fit_signature_projection(thumbnails, coarse_images)
    signatures = [
        normalize_l2(_apply_dihedral(coarse_images, index).reshape(image_count, -1) @ projection)
        for index in range(_DIHEDRAL_COUNT)
    ]
    index = InvertedFileIndex(signatures[0], np.arange(image_count))
    neighbours, cosines = index.find_nearest(signatures[0], CANDIDATE_COUNT)
    for row, rank in np.argwhere(cosines > MIN_SIGNATURE_CORRELATION).tolist():
        other_row = int(neighbours[row, rank])
        yield _Candidate(min(row, other_row), max(row, other_row))

    # Of the other 15 transforms, each image tries only the best, and only if it beats the identity.
    best_cosines, best_candidates = cosines.max(axis=1).clip(min=MIN_SIGNATURE_CORRELATION), {}
    for dihedral_index, is_inverted in list(product(range(_DIHEDRAL_COUNT), (False, True)))[1:]:
        queries = -signatures[dihedral_index] if is_inverted else signatures[dihedral_index]
        neighbours, cosines = index.find_nearest(queries, 1)
        for row in np.flatnonzero(cosines[:, 0] > best_cosines).tolist():
            best_cosines[row], other_row = cosines[row, 0], int(neighbours[row, 0])
            best_candidates[row] = _Candidate(row, other_row, dihedral_index, is_inverted)
    yield from best_candidates.values()


def _align(fixed: NDArray, moving: NDArray, side: int, warp: NDArray) -> tuple[float, NDArray]:
    """Refine the affine `warp` by ECC at `side` pixels. Return the correlation and the warp."""
    scale = np.array([[1, 1, side / SIDE]], np.float32)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
    resized = _resize_square(fixed, side), _resize_square(moving, side)
    try:
        correlation, warp = cv2.findTransformECC(
            *resized, warp * scale, cv2.MOTION_AFFINE, criteria, np.ones((side, side), np.uint8), 3
        )
    except cv2.error:  # raised when the images are uncorrelated
        return 0.0, warp
    return correlation, warp / scale


def _extract_detail(thumbnail: NDArray) -> NDArray[np.float32]:
    """Return a difference of Gaussians, normalised by local contrast so faint texture counts."""
    image = thumbnail.astype(np.float32)
    band = cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 1.5)
    return band / np.sqrt(cv2.GaussianBlur(band**2, (0, 0), 1.5) + 0.4**2)


def compute_duplicate_score(first: Grey, second: Grey) -> float:
    """Return the correlation of two thumbnails' detail after alignment, or 0 if that fails."""
    equalized = _apply_equalization(first), _apply_equalization(second)
    # Alignment may converge only with the more cropped image fixed, so both orders are tried.
    return max(
        _compute_detail_correlation(first, second, equalized),
        _compute_detail_correlation(second, first, equalized[::-1]),
    )


def _compute_detail_correlation(
    fixed: Grey, moving: Grey, equalized: tuple[NDArray, NDArray]
) -> float:
    """Align `moving` to `fixed`, using their `equalized` copies, and correlate their detail."""
    warp = np.eye(2, 3, dtype=np.float32)
    for side, min_correlation in MIN_ALIGNMENT_CORRELATION.items():
        correlation, warp = _align(*equalized, side, warp)
        if correlation < min_correlation:
            return 0.0
    flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (SIDE, SIDE)
    aligned = cv2.warpAffine(moving, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    coverage = cv2.warpAffine(np.ones_like(moving), warp, size, flags=flags)
    overlap = cv2.erode(coverage, np.ones((7, 7)), borderValue=0) > 0
    if overlap.mean() < 0.4:
        return 0.0
    details = [normalize_l2(_extract_detail(image)[overlap]) for image in (fixed, aligned)]
    return min(1.0, float(details[0] @ details[1]))


def find_near_duplicates(thumbnails: NDArray) -> list[DuplicatePair]:
    """Find the pairs among `thumbnails` of shape (image_count, SIDE, SIDE), in linear memory."""

    def score_candidate(candidate: _Candidate) -> float:
        transformed = _apply_dihedral(thumbnails[candidate.row], candidate.dihedral_index)
        if candidate.is_inverted:
            transformed = 255 - transformed
        return compute_duplicate_score(thumbnails[candidate.other_row], transformed)

    candidates = sorted(set(_iter_candidates(thumbnails)))
    scores = map_parallel(score_candidate, candidates, "Comparing")
    score_by_pair: dict[tuple[int, int], float] = {}
    for (row, other_row, *_), score in zip(candidates, scores, strict=True):
        if score >= MIN_DETAIL_CORRELATION:
            score_by_pair.setdefault((min(row, other_row), max(row, other_row)), score)
    return [DuplicatePair(*rows, score) for rows, score in score_by_pair.items()]


def _find_changed_box(first: Grey, second: Grey) -> tuple[int, int, int, int]:
    """Return the left, top, width and height of the largest region where two thumbnails differ."""
    is_changed = (cv2.absdiff(first, second) > _MAX_UNCHANGED_DIFFERENCE).astype(np.uint8)
    without_text = cv2.morphologyEx(is_changed, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    regions = cv2.morphologyEx(without_text, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    contours = cv2.findContours(regions, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        return 0, 0, 0, 0
    left, top, width, height = cv2.boundingRect(max(contours, key=cv2.contourArea))
    return left, top, width, height


def has_only_frame_in_common(first: Grey, second: Grey) -> bool:
    """Return whether two images show different radiographs inside one frame, such as a viewer's.

    A frame's lines and text can outweigh the radiograph in a thumbnail. So if the images are equal
    around a region, that region is cropped from both at full resolution and compared by itself.
    """
    thumbnails = _resize_square(first, SIDE), _resize_square(second, SIDE)
    left, top, width, height = _find_changed_box(*thumbnails)
    touches_edge = min(left, top) == 0 or max(left + width, top + height) == SIDE
    is_margin = touches_edge and max(width, height) > 3 * min(width, height)
    if is_margin or min(width, height) < _MIN_FRAMED_SIDE:  # a smaller change is a marker or text
        return False
    is_frame = np.ones((SIDE, SIDE), bool)
    is_frame[top : top + height, left : left + width] = False
    is_equal = cv2.absdiff(*thumbnails) <= _MAX_UNCHANGED_DIFFERENCE
    energy = _extract_detail(thumbnails[0]) ** 2
    if energy[is_frame & is_equal].sum() < _MIN_FRAME_ENERGY * energy.sum():
        return False

    def crop_thumbnail(image: Grey) -> Grey:
        rows = np.array([top, top + height]) * image.shape[0] // SIDE
        columns = np.array([left, left + width]) * image.shape[1] // SIDE
        return _resize_square(image[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1], SIDE)

    score = compute_duplicate_score(crop_thumbnail(first), crop_thumbnail(second))
    return score < MIN_DETAIL_CORRELATION


def find_duplicate_pairs(collection: Collection) -> list[DuplicatePair]:
    """Return each exact duplicate paired with its first occurrence, then the near-duplicates."""
    digests, first_rows, digest_indices = np.unique(
        collection.get_column("digest"), return_index=True, return_inverse=True
    )

    def search() -> list[DuplicatePair]:
        images = collection.take(first_rows)
        thumbnails = extract_thumbnails(images)
        with limit_blas_threads():
            pairs = find_near_duplicates(thumbnails)
        return [
            pair
            for pair in pairs
            if not has_only_frame_in_common(images.pixels(pair.first), images.pixels(pair.second))
        ]

    key = cache.make_key(find_near_duplicates, " ".join(digests))
    near_pairs = cache.get_or_compute(key, search) if len(digests) > 1 else []
    pairs = [
        (first, row, 1.0) for row, first in enumerate(first_rows[digest_indices]) if first != row
    ]
    pairs += [(first_rows[first], first_rows[second], score) for first, second, score in near_pairs]
    return [DuplicatePair(int(min(a, b)), int(max(a, b)), score) for a, b, score in pairs]


def merge_duplicate_groups(collection: Collection, column: str = "group") -> NDArray[np.str_]:
    """Return the values of `column`, merged under the smallest wherever duplicates join them."""
    names, group_indices = np.unique(collection.get_column(column), return_inverse=True)
    merged = DisjointSet(range(len(names)))
    for pair in find_duplicate_pairs(collection):
        merged.merge(group_indices[pair.first], group_indices[pair.second])
    for members in merged.subsets():
        names[list(members)] = names[min(members)]
    return names[group_indices]
