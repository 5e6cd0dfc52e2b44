"""Format a result table as LaTeX, with each interval beside its estimate."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

import pandas as pd

_MAX_FLOAT_LINES = 40  # a longer table does not fit one page, and becomes a longtable
# Widths are in characters. A line of the class `article` holds about 84 in \footnotesize.
_LINE_WIDTH, _COLUMN_GAP = 84, 2
_MAX_UNWRAPPED_WIDTH, _MIN_WRAPPED_WIDTH = 26, 16
_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line break, LaTeX would read "[" or "*" as an argument of the break.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "√": r"$\surd$",
    "Δ": r"$\Delta$",
    "Σ": r"$\Sigma$",
    "λ": r"$\lambda$",
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$"
        for letter in "αβγδεζηθικμνξπρστυφχψω"
    },
}


def escape_latex(text: object) -> str:
    """Return `text` on one line, with every character that LaTeX would interpret escaped."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(text)).split())
    escaped = "".join(_REPLACEMENTS.get(character, character) for character in line)
    return re.sub(r"-(?=-)", "-{}", escaped)  # "--" is a ligature


def format_latex_table(table: pd.DataFrame, name: str, caption: str) -> str:
    """Return a LaTeX table for `\\input`, labelled `tab:name`.

    Three consecutive columns of an estimate and its bounds, whose names end in "low" and "high",
    become one column of the form "0.512 [0.480, 0.544]". Long headers and long text are wrapped,
    and a table that fits one page is scaled down if it is still wider than the line.
    """
    columns = _build_columns(table)
    wrapped_width = _compute_wrapped_width(columns)
    alignment = "".join(column.format_type(wrapped_width) for column in columns)
    rows = list(zip(*(column.cells for column in columns), strict=True))
    header = " & ".join(column.format_header() for column in columns) + r" \\"
    row_end = r" \\\addlinespace[3pt]" if any(column.is_wrapped for column in columns) else r" \\"
    body = [" & ".join(map(escape_latex, row)) + row_end for row in rows]
    label = re.sub(r"[^\w-]", "-", name, flags=re.ASCII)
    title = rf"\caption{{{escape_latex(caption)}}}\label{{tab:{label}}}"
    style = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    if sum(_count_lines(row, wrapped_width) for row in rows) > _MAX_FLOAT_LINES:
        lines = [
            r"% Needs \usepackage{array,booktabs,longtable}.",
            rf"\begingroup{style}",
            rf"\begin{{longtable}}{{{alignment}}}",
            rf"{title} \\",
            *(r"\toprule", header, r"\midrule", r"\endfirsthead"),
            *(r"\toprule", header, r"\midrule", r"\endhead"),
            *body,
            *(r"\bottomrule", r"\end{longtable}", r"\endgroup"),
        ]
    else:
        lines = [
            r"% Needs \usepackage{array,booktabs,graphicx}.",
            *(r"\begin{table}", title, rf"\smallskip\centering{style}"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule"),
            *body,
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


class _Column(NamedTuple):
    """An output column. Its header and cells are not escaped yet."""

    header: str
    cells: list[str]
    is_numeric: bool

    @property
    def width(self) -> int:
        """The length in characters of the longest cell, or of the header's longest word."""
        return max(map(len, ["", *self.cells, *self.header.split()]))

    @property
    def is_wrapped(self) -> bool:
        return not self.is_numeric and self.width > _MAX_UNWRAPPED_WIDTH

    def format_type(self, wrapped_width: int) -> str:
        if self.is_wrapped:
            fraction = min(self.width, wrapped_width) / _LINE_WIDTH
            return rf">{{\raggedright\arraybackslash}}p{{{fraction:.2f}\linewidth}}"
        return "r" if self.is_numeric else "l"

    def format_header(self) -> str:
        lines = textwrap.wrap(self.header, max(self.width, 8), break_on_hyphens=False)
        text = r"\\".join(map(escape_latex, lines))
        alignment = "@{}r@{}" if self.is_numeric else "@{}l@{}"
        stacked = rf"\begin{{tabular}}[b]{{{alignment}}}{text}\end{{tabular}}"
        return stacked if len(lines) > 1 else text


def _compute_wrapped_width(columns: list[_Column]) -> int:
    """Return the width in characters that the other columns leave for each wrapped column."""
    fixed_width = sum(column.width for column in columns if not column.is_wrapped)
    free_width = _LINE_WIDTH - fixed_width - _COLUMN_GAP * len(columns)
    wrapped_count = sum(column.is_wrapped for column in columns)
    return max(free_width // max(wrapped_count, 1), _MIN_WRAPPED_WIDTH)


def _count_lines(row: Sequence[str], wrapped_width: int) -> int:
    """Return the estimated number of lines that `row` takes."""
    long_cells = (cell for cell in row if len(cell) > _MAX_UNWRAPPED_WIDTH)
    return max((len(textwrap.wrap(cell, wrapped_width)) for cell in long_cells), default=1)


def _build_columns(table: pd.DataFrame) -> list[_Column]:
    columns, index = [], 0
    while index < table.shape[1]:
        values, header = table.iloc[:, index], str(table.columns[index]).replace("_", " ")
        if _is_interval(table.iloc[:, index : index + 3]):
            triples = table.iloc[:, index : index + 3].itertuples(index=False)
            cells = [_format_interval(*triple) for triple in triples]
            columns.append(_Column(f"{header} [interval]", cells, is_numeric=True))
            index += 3
        else:
            is_numeric = pd.api.types.is_numeric_dtype(values)
            columns.append(_Column(header, list(map(_format_cell, values)), is_numeric))
            index += 1
    return columns


def _is_interval(columns: pd.DataFrame) -> bool:
    """Return whether `columns` are an estimate, its lower bound and its upper bound."""
    if columns.shape[1] != 3:
        return False
    low = re.fullmatch(r"(.*[ _])?low", str(columns.columns[1]))
    return low is not None and columns.columns[2] == f"{low[1] or ''}high"


def _format_interval(estimate: object, low: object, high: object) -> str:
    if pd.isna(low) or pd.isna(high):
        return _format_cell(estimate)
    return f"{_format_cell(estimate)} [{_format_cell(low)}, {_format_cell(high)}]".lstrip()


def _format_cell(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    number = str(value) if isinstance(value, Integral) else f"{value:z.3f}"
    return number.replace("-", "−").replace("inf", "∞")
