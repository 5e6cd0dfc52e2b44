import re
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from radseek.study import context, slider
from radseek.study.context import TOY_EXAMPLE, Study
from radseek.study.drawing import Drawing, draw_panels, format_chart_data
from radseek.support.files import NOTEBOOKS
from radseek.support.style import build_palette, get_colour

CURVE = pd.DataFrame({"x": [0, 1, 2], "y": [0.1, 0.5, 0.2], "code": ["010", "NA", "=1"]})
NBVAL_ADDITIONS = NOTEBOOKS[0].with_name("conftest.py")


@pytest.fixture
def displayed(monkeypatch):
    outputs = []
    monkeypatch.setattr(context, "display", lambda data, **_: outputs.append(data))
    monkeypatch.setattr(slider, "display", lambda data, **_: outputs.append(data))
    return outputs


def draw_line(ax, table):
    ax.plot(table["x"], table["y"], label="wu")
    ax.legend()


def test_reference_tables_are_concatenated_and_may_be_missing_or_outdated(store):
    study = Study()
    assert list(study.load_reference("curve", ["x"])) == ["collection", "x"]
    assert study.load_reference("curve").empty
    store(CURVE, "fracatlas", "curve")
    store(CURVE, "irma-sample", "curve")
    store(CURVE[["y"]], "unifesp", "curve")
    table = study.load_reference("curve", ["x"])
    assert table["collection"].tolist() == ["irma-sample"] * 3 + ["fracatlas"] * 3
    assert table["code"].tolist() == CURVE["code"].tolist() * 2


def test_caption_counts_subset(store, displayed, sample_directory):
    study = Study(str(sample_directory / "scans"))
    collection = study.collection
    assert len(study.use_subset(collection.take([0, 1]))) == 2
    study.show_result(CURVE, "curve")
    assert f"scans, 2 of {len(collection)} images" in displayed[0]["text/html"]
    study.use_subset(collection)
    assert study.provenance == collection.provenance


def test_caption_names_data_and_changed_settings(store, displayed, sample_directory, tmp_path):
    store(CURVE, "fracatlas", "curve")
    study = Study(str(sample_directory / "scans"), str(tmp_path), sigma_d=0.5, seed=0)
    reference = study.load_reference("curve")
    study.show_table(CURVE, "run")
    study.show_table(CURVE, source=TOY_EXAMPLE)
    study.show_table(reference)
    study.show_table(CURVE, source=reference)
    captions = [output["text/plain"].partition("\n")[0] for output in displayed]
    assert captions[0].startswith("scans, 25 images") and captions[1].startswith("Toy example")
    assert all(caption.endswith(". Changed: sigma_d = 0.5") for caption in captions[:2])
    assert all("default settings. FracAtlas" in caption for caption in captions[2:])
    assert r"Changed: sigma\_d = 0.5" in (tmp_path / "run.tex").read_text()


def test_seaborn_chart_is_saved_as_small_vector_pdf(displayed, sample_directory, tmp_path):
    study = Study(str(sample_directory / "scans"), str(tmp_path), trees=7)
    ax = (figure := Figure()).add_subplot(yscale="log")
    sns.lineplot(CURVE.assign(method="wu"), x="x", y="y", hue="method", ax=ax)
    study.show_chart(figure, "curve")
    assert figure.texts[0].get_text().endswith("Changed: trees = 7")
    assert not any("$" in label.get_text() for label in ax.get_yticklabels(which="both"))
    pdf = (tmp_path / "curve.pdf").read_bytes()
    assert b"/Subtype /Image" not in pdf and b"/Type3" not in pdf and len(pdf) < 30_000


def test_paper_value_is_nan_on_phantoms(sample_directory):
    study = Study(str(sample_directory / "scans"))
    assert study.get_paper_value(0.203) == 0.203
    study.collection = replace(study.collection, synthetic=True)
    assert np.isnan(study.get_paper_value(0.203))


def test_saved_files_do_not_depend_on_reference_results(
    store, displayed, sample_directory, tmp_path
):
    def read_saved_files(name):
        study = Study(str(sample_directory / "scans"), str(tmp_path / name))
        study.plot(CURVE, "curve", draw_line)
        study.plot_reference("curve", draw_line)
        return {file.name: file.read_bytes() for file in study.out.iterdir()}

    alone = read_saved_files("alone")
    store(CURVE.assign(y=7.0), "unifesp", "curve")
    assert read_saved_files("beside") == alone
    assert set(alone) == {"curve.csv", "curve.pdf", "curve.png", "curve.tex"}
    assert ["7.000" in output["text/plain"] for output in displayed] == [False, False, True, True]


def test_panels_have_common_axes_and_one_legend_above_caption():
    figure = draw_panels({"a": CURVE, "b": CURVE.assign(y=9)}, draw_line, (4, 3), "both")
    drawing = Drawing.from_figure(figure, "A footnote that is long enough to reach the legend " * 2)
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    [legend], [note] = figure.legends, figure.texts
    assert note.get_window_extent().y1 < legend.get_window_extent().y0
    assert np.asarray(drawing.to_image())[-22:-10].min() < 200  # and it is inside the image


def test_figures_are_captioned_and_radiographs_get_images_suffix(
    displayed, sample_directory, tmp_path
):
    study, figures = (
        Study(str(sample_directory / "scans"), str(tmp_path)),
        [Figure() for _ in range(4)],
    )
    for figure in figures[2:]:
        figure.add_subplot().inset_axes((0, 0, 0.5, 0.5)).imshow(np.eye(2))
    for figure in figures[:2]:
        figure.add_subplot()
    study.show_diagram(figures[0], "toy")
    study.show_chart(figures[1], "real")
    study.show_image_figure(figures[2], "films")
    assert [len(figure.texts) for figure in figures[:3]] == [1, 1, 1]
    assert {f.name for f in tmp_path.glob("*.png")} == {"toy.png", "real.png", "films_images.png"}
    with pytest.raises(ValueError, match="shows an image"):
        study.show_chart(figures[3], "films")


def test_slider_draws_only_its_still_frames_until_it_is_moved(displayed):
    drawn_values = []

    def draw(value):
        drawn_values.append(value)
        (figure := Figure(figsize=(2, 2))).add_subplot()
        return figure

    Study().show_slider(draw, "toy", range(50), "round", still=[3, 40], toy=True)
    assert drawn_values == [3, 40]
    assert slider.WIDGET_MIME_TYPE in displayed[0]
    assert "image/png" in displayed[1]


@pytest.fixture(scope="module")
def nbval_output():
    from nbval.plugin import IPyNbCell, IPyNbFile

    with pytest.MonkeyPatch.context() as patch:  # undoes the additions
        patch.setattr(IPyNbFile, "collect", IPyNbFile.collect)
        patch.setattr(IPyNbCell, "sanitize", IPyNbCell.sanitize)
        return runpy.run_path(str(NBVAL_ADDITIONS))["TolerantOutput"]


@given(rows=st.integers(2, 1500), seed=st.integers(0, 99))
def test_nbval_sees_permuted_chart_data_but_not_rounding(nbval_output, rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"y": random.permutation(rows) / rows, "name": map(str, range(rows))})

    def is_different(**columns):
        return nbval_output(format_chart_data("a", table)) != format_chart_data(
            "a", table.assign(**columns)
        )

    assert not is_different(y=table["y"] + random.uniform(-4e-4, 4e-4, rows))
    assert is_different(y=np.roll(table["y"], 1))
    assert is_different(name=np.roll(table["name"], 1))
    assert is_different(y=table["y"] + 0.05 * (table.index == random.integers(rows)))


def test_nbval_runs_solutions_in_cell_order(write_notebook):
    def build_exercise(code):
        details = f"<details><summary>Solution</summary>\n\n```python\n{code}\n```\n\n</details>"
        return new_markdown_cell(f"```python\nnot run\n```\n\n{details}")

    last = new_code_cell("print(x)", outputs=[new_output("stream", name="stdout", text="1\n")])
    last.execution_count = 1
    cells = ["x = 1", build_exercise("assert x == 1\nx = 5"), build_exercise("assert x == 5"), last]
    path = write_notebook("01_exercises", *cells)
    path.with_name("conftest.py").write_bytes(NBVAL_ADDITIONS.read_bytes())
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", path.name]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    assert re.findall(r"FAILED \S+::(\w+ \d)", process.stdout) == ["Solution 3"]
    assert "1 failed, 4 passed" in process.stdout


@given(st.lists(st.sampled_from(["ko", "forest", "wu", "gabor", "equal", *"abcde"]), min_size=1))
def test_palette_never_repeats_a_colour(names):
    colours = build_palette(names)
    assert len(set(colours.values())) == len(set(names))
    assert colours.get("wu", get_colour("wu")) == get_colour("wu")
