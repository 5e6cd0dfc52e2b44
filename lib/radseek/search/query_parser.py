"""Parse the text of a keyword query into terms, and match terms to keywords."""

import difflib
import re
from collections.abc import Container, Iterable, Mapping

from radseek.errors import InputError
from radseek.search.negation import NEGATIONS, contains_phrase, split_words
from radseek.support.text import normalize_text

AND = " + "  # joins the terms of a resolved query
MAX_QUERY_LENGTH = 1000
_CONJUNCTIONS = {"and", "with", "&", "+"}
_EXCLUSION_SIGN = re.compile(r"(^|\s)[-!]\w")  # as in "wrist -metal"


def match_keywords(term: str, keywords: Iterable[str]) -> list[str]:
    """Return the normalised `keywords` that equal `term` or contain it as whole words."""
    term = normalize_text(term)
    phrase = split_words(term)
    is_phrase = not _CONJUNCTIONS.issuperset(phrase)
    return [
        keyword
        for keyword in keywords
        if keyword == term or (is_phrase and contains_phrase(keyword, phrase))
    ]


def parse_terms(
    query: str | Iterable[str],
    spellings: Mapping[str, str],
    exact_spellings: Mapping[str, str] | None = None,
) -> list[str]:
    """Return the distinct terms of `query`, all of which an image must have.

    `spellings` maps each normalised keyword to its spelling. `exact_spellings` does the same for
    further terms that are recognised only as a whole.
    """
    parts = [query] if isinstance(query, str) or not isinstance(query, Iterable) else query
    texts = [str(part) for part in parts]
    length = sum(map(len, texts))
    if not texts or length > MAX_QUERY_LENGTH:
        raise InputError(f"keyword must have 1 to {MAX_QUERY_LENGTH:,} characters, got {length:,}.")
    whole_terms, terms = {**spellings, **(exact_spellings or {})}, {}
    for text in texts:
        for part in _split_at_separator(text, whole_terms):
            is_whole = normalize_text(part) in whole_terms
            for term in [part] if is_whole else _split_phrases(part, spellings):
                terms[normalize_text(term)] = term
    return [whole_terms.get(normalized, term) for normalized, term in terms.items()]


def _split_at_separator(text: str, whole_terms: Container[str]) -> list[str]:
    """Split `text` at each `AND` that is not part of a term, as it is in "hand + wrist"."""
    if normalize_text(text) in whole_terms or AND not in text:
        return [text]
    offsets = [match.start() for match in re.finditer(re.escape(AND), text)]
    term_ends = [offset for offset in offsets if normalize_text(text[:offset]) in whole_terms]
    offset = max(term_ends, default=offsets[0])
    return [text[:offset], *_split_at_separator(text[offset + len(AND) :], whole_terms)]


def _split_phrases(text: str, spellings: Mapping[str, str]) -> list[str]:
    """Split `text` greedily into the longest phrases that match a keyword."""
    words, terms = split_words(text), []
    # Among other words a bare negation is no term, even if it is a label, as "no" may be.
    excluded_terms = NEGATIONS if len(words) > 1 else frozenset()
    max_length = max((len(split_words(keyword)) for keyword in spellings), default=1)
    while words:
        prefixes = (" ".join(words[:end]) for end in range(min(max_length, len(words)), 0, -1))
        term = next((prefix for prefix in prefixes if match_keywords(prefix, spellings)), "")
        if term and normalize_text(term) not in excluded_terms:
            terms.append(term)
        elif normalize_text(words[0]) not in _CONJUNCTIONS:
            break
        words = words[max(len(term.split()), 1) :]
    has_sign = bool(_EXCLUSION_SIGN.search(text))
    if terms and not words and not has_sign:
        return terms
    nearest = difflib.get_close_matches(normalize_text(text), spellings, n=4, cutoff=0)
    suggestions = ", ".join(repr(spellings[keyword]) for keyword in nearest)
    is_negated = has_sign or not NEGATIONS.isdisjoint(map(normalize_text, words))
    note = ", and a search cannot negate one" if is_negated else ""
    raise InputError(f"No image has the keyword {text!r}{note}. The nearest are {suggestions}.")
