"""The captions of a contact sheet. They are plain data, and load images only when iterated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.search.annotation import format_confidences
from radseek.search.keyword_search import KeywordIndex
from radseek.search.sheets import Tile, read_tile_pixels, shorten_names
from radseek.search.template_matching import Box
from radseek.support.text import normalize_text

#: The values of `label_source` that no person has confirmed, with the caption's text for each.
UNCONFIRMED_SOURCES = {"header": "from the header", "guess": "a guess"}
MAX_CAPTION_KEYWORDS = 3


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, in the plural unless `number` is 1."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def format_label_caption(label: str, source: str) -> str:
    """Return `label`, followed by its source if that is one of `UNCONFIRMED_SOURCES`."""
    if source in UNCONFIRMED_SOURCES:
        return f"{label} ({UNCONFIRMED_SOURCES[source]})"
    return label or "no label"


class QueryHits(NamedTuple):
    """The results of one query, best first."""

    example: Collection | None  # None for a search by keyword
    box: Box | None
    remarks: list[str]  # about the example: its warning, and the transforms applied to it
    rows: NDArray  # of the gallery
    scores: NDArray
    boxes: list[Box | None]
    reasons: Sequence[str] = ()  # why each result may lack the query's keyword, or ""


@dataclass(frozen=True)
class SearchCaptions:
    """The captions of `Archive.search`."""

    keywords: KeywordIndex
    queries: list[QueryHits]

    def iter_tiles(self) -> Iterator[Tile]:
        """Yield each query's example, if it has one, and then its results."""
        gallery = self.keywords.gallery
        names = gallery.table["image"].tolist()
        examples = [hits.example for hits in self.queries if hits.example]
        example_names = iter(shorten_names([example.table["image"][0] for example in examples]))
        for hits in self.queries:
            if hits.example is not None:
                lines = [next(example_names), *hits.remarks]
                pixels = read_tile_pixels(hits.example, 0)
                yield Tile(pixels, "query", lines, hits.box, is_query=True)
            short_names = shorten_names([names[row] for row in hits.rows], among=names)
            for index, row in enumerate(hits.rows):
                lines = [short_names[index], *self.format_details(hits, index)]
                title = f"{index + 1}. {self.format_label(row)}"
                yield Tile(read_tile_pixels(gallery, row), title, lines, hits.boxes[index])

    def format_label(self, row: int) -> str:
        """Return the label of a gallery image, or its predicted label if it has none."""
        table = self.keywords.gallery.table
        predicted_label, _ = self.keywords.gallery_subclasses[row]
        if predicted_label and not table["label"].iat[row]:
            return f"probably {predicted_label}"
        return format_label_caption(table["label"].iat[row], table["label_source"].iat[row])

    def get_confidences(self, row: int) -> dict[str, float]:
        """Return the keywords of a gallery image, each with its held-out confidence."""
        subclass, columns = self.keywords.gallery_subclasses[row], self.keywords.output_columns
        if not subclass[0] or len(set(columns.labels)) < 2:
            return {}
        return columns.compute_confidences(subclass, self.keywords.held_out_proba[row])

    def format_details(self, hits: QueryHits, index: int) -> list[str]:
        """Return the lines under result `index`: its warning, score, tags and other keywords."""
        row = hits.rows[index]
        label, _ = self.keywords.gallery_subclasses[row]
        reason = hits.reasons[index] if len(hits.reasons) else ""
        lines, other_keywords = [reason and f"⚠ {reason}", f"score {hits.scores[index]:z.3f}"], {}
        for keyword, confidence in self.get_confidences(row).items():
            if normalize_text(keyword) != normalize_text(label):
                other_keywords[keyword] = confidence
            elif hits.example is not None:  # Under a keyword, it would be read as the keyword's.
                lines.append(f"label confidence {confidence:.2f}")
        lines.append(self.keywords.gallery.table["tags"].iat[row])
        lines.append(format_confidences(other_keywords, MAX_CAPTION_KEYWORDS))
        return list(filter(None, lines))


@dataclass(frozen=True)
class AnnotationCaptions:
    """The captions of `Archive.annotate`. `table` has one row for each of `images`."""

    images: Collection
    table: pd.DataFrame

    def iter_tiles(self) -> Iterator[Tile]:
        """Yield each image with its predicted label and keywords."""
        short_names = shorten_names(self.table["image"].tolist())
        for row, annotation in enumerate(self.table.itertuples()):
            warning = f"unsure: {annotation.reason}" if annotation.unsure else ""
            label_prefix = f"{normalize_text(annotation.label)} ("
            other_keywords = [
                keyword
                for keyword in annotation.keywords.split("; ")
                if not normalize_text(keyword).startswith(label_prefix)
            ]
            keywords = "; ".join(other_keywords[:MAX_CAPTION_KEYWORDS])
            lines = [short_names[row], warning, annotation.undone, keywords]
            title = f"{annotation.label} ({annotation.probability:.2f})"
            yield Tile(read_tile_pixels(self.images, row), title, list(filter(None, lines)))
