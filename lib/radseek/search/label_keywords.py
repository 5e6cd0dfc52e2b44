"""The keywords that one label column gives to each gallery image, from labels and IRMA codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.search.index import Index
from radseek.search.output_columns import OutputColumns, Subclass, get_search_terms


@dataclass(eq=False)
class LabelKeywords:
    """A gallery's labels, with the held-out predictions of a model that was fitted on them.

    Each method takes normalised `keywords`, of which an image needs any one, and returns a value
    for every gallery image.
    """

    gallery: Collection
    output_columns: OutputColumns
    held_out_proba: NDArray
    has_prediction: NDArray[np.bool_]

    @classmethod
    def from_index(cls, index: Index) -> Self:
        """Return the keywords of `index.gallery`."""
        return cls(index.gallery, index.output_columns, index.held_out_proba, index.has_prediction)

    @cached_property
    def subclasses(self) -> list[Subclass]:
        """Each image's label and code, or the predicted ones if it is unlabelled."""
        table = self.gallery.table
        subclasses = list(zip(table["label"].tolist(), table["irma_code"].tolist(), strict=True))
        if len(rows := np.flatnonzero((self.gallery.labels == "") & self.has_prediction)):
            columns, _ = self.output_columns.select_best(self.held_out_proba[rows])
            for row, column in zip(rows, columns, strict=True):
                subclasses[row] = self.output_columns[column]
        return subclasses

    @cached_property
    def rows_by_keyword(self) -> dict[str, list[int]]:
        """The images that have each normalised keyword."""
        rows_by_subclass: dict[Subclass, list[int]] = {}
        for row, subclass in enumerate(self.subclasses):
            rows_by_subclass.setdefault(subclass, []).append(row)
        rows_by_keyword: dict[str, list[int]] = {}
        for subclass, rows in rows_by_subclass.items():
            for keyword in get_search_terms(subclass):
                rows_by_keyword.setdefault(keyword, []).extend(rows)
        return rows_by_keyword

    def match_images(self, keywords: list[str]) -> NDArray[np.bool_]:
        """Return a mask of the images that have a keyword."""
        is_match = np.zeros(len(self.gallery), bool)
        for keyword in keywords:
            is_match[self.rows_by_keyword[keyword]] = True
        return is_match

    def compute_scores(self, keywords: list[str]) -> NDArray:
        """Return the search score of each image, or -inf if it has none of the keywords."""
        scores = np.full(len(self.gallery), -np.inf)
        if len(rows := np.flatnonzero(self.match_images(keywords))):
            subclasses, proba = [self.subclasses[row] for row in rows], self.held_out_proba[rows]
            scores[rows] = self.output_columns.score_keywords(keywords, subclasses, proba)
        return scores

    def compute_proba(self, keywords: list[str]) -> NDArray:
        """Return the held-out probability of a keyword. With no classifier, the labels decide."""
        if not self.output_columns:
            return self.match_images(keywords).astype(float)
        return self.output_columns.compute_keyword_proba(keywords, self.held_out_proba)

    def compute_prior(self, keywords: list[str]) -> NDArray:
        """Return the relevance from 0 to 1, in which a label weighs as much as the prediction."""
        proba, is_labelled = self.compute_proba(keywords), self.gallery.labels != ""
        return np.where(is_labelled, (proba + self.match_images(keywords)) / 2, proba)
