"""The crop and orientation that normalise an image, and the mapping of boxes in both directions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.images import Grey
from radseek.collection.reading.colour import Colour
from radseek.preprocessing.orientation import apply_orientation
from radseek.preprocessing.roi import (
    UNIT_SQUARE,
    Corners,
    compute_roi_homography,
    crop_roi,
    is_skewed,
    rectify_roi,
    transform_points,
)

_ROTATION_NAMES = ("", "turned 90° anticlockwise", "turned 180°", "turned 90° clockwise")


class GeometricTransform(NamedTuple):
    """A crop to the region of interest (ROI), followed by one of the eight orientations.

    A box is (left, top, right, bottom), as fractions of the width and the height.
    """

    corners: Corners = UNIT_SQUARE
    orientation: int = 0

    def apply(self, image: Grey) -> Grey:
        """Return the cropped and reoriented image, with normalised contrast."""
        return apply_orientation(crop_roi(image, self.corners), self.orientation)

    def apply_in_colour(self, images: Collection, row: int) -> Colour:
        """Return the image at `row` as RGB. Colours are neither stretched nor inverted."""
        if not images.has_colour[row]:
            return np.dstack([self.apply(images.pixels(row))] * 3)
        cropped = rectify_roi(images.read_colour_pixels(row), self.corners)
        return apply_orientation(cropped, self.orientation % 4)

    @property
    def description(self) -> str:
        """The steps of `apply` in words, as the column `undone` shows them."""
        steps = {
            "cropped": not np.array_equal(self.corners, UNIT_SQUARE),
            "straightened": is_skewed(self.corners),
            _ROTATION_NAMES[self.orientation % 4]: self.orientation % 4 > 0,
            "inverted": self.orientation >= 4,
        }
        return ", ".join(step for step, is_applied in steps.items() if is_applied)

    def map_box_to_image(self, box: Sequence[float]) -> list[float]:
        """Map a box on the normalised image to the original image."""
        return _transform_box(box, self._homography).clip(0, 1).tolist()

    def map_box_to_roi(self, box: Sequence[float]) -> list[float]:
        """Map a box on the original image to the normalised one. It may extend outside 0 to 1."""
        return _transform_box(box, np.linalg.inv(self._homography)).tolist()

    @property
    def _homography(self) -> NDArray:
        # An anticlockwise quarter turn brings the next corner, going clockwise, to the top left.
        return compute_roi_homography(np.roll(self.corners, -self.orientation, axis=0))


def _transform_box(box: Sequence[float], homography: NDArray) -> NDArray:
    """Return the bounding box of the transformed corners of `box`."""
    start, end = np.reshape(box, (2, 2))
    corners = transform_points(start + UNIT_SQUARE * (end - start), homography)
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])
