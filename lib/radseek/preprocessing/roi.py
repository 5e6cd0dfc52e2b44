"""Find the region of interest (ROI): the radiograph within a border, screenshot or photograph.

A radiograph has texture nearly everywhere, and its surround is flat, apart from thin lines and
text. Every step is independent of the image's rotation and polarity (notebook 15).
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from radseek.collection.images import Grey

#: The ROI's top left, top right, bottom right and bottom left, as fractions (x, y) of the image.
Corners = NDArray[np.float64]

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
ANALYSIS_SIDE = 256  # images are resized to this longer side first
MIN_EDGE_CONTRAST = 8  # grey levels, across the boundary of a quadrilateral ROI
#: (min_range, min_width) for `find_textured_box`. The first pair removes a frame. The second is
#: applied after contrast normalisation, and removes empty margins.
FRAME_THRESHOLDS, MARGIN_THRESHOLDS = (2, 5), (3, 7)
MIN_ROI_FRACTION = 0.02  # of the image's area
CLIPPED_FRACTION = 0.005  # of the pixels, at each end of the grey scale


def normalize_contrast(image: Grey) -> Grey:
    """Stretch the grey levels to 0..255, clipping `CLIPPED_FRACTION` of the pixels at each end."""
    cumulative = np.cumsum(cv2.calcHist([image], [0], None, [256], [0, 256])) / image.size
    low, high = np.searchsorted(cumulative, [CLIPPED_FRACTION, 1 - CLIPPED_FRACTION])
    if low == high:
        return image
    lookup_table = np.rint(np.interp(np.arange(256), [low, high], [0, 255]))
    return np.asarray(cv2.LUT(image, lookup_table.astype(np.uint8)))


def compute_local_range(image: Grey) -> Grey:
    """Return the 3 x 3 morphological gradient of `image`, resized to `ANALYSIS_SIDE`."""
    scale = ANALYSIS_SIDE / max(image.shape)
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    resized = cv2.resize(image, size, interpolation=interpolation)
    return np.asarray(cv2.morphologyEx(resized, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))


def find_textured_box(local_range: Grey, min_range: int, min_width: int) -> Corners:
    """Return the bounding box of the large regions where `local_range >= min_range`.

    A morphological opening first removes lines and text that are thinner than `min_width` pixels.
    """
    mask = (local_range >= min_range).astype(np.uint8)
    kernel = np.ones((min_width, min_width), np.uint8)
    opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel, borderValue=0)
    contours = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        return UNIT_SQUARE
    areas = np.array([cv2.contourArea(contour) for contour in contours])
    large = [contours[index] for index in np.flatnonzero(areas >= areas.max() / 8).tolist()]
    left, top, width, height = cv2.boundingRect(np.concatenate(large))
    if width * height < MIN_ROI_FRACTION * local_range.size:
        return UNIT_SQUARE
    # The morphological gradient extends one pixel beyond the region.
    return ([left + 1, top + 1] + UNIT_SQUARE * [width - 2, height - 2]) / local_range.shape[::-1]


def find_quadrilateral(local_range: Grey) -> Corners | None:
    """Return the corners of a possibly skewed ROI with four visible edges, or None."""
    edges = (local_range >= MIN_EDGE_CONTRAST).astype(np.uint8)
    contours = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    hull = max(map(cv2.convexHull, contours), key=cv2.contourArea, default=None)
    if hull is None or len(hull) < 4 or not 0.1 < cv2.contourArea(hull) / edges.size < 0.85:
        return None
    points = cv2.approxPolyN(hull, 4).reshape(-1, 2).astype(float)
    offsets = points - points.mean(axis=0)
    clockwise = points[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
    corners = np.roll(clockwise, -clockwise.sum(axis=1).argmin(), axis=0)
    if len(corners) != 4 or not _is_valid_quadrilateral(corners, edges):
        return None
    start, end = corners.min(axis=0), corners.max(axis=0)
    if np.abs(corners - (box := start + UNIT_SQUARE * (end - start))).max() <= 2:
        corners = box  # so small a skew is not worth the blur of resampling
    inset = 3 * (1 - 2 * UNIT_SQUARE)  # pixels
    return (corners + 0.5 + inset) / edges.shape[::-1]


def _is_valid_quadrilateral(corners: NDArray, edges: NDArray) -> bool:
    """Return whether it is nearly rectangular, is outlined in `edges`, and contains most edges."""
    sides = np.roll(corners, -1, axis=0) - corners
    lengths = np.linalg.norm(sides, axis=1, keepdims=True)
    if lengths.min() < ANALYSIS_SIDE / 16:
        return False
    directions = sides / lengths
    cosines = (directions * np.roll(directions, 1, axis=0)).sum(axis=1)
    inside = cv2.fillConvexPoly(np.zeros_like(edges), corners.astype(np.int32), 1)
    boundary = inside > cv2.erode(inside, np.ones((5, 5), np.uint8), borderValue=0)
    is_rectangular, is_outlined = np.abs(cosines).max() < 0.25, edges[boundary].mean() > 0.6
    return bool(is_rectangular and is_outlined and edges[inside == 0].sum() < 0.1 * edges.sum())


def compute_roi_homography(corners: Corners) -> NDArray:
    """Return the homography from fractions of the ROI to fractions of the image."""
    return cv2.getPerspectiveTransform(UNIT_SQUARE.astype(np.float32), corners.astype(np.float32))


def transform_points(points: NDArray, homography: NDArray) -> NDArray:
    """Apply `homography` to `points` of shape (point_count, 2)."""
    return cv2.perspectiveTransform(points[None], homography)[0]


def is_skewed(corners: Corners) -> bool:
    """Return whether `corners` differ from an axis-aligned rectangle."""
    rectangle = corners[0] + UNIT_SQUARE * (corners[2] - corners[0])
    return bool(np.abs(corners - rectangle).max() > 1e-5)


def rectify_roi(image: NDArray[np.uint8], corners: Corners) -> NDArray[np.uint8]:
    """Return the region inside `corners` of a grey or colour image, as a rectangle."""
    points = corners * image.shape[1::-1]
    if not is_skewed(corners):
        (left, top), (right, bottom) = np.floor(points[0]).clip(0), np.ceil(points[2])
        return image[int(top) : int(bottom), int(left) : int(right)]
    side_lengths = np.linalg.norm(np.roll(points, -1, axis=0) - points, axis=1)
    size = np.ceil((side_lengths[:2] + side_lengths[2:]) / 2).astype(int)
    warp = cv2.getPerspectiveTransform(
        points.astype(np.float32), (UNIT_SQUARE * size).astype(np.float32)
    )
    rectified = cv2.warpPerspective(image, warp, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(rectified)


def crop_roi(image: Grey, corners: Corners) -> Grey:
    """Return the region inside `corners`, rectified and with normalised contrast."""
    return normalize_contrast(rectify_roi(image, corners))


def find_roi(image: Grey) -> Corners:
    """Return the corners of the part of `image` that shows anatomy."""
    local_range = compute_local_range(image)
    corners = find_quadrilateral(local_range)
    if corners is None:
        corners = find_textured_box(local_range, *FRAME_THRESHOLDS)
    anatomy = find_textured_box(compute_local_range(crop_roi(image, corners)), *MARGIN_THRESHOLDS)
    corners = transform_points(anatomy, compute_roi_homography(corners))
    return UNIT_SQUARE if cv2.contourArea(corners.astype(np.float32)) > 0.9 else corners
