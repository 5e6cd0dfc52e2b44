import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radseek.study.latex import escape_latex, format_latex_table
from radseek.study.reference_results import FIGURES


def test_interval_columns_are_merged_with_their_estimate():
    columns = ["method", "count", "gain", "low", "high", "mAP", "mAP low", "mAP high"]
    table = pd.DataFrame([["σ_d", 3, -0.25, -0.5, 0.0001, 0.5, np.nan, np.nan]], columns=columns)
    lines = format_latex_table(table, "a", "caption").splitlines()
    assert any(line.startswith("method & count & gain {[}interval{]} & ") for line in lines)
    assert r"$\sigma$\_d & 3 & $-$0.250 {[}$-$0.500, 0.000{]} & 0.500 \\" in lines


def test_long_table_can_break_across_pages():
    table = pd.DataFrame({"x": range(100)})
    assert r"\begin{longtable}" in format_latex_table(table, "a", "caption")
    assert r"\begin{tabular}" in format_latex_table(table.head(), "a", "caption")


@given(st.text(alphabet="ab \n\\{}$&#^_~%[]*"))
def test_escaped_text_has_no_active_character(text):
    escapes = r"\\text(backslash|asciitilde|asciicircum)\{\}|\\[{}$&#_%]|\{[][*]\}"
    remainder = re.sub(escapes, "", escape_latex(text))
    assert remainder.replace(" ", "") == re.sub("[^ab]", "", text)


def test_table_with_few_rows_of_long_text_can_break_across_pages():
    table = pd.DataFrame({"claim": ["A long sentence. " * 20] * 20})
    assert r"\begin{longtable}" in format_latex_table(table, "a", "caption")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_wide_table_and_stored_tables_compile_and_fit_the_page(tmp_path):
    wide = pd.DataFrame({f"[{number}] a_long header": [-np.inf, 0.5] for number in range(15)})
    tables = [format_latex_table(wide, "wide", "50% of α & β")]
    tables += [path.read_text("utf-8") for path in sorted(FIGURES.glob("*/*.tex"))]
    preamble = r"\documentclass{article}\usepackage{array,booktabs,graphicx,longtable}"
    body = "\\clearpage\n".join(tables)
    document = rf"{preamble}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "tables.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "tables.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert re.findall(rb"Overfull.*|Float too large.*", log) == []
