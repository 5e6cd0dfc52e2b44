"""The report and the slider in Chromium. Screenshots are written in `tmp_path`."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from playwright.sync_api import expect, sync_playwright

from radseek.collection.sources import open_collection
from radseek.reproduce.report import render_report
from radseek.reproduce.results_directory import ResultsDirectory
from radseek.study.run_config import RunConfig
from radseek.support.files import NOTEBOOKS
from radseek.support.settings import Settings

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

TIMEOUT_MS = 90_000
FIGURE_SELECTOR = ".jp-RenderedImage img"
SLIDER = """
from matplotlib.figure import Figure
from radseek.study.context import Study

def draw(power):
    figure = Figure(figsize=(4, 3))
    figure.add_subplot().plot([x**power for x in range(9)])
    return figure

Study().show_slider(draw, "powers", [1, 2, 3], "power", still=[1], toy=True)
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def report(write_notebook, store, sample_directory, tmp_path):
    """The committed notebooks and one with overlong content, as a report."""
    claims = pd.DataFrame({"paper": "Wu", "claim": ["It helps.", "A detail."], "headline": [1, 0]})
    claims = claims.assign(measure="gain in mAP", reported=0.05, mean=-0.1)
    for collection in ("irma-sample", "unifesp", "fracatlas"):
        store(claims.assign(verdict="contradicted"), collection, "verdicts")
    wide = pd.DataFrame([["a long cell of text"] * 30], columns=[f"c{n}" for n in range(30)])
    overlong = write_notebook(
        "99_overlong",
        new_markdown_cell(f"# Wide\n\n$${'x + ' * 90}1$$\n\n- ${'x + ' * 90}1$ {'long' * 60}"),
        new_code_cell(
            "wide", outputs=[new_output("display_data", {"text/html": wide._repr_html_()})]
        ),
        new_code_cell("0 < 1", outputs=[new_output("display_data", {"text/plain": "True"})]),
        new_markdown_cell("<details><summary>Solution</summary>\n\nThe answer.\n\n</details>"),
    )
    images = open_collection(sample_directory / "scans")
    results = ResultsDirectory(tmp_path / "out", RunConfig(images, Settings()), {})
    for path in [*NOTEBOOKS, overlong]:
        results.add_notebook(path.stem, {path.name: path.read_bytes()}, {}, 0)
    (file := tmp_path / "report.html").write_text(render_report(results, {}), "utf-8")
    return file


def test_report_fits_narrow_and_wide_viewports(browser, report, tmp_path):
    page = browser.new_page()
    page.goto(report.as_uri())
    overlong = page.locator("[id='99_overlong']")
    expect(overlong.get_by_text("The answer.")).to_be_hidden()
    expect(overlong.get_by_text("0 < 1")).to_be_visible()  # its bare output means nothing alone
    assert page.locator(".claims li").all_inner_texts()[0].startswith("It helps.")
    assert page.locator(".claims li").count() == 1
    assert page.locator(".papers a").count() > 15
    dead_links = """[...document.querySelectorAll("a[href^='#']")].map(a => a.hash.slice(1))
        .filter(name => !document.getElementById(decodeURIComponent(name)))"""
    assert page.evaluate(dead_links) == []
    alignments = "cells => [...new Set(cells.map(cell => getComputedStyle(cell).textAlign))]"
    assert overlong.locator("th, td").evaluate_all(alignments) == ["left"]

    page.evaluate(
        "document.querySelectorAll('main details').forEach(element => element.open = true)"
    )
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("scrollTo(0, 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for verdict in page.locator(".verdict").all():
            expect(verdict).to_be_in_viewport(ratio=1)
        page.screenshot(path=tmp_path / f"{width}.png")
        page.evaluate("scrollTo(0, 20000)")
        contents = page.locator("nav:visible")
        expect(contents).to_be_in_viewport()
        if width == 390:
            contents.locator("summary", has_text="Contents").click()
        contents.get_by_role("link", name="Wide", exact=True).click()
        expect(overlong.locator("h1")).to_be_in_viewport()


@pytest.fixture
def notebook_url(write_notebook, tmp_path):
    """The URL of a notebook with a slider, in a JupyterLab server on loopback."""
    path, token, jupyter_directory = (
        write_notebook("01_slider", SLIDER),
        secrets.token_hex(),
        tmp_path / "jupyter",
    )
    (jupyter_directory / "labconfig").mkdir(parents=True)
    page_config = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (jupyter_directory / "labconfig" / "page_config.json").write_text(json.dumps(page_config))
    directory_variables = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"],
        cwd=path.parent,
        env=os.environ
        | {"JUPYTER_TOKEN": token}
        | dict.fromkeys(directory_variables, str(jupyter_directory)),
    ) as server:
        try:
            while server.poll() is None and not list(
                jupyter_directory.glob("jpserver-*-open.html")
            ):
                time.sleep(0.1)
            port = json.loads((jupyter_directory / f"jpserver-{server.pid}.json").read_text())[
                "port"
            ]
            yield f"http://127.0.0.1:{port}/doc/tree/{path.name}?token={token}"
        finally:
            server.terminate()


def run_menu_command(page, menu, command):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(f".lm-Menu-item[data-command='{command}']").click()


def move_slider(page):
    """Run the notebook, move its slider one step, and return the new figure's data URL."""
    page.get_by_text("| Idle").wait_for()  # cells that run before the kernel starts are lost
    run_menu_command(page, "Run", "runmenu:run-all")
    expect(page.locator(".widget-readout")).to_have_text("1", timeout=TIMEOUT_MS)
    image = page.locator(FIGURE_SELECTOR)
    initial_source = image.get_attribute("src")
    page.locator(".noUi-handle").press("ArrowRight")
    expect(image).not_to_have_attribute("src", initial_source, timeout=TIMEOUT_MS)
    return image.get_attribute("src")


@pytest.mark.slow
def test_slider_moves_figure_and_saved_notebook_keeps_it(browser, notebook_url, tmp_path):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(notebook_url)
    moved_source = move_slider(page)
    with page.expect_response(
        lambda response: response.request.method == "PUT" and "/contents/" in response.url
    ):
        run_menu_command(page, "File", "docmanager:save")

    page.reload()  # the kernel keeps running, so the slider must work without a rerun
    visible_image = page.locator(".jp-OutputArea img:visible")
    page.locator(".noUi-handle").press("ArrowRight")
    expect(visible_image).not_to_have_attribute("src", moved_source, timeout=TIMEOUT_MS)
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        run_menu_command(page, "Kernel", "kernelmenu:shutdown")

    page.close()
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(notebook_url)
    widget_error = page.get_by_text("model not found")
    widget_error.wait_for(state="attached")
    expect(widget_error).to_be_hidden()
    expect(page.locator(FIGURE_SELECTOR)).to_be_visible()
    expect(page.locator(FIGURE_SELECTOR)).to_have_attribute("src", moved_source)
    page.screenshot(path=tmp_path / "reopened.png")
    assert move_slider(page) == moved_source
    page.screenshot(path=tmp_path / "slider.png")
