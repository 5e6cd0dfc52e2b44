"""The enlarged view: an image's metadata, and its pixels at full resolution and bit depth.

The page applies window and level itself. It requests only the visible region, at no more than its
own resolution, so the size of a reply does not depend on the size of the image.
"""

import base64
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from radseek.bench.cards import Json
from radseek.bench.session import Session
from radseek.collection.images import read_full_resolution
from radseek.collection.reading.decoded_image import FullResolutionImage
from radseek.errors import InputError

MAX_REGION_SIDE = 2048  # samples in a reply
PROPERTY_NAMES = {
    "image": "File",
    "label": "Label",
    "label_source": "Source of the label",
    "irma_code": "IRMA code",
    "header": "Body part in the header",
    "view": "View",
    "tags": "Shows",
    "not_tags": "Does not show",
}


def describe_image(session: Session, image: str) -> dict[str, str]:
    """Return the non-empty properties of `image`, by display name."""
    record = session.workspace.collection.table.iloc[session.workspace.decisions.get_row(image)]
    return {name: record[column] for column, name in PROPERTY_NAMES.items() if record[column]}


@lru_cache(1)
def _read_original(path: str, digests: tuple[str, str]) -> FullResolutionImage:
    """Decode the file once for all regions. `digests` is only part of the cache key."""
    return read_full_resolution(Path(path))


def read_region(
    session: Session, image: str, max_side: int, region: Sequence[int] | None = None
) -> Json:
    """Return the values in `region` (left, top, right, bottom, in pixels), in base64.

    They are float32 for a grey image, and interleaved 8-bit RGB if `is_colour` is true.
    Blocks of `factor` × `factor` pixels are averaged if a side would exceed `max_side`. Without
    `region`, the reply covers the whole image, and also gives its range and default window.
    """
    record = session.workspace.collection.table.iloc[session.workspace.decisions.get_row(image)]
    original = _read_original(record["path"], (record["digest"], record["colour_digest"]))
    height, width = original.values.shape
    left, top, right, bottom = region or (0, 0, width, height)
    if not (0 <= left < right <= width and 0 <= top < bottom <= height and max_side > 0):
        raise InputError(f"region must lie within {width} x {height} pixels, got {region}.")
    factor = -(-max(right - left, bottom - top) // min(max_side, MAX_REGION_SIDE))
    is_colour = original.colour is not None
    values = original.values if original.colour is None else original.colour
    dtype = np.uint8 if is_colour else np.dtype("<f4")
    reduced = Image.fromarray(values[top:bottom, left:right].astype(dtype)).reduce(factor)
    reply = {
        "region": [left, top, right, bottom],
        "factor": factor,
        "size": reduced.size,
        "is_colour": is_colour,
        "values": base64.b64encode(np.asarray(reduced, dtype).tobytes()).decode(),
    }
    if region is None:
        reply["range"] = [0, 255] if is_colour else [float(values.min()), float(values.max())]
        reply["window"] = [0, 255] if is_colour else list(map(float, original.window))
        reply["pixel_aspect"] = float(original.pixel_aspect)
    return reply
