"""Write the accuracy figures of the README and the manual from the stored tables in figures/.

A generated section lies between `<!-- generated: NAME -->` and `<!-- end -->`, and its source is
docs/templates/NAME.md.jinja. With `--check`, stale documents are named and nothing is written.
"""

import re
import sys
from pathlib import Path

import jinja2
import pandas as pd

from radseek.study.reference_results import FIGURES, TITLES, read_table
from radseek.support.files import CHECKOUT, write_bytes

_SECTION = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def select_rows(collection: str, table_name: str, query: str = "") -> pd.DataFrame:
    """Return the rows of a stored table that satisfy a pandas query."""
    table = read_table(FIGURES / collection / f"{table_name}.csv")
    return table.query(query) if query else table


def get_row(collection: str, table_name: str, query: str) -> dict[str, object]:
    """Return the only row of a stored table that satisfies a pandas query."""
    rows = select_rows(collection, table_name, query)
    if len(rows) != 1:
        raise ValueError(
            f"{collection}/{table_name}: expected 1 row with {query}, got {len(rows)}."
        )
    return rows.iloc[0].to_dict()


def list_values(table_name: str, query: str, column: str) -> list[object]:
    """Return one cell of a stored table for each collection."""
    return [get_row(collection, table_name, query)[column] for collection in TITLES]


def require(condition: object, statement: str) -> str:
    """Stop if the stored tables no longer support a `statement` that a template makes in words."""
    if not condition:
        raise ValueError(f"The stored tables no longer show that {statement}: edit the template.")
    return ""


def format_interval(row: dict[str, float], column: str = "value") -> str:
    return f"{row[column]:z.3f} ({row['low']:z.3f} to {row['high']:z.3f})"


def join_words(items: list[str]) -> str:
    *first_items, last_item = items
    return f"{', '.join(first_items)} and {last_item}" if first_items else last_item


def render_document(text: str) -> str:
    """Return a document with each generated section rendered again."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(CHECKOUT / "docs" / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    functions = select_rows, get_row, list_values, require
    environment.globals |= {"TITLES": TITLES} | {f.__name__: f for f in functions}
    environment.filters |= {
        "interval": format_interval,
        "join_words": join_words,
        "percent": lambda value, digits=1: f"{value:.{digits}%}",
        "points": lambda value, digits=0: f"{100 * value:z.{digits}f}",
        "fixed": lambda value, digits=2: f"{value:z.{digits}f}",
    }
    return _SECTION.sub(
        lambda m: f"{m[1]}\n{environment.get_template(f'{m[2]}.md.jinja').render()}\n{m[3]}", text
    )


def find_stale_documents() -> dict[Path, str]:
    """Return the new text of each document whose generated sections are out of date."""
    paths = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
    texts = {path: path.read_text("utf-8") for path in paths}
    return {path: new for path, text in texts.items() if (new := render_document(text)) != text}


if __name__ == "__main__":
    stale_documents = find_stale_documents()
    if "--check" in sys.argv:
        sys.exit("\n".join(f"{path.name} is out of date." for path in stale_documents) or None)
    for stale_path, new_text in stale_documents.items():
        write_bytes(new_text.encode(), stale_path)
