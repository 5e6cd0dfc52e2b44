"""Fixtures for the bench. Browser tests share one Chromium, and use only real keys and clicks."""

import csv
import io
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ComputedRadiographyImageStorage, ExplicitVRLittleEndian

from radseek import Archive
from radseek.bench.server import BenchServer
from radseek.bench.workspace import Workspace

TIMEOUT_MS = 120_000
CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(autouse=True)
def private_data_directory(tmp_path, monkeypatch):
    """No test may read or write the decisions of the person who runs it."""
    directory = tmp_path / "user-data"
    monkeypatch.setattr(
        "radseek.collection.decisions.user_data_path", lambda name: directory / name
    )


@pytest.fixture(scope="session")
def encode_dicom():
    """encode_dicom(pixels, **fields): the bytes of a DICOM file."""

    def encode(pixels, **fields):
        dataset, file = Dataset(), io.BytesIO()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPClassUID, dataset.PatientName = ComputedRadiographyImageStorage, "Private^Name"
        dataset.update(fields)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
        dataset.save_as(file, enforce_file_format=True)
        return file.getvalue()

    return encode


@pytest.fixture(scope="session")
def archive(sample_directory):
    """25 phantoms, named CLASS/FILE, in five classes."""
    return Archive(sample_directory / "scans")


@pytest.fixture(scope="session")
def unlabelled_archive(archive):
    return archive.updated(archive.collection.relabel([""] * len(archive.collection)))


@pytest.fixture(scope="session")
def mislabelled_archive(archive):
    """The first and the last image have each other's label."""
    labels = archive.collection.labels.astype(object)
    labels[[0, -1]] = labels[[-1, 0]]
    return archive.updated(archive.collection.relabel(labels))


@pytest.fixture
def table_path(tmp_path):
    return tmp_path / "mine.csv"


class BenchPage:
    """A browser window that shows the bench. Each action waits until the bench is idle."""

    def __init__(self, page):
        self.page = page
        self.root = page.locator(".radseek-bench")
        self.cards = self.root.locator("[data-part=cards] .rs-card")

    def get_part(self, name):
        return self.root.locator(f"[data-part={name}]")

    def wait_until_idle(self):
        self.page.wait_for_function("document.querySelector('.radseek-bench[aria-busy=false]')")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_until_idle()

    def type(self, text):
        """Type `text`, in which a line break is Enter and a tab character is Tab."""
        first_part, *other_parts = text.split("\t")
        self.page.keyboard.type(first_part)
        for part in other_parts:
            self.page.keyboard.press("Tab")
            self.page.keyboard.type(part)
        self.wait_until_idle()

    def click(self, name, within=None):
        (within or self.root).get_by_role("button", name=name, exact=True).click()
        self.wait_until_idle()

    def submit(self, input_name, text):
        self.root.get_by_label(input_name, exact=True).click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.type(f"{text}\n")

    def reload(self):
        self.page.reload()
        self.wait_until_idle()

    def expect_text(self, text):
        expect(self.root).to_contain_text(text, use_inner_text=True)
        self.wait_until_idle()
        assert self.root.evaluate("root => root.scrollWidth <= root.clientWidth")

    def list_images(self):
        return self.cards.evaluate_all("cards => cards.map(card => card.title)")

    def download_text(self, button_name):
        with self.page.expect_download() as download:
            self.click(button_name)
        return Path(download.value.path()).read_text("utf-8-sig")

    def download_rows(self, button_name):
        return list(csv.DictReader(self.download_text(button_name).splitlines()))

    def upload(self, path):
        with self.page.expect_file_chooser() as chooser:
            self.click("Upload…")
        chooser.value.set_files(path)

    def drag_box(self, left, top, right, bottom):
        """Drag a box on the example. The edges are fractions of its sides."""
        x, y, width, height = self.root.get_by_alt_text("query").bounding_box().values()
        self.page.mouse.move(x + right * width, y + bottom * height)
        self.page.mouse.down()
        self.page.mouse.move(x + left * width, y + top * height, steps=3)
        self.page.mouse.up()
        self.wait_until_idle()


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: two Playwright instances cannot run in one thread.
    if not (executable := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_OPTIONS)
        yield chromium
        chromium.close()


@pytest.fixture
def open_window(browser):
    """open_window(url, width, height): a new `BenchPage`."""
    context = browser.new_context()
    context.set_default_timeout(TIMEOUT_MS)
    script_errors = []
    context.on("weberror", lambda event: script_errors.append(event))

    def open_url(url, width=1280, height=800):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.goto(url)
        return BenchPage(page)

    yield open_url
    bench_errors = [event.error for event in script_errors if "/doc/" not in event.page.url]
    context.close()
    assert not bench_errors  # JupyterLab has errors of its own


@pytest.fixture
def start_server(table_path):
    """start_server(archive): a running `BenchServer` that saves decisions to `table_path`."""
    with ExitStack() as stack:

        def start(archive, labels=table_path):
            assert archive.index  # fitted first, as by the command, so no page waits for that
            server = stack.enter_context(BenchServer())
            server.open_workspace(lambda: Workspace(archive, labels))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def open_bench(start_server, open_window, table_path):
    """open_bench(archive, **window_size): a `BenchPage` on a new server."""

    def open_archive(archive, labels=table_path, **window_size):
        window = open_window(start_server(archive, labels).url, **window_size)
        window.wait_until_idle()
        return window

    return open_archive
