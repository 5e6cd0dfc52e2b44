"""The result of a search or an annotation: a DataFrame that displays as a contact sheet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.directory_loader import build_skipped_table
from radseek.search.annotation import merge_annotation_tables
from radseek.search.captions import AnnotationCaptions, SearchCaptions, format_count
from radseek.search.outputs import Inputs
from radseek.search.sheets import Tile, limit_tiles, render_sheet_html, save_sheet
from radseek.search.template_matching import Box
from radseek.support.files import encode_csv
from radseek.support.outputs import expand_path, write_output

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Ranking:
    """The state of one query: enough to list its results and to refine them."""

    query: str  # the example's name, or the resolved keyword query
    initial_scores: NDArray  # of each gallery image before feedback; -inf if it is no match
    scores: NDArray
    example: Collection | None = None  # None in a search by keyword alone
    box: Box | None = None
    reason: str = ""  # the warning about the example
    applied_transforms: str = ""  # the preprocessing of the example
    boxes: dict[int, Box] = field(default_factory=dict)  # the match to `box`, by gallery row
    judgements: dict[int, bool] = field(default_factory=dict)  # is relevant, by gallery row
    keyword: str = ""  # the resolved keyword query, alone or as a filter on the example's results
    candidates: NDArray[np.bool_] | None = None  # the images that may be listed, if not all

    def mask_scores(self, scores: NDArray) -> NDArray:
        """Return `scores` with -inf for each image that is not a candidate."""
        return scores if self.candidates is None else np.where(self.candidates, scores, -np.inf)


def _format_cell(cell: object) -> str:
    """Format a cell for a terminal, with control characters escaped."""
    text = f"{cell:.3f}" if isinstance(cell, float) else str(cell)
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


class Results(pd.DataFrame):
    """A table of results. Anything derived from it, such as `.head()`, is a plain DataFrame.

    Attributes
    ----------
    skipped : DataFrame
        The `image` and `reason` of each query that could not be read.
    """

    _metadata: ClassVar = [
        *("captions", "title", "note", "inputs", "skipped", "index_key", "ranking", "top"),
        "unprinted_columns",
    ]

    captions: SearchCaptions | AnnotationCaptions
    title: str  # the query, as a heading
    note: str  # the method, the collection and its credit
    inputs: Inputs
    skipped: pd.DataFrame
    index_key: str  # the key of the index that was searched
    ranking: Ranking | None = None  # set only in a search with exactly one query
    top: int
    unprinted_columns: Sequence[str] = ()  # those of the user's table, which `as_text` leaves out

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, skipped: pd.DataFrame | None = None, **attributes: Any
    ) -> Self:
        """Return `table` as `Results` with these attributes."""
        results = cls(table)
        results.skipped = build_skipped_table([]) if skipped is None else skipped
        for name, value in attributes.items():
            setattr(results, name, value)
        return results

    def iter_tiles(self) -> Iterator[Tile]:
        """Yield the captioned images of the contact sheet."""
        return self.captions.iter_tiles()

    def _repr_html_(self) -> str:
        return render_sheet_html(*limit_tiles(self.iter_tiles(), self.note), self.title)

    def as_text(self) -> str:
        """Format the table for a terminal, without empty columns and with `keywords` last."""
        table = self.loc[:, self.ne("").any()]
        unprinted_columns = ["unsure", "label_source", *self.unprinted_columns]
        table = table.drop(columns=unprinted_columns, errors="ignore")
        table = table.rename(columns={"reason": "unsure"}).map(_format_cell)
        names = sorted(table, key=lambda name: name == "keywords")
        lines = [names, *table[names].to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded_lines = (map(str.ljust, line, widths, strict=True) for line in lines)
        return "\n".join("  ".join(cells).rstrip() for cells in padded_lines)

    def save_csv(self, path: str | Path) -> None:
        """Write the table as a CSV file in which a spreadsheet runs no cell as a formula.

        Parameters
        ----------
        path : str or Path
            The output file. An existing one is replaced only if radseek wrote it, and it has not
            been edited since.
        """
        self.inputs.check_output(expand_path(path))
        write_output(encode_csv(self), path)

    def save_sheet(self, path: str | Path) -> None:
        """Write the contact sheet.

        Parameters
        ----------
        path : str or Path
            The output file. Its suffix selects the format: .html, .png, .jpg or .pdf.
        """
        self.inputs.check_output(expand_path(path))
        save_sheet(*limit_tiles(self.iter_tiles(), self.note), expand_path(path), self.title)


def build_annotation_results(
    images: Collection, tables: dict[str, pd.DataFrame], note: str, inputs: Inputs
) -> Results:
    """Return the result of `annotate`, given `build_annotation_table` for each label column."""
    table, first_table = merge_annotation_tables(tables), next(iter(tables.values()))
    caption_table = first_table.assign(**table[["keywords", "unsure", "reason"]])
    return Results.from_table(
        table,
        images.skipped,
        captions=AnnotationCaptions(images, caption_table),
        title=f"Labels for {format_count(len(images), 'image')}",
        note=note,
        inputs=inputs,
    )
