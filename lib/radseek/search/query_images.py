"""Open the images that are given to `search` or `annotate`."""

import logging
from collections.abc import Iterable
from pathlib import Path

from radseek.collection.collection import Collection
from radseek.collection.sources import open_images
from radseek.errors import InputError

Images = str | Path | Iterable[str | Path] | Collection

_log = logging.getLogger("radseek")


def open_queries(images: Images) -> tuple[Collection, list[str | Path]]:
    """Return the readable images, and the paths that were given.

    An unreadable file is logged and skipped. If no image is left, `InputError` is raised.
    """
    if isinstance(images, Collection):
        queries, paths, errors = images, [], []
    else:
        paths = [images] if isinstance(images, str | Path) else list(images)
        queries = open_images(paths)
        errors = [f"{image}: {reason}" for image, reason in queries.skipped.to_numpy()]
    for error in errors if len(queries) else errors[:-1]:
        _log.warning("%s", error)
    if not len(queries):
        raise InputError(errors[-1] if errors else "Expected at least one query image, got none.")
    return queries, paths
