"""Text normalisation for labels and keywords."""

import unicodedata


def normalize_text(text: str) -> str:
    """Return `text` in Unicode form NFC, case-folded, and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())
