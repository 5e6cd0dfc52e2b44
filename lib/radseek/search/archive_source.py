"""Open the collection of an `Archive` or a comparison, with its table options and its filter."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.sources import SOURCES, open_collection
from radseek.errors import InputError

Where = Mapping[str, str | Sequence[str]]

_log = logging.getLogger("radseek")


def open_source(
    source: str | Path | Collection, where: Where | None, **options: Any
) -> tuple[Collection, str | None]:
    """Return the images of `source` that match `where`, and the id of their model in the cache.

    `options` go to `open_collection`. An open `Collection` takes none, and has no id.
    """
    options = {name: value for name, value in options.items() if value not in (None, False)}
    if isinstance(source, Collection):
        if options:
            raise InputError(f"{min(options)} needs a path as the source, got an open collection.")
        collection, archive_id = source, None
    else:
        collection = open_collection(source, **options)
        # Two named sources may share a directory, as irma and irma-sample do.
        archive_id = str(source if source in SOURCES else collection.root)
        for image, reason in collection.skipped.to_numpy():
            _log.warning("left out of %s: %s: %s", collection.name, image, reason)
    if where:
        collection = collection.take(match_where(collection, where))
        archive_id = archive_id and f"{archive_id} where {sorted(where.items())}"
    return collection, archive_id


def match_where(collection: Collection, where: Where) -> NDArray[np.bool_]:
    """Return the mask of the images that match `where`. Raise `InputError` if none does."""
    if not isinstance(where, Mapping):
        raise InputError(f"where must map column names to values, got {where!r}.")
    if not (is_match := collection.match_rows(where)).any():
        raise InputError(f"No image of {collection.name} matches where={dict(where)!r}.")
    return is_match
