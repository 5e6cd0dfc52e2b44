"""Split a keyword into words, and find the words that it negates."""

import re
from functools import lru_cache

#: Words that negate the rest of a keyword, as in "no fracture".
PREFIX_NEGATIONS = frozenset(
    {"no", "non", "not", "without", "absent", "absence", "negative", "neg"}
    | {"kein", "keine", "nicht", "ohne", "pas", "sans", "sin", "sem", "não", "senza"}
    | {"geen", "zonder"}
)
#: Words that negate the start of their clause, as in "fracture absent".
SUFFIX_NEGATIONS = frozenset({"absent", "negative", "neg", "excluded", "none", "false"})
#: Words that do so only if they end the clause: "fracture: no", but not "abdomen free air".
FINAL_NEGATIONS = frozenset({"no", "free"})
NEGATIONS = PREFIX_NEGATIONS | SUFFIX_NEGATIONS | FINAL_NEGATIONS

# Negations that are not a single word, each with the word that replaces it.
_REPLACEMENTS = {
    r"\b(w/o|negative[ _]for|free[ _]of)(?![^\W_])": " without ",
    r"ruled[ _-]out|(?<![^\W_])not[ _-](seen|present|visible|detected|found)": " absent ",
    r"(?<=\w) ?(-|\(-\)|-ve)$": " negative",
}


def split_words(text: str) -> list[str]:
    """Return the words of `text`, with each multi-word negation replaced by a single word."""
    for pattern, word in _REPLACEMENTS.items():
        text = re.sub(pattern, word, text, flags=re.IGNORECASE)
    return re.findall(r"[^\s,;:=/_()-]+", text)


@lru_cache(maxsize=8192)
def parse_negations(keyword: str) -> tuple[list[str], dict[int, set[int]]]:
    """Return the words of a normalised keyword, and the indices that each negation applies to.

    For "wrist, no cast" that is `["wrist", "no", "cast"]` and `{1: {2}}`.
    """
    clauses = [split_words(clause) for clause in re.split("[,;]", keyword)]
    words = [word for clause in clauses for word in clause]
    scopes, start = {}, 0
    for clause in clauses:
        end = start + len(clause)
        for index, word in enumerate(clause, start):
            scope = set(range(index + 1, len(words))) if word in PREFIX_NEGATIONS else set()
            if word in SUFFIX_NEGATIONS or (word in FINAL_NEGATIONS and index == end - 1):
                scope.update(range(start, index))
            if scope:
                scopes[index] = scope
        start = end
    return words, scopes


def contains_phrase(keyword: str, phrase: list[str]) -> bool:
    """Return whether a normalised keyword has the words of `phrase`, with the same polarity.

    A match includes a negation if and only if it includes a word that the negation applies to. So
    "wrist no cast" contains "wrist" and "no cast", but neither "cast" nor "wrist no".
    """
    words, scopes = parse_negations(keyword)
    for start in range(len(words)):
        span = range(start, start + len(phrase))
        if words[span.start : span.stop] == phrase and all(
            (index in span) != scope.isdisjoint(span) for index, scope in scopes.items()
        ):
            return True
    return False
