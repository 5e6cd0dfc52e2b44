"""A person's decisions about labels and keywords, each saved at once to a plain table.

The table has the form of labels.csv, and a spreadsheet may edit it. So each decision reads it
again under a lock, changes only its own cells, and replaces the file atomically.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from radseek.collection.collection import Collection
from radseek.collection.labels import history
from radseek.collection.labels.columns import normalize_header
from radseek.collection.labels.editable_table import EditableTable, is_editable, read_table_bytes
from radseek.collection.labels.history import TAG_COLUMNS, Edit
from radseek.collection.labels.overlay import BASE_COLLECTIONS, overlay_labels
from radseek.collection.labels.records import join_tags, split_tags
from radseek.errors import InputError
from radseek.support.text import normalize_text

#: The columns that decisions are written to.
DECISION_COLUMNS = ("label", "irma_code", "label_source", "tags", "not_tags", "checked")
MAX_LABEL_LENGTH = 200
LOCK_TIMEOUT_SECONDS = 10

Cells = Mapping[str, str]  # column name to text
ExpectedCells = Mapping[str, Cells]  # image name to the cells that the person saw
Names = str | Iterable[str]


class ConflictError(InputError):
    """The table has changed since the person saw it, so the decision was not saved."""


class SaveError(InputError):
    """The table cannot be written now. The same decision can be tried again."""


def _get_label_suffix(collection: Collection) -> str:
    """Return what distinguishes the file names of one label column from those of another."""
    if not (columns := collection.table_options.parse_label_columns()):
        return ""
    name = normalize_header("".join([columns[0].name, *columns[0].one_hot_columns]))
    return "" if name == "label" else f".{name[:60]}"


def get_default_table_path(collection: Collection) -> Path:
    """Return the table for decisions if none is named: one an archive, in the user's data."""
    name = collection.name
    if collection.root is not None and not collection.synthetic:
        name += "-" + hashlib.sha256(os.fsencode(collection.root)).hexdigest()[:8]
    path = user_data_path("radseek") / "labels" / f"{name}{_get_label_suffix(collection)}.csv"
    if collection.root is not None and path.resolve().is_relative_to(collection.root):
        raise InputError(f"{path} would lie among the images: name a file for the labels.")
    return path


def _is_among_images(path: Path, collection: Collection) -> bool:
    return collection.root is not None and path.is_relative_to(collection.root)


def _allow_excluded_rows(collection: Collection) -> Collection:
    """Return `collection`, set to skip the rows of images that `Archive(where=)` has left out."""
    described_images = set(() if collection.metadata is None else collection.metadata.index)
    if described_images <= {*collection.table["image"], *collection.skipped["image"]}:
        return collection
    options = replace(collection.table_options, allow_missing_images=True)
    return replace(collection, table_options=options)


def _check_table_location(path: Path, collection: Collection) -> None:
    """Reject a labels.csv among the images if it would replace their other labels."""
    hidden_sources = ["folder"] if path.exists() else ["folder", "table", "guess", "person"]
    is_directory_table = path.name.lower() == "labels.csv" and _is_among_images(path, collection)
    would_hide_labels = collection.table["label_source"].isin(hidden_sources).any()
    if would_hide_labels and is_directory_table:
        raise InputError(
            f"{path} would hide the archive's own labels: keep it outside the directory."
        )


def _validate_text(parameter: str, text: str) -> str:
    """Return a label or keyword with its whitespace collapsed, or raise InputError."""
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_LABEL_LENGTH or not text.isprintable():
        raise InputError(
            f"A {parameter} needs from 1 to {MAX_LABEL_LENGTH} printable characters, "
            f"got {len(text)}: {text[:40]!r}."
        )
    return text


def _list_names(images: Names) -> list[str]:
    return [images] if isinstance(images, str) else list(images)


def _describe_label(cells: Cells) -> str:
    if not cells["label"]:
        return "unlabelled"
    status = "kept after a doubt" if cells["checked"] else f"source: {cells['label_source']}"
    return f"“{cells['label']}” ({status})"


class Decisions:
    """The decisions about a collection's images, stored in a CSV table.

    Each method that decides something saves at once, and returns its edits, which `undo` reverts.
    Nothing is written before the first decision.

    Parameters
    ----------
    collection : Collection
        The images, with or without the table's labels.
    path : str or Path, optional
        The table, which need not exist yet. The default is a file in the user's data directory.

    Attributes
    ----------
    path : Path
        The table.
    history : Path
        The CSV file beside it that lists every edit.
    """

    def __init__(self, collection: Collection, path: str | Path | None = None) -> None:
        self.path = (
            Path(path).expanduser().resolve() if path else get_default_table_path(collection)
        )
        _check_table_location(self.path, collection)
        if not is_editable(self.path, collection):
            raise InputError(
                f"path must be a CSV table with one column of labels, got {self.path}: "
                "decisions are not written to a workbook or to one-hot columns. Name a new file."
            )
        history_name = f"{self.path.stem}{_get_label_suffix(collection)}.history.csv"
        self.history = self.path.with_name(history_name)
        self._rows = {name: row for row, name in enumerate(collection.table["image"].tolist())}
        self._collection = collection
        # The collection without the table, for when one of the table's rows is changed or deleted.
        overlay_path, base_collection = BASE_COLLECTIONS.get(collection, (None, collection))
        self._base_collection = base_collection if overlay_path == self.path else collection
        is_origin = any(name.startswith(f"{self.path.name} (") for name in collection.label_origins)
        base_includes_table = overlay_path != self.path and (
            is_origin or _is_among_images(self.path, collection)
        )
        if base_includes_table:
            self._base_collection = _allow_excluded_rows(collection)
        self._table: EditableTable | None = None  # None if it must be read again
        self._matches_history = False
        table = self._read_table()
        if base_includes_table:
            self._base_collection = self._subtract_table(table)

    @property
    def collection(self) -> Collection:
        """The images as the table now labels them. It is a new object only after a change."""
        self._read_table()
        return self._collection

    def get_row(self, image: str) -> int:
        """Return the index of `image` in the collection."""
        if image not in self._rows:
            raise InputError(f"{image} is not in the archive: use a name from the image column.")
        return self._rows[image]

    def get_cells(self, image: str) -> Cells:
        """Return the current `DECISION_COLUMNS` of `image`, as `expected` takes them."""
        table, row = self.collection.table, self.get_row(image)
        return {column: table[column].iat[row] for column in DECISION_COLUMNS}

    def find_spelling(self, label: str) -> str | None:
        """Return the existing label that differs from `label` at most in case and spacing."""
        spellings = {normalize_text(name): name for name in self.collection.table["label"].unique()}
        return spellings.get(normalize_text(label)) or None

    def label(
        self,
        images: Names,
        label: str,
        checked: bool = False,
        expected: ExpectedCells | None = None,
    ) -> list[Edit]:
        """Give images a person's label. A changed label loses its `irma_code`.

        Parameters
        ----------
        images : str or iterable of str
            Names from the collection's `image` column.
        label : str
            If an existing label differs only in case, that spelling is used.
        checked : bool
            Whether the audit must no longer question the label.
        expected : mapping, optional
            By image, the cells that the person saw. If the label has changed since, ConflictError
            is raised and nothing is saved.

        Returns
        -------
        list of Edit
        """
        label = _validate_text("label", label)
        label = self.find_spelling(label) or label

        def compute_cells(image: str, current: Cells) -> Cells:
            cells = {"label": label, "label_source": "person"}
            if current["label"] and normalize_text(current["label"]) != normalize_text(label):
                cells |= {"irma_code": "", "checked": ""}  # both applied to the old label
            return cells | ({"checked": "yes"} if checked else {})

        return self._apply_decision(_list_names(images), compute_cells, expected, _describe_label)

    def keep_label(self, image: str, expected: ExpectedCells | None = None) -> list[Edit]:
        """Confirm the label of `image`, so that it is not doubted again."""
        cells = expected[image] if expected else self.get_cells(image)
        return self.label(image, cells["label"], checked=True, expected=expected)

    def rename_label(self, old_label: str, new_label: str) -> list[Edit]:
        """Rename a label on all of its images. If `new_label` exists, the two are merged.

        The images keep their `label_source`, `irma_code` and `checked`: none of them was corrected.
        """
        new_label = _validate_text("label", new_label)
        if normalize_text(new_label) != normalize_text(old_label):
            new_label = self.find_spelling(new_label) or new_label
        table = self.collection.table
        images = table["image"][table["label"] == old_label].tolist()
        if not old_label or not images:
            raise InputError(f"old_label must be an existing label, got {old_label!r}.")

        def compute_cells(image: str, current: Cells) -> Cells:
            if current["label"] != old_label:  # another process has just changed it
                return {}
            # In a table of codes, any label that is not a person's would hide the other classes.
            is_code = old_label == current["irma_code"]
            source = "person" if is_code else current["label_source"] or "table"
            kept_cells = {column: current[column] for column in ("irma_code", "checked")}
            return {"label": new_label, "label_source": source} | kept_cells

        return self._apply_decision(images, compute_cells)

    def tag(
        self,
        keyword: str,
        yes: Names = (),
        no: Names = (),
        unknown: Names = (),
        expected: ExpectedCells | None = None,
    ) -> list[Edit]:
        """Record which images show a keyword.

        Parameters
        ----------
        keyword : str
            One keyword, with no semicolon.
        yes, no, unknown : str or iterable of str
            The images that show it, those that do not, and those whose answer is withdrawn.
        expected : mapping, optional
            By image, the cells that the person saw. If the answer for `keyword` has changed
            since, ConflictError is raised and nothing is saved.

        Returns
        -------
        list of Edit
        """
        keyword, yes, no = _validate_text("keyword", keyword), _list_names(yes), _list_names(no)
        images_by_column = {"tags": set(yes), "not_tags": set(no)}
        if ";" in keyword:
            raise InputError(f"A semicolon separates keywords: save only one, not {keyword!r}.")
        if contradictory := set(yes) & set(no):
            raise InputError(f"{min(contradictory)} is in both yes and no: choose one.")

        def list_other_tags(cell: str) -> list[str]:
            return [t for t in split_tags(cell) if normalize_text(t) != normalize_text(keyword)]

        def compute_cells(image: str, current: Cells) -> Cells:
            return {
                column: join_tags(list_other_tags(current[column]) + [keyword] * (image in images))
                for column, images in images_by_column.items()
            }

        def describe_answer(cells: Cells) -> str:
            for column, verb in zip(TAG_COLUMNS, ("showing", "not showing"), strict=True):
                if list_other_tags(cells[column]) != split_tags(cells[column]):
                    return f"marked as {verb} “{keyword}”"
            return f"not marked for “{keyword}”"

        images = [*yes, *no, *_list_names(unknown)]
        return self._apply_decision(images, compute_cells, expected, describe_answer)

    def undo(self, edits: Sequence[Edit]) -> list[Edit]:
        """Revert `edits`, except on images whose cells have changed since. Return those applied."""
        return self.redo([edit.invert() for edit in edits])

    def redo(self, edits: Sequence[Edit]) -> list[Edit]:
        """Apply `edits` to the images whose cells still equal `before`. Return those applied."""
        with self._lock_table() as table:
            changed_images = {
                edit.image
                for edit in edits
                if table.get_cell(edit.image, edit.column) != edit.before
            }
            applicable_edits = [edit for edit in edits if edit.image not in changed_images]
            self._save_edits(table, applicable_edits)
        self._table = None
        return applicable_edits

    def find_overwritten_edits(self) -> list[Edit]:
        """Return the edits that `redo` needs to restore decisions that the table has lost."""
        table = self._read_table()
        if self._matches_history:
            return []
        edits = history.find_overwritten_edits(self.history, table, self._rows)
        self._matches_history = not edits
        return edits

    def accept_overwrite(self, edits: Sequence[Edit]) -> None:
        """Record that overwritten `edits` are not to be restored."""
        if edits:
            inverses = [edit.invert() for edit in edits]
            with self._lock_table(), history.record_edits(self.history, inverses):
                pass

    def _read_table(self) -> EditableTable:
        """Return the table, and bring `_collection` up to date if the file has changed."""
        content, base_collection = read_table_bytes(self.path), self._base_collection
        if self._table is None or content != self._table.content:
            collection = base_collection
            if content:
                collection = overlay_labels(base_collection, self.path, still_open=True)
            previous = self._collection
            if not (
                collection.table.equals(previous.table)
                and collection.get_metadata().equals(previous.get_metadata())
            ):
                self._collection = collection
            self._table = EditableTable(self.path, content, base_collection)
            self._matches_history = False
        return self._table

    def _subtract_table(self, table: EditableTable) -> Collection:
        """Return the base collection without the values that it was loaded with from `table`."""
        base_table = self._base_collection.table
        columns = {column: base_table[column].tolist() for column in DECISION_COLUMNS}
        for image in table.rows_by_image.keys() & self._rows.keys():
            row = self._rows[image]
            if columns["label_source"][row] not in ("folder", "header"):
                for column, cells in columns.items():
                    if normalize_text(cells[row]) == normalize_text(table.get_cell(image, column)):
                        cells[row] = ""
                if not columns["label"][row]:
                    columns["label_source"][row] = ""
        return replace(self._base_collection, table=base_table.assign(**columns).astype(object))

    def _apply_decision(
        self,
        images: list[str],
        compute_cells: Callable[[str, Cells], Cells],
        expected: ExpectedCells | None = None,
        describe_state: Callable[[Cells], str] = _describe_label,
    ) -> list[Edit]:
        """Save `compute_cells(image, current_cells)` for each image, all or nothing.

        An image conflicts if `describe_state` differs between its expected and its current cells.
        """
        rows = list(map(self.get_row, images))
        with self._lock_table() as table:
            records = self._collection.table.iloc[rows][list(DECISION_COLUMNS)].to_dict("records")
            new_cells, edits = {}, []
            for image, current in dict(zip(images, records, strict=True)).items():
                new_cells[image] = compute_cells(image, current)
                image_edits = self._compute_edits(table, image, new_cells[image])
                displayed = (expected or {}).get(image, current)
                if image_edits and describe_state(displayed) != describe_state(current):
                    raise ConflictError(
                        f"Not saved: {image} has changed since you saw it, and is now "
                        f"{describe_state(current)}. Decide again to replace that."
                    )
                edits += image_edits
            self._save_edits(table, edits)
        if edits:
            self._update_collection(new_cells)
        return edits

    @staticmethod
    def _compute_edits(table: EditableTable, image: str, cells: Cells) -> list[Edit]:
        """Return the edits that set `cells`.

        An unchanged label is included, so that the history says which label was confirmed.
        """
        edits = [Edit(image, name, table.get_cell(image, name), new) for name, new in cells.items()]
        if all(edit.before == edit.after for edit in edits):
            return []
        return [edit for edit in edits if edit.before != edit.after or edit.column == "label"]

    def _update_collection(self, new_cells: Mapping[str, Cells]) -> None:
        """Apply saved cells to `_collection` in memory, since reading a large table is slow."""
        if any(self._requires_reload(image, cells) for image, cells in new_cells.items()):
            self._table = None
            return
        table = self._collection.table
        columns = {column: table[column].tolist() for column in DECISION_COLUMNS}
        for image, cells in new_cells.items():
            for column, text in cells.items():
                columns[column][self._rows[image]] = text
        self._collection = replace(self._collection, table=table.assign(**columns).astype(object))
        BASE_COLLECTIONS[self._collection] = self.path, self._base_collection

    def _requires_reload(self, image: str, cells: Cells) -> bool:
        """Return whether `cells` interact with other images' codes, or the base table's tags."""
        base_table, row = self._base_collection.table, self._rows[image]
        if "label" in cells:
            if cells.get("irma_code", self._collection.table["irma_code"].iat[row]):
                return True  # whether the code still applies depends on the other images
            base_label = normalize_text(base_table["label"].iat[row])
            return "irma_code" in cells and normalize_text(cells["label"]) == base_label
        return not any(cells.values()) and any(base_table[name].iat[row] for name in TAG_COLUMNS)

    @contextmanager
    def _lock_table(self) -> Iterator[EditableTable]:
        """Yield the current table. No other process that uses `Decisions` can save meanwhile."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.name}.lock"), LOCK_TIMEOUT_SECONDS):
                yield self._read_table()
        except OSError as error:
            remedy = "correct that"
            if isinstance(error, PermissionError):  # on Windows, Excel locks the files it has open
                remedy = "close it in Excel if it is open there, or check its permissions"
            raise SaveError(
                f"Not saved: {error.filename or self.path} cannot be written "
                f"({error.strerror or 'it is in use'}). Earlier decisions are safe; {remedy}, "
                "and try again."
            ) from error

    def _save_edits(self, table: EditableTable, edits: Sequence[Edit]) -> None:
        if edits:
            self._table = None  # if saving fails, `table` no longer matches the file
            for edit in edits:
                table.set_cell(edit.image, edit.column, edit.after)
            with history.record_edits(self.history, edits):
                table.save()
            self._table = table
