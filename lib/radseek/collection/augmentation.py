"""Data augmentation by flips, small rotations and crops (notebook 09)."""

from collections.abc import Callable

import cv2
import numpy as np

from radseek.collection.images import Grey


def flip_horizontal(image: Grey) -> Grey:
    """Return the left-right mirror image."""
    return np.ascontiguousarray(image[:, ::-1])


def rotate(image: Grey, degrees: float) -> Grey:
    """Rotate anticlockwise about the centre, replicating the border so as to add no false edges."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    rotated = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(rotated)


def crop(image: Grey, top: float, bottom: float) -> Grey:
    """Remove the fractions `top` and `bottom` of the height, and 5% of the width on each side."""
    height, width = image.shape[:2]
    margin = width // 20
    return image[int(top * height) : height - int(bottom * height), margin : width - margin]


AUGMENTATIONS: dict[str, Callable[[Grey], Grey]] = {
    "original": lambda image: image,
    "flipped": flip_horizontal,
    "rotated": lambda image: rotate(image, 12),
    "rotated back, flipped": lambda image: flip_horizontal(rotate(image, -12)),
    "lower crop": lambda image: crop(image, 0.2, 0),
    "upper crop, flipped": lambda image: flip_horizontal(crop(image, 0, 0.2)),
}
UNFLIPPED, FLIPPED = slice(0, None, 2), slice(1, None, 2)  # indices into `AUGMENTATIONS`
