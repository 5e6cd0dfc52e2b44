"""Search radiographs by example and by keyword. Start with `Archive`, or with `compare`."""

# A lazy import runs on first use, so `radseek --help` does not wait for NumPy and pandas.
from radseek.errors import InputError
from radseek.support import source_hash  # noqa: F401 - records the source's state at import
lazy from radseek.search.archive import Archive
lazy from radseek.search.comparison import compare
lazy from radseek.search.saved_model import load_model

__all__ = ["Archive", "InputError", "compare", "load_model"]
