"""Locate a region of one image in another by template matching (Wu's future work; notebook 13).

The region becomes a small grid of patches, each a histogram of gradient directions as in SIFT. The
grid slides over the other image. Each patch may shift by one cell, to allow for anatomical
variation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from radseek.collection.images import Grey
from radseek.features.sift import CELL, DIRECTIONS, PATCH, blur, pool_gradients
from radseek.features.words import resize

#: The scales at which an image is searched. At 1, it has as many pixels as the query.
ZOOMS = (0.6, 0.77, 1.0, 1.3, 1.67)
#: The cost per unit of |log(zoom)|, because a search over more positions finds more false matches.
ZOOM_PENALTY = 0.04
#: Added to a patch's squared norm before normalisation, so that faint noise is not amplified.
NOISE = 200
_TEMPLATE_SIDE = 40  # in pixels: the geometric mean of the scaled region's width and height
_MAX_IMAGE_SIDE = 320  # likewise for a searched image at zoom 1; bounds the work for a tiny box
_SHIFT_KERNEL = np.ones((3, 3), np.uint8)  # a patch may shift by one cell in each direction


class Box(NamedTuple):
    """A rectangle, with its edges as fractions of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def crop(self, image: Grey) -> Grey:
        """Return the pixels of `image` that the box covers."""
        height, width = image.shape[:2]
        top, left = int(self.top * height), int(self.left * width)
        bottom, right = int(np.ceil(self.bottom * height)), int(np.ceil(self.right * width))
        return image[top:bottom, left:right]

    def compute_iou(self, other: Box) -> float:
        """Return the area of the intersection divided by the area of the union."""
        corners = np.array([self, other]).reshape(2, 2, 2)
        intersection = np.prod(np.maximum(corners[:, 1].min(axis=0) - corners[:, 0].max(axis=0), 0))
        return float(intersection / (np.diff(corners, axis=1).prod(axis=2).sum() - intersection))


class Match(NamedTuple):
    """The patches' mean correlation, which is at most 1, and the box where it is reached."""

    fit: float
    box: Box


def compute_patch_grid(
    image: Grey, scale: float, min_shape: Sequence[int] = (PATCH, PATCH)
) -> NDArray[np.float32]:
    """Return the patches of the scaled image, of shape (row_count, column_count, 128).

    The patches are centred and normalised, so that their dot products are correlations.
    """
    height, width = (
        max(min_side, CELL * round(side * scale / CELL))
        for side, min_side in zip(image.shape, min_shape, strict=True)
    )
    cells = np.sqrt(pool_gradients(blur(resize(image, width, height))))
    blocks = sliding_window_view(cells, (4, 4, DIRECTIONS))
    patches = blocks.copy().reshape(*blocks.shape[:2], 128)
    patches -= np.einsum("ijk->ij", patches)[..., None] / 128
    patches /= np.sqrt(np.einsum("ijk,ijk->ij", patches, patches) + NOISE)[..., None]
    return patches


class Template:
    """The patch grid of a box on a query image."""

    def __init__(self, image: Grey, box: Box) -> None:
        region = box.crop(image)
        scale = min(_TEMPLATE_SIDE / np.sqrt(region.size), _MAX_IMAGE_SIDE / np.sqrt(image.size))
        self.grid = compute_patch_grid(region, scale)
        self.image_side = scale * np.sqrt(image.size)

    def find(self, image: Grey, zooms: Sequence[float] = ZOOMS) -> Match:
        """Return the best match in `image` over all of `zooms`."""
        return max(self._match_at_zoom(image, zoom) for zoom in zooms)

    def _match_at_zoom(self, image: Grey, zoom: float) -> Match:
        extent = _compute_extent(self.grid)
        scale = zoom * self.image_side / np.sqrt(image.size)
        grid = compute_patch_grid(image, scale, extent.tolist())
        row_count, column_count = np.subtract(grid.shape[:2], self.grid.shape[:2]) + 1
        patches = self.grid[::2, ::2]  # adjacent patches overlap, so every second one is enough
        correlations = patches.reshape(-1, 128) @ grid.reshape(-1, 128).T
        correlations = correlations.reshape(-1, *grid.shape[:2])
        total = np.zeros((row_count, column_count))
        positions = np.ndindex(patches.shape[:2])
        for (row, column), correlation in zip(positions, correlations, strict=True):
            shift_tolerant = (correlation + cv2.dilate(correlation, _SHIFT_KERNEL)) / 2
            total += shift_tolerant[2 * row :, 2 * column :][:row_count, :column_count]
        corner = CELL * np.array(np.unravel_index(total.argmax(), total.shape))
        corners = np.array([corner, corner + extent]) / _compute_extent(grid)
        (top, left), (bottom, right) = corners.tolist()
        score = total.max() / len(correlations) - ZOOM_PENALTY * abs(np.log(zoom))
        return Match(float(score), Box(left, top, right, bottom))


def _compute_extent(grid: NDArray) -> NDArray:
    """Return the height and width in pixels that a grid of patches covers."""
    return CELL * (np.array(grid.shape[:2]) - 1) + PATCH
