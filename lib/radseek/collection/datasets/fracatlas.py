"""What FracAtlas records beyond the region: metal, fractures, and a box round each fracture."""

import json
from pathlib import Path

import pandas as pd

from radseek.collection.collection import Collection
from radseek.collection.datasets.layouts import get_image_id
from radseek.collection.labels.csv_reader import read_rows

_ABNORMALITY_COLUMNS = ["hardware", "fractured"]


def _find_release_directory(collection: Collection) -> Path | None:
    """Return the directory of dataset.csv, if the collection is FracAtlas or a part of it."""
    for path in collection.table["path"][:1]:
        images = Path(path).parent.parent
        if (images / "Non_fractured").is_dir() and (images.parent / "dataset.csv").is_file():
            return images.parent
    return None


def read_abnormality_flags(collection: Collection) -> pd.DataFrame | None:
    """Return each image's `hardware` and `fractured` flags, or None for another collection."""
    if not (release := _find_release_directory(collection)):
        return None
    rows = read_rows(release / "dataset.csv", _ABNORMALITY_COLUMNS)
    flags = {get_image_id(name): cells for _, (name, *cells) in rows}
    cells = [flags.get(get_image_id(name), ["", ""]) for name in collection.table["image"]]
    return pd.DataFrame(cells, columns=_ABNORMALITY_COLUMNS) == "1"


def read_fracture_boxes(collection: Collection) -> pd.DataFrame:
    """Return each fracture's `row`, `image` and edges, as fractions of the image's sides."""
    boxes = []
    release = _find_release_directory(collection)
    file = release and release / "Annotations" / "COCO JSON" / "COCO_fracture_masks.json"
    if file and file.is_file():
        coco = json.loads(file.read_bytes())
        images = {image["id"]: image for image in coco["images"]}
        rows_by_id = {
            get_image_id(name): (row, name) for row, name in enumerate(collection.table["image"])
        }
        for fracture in coco["annotations"]:
            image = images[fracture["image_id"]]
            if row_and_name := rows_by_id.get(get_image_id(image["file_name"])):
                left, top, box_width, box_height = fracture["bbox"]
                width, height = image["width"], image["height"]
                edges = (
                    left / width,
                    top / height,
                    (left + box_width) / width,
                    (top + box_height) / height,
                )
                boxes.append((*row_and_name, *(min(1, max(0, edge)) for edge in edges)))
    return pd.DataFrame(sorted(boxes), columns=["row", "image", "left", "top", "right", "bottom"])
