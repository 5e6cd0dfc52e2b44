"""Reference results: the stored tables of three collections of real radiographs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from radseek.collection.collection import CREDITS
from radseek.support.files import CHECKOUT

FIGURES = CHECKOUT / "figures"
TITLES = {"irma-sample": "IRMA sample", "unifesp": "UNIFESP", "fracatlas": "FracAtlas"}


def list_reference_files() -> list[Path]:
    """Return the paths of all reference tables."""
    names = (*TITLES, "other-domains")
    return sorted(path for name in names for path in (FIGURES / name).glob("*.csv"))


def read_table(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """Read a table that `write_csv` saved. Only an empty cell is a missing value."""
    dtypes = dict.fromkeys(text_columns, str)
    table = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""])
    # Remove the apostrophe with which `write_csv` escapes a spreadsheet formula.
    return table.replace("^'", "", regex=True).rename(columns=lambda name: name.removeprefix("'"))


def read_reference(
    name: str, columns: Sequence[str] = (), text_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Concatenate the reference tables called `name`, with a first column `collection`.

    A collection is omitted if it has no such table, or one that lacks any of `columns`.
    """
    tables = []
    for collection in TITLES:
        if (path := FIGURES / collection / f"{name}.csv").exists():
            table = read_table(path, text_columns).drop(columns="collection", errors="ignore")
            table.insert(0, "collection", collection)
            if len(table) and set(columns) <= set(table):
                tables.append(table)
    if not tables:
        return pd.DataFrame(columns=list(dict.fromkeys(["collection", *columns])))
    return pd.concat(tables, ignore_index=True)


def format_credits(collections: Iterable[str]) -> list[str]:
    """Return one line of attribution for each reference collection among `collections`."""
    names = set(collections)
    credits = {title: CREDITS[name] for name, title in TITLES.items() if name in names}
    return [line if title in line else f"{title}: {line}" for title, line in credits.items()]
