"""Simulated image corruptions, and the error of `fusion` under each (notebook 15)."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator

from radseek.collection.collection import Collection
from radseek.collection.contrast import stretch_contrast
from radseek.collection.images import Grey, compute_pixel_digest
from radseek.collection.reading.decoded_image import MAX_IMAGE_SIDE
from radseek.evaluation.splits import Split
from radseek.features.words import resize
from radseek.preprocessing.geometric_transform import GeometricTransform
from radseek.preprocessing.normalizer import NormalizedCollection
from radseek.preprocessing.orientation import apply_orientation
from radseek.preprocessing.roi import UNIT_SQUARE, find_roi
from radseek.search.archive import Archive
from radseek.support.cache import cached


def add_border(image: Grey, rng: Generator, grey_level: int) -> Grey:
    """Pad each side by a random 5% to 35% of the image's size."""
    margins = rng.uniform(0.05, 0.35, (2, 2)) * np.array(image.shape)[:, None]
    return np.pad(image, margins.astype(int), constant_values=grey_level)


def simulate_screenshot(image: Grey, rng: Generator) -> Grey:
    """Draw the image in a viewer, with a toolbar above it and a list of series beside it."""
    height, left = image.shape[0], int(rng.integers(200, 300))
    screen = np.pad(image, ((70, 30), (left, int(rng.integers(100, 250)))))
    screen[:50], screen[50:, :140] = 220, 60
    for number, top in enumerate(range(90, height, 50), 1):
        cv2.putText(screen, f"Series {number}", (10, top), cv2.FONT_HERSHEY_SIMPLEX, 0.6, [230])
    return screen


def simulate_photograph(image: Grey, rng: Generator) -> Grey:
    """Draw the image on a light box, with perspective, low contrast, noise and glare."""
    size = np.array(image.shape[::-1])
    corners = (UNIT_SQUARE + 0.2 + rng.normal(0, 0.02, (4, 2))) * size
    warp = cv2.getPerspectiveTransform(
        (UNIT_SQUARE * size).astype(np.float32), corners.astype(np.float32)
    )
    warped = cv2.warpPerspective(image, warp, (1.4 * size).astype(int).tolist(), borderValue=[220])
    glare_offsets = np.indices(warped.shape) - (rng.random(2) * warped.shape)[:, None, None]
    glare = 50 * np.exp(-(glare_offsets**2).sum(axis=0) / (2 * 60**2))
    noise = rng.normal(0, 1, warped.shape)
    return (20 + 0.8 * warped + glare + noise).clip(0, 255).astype(np.uint8)


CORRUPTIONS: dict[str, Callable[[Grey, Generator], Grey]] = {
    "none": lambda image, rng: image,
    "rotation": lambda image, rng: apply_orientation(image, int(rng.integers(1, 4))),
    "inversion": lambda image, rng: apply_orientation(image, 4),
    "black border": lambda image, rng: add_border(image, rng, 0),
    "white border": lambda image, rng: add_border(image, rng, 255),
    "screenshot": simulate_screenshot,
    "photograph": simulate_photograph,
}


@dataclass(frozen=True, eq=False, repr=False)
class _InMemoryCollection(Collection):
    pixels_by_digest: dict[str, Grey] = field(kw_only=True)

    def load(self, path: str, digest: str) -> Grey:
        return self.pixels_by_digest[digest]


def _preprocess_like_file(image: Grey) -> Grey:
    """Limit the size and stretch the contrast, as reading a file does."""
    scale = min(1, MAX_IMAGE_SIDE / max(image.shape))
    width, height = (max(1, round(side * scale)) for side in image.shape[::-1])
    return stretch_contrast(resize(image, width, height))


def corrupt_images(images: Collection, corruption: str, seed: int) -> Collection:
    """Return `images` with `CORRUPTIONS[corruption]` applied, held in memory."""
    rng, corrupt = np.random.default_rng(seed), CORRUPTIONS[corruption]
    pixels = [_preprocess_like_file(corrupt(images.pixels(row), rng)) for row in range(len(images))]
    digests = list(map(compute_pixel_digest, pixels))
    attributes = {item.name: getattr(images, item.name) for item in fields(Collection)}
    attributes["table"] = images.table.assign(digest=digests, colour_digest="")
    pixels_by_digest = dict(zip(digests, pixels, strict=True))
    return _InMemoryCollection(**attributes, pixels_by_digest=pixels_by_digest)


@cached
def measure_corruption_errors(split: Split, seed: int) -> pd.DataFrame:
    """Return `is_wrong` and `group` for each `corruption`, `preprocessing` and query of `split`."""
    # The corrupted images are grey, and it is preprocessing that must undo their rotations.
    raw_index, index = (
        Archive(
            split.gallery, settle=settle, colour=False, rotation_invariant=False, seed=seed
        ).index
        for settle in (False, True)
    )
    tables = []
    for corruption in CORRUPTIONS:
        images = corrupt_images(split.queries, corruption, seed)
        crops = [GeometricTransform(find_roi(images.pixels(row))) for row in range(len(images))]
        cropped = NormalizedCollection.from_transforms(images, crops)
        predictions = {
            "none": raw_index.model.predict(raw_index.extract_vectors(images)),
            "crop": index.model.predict(index.extract_vectors(cropped)),
            "crop and orientation": index.model.predict(index.prepare_queries(images).X),
        }
        for preprocessing, labels in predictions.items():
            columns = {
                "corruption": corruption,
                "preprocessing": preprocessing,
                "group": images.get_column("group"),
                "is_wrong": labels != images.labels,
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
