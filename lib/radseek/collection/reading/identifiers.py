"""Detect a patient's name or number in free text, such as a description or a directory's name.

No list of spellings is complete, so scan.py also requires a label to occur for several patients.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate, permutations

_MIN_IDENTIFIER_WIDTH = 3  # an initial, or the number 1, occurs in any text
_MIN_NUMBER_PART_LENGTH = 4
_MAX_NAME_PARTS = 12
# Scripts without spaces between words: kana, CJK ideographs and Hangul.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
# A leading zero is a token of its own, so that a number matches with or without its padding.
_TOKEN = re.compile(rf"[{_UNSPACED}]|0|\d+|[^\W\d_{_UNSPACED}]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})


def _tokenize(text: str) -> list[str]:
    """Split `text` into case-folded words without accents, numbers, and single CJK characters."""
    characters = unicodedata.normalize("NFKD", text)
    unaccented = "".join(c for c in characters if not unicodedata.combining(c))
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFC", unaccented))
    return _TOKEN.findall(spaced.casefold())


def _join_tokens(text: str) -> str:
    return "".join(_tokenize(text))


def _list_name_spellings(name: str) -> set[str]:
    """Return each part of a name, and each pair of parts joined, with or without an initial."""
    parts = list(filter(None, map(_join_tokens, re.split(r"[\^=\s,.\-]+", name))))
    spellings = set(parts)
    for first, second in permutations(parts[:_MAX_NAME_PARTS], 2):
        if min(_measure_width(first), _measure_width(second)) > 1:
            spellings.add(first + second)
        if len(second) >= _MIN_IDENTIFIER_WIDTH:
            spellings |= {first[0] + second, second + first[0]}
    return spellings


def list_identifiers(name: str, numbers: Iterable[str], uids: Iterable[str]) -> frozenset[str]:
    """Return the normalised spellings of a patient's `name`, `numbers` and `uids`.

    A number such as "MRN-001234" also matches by its digits alone. A UID matches only as a whole.
    """
    transliterated = unicodedata.normalize("NFC", name).lower().translate(_TRANSLITERATIONS)
    spellings = _list_name_spellings(name) | _list_name_spellings(transliterated)
    spellings |= set(map(_join_tokens, uids))
    for number in numbers:
        tokens = _tokenize(number)
        digit_runs = [token for token in tokens if token.isdecimal()]
        parts = [*digit_runs, "".join(digit_runs).lstrip("0")]
        spellings.add("".join(tokens))
        spellings |= {part for part in parts if len(part) >= _MIN_NUMBER_PART_LENGTH}
    return frozenset(s for s in spellings if _measure_width(s) >= _MIN_IDENTIFIER_WIDTH)


def _measure_width(text: str) -> int:
    """Return the length of `text`, in which a CJK character counts twice."""
    return len(text) + len(re.findall(f"[{_UNSPACED}]", text))


def contains_identifier(text: str, identifiers: Iterable[str]) -> bool:
    """Return whether some consecutive tokens of `text` spell one of the `identifiers`."""
    tokens = _tokenize(text)
    joined, boundaries = "".join(tokens), {0, *accumulate(map(len, tokens))}
    return any(
        joined.startswith(identifier, start) and start + len(identifier) in boundaries
        for identifier in identifiers
        if identifier in joined
        for start in boundaries
    )
