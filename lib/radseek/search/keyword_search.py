"""Search by keyword: find the images that have a keyword, and score each by its confidence.

Keywords come from the labels of each label column, from their IRMA codes, and from tags. A tag is
a keyword that a person has confirmed or denied on some images. A ridge regression predicts it for
all the others.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.labels.records import split_tags
from radseek.errors import InputError
from radseek.fusion.abstention import CONFIDENCE_THRESHOLD
from radseek.fusion.ridge_feedback import fit_feedback_residuals
from radseek.preprocessing.normalizer import is_reoriented
from radseek.search.fusion_predictor import REASON_ORIENTATION
from radseek.search.index import REASON_AMBIGUOUS, Index
from radseek.search.label_keywords import LabelKeywords
from radseek.search.output_columns import OutputColumns, Subclass, get_search_terms
from radseek.search.query_parser import AND, match_keywords, parse_terms
from radseek.support.text import normalize_text
from radseek.support.vectors import sample_evenly

REASON_UNCONFIRMED = "not confirmed"
REASON_KEYWORD_MISSING = "lacks the keyword"
#: A tag is fitted on at most this many confirmed images, and as many denied ones.
MAX_TAG_EXAMPLES = 1000
#: When a tag filters a search by example, an untagged image passes from this predicted score.
TAG_THRESHOLD = 0.5


class Term(NamedTuple):
    """The keywords and tagged images that one term of a query matches."""

    keywords: dict[str, list[str]]  # normalised keywords of labels and codes, by label column
    confirmed_rows: list[int]
    denied_rows: list[int]
    is_predicted_tag: bool  # whether images that nobody has tagged are scored by regression


@dataclass(eq=False)
class KeywordIndex:
    """The keywords of a gallery. `Results` pickles it for its captions, without `index`."""

    label_columns: dict[str, LabelKeywords]
    index: Index  # of the first label column

    @classmethod
    def from_indexes(cls, indexes: Mapping[str, Index]) -> Self:
        """Return the keyword index of one gallery, given the index of each of its label columns."""
        label_columns = {name: LabelKeywords.from_index(index) for name, index in indexes.items()}
        return cls(label_columns, next(iter(indexes.values())))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "index"}

    # The first label column, which captions show

    @property
    def _first_column(self) -> LabelKeywords:
        return next(iter(self.label_columns.values()))

    @property
    def gallery(self) -> Collection:
        return self._first_column.gallery

    @property
    def output_columns(self) -> OutputColumns:
        return self._first_column.output_columns

    @property
    def held_out_proba(self) -> NDArray:
        return self._first_column.held_out_proba

    @property
    def gallery_subclasses(self) -> list[Subclass]:
        return self._first_column.subclasses

    # Matching the terms of a query

    @cached_property
    def _tags(self) -> dict[str, list[tuple[int, str]]]:
        """The (row, tag) pairs of the columns `tags` and `not_tags`."""
        return {
            column: [
                (row, tag)
                for row, cell in enumerate(self.gallery.table[column].tolist())
                if cell
                for tag in split_tags(cell)
            ]
            for column in ("tags", "not_tags")
        }

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The spelling of each normalised keyword, in alphabetical order."""
        spellings = {normalize_text(tag): tag for _, tag in reversed(self._tags["tags"])}
        for column in reversed(self.label_columns.values()):
            for subclass in sorted(set(column.subclasses), reverse=True):
                spellings |= get_search_terms(subclass)
        return dict(sorted(spellings.items()))

    @cached_property
    def _qualified_labels(self) -> dict[str, tuple[str, str]]:
        """With several label columns, the column and label of each normalised "COLUMN=LABEL"."""
        return {
            normalize_text(f"{name}={label}"): (name, label)
            for name, column in self.label_columns.items()
            if len(self.label_columns) > 1
            for label in sorted(set(column.gallery.labels.tolist()) - {""})
        }

    def _parse_terms(self, query: str | Iterable[str]) -> list[str]:
        qualified = {text: "=".join(pair) for text, pair in self._qualified_labels.items()}
        return parse_terms(query, self.spellings, qualified)

    def _match_terms(self, query: str) -> list[Term]:
        return [self._match_term(normalize_text(text)) for text in self._parse_terms(query)]

    def _match_term(self, text: str) -> Term:
        if text in self._qualified_labels:
            name, label = self._qualified_labels[text]
            return Term({name: [normalize_text(label)]}, [], [], is_predicted_tag=False)
        pairs = [
            pair for pair in self._qualified_labels.values() if normalize_text(pair[1]) == text
        ]
        if len(pairs) > 1:
            choices = " or ".join(repr("=".join(pair)) for pair in pairs)
            raise InputError(f"keyword {text!r} is a label in several columns: give {choices}.")
        keywords = {
            name: match_keywords(text, column.rows_by_keyword)
            for name, column in self.label_columns.items()
        }
        all_keywords = {keyword for matches in keywords.values() for keyword in matches}
        tags = match_keywords(text, {normalize_text(tag) for _, tag in self._tags["tags"]})
        confirmed_rows = self._find_tagged_rows("tags", tags)
        # An image without a "metal plate" may still have "metal".
        denied_tags = tags if len(tags) == 1 and not all_keywords else [text]
        denied_rows = self._find_tagged_rows("not_tags", denied_tags) - confirmed_rows
        is_predicted_tag = not all_keywords or (text in tags and text not in all_keywords)
        return Term(keywords, sorted(confirmed_rows), sorted(denied_rows), is_predicted_tag)

    def _find_tagged_rows(self, column: str, tags: list[str]) -> set[int]:
        return {row for row, tag in self._tags[column] if normalize_text(tag) in tags}

    def _compute_max_over_columns(
        self, compute: Callable[[LabelKeywords, list[str]], NDArray], term: Term
    ) -> NDArray:
        """Apply a method of `LabelKeywords` to each label column, and keep each image's maximum."""
        values = [compute(self.label_columns[name], words) for name, words in term.keywords.items()]
        return np.max(values, axis=0)

    def _predict_tag(self, term: Term) -> NDArray:
        """Return each image's score for a tag, from 0 to just below a confirmed image's 1.

        It is not a probability, because the tagged images are not a random sample.
        """
        positives, negatives = (
            sample_evenly(np.array(rows, int), MAX_TAG_EXAMPLES)
            for rows in (term.confirmed_rows, term.denied_rows)
        )
        rows, prior = np.concatenate([positives, negatives]), np.zeros(len(self.gallery))
        predictions = fit_feedback_residuals(
            self.index.feedback_vectors, prior, rows, np.isin(rows, positives)
        )
        return 0.99 / (1 + np.exp(-10 * (predictions - 0.3)))

    # Answering a query

    def resolve_query(self, keyword: str | Iterable[str]) -> str:
        """Return the canonical form of a query: its terms, joined by `AND`."""
        terms = self._parse_terms(keyword)
        query = AND.join(terms)
        if len(terms) > 1 and np.isinf(self.compute_scores(query)).all():
            raise InputError(f"No image has all of {', '.join(map(repr, terms))}: ask for fewer.")
        return query

    def compute_scores(self, query: str) -> NDArray:
        """Return the product of each image's confidences in the terms, or -inf if it lacks one."""
        scores = np.array([self._score_term(term) for term in self._match_terms(query)])
        return np.where(np.isinf(scores).any(axis=0), -np.inf, scores.clip(min=0).prod(axis=0))

    def _score_term(self, term: Term) -> NDArray:
        scores = self._compute_max_over_columns(LabelKeywords.compute_scores, term)
        if term.is_predicted_tag:
            scores = np.maximum(scores, self._predict_tag(term))
        scores[term.confirmed_rows] = np.maximum(scores[term.confirmed_rows], 1)
        scores[term.denied_rows] = -np.inf
        return scores

    def match_images(self, query: str) -> NDArray[np.bool_]:
        """Return a mask of the images that have, or are predicted to have, every term."""
        masks = []
        for term in self._match_terms(query):
            is_match = self._compute_max_over_columns(LabelKeywords.match_images, term)
            if term.is_predicted_tag:
                is_match |= self._predict_tag(term) >= TAG_THRESHOLD
            is_match[term.confirmed_rows], is_match[term.denied_rows] = True, False
            masks.append(is_match)
        return np.all(masks, axis=0)

    def compute_prior(self, query: str) -> NDArray:
        """Return each image's relevance from 0 to 1 before any feedback."""
        prior = np.ones(len(self.gallery))
        for term in self._match_terms(query):
            relevance = self._compute_max_over_columns(LabelKeywords.compute_prior, term)
            if term.is_predicted_tag:
                relevance = np.maximum(relevance, self._predict_tag(term))
            relevance[term.confirmed_rows], relevance[term.denied_rows] = 1, 0
            prior *= relevance
        return prior

    def get_reasons(self, query: str, rows: NDArray) -> NDArray[np.str_]:
        """Return why each image in `rows` may not match `query`, or "" if it surely does."""
        reasons, is_missing = np.full(len(rows), ""), np.zeros(len(rows), bool)
        # The predicted keywords of a rotated or inverted image are wrong if its rotation is.
        is_reoriented_guess = self.gallery.labels[rows] == ""
        if is_reoriented_guess.any():
            is_reoriented_guess &= is_reoriented(self.index.get_normalized_gallery(rows))
        for term in self._match_terms(query):
            is_confirmed = np.isin(rows, term.confirmed_rows)
            proba = self._compute_max_over_columns(LabelKeywords.compute_proba, term)[rows]
            reasons = np.where(is_reoriented_guess & ~is_confirmed, REASON_ORIENTATION, reasons)
            reason = REASON_UNCONFIRMED if term.is_predicted_tag else REASON_AMBIGUOUS
            reasons = np.where((proba < CONFIDENCE_THRESHOLD) & ~is_confirmed, reason, reasons)
            is_missing |= np.isin(rows, term.denied_rows)
            if not term.is_predicted_tag:
                is_match = self._compute_max_over_columns(LabelKeywords.match_images, term)[rows]
                is_missing |= ~is_match & ~is_confirmed
        return np.where(is_missing, REASON_KEYWORD_MISSING, reasons)
