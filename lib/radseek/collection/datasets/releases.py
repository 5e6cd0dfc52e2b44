"""Recognise the public collections that have a name."""

import hashlib
import posixpath
from pathlib import Path

from radseek.collection.datasets.layouts import Layout, get_image_id
from radseek.collection.labels.file_resolver import make_printable
from radseek.errors import InputError
from radseek.support.files import CHECKOUT

SOURCES = ("phantoms", "irma", "irma-sample", "unifesp", "fracatlas")
IRMA_IMAGE_COUNT = 12_677 + 1_733
FRACATLAS_IMAGE_COUNTS = (4_083, 4_024)  # with the release's 59 damaged files, and without them
UNIFESP_IMAGE_COUNT = 1_486
_UNIFESP_NAMES_HASH = "e673315b6fa7f69c"


def read_irma_sample_ids() -> set[str]:
    """Return the ids of the 940 images in the IRMA sample."""
    return set((CHECKOUT / "data" / "irma-sample-ids.txt").read_text().split())


def _identify_release(layout: Layout) -> str | None:
    """Return the name of the public collection that has exactly these images."""
    if layout.layout_type == "irma":
        ids = {get_image_id(file) for file, record in layout.records.items() if record.irma_code}
        if len(ids) == IRMA_IMAGE_COUNT:
            return "irma"
        return "irma-sample" if ids == read_irma_sample_ids() else None
    if layout.layout_type == "fracatlas" and len(layout.records) in FRACATLAS_IMAGE_COUNTS:
        return "fracatlas"
    if layout.layout_type != "directories" and len(layout.records) == UNIFESP_IMAGE_COUNT:
        names = make_printable(" ".join(sorted(map(posixpath.basename, layout.records))))
        if hashlib.sha256(names.encode()).hexdigest().startswith(_UNIFESP_NAMES_HASH):
            return "unifesp"
    return None


def resolve_name(root: Path, layout: Layout, release: str | None) -> tuple[str, Layout]:
    """Return a directory's name as a collection, and its layout. A `release` must be complete."""
    if release == "irma-sample":
        ids = read_irma_sample_ids()
        records = {file: r for file, r in layout.records.items() if get_image_id(file) in ids}
        layout = layout._replace(records=records)
    name = _identify_release(layout)
    if release and name != release:
        raise InputError(
            f"{root} does not hold all of {release}; "
            "move it away to download afresh, or give its path to use it as it is"
        )
    if name:  # The rest of IRMA's table is not missing from the sample.
        return name, layout._replace(missing_images=())
    # Results are filed under this name, so it must differ from those of the named sources.
    name = make_printable(root.name) or "images"
    return f"{name}-local" if name.lower() in SOURCES else name, layout
