"""Synthetic radiographs of Ko's 30 classes, so that the study runs with no download."""

import zlib
from hashlib import sha256
from pathlib import Path
from random import Random

import pandas as pd
from PIL import Image

from radseek.phantoms.acquisition import load_views, render_radiograph
from radseek.support.files import write_csv
from radseek.support.parallel import map_parallel


def write_phantoms(output_directory: Path, per_class: int = 80, seed: int = 0) -> None:
    """Write `per_class` PNGs of each class and then `labels.csv`, which marks completion.

    An image depends only on `seed`, its class and its index in the class. The first three eighths
    of a class are the training split, as in Ko's 30 of 80. The class's views are used cyclically.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    views, train_count = load_views(), max(1, 3 * per_class // 8)

    def write_image(job: tuple[str, int]) -> tuple[str, str, str, str]:
        label, index = job
        view, image_seed = views[label][index % len(views[label])], f"{seed} {label} {index}"
        name = f"{sha256(image_seed.encode()).hexdigest()[:12]}.png"
        image = Image.fromarray(render_radiograph(view, Random(image_seed)))
        image.save(output_directory / name, compress_level=1, compress_type=zlib.Z_HUFFMAN_ONLY)
        return name, label, view.irma_code, "train" if index < train_count else "test"

    jobs = [(label, index) for label in views for index in range(per_class)]
    rows = sorted(map_parallel(write_image, jobs, "Drawing phantoms"))
    table = pd.DataFrame(rows, columns=["image", "label", "irma_code", "split"])
    write_csv(table, output_directory / "labels.csv")
