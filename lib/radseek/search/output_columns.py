"""The meaning of a model's output columns, and their conversion to labels and keywords."""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from radseek.methods.keywords import (
    compute_keyword_confidences,
    compute_keyword_scores,
    keyword_steps,
)
from radseek.support.text import normalize_text

Subclass = tuple[str, str]  # a label and an IRMA code; either may be ""


def list_keywords(subclass: Subclass) -> list[str]:
    """Return the label and the terms of the IRMA code."""
    label = subclass[0]
    return list(keyword_steps(*subclass)) or ([label] if label else [])


def get_search_terms(subclass: Subclass) -> dict[str, str]:
    """Map each normalised keyword of `subclass` to its spelling. A label may be a bare code."""
    return {normalize_text(word): word for word in [*list_keywords(subclass), subclass[0]] if word}


class OutputColumns(list[Subclass]):
    """The sorted subclasses of a probability matrix. A keyword's confidence is its probability."""

    @cached_property
    def labels(self) -> NDArray[np.str_]:
        """The label of each column."""
        return np.array([label for label, _ in self], str)

    @cached_property
    def _columns_by_keyword(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, subclass in enumerate(self):
            for keyword in get_search_terms(subclass):
                columns.setdefault(keyword, []).append(column)
        return columns

    def sum_by_label(self, proba: NDArray) -> tuple[NDArray[np.str_], NDArray]:
        """Return the distinct labels, and `proba` summed over the subclasses of each."""
        labels, starts = np.unique(self.labels, return_index=True)
        return labels, np.add.reduceat(proba, starts, axis=1) if len(labels) < len(self) else proba

    def select_best(self, proba: NDArray) -> tuple[NDArray[np.intp], NDArray]:
        """Return each row's best column within its best label, and that label's probability."""
        labels, label_proba = self.sum_by_label(proba)
        in_best_label = np.searchsorted(labels, self.labels) == label_proba.argmax(axis=1)[:, None]
        columns = np.where(in_best_label, proba, -1).argmax(axis=1)
        return columns, label_proba.max(axis=1).clip(max=1)

    def compute_keyword_proba(self, keywords: str | Sequence[str], proba: NDArray) -> NDArray:
        """Return `proba` summed over the subclasses that have any of `keywords`."""
        columns = {
            column
            for keyword in ([keywords] if isinstance(keywords, str) else keywords)
            for column in self._columns_by_keyword.get(normalize_text(keyword), [])
        }
        return np.minimum(proba[..., sorted(columns)].sum(axis=-1, dtype=float), 1)

    def compute_confidences(self, subclass: Subclass, proba: NDArray) -> dict[str, float]:
        """Return the confidence in each keyword of one image, given its subclass and `proba`."""
        return {
            keyword: float(self.compute_keyword_proba(keyword, proba))
            for keyword in list_keywords(subclass)
        }

    def score_keywords(
        self, keywords: Sequence[str], subclasses: Sequence[Subclass], proba: NDArray
    ) -> NDArray:
        """Return the search score of images that each have one of `keywords`.

        `subclasses` and `proba` have one entry for each image.
        """
        return self.compute_keyword_proba(keywords, proba)


class PaperOutputColumns(OutputColumns):
    """Ko's output: each class has one code, and a keyword's confidence follows equation 4."""

    def __init__(self, subclasses: Sequence[Subclass] = (), gamma: float = 0.5) -> None:
        super().__init__(subclasses)
        self.gamma = gamma

    def compute_confidences(self, subclass: Subclass, proba: NDArray) -> dict[str, float]:
        label, code = subclass
        probability = float(proba[self.labels == label].sum())
        confidences = compute_keyword_confidences(label, code, probability, self.gamma)
        return confidences or {label: probability}

    def score_keywords(
        self, keywords: Sequence[str], subclasses: Sequence[Subclass], proba: NDArray
    ) -> NDArray:
        labels, codes = zip(*subclasses, strict=True)
        label_proba = proba[np.arange(len(proba)), np.searchsorted(self.labels, labels)]
        scores = (
            compute_keyword_scores(keyword, labels, codes, label_proba, self.gamma)
            for keyword in keywords
        )
        return reduce(np.maximum, scores)
