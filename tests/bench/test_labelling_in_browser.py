"""Labelling in Chromium: decisions, conflicts, spreadsheets and the enlarged view."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from radseek import Archive

pytestmark = pytest.mark.slow


def read_column(path, column="label"):
    """Return the non-empty cells of a table's column, by image."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return {image: cell for image, cell in zip(table["image"], table[column], strict=True) if cell}


def replace_text(path, old, new):
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def test_command_labels_dicom_export(
    sample_directory, encode_dicom, open_window, open_bench, table_path, tmp_path
):
    directory, true_labels = tmp_path / "export", {}
    for number, path in enumerate(sorted((sample_directory / "scans").glob("*/*.png"))):
        patient = f"P{number % 13:03}"
        name = f"{patient}/1.2.826.0.1.3680043.8.498.{10**20 + number}"
        (directory / patient).mkdir(parents=True, exist_ok=True)
        content = encode_dicom(np.asarray(Image.open(path)), PatientID=patient)
        (directory / name).write_bytes(content)
        true_labels[name] = path.parent.name
    files = sorted(directory.rglob("*"))
    command = [sys.executable, "-m", "radseek", "bench", "--no-browser"]
    command += ["--data", directory, "--labels", table_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[0] for line in server.stdout if (match := re.search(r"http\S+", line)))
            assert "shows an error page, paste that address" in next(server.stdout)
            window = open_window(url)
            window.expect_text("0 of 25 labelled")
            window.expect_text(str(table_path))
            expected = {name: true_labels[name] for name in window.list_images()}
            window.type("".join(f"{label}\n" for label in expected.values()))  # with no pause
            window.expect_text("Page 2")
            placeholder = window.get_part("label").get_attribute("placeholder")
            expected[window.list_images()[0]] = re.search("“(.*)”", placeholder)[1]
            window.type("\nmistake\n")
            window.expect_text("14 by hand")
            window.press("Control+z")
            window.expect_text("13 by hand")
        finally:
            server.kill()
    window.type("too late\n")
    window.expect_text("The bench has stopped")

    window = open_bench(Archive(directory, labels=table_path))
    rows = pd.DataFrame(window.download_rows("Export full list")).set_index("image")
    assert rows["label"][rows["label_source"] == "person"].to_dict() == expected
    assert set(rows.index) == true_labels.keys() and sorted(directory.rglob("*")) == files
    guesses = rows["label"][rows["label_source"] == "guess"]
    assert sum(label == true_labels[name] for name, label in guesses.items()) >= 7


def test_second_window_cannot_replace_kept_label(
    open_bench, open_window, mislabelled_archive, table_path
):
    first = open_bench(mislabelled_archive)
    second = open_window(first.page.url)
    for window in (first, second):
        window.click("Doubts")
    image = first.list_images()[0]
    first.press("=")
    saved = table_path.read_bytes()
    second.press("Enter")
    second.expect_text(f"Not saved: {image} has changed")
    assert table_path.read_bytes() == saved
    assert read_column(table_path, "checked") == {image: "yes"}


def test_second_window_sees_conflict_before_replacing_label(
    open_bench, open_window, unlabelled_archive, table_path
):
    first = open_bench(unlabelled_archive)
    second = open_window(first.page.url)
    second.wait_until_idle()
    images = first.list_images()
    first.type("knee\n")
    second.type("foot\nankle\n")
    second.expect_text("is now “knee”")
    assert read_column(table_path) == {images[0]: "knee", images[1]: "ankle"}
    second.press("ArrowLeft", "ArrowLeft")
    second.type("foot\n")
    assert read_column(table_path)[images[0]] == "foot"


def test_export_waits_for_overwritten_decisions(open_bench, unlabelled_archive, table_path):
    window = open_bench(unlabelled_archive)
    images = window.list_images()
    window.type("a\n")
    older_copy = table_path.read_bytes()
    window.type("b\nc\nd\ne\n")
    table_path.write_bytes(older_copy)
    window.click("Export full list")
    window.expect_text("Not exported")
    window.expect_text("Your decisions about 4 images are missing")
    window.root.get_by_role("checkbox", name=images[4]).click()
    window.click("Save them again")
    rows = window.download_rows("Export full list")
    actual = {row["image"]: row["label"] for row in rows if row["label_source"] == "person"}
    assert actual == dict(zip(images, "abcd", strict=False))


def test_keep_and_tag_are_reported_when_older_copy_retypes_label(
    open_bench, mislabelled_archive, table_path
):
    window = open_bench(mislabelled_archive)
    window.click("Doubts")
    image = window.list_images()[0]
    window.press("=")
    kept_label = read_column(table_path)[image]
    window.click("Search")
    window.submit("Browse", image)
    window.press("s")
    window.type("ykmetal\n")
    table_path.write_text(f"image,label\n{image},retyped\n")
    window.reload()
    window.expect_text(f"label “{kept_label}” (the table has “retyped”); label confirmed")
    window.expect_text("shows “metal”")
    window.click("Save them again")
    actual = [read_column(table_path, column)[image] for column in ("label", "checked", "tags")]
    assert actual == [kept_label, "yes", "metal"]


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_round_trip_keeps_or_reports_every_label(
    open_bench, unlabelled_archive, table_path, tmp_path
):
    window = open_bench(unlabelled_archive)
    labels = ["007", "1e3", "2.50", "42", "Schädel", 'a,"b"', "=1+1", "NA"]
    expected = dict(zip(window.list_images(), labels, strict=False))
    window.type("".join(f"{label}\n" for label in labels))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    options = "44,34,76"  # comma, double quote, UTF-8
    conversion = ["--convert-to", f"csv:Text - txt - csv (StarCalc):{options}"]
    command = ["soffice", profile, "--headless", f"--infilter=CSV:{options}", *conversion]
    subprocess.run([*command, "--outdir", tmp_path / "saved", table_path], check=True)
    shutil.copy(tmp_path / "saved" / table_path.name, table_path)
    window.reload()
    window.expect_text("label “007” (the table has “7”)")
    window.expect_text("3 images are missing")
    window.click("Save them again")
    rows = window.download_rows("Export full list")
    actual = {row["image"]: row["label"].lstrip("'") for row in rows if row["image"] in expected}
    assert actual == expected


def test_label_corrected_in_table_is_not_offered_or_saved(
    open_bench, unlabelled_archive, table_path
):
    window = open_bench(unlabelled_archive)
    labels = [name.split("/")[0].replace("chest", "Wirst") for name in window.list_images()]
    window.type("".join(f"{label}\n" for label in labels))
    accept_button = window.root.get_by_role("button", name="Accept Wirst")
    expect(accept_button.first).to_be_visible()
    replace_text(table_path, "Wirst", "Wrist")
    accept_button.first.click()
    window.expect_text("no longer has the label “Wirst”")
    assert "Wirst" not in table_path.read_text("utf-8")
    expect(window.root.get_by_role("button", name="Wirst")).to_have_count(0)
    window.type("W\n")
    window.expect_text("Saved “Wrist”")


def test_retyping_label_in_another_case_respells_it(open_bench, unlabelled_archive, table_path):
    window = open_bench(unlabelled_archive)
    window.type("lungs pa\nL\n")
    assert list(read_column(table_path).values()) == ["lungs pa"] * 2
    window.press("ArrowLeft")
    window.type("Lungs PA\n")
    window.expect_text("Renamed “lungs pa” to “Lungs PA” on 2 images")
    assert list(read_column(table_path).values()) == ["Lungs PA"] * 2


def test_locked_table_keeps_decisions_for_retry(
    open_bench, unlabelled_archive, table_path, monkeypatch
):
    window = open_bench(unlabelled_archive)
    images = window.list_images()
    window.type("knee\n")
    history_path = table_path.with_name("mine.history.csv")
    history, replace_file = history_path.read_bytes(), Path.replace

    def replace_unless_locked(source, target):  # as on Windows, while Excel has the table open
        if target == table_path:
            raise PermissionError(13, "Access is denied")
        return replace_file(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_locked)
        window.type("foot\nankle\n")
        window.expect_text("close it in Excel")
        window.expect_text("2 decisions not saved yet")
        assert history_path.read_bytes() == history
    window.click("Try again")
    assert read_column(table_path) == dict(zip(images, ["knee", "foot", "ankle"], strict=False))
    expect(window.root.get_by_role("alert")).to_have_count(0)


def test_reload_shows_error_in_table(open_bench, open_window, archive, table_path):
    window = open_bench(archive)
    table_path.write_text("image,label\nmissing.png,knee\n")
    window.reload()
    for any_window in (window, open_window(window.page.url)):
        any_window.expect_text("row 2")
        any_window.expect_text("missing.png")
    table_path.write_text("image,label\n")
    window.click("Search")
    window.expect_text("25 images in scans")


def test_rename_and_merge_are_single_undoable_steps(open_bench, archive, table_path):
    window = open_bench(archive)
    window.click("Rename…")
    window.type("l\thand\n")
    window.expect_text("Renamed “left hand” to “hand” on 5 images")
    window.press("F2")
    window.type("ri\tHAND")
    expect(window.get_part("confirmRename")).to_have_text("Merge")
    window.press("Enter")
    assert list(read_column(table_path).values()) == ["hand"] * 10
    window.press("Control+z")
    assert [name.split("/")[0] for name in read_column(table_path)] == ["left hand"] * 5
    window.press("Control+z")
    assert not read_column(table_path)


def test_skipped_image_is_not_offered_again(open_bench, unlabelled_archive, table_path):
    window = open_bench(unlabelled_archive)
    images = window.list_images()
    window.type(".knee\n" + "." * 10)
    window.expect_text("Page 2")
    assert read_column(table_path) == {images[1]: "knee"}
    window.click("Label")
    assert not set(images) & set(window.list_images())


def test_label_keeps_its_colour_on_map(open_bench, archive):
    def read_colours():
        script = "entries => entries.map(e => [e.lastChild.textContent, e.firstChild.style.color])"
        return dict(window.root.locator(".rs-legend > span").evaluate_all(script))

    window = open_bench(archive)
    window.click("Map")
    colours = read_colours()
    window.type("abdomen\n")  # first in alphabetical order
    assert read_colours().items() > colours.items()
    assert len(set(read_colours().values())) == len(colours) + 1
    window.press("F2")
    window.type("pe\thip\n")
    assert read_colours()["hip"] == colours["pelvis"]


def test_enlarged_view_shows_full_resolution_and_bit_depth(open_bench, archive, tmp_path):
    # Stripes of one pixel and of 100 in 65,535 vanish from the 8-bit working copy of 512 pixels.
    pixels = np.full((2400, 2400), 30_000, np.uint16)
    pixels[:, ::2] += 100
    pixels[:300], pixels[-300:] = 0, 60_100
    (tmp_path / "large").mkdir()
    Image.fromarray(pixels).save(tmp_path / "large" / "stripes.png")
    for row in range(3):
        shutil.copy(archive.collection.table["path"][row], tmp_path / "large")
    window = open_bench(Archive(tmp_path / "large"))
    window.root.locator("[title='stripes.png'] img").click()
    window.expect_text("2400 × 2400 pixels")
    measure_contrast = """() => {
      const canvas = document.querySelector("[data-part=viewerCanvas]");
      const context = canvas.getContext("2d");
      const { data } = context.getImageData(canvas.width / 2, canvas.height / 2, 40, 1);
      const greys = data.filter((_, index) => index % 4 === 0);
      return Math.max(...greys) - Math.min(...greys);
    }"""
    window.type("{" * 25)
    assert window.page.evaluate(measure_contrast) < 10  # the stripes are finer than the screen
    window.type("+" * 8)
    window.page.wait_for_function(f"({measure_contrast})() > 90")
    window.press("Home")
    window.page.mouse.move(400, 400)
    window.page.mouse.wheel(0, -300)
    status = window.get_part("viewerStatus")
    expect(status).to_contain_text("at 42%")
    previous_status = status.inner_text()
    window.page.mouse.down(button="right")
    window.page.mouse.move(400, 450)
    window.page.mouse.up(button="right")
    expect(status).not_to_have_text(previous_status)
