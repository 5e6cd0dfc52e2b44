"""Where results may be written: never among the input images, and never over the labels in use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from radseek.collection.collection import Collection
from radseek.errors import InputError
from radseek.support.outputs import check_replaceable, expand_path, is_within


class Inputs(NamedTuple):
    """The files that a result was computed from, and that its output must not disturb."""

    gallery: Collection
    labels_file: Path | None = None
    queries: Sequence[str | Path] = ()

    def check_output(self, path: str | Path) -> None:
        """Raise InputError unless a standalone output file may be written at `path`."""
        self.check_location(path)
        check_replaceable(path)

    def check_location(self, path: str | Path) -> None:
        """Raise InputError if `path` is among the input images, or is the label table in use."""
        if self._is_in_gallery(path) or self._is_among_queries(Path(path)):
            raise InputError(f"{path} would be written among the images: choose another directory.")
        if self.labels_file is not None and is_within(path, [self.labels_file]):
            raise InputError(f"{path} holds the labels in use: choose another name.")

    def _is_in_gallery(self, path: str | Path) -> bool:
        if self.gallery.root is None:
            return False
        # A class's directory may be a link to a directory outside the root.
        image_paths = self.gallery.table["path"].tolist()
        directories = set(map(os.path.dirname, image_paths))
        return is_within(path, [self.gallery.root, *directories])

    def _is_among_queries(self, path: Path) -> bool:
        if path.suffix.lower() != ".csv":
            return is_within(path, self.queries)
        # A table may be written beside the queries, unless it would be read as their labels.
        parent = expand_path(path).parent
        return path.name.lower() == "labels.csv" and any(
            is_within(parent, [query]) and is_within(query, [parent]) for query in self.queries
        )
