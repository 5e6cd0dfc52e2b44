"""The bench as a widget, in a real JupyterLab."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

TIMEOUT_SECONDS = 120
MARKUP_LABEL = "<b>x $x^$"

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows forbids < in a directory name")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


@pytest.fixture
def image_directory(sample_directory, tmp_path):
    directory = shutil.copytree(sample_directory / "scans", tmp_path / "scans")
    (directory / "chest").rename(directory / MARKUP_LABEL)
    return directory


@pytest.fixture
def notebook_url(image_directory, tmp_path):
    """Start JupyterLab, and yield the URL of a notebook that shows the bench."""
    for name in ("notebooks", "temporary"):
        (tmp_path / name).mkdir()
    code = f"from radseek import Archive\nArchive({str(image_directory)!r}).bench()"
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(code)],
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, tmp_path / "notebooks" / "bench.ipynb")
    token, jupyter_directory = secrets.token_hex(), tmp_path / "jupyter"
    (jupyter_directory / "labconfig").mkdir(parents=True)
    page_config = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (jupyter_directory / "labconfig" / "page_config.json").write_text(json.dumps(page_config))
    variables = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {"JUPYTER_TOKEN": token, "TMPDIR": str(tmp_path / "temporary")}
    environment["NODE_DISABLE_COMPILE_CACHE"] = "1"  # JupyterLab runs npm, which would write there
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.extension_manager=readonly",
    ]
    with (tmp_path / "jupyter.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=tmp_path / "notebooks",
            env=os.environ | environment | dict.fromkeys(variables, str(jupyter_directory)),
            stdout=log,
            stderr=log,
        )
    try:
        server_file = jupyter_directory / f"jpserver-{server.pid}.json"
        wait_until(
            lambda: (
                server.poll() is not None or list(jupyter_directory.glob("jpserver-*-open.html"))
            )
        )
        port = json.loads(server_file.read_text())["port"]
        yield f"http://127.0.0.1:{port}/doc/tree/bench.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(TIMEOUT_SECONDS)


@pytest.mark.slow
def test_search_in_jupyterlab(open_window, notebook_url, image_directory, encode_dicom, tmp_path):
    window = open_window(notebook_url, height=900)
    page = window.page
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.locator(".jp-Cell .cm-content").click()
    page.keyboard.press("Control+Enter")
    window.expect_text("25 images in scans")

    window.submit("Keywords", "pelvs")
    window.expect_text("'pelvis'")
    window.press("Backspace")
    window.type("is\n")
    window.expect_text("Keyword “pelvis”")
    window.submit("Browse", MARKUP_LABEL)
    window.expect_text(f"5 images matching “{MARKUP_LABEL}”")
    window.click("Find similar", window.cards.first)
    images = window.list_images()

    window.type("yny")  # In JupyterLab, Y would turn the cell into code, and R into raw text.
    window.expect_text("2 marked relevant, 1 not")
    window.press("Control+z")
    window.expect_text("Undone")
    assert window.list_images() == images
    expect(window.root.get_by_role("button", pressed=True)).to_have_count(2)
    window.press("Space")
    window.expect_text("pixels at")
    window.press("Escape", "r")
    window.expect_text("Marked earlier")
    rows = window.download_rows("Download table")
    assert [row["image"] for row in rows if not row["marked"]][:12] == window.list_images()
    assert {row["image"]: row["marked"] for row in rows}[images[1]] == "not relevant"
    assert {row["method"] for row in rows} == {"fusion"}

    window.root.get_by_label("Method").click()
    window.type("k\n")
    window.expect_text("ko cannot search by example")
    large_file = tmp_path / "large.dcm"
    pixels = np.asarray(Image.open(image_directory / images[0]).resize((3300, 3300)))
    large_file.write_bytes(encode_dicom(pixels))
    assert large_file.stat().st_size > 10 * 2**20  # more than Jupyter accepts in one message
    window.upload(large_file)
    window.expect_text("Images like large.dcm")
    window.expect_text("ko cannot search by example, so fusion found these")
    window.expect_text(f"{MARKUP_LABEL} (probability")
    assert window.list_images()[0] == images[0]
    # An upload that never reaches the disk cannot be left there, however the kernel ends.
    assert not [path for path in (tmp_path / "temporary").rglob("*") if path.is_file()]
