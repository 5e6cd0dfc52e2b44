"""The state that all windows share: the decisions, and the models fitted to them."""

from collections import Counter
from functools import cached_property
from pathlib import Path

from numpy.typing import NDArray

from radseek.bench.archive_map import compute_map_points
from radseek.collection.collection import Collection
from radseek.collection.decisions import Decisions
from radseek.collection.labels.editable_table import is_editable
from radseek.search.archive import Archive
from radseek.support.outputs import expand_path
from radseek.support.text import normalize_text

FALLBACK_METHOD = "fusion"


class Workspace:
    """An archive whose decisions are saved to `labels`, or else to its own `labels_file`.

    A workbook or a table of one-hot columns is only read, and decisions go to the default table.
    """

    def __init__(self, archive: Archive, labels: str | Path | None = None) -> None:
        path = expand_path(labels) if labels else archive.labels_file
        if path and not is_editable(path, archive.collection):
            path = None
        self.decisions = Decisions(archive.collection, path)
        self.initial_archive = archive
        self._archives = {archive.method: archive}
        self._colour_indices: dict[str, int] = {}

    @property
    def collection(self) -> Collection:
        """The images, labelled as the table now says."""
        return self.decisions.collection

    def count_labels(self) -> Counter[str]:
        """Return the number of images that have each label."""
        return Counter(filter(None, self.collection.table["label"].tolist()))

    def list_methods(self) -> dict[str, str]:
        """Return the summary of each method that can be selected, by name."""
        initial = {self.initial_archive.method: "the method that the archive was opened with"}
        return initial | Archive.list_methods(False) | Archive.list_methods(True)

    def get_archive(self, method: str) -> Archive:
        """Return the archive under `method`, updated with the decisions."""
        collection = self.collection
        if method not in self._archives:
            self._archives[method] = self.initial_archive.using(method)
        if self._archives[method].collection is not collection:
            self._archives[method] = self._archives[method].updated(collection)
        return self._archives[method]

    def get_archive_for_task(
        self, method: str, *, by_keyword: bool, by_example: bool = False
    ) -> Archive:
        """Return the archive under `method` if it supports the task, else `FALLBACK_METHOD`."""
        if method == self.initial_archive.method:
            supports_keyword = self.initial_archive.can_search_by_keyword
            supports_example = self.initial_archive.can_search_by_example
        else:
            supports_keyword = method in Archive.list_methods(True)
            supports_example = method in Archive.list_methods(False)
        is_supported = (supports_keyword or not by_keyword) and (supports_example or not by_example)
        return self.get_archive(method if is_supported else FALLBACK_METHOD)

    @cached_property
    def map_points(self) -> NDArray:
        """The position of each image on the map. It does not depend on labels."""
        return compute_map_points(self.initial_archive.index.embedding)

    def assign_colour_index(self, label: str) -> int:
        """Return the index of the label's colour on the map, which is never reassigned."""
        return self._colour_indices.setdefault(normalize_text(label), len(self._colour_indices))

    def copy_colour_index(self, old_label: str, new_label: str) -> None:
        """Give a renamed label its previous colour, unless `new_label` has one."""
        colour_index = self.assign_colour_index(old_label)
        self._colour_indices.setdefault(normalize_text(new_label), colour_index)
