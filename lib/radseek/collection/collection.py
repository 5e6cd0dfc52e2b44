"""A collection: a table of images with their labels, patients and other columns."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from radseek.collection import images
from radseek.collection.labels.columns import TableOptions, find_column, format_columns
from radseek.collection.labels.records import LABEL_SOURCES, clear_stale_codes, unify_spellings
from radseek.collection.reading.colour import Colour
from radseek.errors import InputError
from radseek.support.text import normalize_text

IRMA_CREDIT = "Courtesy of TM Deserno, Dept. of Medical Informatics, RWTH Aachen, Germany"
CREDITS = {
    "irma": IRMA_CREDIT,
    "irma-sample": IRMA_CREDIT,
    "unifesp": "UNIFESP X-ray Body Part Classifier, CC BY-NC-SA 4.0",
    "fracatlas": "FracAtlas (Abedeen et al. 2023), CC BY 4.0",
}
#: How `summary` names the origin of labels that have these values of `label_source`.
NON_TABLE_ORIGINS = {"folder": "subdirectories", "header": "DICOM headers"}
#: The columns of `Collection.table` that a filter may name.
_PUBLIC_COLUMNS = ("image", "label", "irma_code", "split", "view", "header", "label_source")


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """Readable images, one per row of `table`. Every cell is text, and "" means unknown.

    | Column | Meaning |
    |---|---|
    | `image`, `path` | The name shown to users, and the file's path. |
    | `digest`, `size` | A hash of its grey pixels, and the original's size, such as "2304x2880". |
    | `colour_digest` | A hash of its colour pixels, or "" if it is grey. |
    | `label`, `label_source` | Its class; "folder", "table", "header", "guess" or "person". |
    | `irma_code`, `split` | Its IRMA code; "train" or "test". |
    | `group` | Shared by a patient's images and by exact duplicates: their smallest digest. |
    | `header`, `view` | The body part that the DICOM header names, and the projection. |
    | `tags`, `not_tags` | Further keywords that a person confirmed or denied, joined by "; ". |
    | `checked` | "yes" if a person kept the label after it was questioned. |

    Attributes
    ----------
    table : DataFrame
        The columns above.
    skipped : DataFrame
        The `image` and `reason` of each file that was left out.
    notes : tuple of str
        Warnings about how the directory and its tables were interpreted.
    metadata : DataFrame or None
        The user's own columns, indexed by image name. They are never cached.
    label_columns : tuple of str
        The names of the labels. The first is in `table`, and the others are in `metadata`.
    restore_files : callable or None
        Recreates the files of a collection that lives in the cache, if that has been cleared.
    """

    name: str
    table: pd.DataFrame
    skipped: pd.DataFrame
    synthetic: bool = False
    root: Path | None = None
    notes: tuple[str, ...] = ()
    metadata: pd.DataFrame | None = None
    label_columns: tuple[str, ...] = ("label",)
    patient_column: str | None = None
    table_options: TableOptions = field(default_factory=TableOptions)
    label_origins: tuple[str, ...] = ()
    patient_origins: tuple[str, ...] = ()
    missing_image_count: int = 0
    restore_files: Callable[[], object] | None = None

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self):,} images>"

    def get_column(self, name: str) -> NDArray[np.str_]:
        """Return a column of `table` as an array."""
        return np.array(self.table[name].tolist(), dtype=str)

    @cached_property
    def labels(self) -> NDArray[np.str_]:
        """Each image's label, or "", as an array of shape (image_count,)."""
        return self.get_column("label")

    @cached_property
    def has_codes(self) -> bool:
        return bool((self.table["irma_code"] != "").any())

    @cached_property
    def has_colour(self) -> NDArray[np.bool_]:
        """A mask of the images that have colour, as an array of shape (image_count,)."""
        return (self.table["colour_digest"] != "").to_numpy(bool)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with any image, name or label, but not with the directory's path."""
        digest = hashlib.sha256()
        # Results directories store this hash, so an unused `colour_digest` must not change it.
        ignored_columns = ["path"] if self.has_colour.any() else ["path", "colour_digest"]
        for name in self.table.columns.drop(ignored_columns):
            digest.update("\0".join([name, *map(str, self.table[name].tolist()), ""]).encode())
        return digest.hexdigest()[:32]

    @property
    def provenance(self) -> str:
        """The line under every figure: which images it was made from, and whom to credit."""
        noun = "synthetic images" if self.synthetic else "images"
        line = f"{self.name}, {len(self):,} {noun}"
        return f"{line}. {CREDITS[self.name]}" if self.name in CREDITS else line

    @property
    def summary(self) -> str:
        """One line with the counts of images, classes and patients, and where they came from."""
        labels = self.table["label"]
        unlabelled_count = int((labels == "").sum())
        class_count = labels.nunique() - bool(unlabelled_count)
        line = f"{self.name}: {len(self):,} image{'s' * (len(self) != 1)}"
        if not class_count:
            line += ", no labels"
        else:
            line += f", {class_count:,} class{'es' * (class_count != 1)}"
            line += f" from {' and '.join(self.label_origins)}" * bool(self.label_origins)
            line += f", {unlabelled_count:,} unlabelled" * bool(unlabelled_count)
        for name in self.label_columns[1:]:
            line += (
                f", {len(set(self.select_label_column(name).labels) - {''}):,} classes of {name}"
            )
        if self.patient_origins:
            patient_count, origins = (
                self.table["group"].nunique(),
                " and ".join(self.patient_origins),
            )
            line += f", {patient_count:,} patient{'s' * (patient_count != 1)} from {origins}"
        else:
            line += ", no patient ids"
        if self.missing_image_count:
            line += f"; rows skipped for lack of a file: {self.missing_image_count:,}"
        return f"{line}."

    def pixels(self, row: int) -> images.Grey:
        """Return one image's preprocessed image.

        Parameters
        ----------
        row : int
            The image's position in `table`.

        Returns
        -------
        ndarray of uint8, shape (height, width)
            The upright grey image, at most 512 pixels a side.
        """
        return self.load(self.table["path"].iat[row], self.table["digest"].iat[row])

    def load(self, path: str, digest: str) -> images.Grey:
        """Return the pixels with this digest. A collection without files overrides this."""
        self._ensure_file(path)
        return images.load_pixels(path, digest)

    def read_colour_pixels(self, row: int) -> Colour:
        """Return one image in colour.

        Parameters
        ----------
        row : int
            The image's position in `table`.

        Returns
        -------
        ndarray of uint8, shape (height, width, 3)
            RGB values that are aligned with `pixels(row)`, and not contrast-stretched.
            For a grey image, each channel is `pixels(row)`.
        """
        path, digest, colour_digest = (
            self.table[column].iat[row] for column in ("path", "digest", "colour_digest")
        )
        return self.load_colour(path, digest, colour_digest)

    def load_colour(self, path: str, digest: str, colour_digest: str) -> Colour:
        """Return the RGB pixels with this `colour_digest`, or if it is "" the grey ones as RGB."""
        if not colour_digest:
            return np.dstack([self.load(path, digest)] * 3)
        self._ensure_file(path)
        return images.load_pixels(path, colour_digest, in_colour=True)

    def _ensure_file(self, path: str) -> None:
        if self.restore_files and not os.path.exists(path):  # noqa: PTH110 - faster than Path
            self.restore_files()

    def get_original_size(self, row: int) -> tuple[int, int]:
        """Return the width and height of the upright image before it was shrunk."""
        if not (size := self.table["size"].iat[row]):
            return images.read_original_size(Path(self.table["path"].iat[row]))
        width, height = size.split("x")
        return int(width), int(height)

    def take(self, rows: ArrayLike) -> Self:
        """Return the images at these positions, or under this mask."""
        return replace(self, table=self.table.iloc[np.asarray(rows)].reset_index(drop=True))

    def relabel(self, labels: ArrayLike) -> Self:
        """Return the same images under other labels.

        Parameters
        ----------
        labels : array-like of str, shape (image_count,)
            "" removes a label. A relabelled image loses an IRMA code that the unchanged images
            have only under other labels.

        Returns
        -------
        Collection
        """
        labels, table = np.asarray(labels), self.table
        if labels.shape != (len(self),):
            raise InputError(f"labels must have shape ({len(self)},), got {labels.shape}.")
        sources = table["label_source"].replace("", "table").where(labels != "", "")
        table = table.assign(label=labels, label_source=sources)
        if self.has_codes:
            is_changed = (labels != self.labels).tolist()
            codes = clear_stale_codes(labels.tolist(), table["irma_code"].tolist(), is_changed)
            table["irma_code"] = pd.Series(codes, table.index, table["irma_code"].dtype)
        return replace(self, table=table)

    # The user's own columns

    def get_metadata(self) -> pd.DataFrame:
        """Return every column of the user's tables, with one row per row of `table`."""
        if self.metadata is None:
            return self.table[[]]
        return self.metadata.reindex(self.table["image"], fill_value="").set_axis(self.table.index)

    def get_values(self, name: str) -> NDArray[np.str_]:
        """Return each image's value in a column of the user's table, or of `table`."""
        if find_column(name, self.label_columns[:1]):
            return self.labels
        user_columns = [] if self.metadata is None else list(self.metadata)
        # `table` is preferred, since it has the person's decisions and the DICOM headers' views.
        if (column := find_column(name, _PUBLIC_COLUMNS)) and (
            self.table[column].ne("").any() or not find_column(name, user_columns)
        ):
            return self.get_column(column)
        if column := find_column(name, user_columns):
            return np.array(self.get_metadata()[column].tolist(), dtype=str)
        choices = format_columns(dict.fromkeys([*user_columns, *_PUBLIC_COLUMNS]))
        raise InputError(f"{self.name} has no column {name!r}. Its columns are {choices}.")

    def match_rows(self, where: Mapping[str, object]) -> NDArray[np.bool_]:
        """Return a mask of the images that have the value, or one of the values, in each column.

        Values are compared as text, ignoring case and spacing.
        """
        is_match = np.ones(len(self), bool)
        for name, values in where.items():
            choices = values if isinstance(values, list | tuple | set) else [values]
            accepted = {normalize_text(str(value)) for value in choices}
            cells, inverse = np.unique(self.get_values(name), return_inverse=True)
            is_match &= np.array([normalize_text(cell) in accepted for cell in cells], bool)[
                inverse
            ]
        return is_match

    def select_label_column(self, name: str) -> Self:
        """Return the same images with only one of the `label_columns`."""
        if name not in self.label_columns:
            raise InputError(
                f"name must be one of {format_columns(self.label_columns)}, got {name!r}."
            )
        requests = self.table_options.label_column
        if requests and not isinstance(requests, str) and len(requests) == len(self.label_columns):
            requests = requests[self.label_columns.index(name)]
        options = replace(self.table_options, label_column=requests)
        selected = replace(self, label_columns=(name,), table_options=options)
        if name == self.label_columns[0]:
            return selected

        metadata = self.get_metadata()
        labels = unify_spellings(metadata[find_column(name, metadata)].tolist())
        sources = [""] * len(labels)
        if source_column := find_column(f"{name}_source", metadata):
            sources = metadata[source_column].str.lower().tolist()
        # Only the tables that `annotate` writes have a column `unsure`.
        default_source = "guess" if "unsure" in metadata else "table"
        sources = [
            source if source in LABEL_SOURCES else label and default_source
            for label, source in zip(labels, sources, strict=True)
        ]
        # The code and the check refer to the first label column.
        table = self.table.assign(label=labels, label_source=sources, irma_code="", checked="")
        return replace(selected, table=table.astype(object))
