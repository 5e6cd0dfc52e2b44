"""The real radiographs of notebooks 02 and 05 are shown with their credit, and never committed."""

import nbformat
import pytest

from radseek.reproduce.runner import find_notebooks
from radseek.study import real_radiographs
from radseek.study.context import Study
from radseek.support.image_grid import draw_image_grid


def test_committed_notebooks_have_no_output_with_real_radiographs():
    cells = [
        cell
        for path in find_notebooks([])
        for cell in nbformat.read(path, 4).cells
        if "show_real_radiographs(" in cell.source
    ]
    assert cells
    for cell in cells:
        assert {"real-images", "nbval-ignore-output"} <= set(cell.metadata.tags)
        assert cell.outputs == []


def test_figure_has_credit_and_is_saved_only_under_an_untracked_name(tmp_path):
    figures = []

    def draw_radiographs(radiographs):
        figures.append(draw_image_grid(list(radiographs.values()), list(radiographs)))
        return figures[0]

    real_radiographs.show_real_radiographs(
        Study(out=str(tmp_path)), draw_radiographs, "radiographs"
    )
    assert "NEMA" in figures[0].texts[-1].get_text()
    assert [path.name for path in tmp_path.iterdir()] == ["radiographs_images.png"]


def test_missing_package_gives_install_command(monkeypatch, capsys):
    monkeypatch.setattr(real_radiographs, "get_testdata_file", lambda name, download: None)
    real_radiographs.show_real_radiographs(
        Study(), lambda radiographs: pytest.fail("nothing to draw"), "radiographs"
    )
    assert "pip install pydicom-data" in capsys.readouterr().out
