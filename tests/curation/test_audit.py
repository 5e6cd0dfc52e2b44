import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect, sync_playwright

from radseek import Archive, InputError
from radseek.collection.sources import open_collection
from radseek.curation import audit
from radseek.curation.audit_page import FILES, write_audit
from radseek.curation.label_proposal import propose_labels

MISLABELLED = "chest/&amp;=1.png"
INVERTED = "chest/negative.png"


def read_table(directory, name):
    return pd.read_csv(directory / f"{name}.csv", dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def archive(sample_directory, tmp_path_factory):
    """A pelvis among the chests, a cropped duplicate, a negative, a form and an empty file."""
    scans = shutil.copytree(sample_directory / "scans", tmp_path_factory.mktemp("issues") / "scans")
    shutil.copy(sample_directory / "new" / "pelvis.png", scans / MISLABELLED)
    hand = Image.open(min((scans / "left hand").iterdir()))
    hand.crop((6, 9, *hand.size)).save(scans / "left hand" / "z copy.png")
    chest = Image.open(sample_directory / "new" / "chest.png").convert("L")
    ImageOps.invert(chest).save(scans / INVERTED)
    (scans / "form").mkdir()
    form = np.kron(np.random.default_rng(0).random((90, 70)) > 0.2, np.full((4, 4), 255))
    Image.fromarray(form.astype(np.uint8)).save(scans / "form/a.png")
    (scans / "chest" / "broken.png").write_bytes(b"")
    return Archive(scans)


@pytest.fixture(scope="module")
def audit_directory(archive, tmp_path_factory):
    return write_audit(archive, tmp_path_factory.mktemp("audit")).parent


def test_lists_every_issue_in_its_table(audit_directory):
    tables = {name[:-4]: read_table(audit_directory, name[:-4]) for name in FILES[1:]}
    assert tables["doubtful_labels"].iloc[0, :3].tolist() == [MISLABELLED, "chest", "pelvis"]
    assert tables["copies"]["image"].tolist() == ["left hand/z copy.png"]
    assert tables["strangers"]["image"][0] == "form/a.png"
    assert [INVERTED, "inverted"] in tables["turned"].to_numpy().tolist()
    assert tables["skipped"]["image"].tolist() == ["chest/broken.png"]


def test_page_escapes_names_and_is_ignored_by_git(audit_directory):
    page = (audit_directory / "audit.html").read_text(encoding="utf-8")
    assert "&amp;amp;=1.png" in page
    assert "&amp;=1" not in page
    assert "Headers that the pixels contradict <b>not checked</b>" in page
    assert (audit_directory / ".gitignore").read_text() == "*\n"


def test_page_enlarges_images_by_click_and_keyboard(audit_directory):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((audit_directory / "audit.html").as_uri())
        dialog, buttons = page.get_by_role("dialog"), page.locator(".enlarge")
        buttons.first.click()
        expect(dialog).to_contain_text("&amp;=1.png")
        enlarged_width = dialog.locator("img").bounding_box()["width"]
        assert enlarged_width > 2 * buttons.first.bounding_box()["width"]
        page.keyboard.press("ArrowRight")
        expect(dialog).not_to_contain_text("&amp;=1.png")
        page.keyboard.press("Escape")
        expect(dialog).to_be_hidden()
        expect(buttons.nth(1)).to_be_focused()
        page.keyboard.press("Enter")
        expect(dialog).to_be_visible()


def test_proposal_loads_as_labels_and_groups_duplicates(archive, audit_directory):
    table = open_collection(archive.collection.root, audit_directory / "labels.csv").table
    unchanged = table[table["image"] != MISLABELLED]
    assert (unchanged["label"] == unchanged["image"].str.split("/").str[0]).all()
    assert set(unchanged["label_source"]) == {"folder"}
    assert table["group"].nunique() == len(table) - 1


def test_keeps_label_of_reoriented_image(archive, replace_columns):
    """With many wrong labels the proposal corrects them, but not the one on the negative."""
    names, labels = archive.collection.table["image"], archive.collection.labels.copy()
    other = np.flatnonzero(labels == "neuro cranium")[0]
    labels[np.char.endswith(labels, "hand")] = "hand"
    labels[other] = labels[names == INVERTED] = "hand"
    proposal = propose_labels(replace_columns(archive, label=labels).index).set_index("image")
    assert proposal["label"][names[other]] == "neuro cranium"
    assert proposal["label"][INVERTED] == "hand"


@pytest.mark.parametrize("has_labels", [False, True])
def test_checks_headers_in_their_own_terms(sample_directory, replace_columns, has_labels):
    archive = Archive(sample_directory / "scans")
    labels = archive.collection.labels
    truth = np.array([label.split()[-1].upper() for label in labels])
    headers = np.concatenate([["HAND", ""], truth[2:-1], ["Hand"]])
    index = replace_columns(archive, header=headers, label=labels if has_labels else "").index
    issues = audit.find_header_issues(index)
    assert issues[["header", "suggested"]].to_numpy().tolist() == [["HAND", "CHEST"]]
    proposal = propose_labels(index)[1:]
    assert proposal["label"].tolist() == (labels if has_labels else truth)[1:].tolist()
    expected_sources = ["folder", "folder"] if has_labels else ["guess", "header"]
    assert proposal["label_source"][:2].tolist() == expected_sources


@pytest.mark.parametrize(
    ("method", "image_count"), [("fusion", 1), ("fusion", 3), ("gabor", 3), ("ko", 3)]
)
def test_audits_archive_without_labels(sample_directory, tmp_path, method, image_count):
    (tmp_path / "in").mkdir()
    for path in sorted((sample_directory / "new").iterdir())[:image_count]:
        shutil.copy(path, tmp_path / "in")
    directory = write_audit(Archive(tmp_path / "in", method), tmp_path / "out").parent
    assert read_table(directory, "labels")["label"].tolist() == [""] * image_count
    assert len(open_collection(tmp_path / "in", directory / "labels.csv")) == image_count


def test_reruns_in_directory_of_earlier_release(archive, audit_directory, tmp_path):
    contents = {name: f"old {name}".encode() for name in FILES}
    checksums = (hashlib.sha256(content).hexdigest().encode() for content in contents.values())
    for name, content in (contents | {".audit": b"\n".join(checksums), "notes": b"mine"}).items():
        (tmp_path / name).write_bytes(content)
    write_audit(archive, tmp_path)
    for name in FILES:
        assert (tmp_path / name).read_bytes() == (audit_directory / name).read_bytes()
    assert (tmp_path / "notes").read_text() == "mine"


def test_refuses_to_overwrite_edited_or_unrelated_files(archive, audit_directory, tmp_path):
    directory = shutil.copytree(audit_directory, tmp_path / "out")
    with pytest.raises(InputError, match="labels in use"):
        write_audit(Archive(archive.collection.root, labels=directory / "labels.csv"), directory)
    (directory / "labels.csv").write_text("image,label\n")
    for path, expected_message in [
        (directory, "has been edited"),
        (tmp_path, "holds other files"),
        (directory / "audit.html", "is a file"),
        (archive.collection.root / "audit", "among the images"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            write_audit(archive, path)
    assert (directory / "labels.csv").read_text() == "image,label\n"
    assert not (tmp_path / ".gitignore").exists()
