"""The bench without a browser: each test sends the requests that the page would send."""

import base64
import gc
import io
import shutil
import tempfile
import weakref
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from radseek import Archive
from radseek.bench import archive_map
from radseek.bench.protocol import handle_request
from radseek.bench.session import Session
from radseek.bench.workspace import Workspace
from radseek.collection.images import read_image
from radseek.search.template_matching import Box
from radseek.support.cache import get_cache_directory


class Client:
    def __init__(self, archive, labels=None):
        self.session = Session(Workspace(archive, labels))
        self.send("refresh_view")

    def try_send(self, action, **arguments):
        reply = handle_request(self.session, {"action": action, **arguments})
        self.view = reply.get("view") or self.view
        return reply

    def send(self, action, **arguments):
        reply = self.try_send(action, **arguments)
        assert "error" not in reply
        return reply

    @property
    def names(self):
        return [card["image"] for card in self.view["cards"]]

    @property
    def results(self):
        return self.session.step.results

    def upload(self, name, content):
        half = len(content) // 2 + 1
        for offset in range(0, len(content) or 1, half):
            chunk = base64.b64encode(content[offset : offset + half]).decode()
            reply = self.try_send(
                "upload_chunk", name=name, size=len(content), offset=offset, chunk=chunk
            )
        return reply.get("error")

    def export(self, name):
        content = base64.b64decode(self.send(f"export_{name}")["result"]["content"])
        if name == "results_sheet":
            return content.decode()
        return pd.read_csv(io.BytesIO(content), keep_default_na=False, dtype=str)

    def search_with_feedback(self):
        self.send("search_by_example", image=self.names[0])
        first_page = self.names
        self.send("set_relevance", image=first_page[1], is_relevant=False)
        self.send("set_relevance", image=first_page[9], is_relevant=True)
        return first_page


@pytest.fixture
def client(archive):
    return Client(archive)


def encode_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def test_widget_fits_nothing_without_browser(sample_directory):
    archive = Archive(sample_directory / "scans")
    bench = archive.bench()
    assert "index" not in vars(archive) and bench.results is None
    assert bench._repr_mimebundle_()[0]["text/plain"].startswith("The search bench")
    bench.close()


def test_browsing_filters_and_paginates(client, archive):
    seen = client.names
    while client.view["enabled"]["next"]:
        client.send("go_to_page", page=client.view["page"] + 1)
        seen += client.names
    assert sorted(seen) == sorted(archive.collection.table["image"])
    client.send("browse_images", text=" CHEST")
    assert [name.split("/")[0] for name in client.names] == ["chest"] * 5
    assert "No file name or label" in client.try_send("browse_images", text="([")["error"]


def test_results_match_archive_search(client, archive):
    example, edges = archive.collection.take([3]), [0.2, 0.2, 0.7, 0.6]
    client.send("search_by_example", image=example.table["image"][0])
    whole = archive.search(example, top=24)["image"].tolist()
    assert client.names == whole[:12]
    client.send("go_to_page", page=1)
    assert client.names == whole[12:] and client.view["cards"][0]["title"].startswith("13. ")
    client.send("set_box", box=edges)
    assert client.results.equals(archive.search(example, top=12, box=Box(*edges)))
    assert "error" in client.try_send("set_box", box=[0.5, 0.5, 0.51, 0.9])
    assert list(client.view["example"]["box"]) == edges
    client.send("search_by_keyword", keyword="Chest")
    assert client.results.equals(archive.search(keyword="chest", top=12))


def test_refining_lists_feedback_images_separately(client, archive):
    first_page = client.search_with_feedback()
    longer = archive.search(client.session.step.search.example, top=14)
    client.send("refine_search")
    assert client.results.equals(archive.refine(longer, first_page[9], first_page[1]))
    assert len(client.names) == 12 and not {first_page[1], first_page[9]} & set(client.names)
    marked = {card["image"]: card["is_relevant"] for card in client.view["feedback_cards"]}
    assert marked == {first_page[1]: False, first_page[9]: True}
    refined = client.names
    client.send("set_page_size", page_size=24)
    assert client.names[:12] == refined


def test_undo_reverts_feedback_on_one_image(client):
    first_page = client.search_with_feedback()
    client.send("set_relevance", image=first_page[4], is_relevant=True)
    client.send("undo_step")
    marks = [card["is_relevant"] for card in client.view["cards"]]
    assert client.names == first_page and (marks[1], marks[4], marks[9]) == (False, None, True)


def test_withdrawn_feedback_has_no_effect(client):
    first_page = client.search_with_feedback()
    client.send("refine_search")
    client.send("set_relevance", image=first_page[1], is_relevant=False)
    client.send("set_relevance", image=first_page[9], is_relevant=True)
    client.send("refine_search")
    assert client.names == first_page


def test_status_names_fallback_method(client, archive):
    client.send("set_method", method="ko")
    client.upload("new.png", encode_png(archive.collection.pixels(0)))
    assert "ko cannot search by example, so fusion found these" in client.view["status"]
    assert client.view["title"].endswith("(fusion)") and client.view["method"] == "ko"
    assert any(line.startswith("ko") for line in client.view["example"]["lines"])


def test_failed_method_change_keeps_results(client):
    first_page = client.search_with_feedback()
    assert "error" in client.try_send("set_method", method="nonesuch")
    assert client.view["method"] == "fusion" and client.names == first_page


def test_list_and_download_agree_after_file_is_deleted(sample_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(sample_directory / "scans", tmp_path / "scans")
    moved = min((directory / "chest").iterdir())
    archive = Archive(directory)
    archive.search(keyword="pelvis")
    moved.unlink()
    # As if no preprocessed image had been cached.
    monkeypatch.setattr(
        "radseek.bench.cards.load_pixels", lambda path, *_, **__: read_image(Path(path))
    )
    client = Client(archive)
    client.send("search_by_keyword", keyword="chest")
    assert client.names == client.export("results_table")["image"].tolist()
    client.send("browse_images", text="chest")
    (missing,) = (card for card in client.view["cards"] if not card["thumbnail"])
    assert moved.name in missing["error"]


def test_downloads_include_method_confidences_and_feedback(client, archive):
    name = "=<b>x"
    client.upload(name, encode_png(archive.collection.pixels(0)))
    rejected = client.names[2]
    client.send("set_relevance", image=rejected, is_relevant=False)
    sheet = client.export("results_sheet")
    assert "marked not relevant" in sheet.split("<figure")[4]
    assert name not in sheet and name in unescape(sheet)
    client.send("refine_search")
    table = client.export("results_table")
    assert set(table["query"]) == {f"'{name}"} and set(table["method"]) == {"fusion"}
    assert table["keywords"].str.fullmatch(r"[a-z ]+ \(\d\.\d\d\)").all()
    assert table.iloc[-1][["image", "rank", "marked"]].tolist() == [rejected, "", "not relevant"]


def test_upload_is_annotated_and_never_stored(archive, encode_dicom, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    client, pixels = Client(archive), archive.collection.pixels(0).copy()
    pixels[len(pixels) // 2, ::3] ^= 1  # a row that no other image has
    assert not client.upload("../IM0001", encode_dicom(pixels))
    assert f"{archive.collection.labels[0]} (probability" in str(client.view["example"]["lines"])
    assert not list(tmp_path.iterdir())
    row = client.session.step.search.example.pixels(0)[len(pixels) // 2].tobytes()
    assert not any(row in f.read_bytes() for f in get_cache_directory().rglob("*") if f.is_file())


def test_upload_reports_applied_transforms(client, archive):
    client.upload("negative.png", encode_png(255 - archive.collection.pixels(12)))
    assert any("inverted" in line for line in client.view["example"]["lines"])


def test_out_of_distribution_upload_is_unsure(client):
    client.upload("stripes.png", encode_png(np.tile(np.arange(0, 256, 32, np.uint8), (200, 25))))
    assert "Unsure: like nothing in the archive" in client.view["example"]["lines"][0]


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"words", "not a readable")])
def test_unreadable_upload_is_named(client, content, cause):
    assert f"<i>.png: {cause}" in client.upload("<i>.png", content) and client.results is None


def test_oversized_upload_is_rejected_at_first_chunk(client):
    reply = client.try_send("upload_chunk", name="huge.dcm", size=10**9, offset=0, chunk="")
    assert "huge.dcm: larger than 500 MB" in reply["error"]


def test_completed_page_advances_and_guesses_stay_guesses(unlabelled_archive, tmp_path):
    client = Client(unlabelled_archive, tmp_path / "mine.csv")
    first_page = client.names
    assert client.view["tab"] == "label" and not any(
        c["suggested_label"] for c in client.view["cards"]
    )
    for name in first_page:
        client.send("label_images", images=[name], label=name.split("/")[0])
    assert client.view["page"] == 1 and not set(first_page) & set(client.names)
    assert any(card["suggested_label"] for card in client.view["cards"])

    full = client.export("labels").set_index("image")
    assert len(full) == 25 and set(full.index[full["label_source"] == "person"]) == set(first_page)
    assert "guess" in set(full["label_source"])
    assert pd.read_csv(tmp_path / "mine.csv")["image"].tolist() == first_page

    client.send("undo_step")
    assert client.names == first_page and client.view["cards"][-1]["state"] == "undecided"
    assert (
        Client(unlabelled_archive, tmp_path / "mine.csv")
        .view["progress_text"]
        .endswith("11 by hand")
    )


def test_earlier_suggestions_are_not_repeated(unlabelled_archive):
    client = Client(unlabelled_archive)
    first_page = client.names
    client.send("go_to_page", page=1)
    assert len(client.names) == 12 and not set(first_page) & set(client.names)
    client.send("go_to_page", page=0)
    assert client.names == first_page


def test_resolved_label_issue_is_not_listed_again(archive):
    labels = archive.collection.labels.astype(object)
    labels[[0, 24]] = labels[[24, 0]]
    mislabelled = archive.updated(archive.collection.relabel(labels))
    names = archive.collection.table["image"]
    client = Client(mislabelled)
    client.send("show_tab", tab="doubts")
    guesses = {card["image"]: card["suggested_label"] for card in client.view["cards"]}
    assert guesses[names[0]] == labels[24] and names[24] in guesses
    client.send("label_images", images=[names[0]], label=guesses[names[0]])
    client.send("keep_label", image=names[24])
    later = Client(mislabelled)
    later.send("show_tab", tab="doubts")
    assert not {names[0], names[24]} & set(later.names)
    assert later.session.workspace.collection.labels[[0, 24]].tolist() == [labels[24]] * 2


def test_feedback_is_saved_as_tag(client, archive):
    first_page = client.search_with_feedback()
    client.send("save_as_tag", keyword="metal")
    client.send("set_relevance", image=first_page[3], is_relevant=True)
    client.send("refine_search")
    later = Client(archive)
    table = later.session.workspace.collection.table.set_index("image")
    assert table["tags"][first_page[3]] == table["not_tags"][first_page[1]] == "metal"
    later.send("search_by_keyword", keyword="metal")
    assert (
        set(later.names[:2]) == {first_page[3], first_page[9]} and first_page[1] not in later.names
    )
    warned = ["⚠ not confirmed" in card["lines"] for card in later.view["cards"]]
    assert warned[:3] == [False, False, True]
    later.send("search_by_keyword", keyword=f"metal; {first_page[9].split('/')[0]}")
    assert first_page[9] in later.names[:2]


def test_overwritten_decisions_can_be_restored(client):
    client.send("label_images", images=client.names[:2], label="knee")
    client.session.workspace.decisions.path.write_text("image,label\n")
    client.send("go_to_page", page=0)
    assert len(client.view["overwritten"]) == 2
    client.send("resolve_overwritten", restore=client.names[:2], discard=[])
    assert not client.view["overwritten"] and client.view["cards"][0]["cells"]["label"] == "knee"


def test_map_lists_neighbours_and_ignores_labels(client):
    client.send("show_tab", tab="map")
    client.send("show_map_neighbours", row=7)
    before = client.view["map"]
    client.send("label_images", images=client.names[:1], label="knee")
    after = client.view["map"]
    assert before["visible_rows"][0] == 7 and before["x"] == after["x"]
    assert after["labels"][after["label_indices"][7]] == "knee"


@pytest.mark.parametrize("images", [1, 3, 90])
def test_map_keeps_clusters_together_beyond_landmarks(images, monkeypatch):
    monkeypatch.setattr(archive_map, "LANDMARK_COUNT", 60)
    cluster = np.arange(images) % 3
    embedding = np.eye(8)[cluster] + np.random.default_rng(0).normal(0, 0.05, (images, 8))
    points = archive_map.compute_map_points(embedding)
    assert points.shape == (images, 2) and points.min() >= 0 and points.max() <= 1
    neighbours = np.linalg.norm(points[:, None] - points, axis=2).argsort()[:, : images // 18 + 1]
    assert (cluster[neighbours] == cluster[:, None]).all()


def test_old_steps_release_models_and_can_be_restored(client, monkeypatch):
    monkeypatch.setattr("radseek.bench.session.MAX_STEPS_WITH_RESULTS", 2)
    name = client.names[0]
    client.send("label_images", images=[name], label="first")
    client.send("search_by_example", image=name)
    shown, model = (
        client.names,
        weakref.ref(client.session.workspace.get_archive("fusion").index.model),
    )
    for label in ("second", "third"):
        client.send("label_images", images=[name], label=label)
        client.send("search_by_example", image=name)
    gc.collect()
    assert model() is None
    for _ in range(4):
        client.send("undo_step")
    assert client.names == shown and client.view["example"]
