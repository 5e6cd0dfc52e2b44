"""docs/conf.py, on a miniature repository."""

import re
import shutil

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

from radseek.support.files import CHECKOUT, NOTEBOOKS


def test_contents_list_every_page_of_the_manual():
    listed = re.findall(r"^docs/(.+)", (CHECKOUT / "docs/site/contents.txt").read_text(), re.M)
    assert set(listed) == {path.stem for path in CHECKOUT.glob("docs/*.md")}


def test_site_shows_executed_notebook_with_equations_and_loads_nothing_remote(tmp_path):
    pytest.importorskip("myst_nb")
    from sphinx.cmd.build import build_main

    metadata = nbformat.read(NOTEBOOKS[0], 4).metadata
    for name in ("notebooks", "results"):
        (tmp_path / name).mkdir()
        cells = [new_markdown_cell(f"# From {name}\n\nSo $$x^2 \\tag{{3}}$$ holds.")]
        nbformat.write(new_notebook(cells=cells, metadata=metadata), tmp_path / name / "00_a.ipynb")
    shutil.copy(CHECKOUT / "README.md", tmp_path)
    site = tmp_path / "docs/_build/html"
    options = ["-Q", "-c", CHECKOUT / "docs", "-D", f"results_directory={tmp_path / 'results'}"]
    assert build_main([str(argument) for argument in (*options, tmp_path, site)]) == 0

    assert "From results" in (site / "index.html").read_text("utf-8")
    page = (site / "notebooks/00_a.html").read_text("utf-8")
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in page
    assert not re.findall(r"<(?:script|link|img)[^>]*(?:src|href)=\"(?:https?:)?//", page)
