"""Colour images are shown in colour on cards, in the enlarged view and on contact sheets."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image, ImageOps

from radseek import Archive
from radseek.bench.protocol import handle_request
from radseek.bench.session import Session
from radseek.bench.workspace import Workspace
from radseek.curation.audit_page import write_audit


@pytest.fixture(scope="module")
def red_archive(archive, tmp_path_factory):
    """Four small red images, of which the last two are duplicates."""
    directory = tmp_path_factory.mktemp("red")
    for index, row in enumerate([0, 10, 20, 20]):
        grey = Image.fromarray(archive.collection.pixels(row)).resize((64, 64))
        ImageOps.colorize(grey, "#600000", "#ff8080").save(directory / f"{index}.png")
    return Archive(directory)


def assert_images_are_red(text):
    encoded_images = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", text)
    assert encoded_images
    for encoded in encoded_images:
        red, green, _ = np.mean(Image.open(io.BytesIO(base64.b64decode(encoded))), axis=(0, 1))
        assert red > green + 80


def test_bench_sends_colour(red_archive, table_path):
    session = Session(Workspace(red_archive, table_path))
    view = handle_request(session, {"action": "search_by_example", "image": "0.png"})["view"]
    assert_images_are_red(str(view["cards"]))
    assert_images_are_red(str(view["example"]))
    reply = handle_request(session, {"action": "read_region", "image": "0.png", "max_side": 64})
    expected = red_archive.collection.read_colour_pixels(0).tobytes()
    assert reply["result"]["is_colour"] and base64.b64decode(reply["result"]["values"]) == expected


def test_sheet_and_audit_are_in_colour(red_archive, tmp_path):
    red_archive.search(red_archive.collection.table["path"][0]).save_sheet(tmp_path / "sheet.html")
    assert_images_are_red((tmp_path / "sheet.html").read_text())
    assert_images_are_red(write_audit(red_archive, tmp_path / "audit").read_text())
