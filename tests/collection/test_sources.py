import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from radseek import phantoms
from radseek.collection.datasets import downloads, releases
from radseek.collection.sources import open_collection
from radseek.errors import InputError
from radseek.support import cache

HEADER = "image_id;irma_code\n"
CODE = "1121-120-942-700"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """An empty data directory, with no real address left for a test to reach."""
    monkeypatch.setattr(downloads.files, "CHECKOUT", tmp_path)
    monkeypatch.setattr(downloads, "RELEASES", {})
    return tmp_path / "data"


@pytest.fixture
def site(tmp_path, save, monkeypatch):
    """Small copies of both releases on a server of our own. IRMA has 3 images, its sample 2."""
    site, parts = tmp_path / "site", tmp_path / "parts"
    for number in (1, 2, 3):
        save(parts / "images" / "ImageCLEFmed2009_train.02" / f"{number}.png", number)
    save(parts / "frac" / "FracAtlas" / "images" / "Non_fractured" / "I1.jpg", 0)
    (parts / "frac" / "FracAtlas" / "dataset.csv").write_text("image_id,hand,leg\nI1.jpg,1,0\n")
    for name in ("images", "frac"):
        shutil.make_archive(site / name, "zip", parts / name)
    table = "ImageCLEFmed2009_train_codes.02.csv"
    (site / table).write_text(HEADER + "".join(f"{number};{CODE}\n" for number in (1, 2, 3)))
    monkeypatch.setattr(releases, "IRMA_IMAGE_COUNT", 3)
    monkeypatch.setattr(releases, "FRACATLAS_IMAGE_COUNTS", (1,))
    monkeypatch.setattr(releases, "read_irma_sample_ids", lambda: {"1", "3"})
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        downloads.RELEASES["irma"] = {f"{url}/{table}": None, f"{url}/images.zip": None}
        downloads.RELEASES["fracatlas"] = {f"{url}/frac.zip": None}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield site
        server.shutdown()


def test_releases_are_downloaded_once(site, data):
    for _ in range(2):
        opened = [open_collection(name) for name in ("irma-sample", "irma", "fracatlas")]
        assert [(c.name, len(c)) for c in opened] == [
            ("irma-sample", 2),
            ("irma", 3),
            ("fracatlas", 1),
        ]
        shutil.rmtree(site, ignore_errors=True)
    assert sorted(directory.name for directory in data.iterdir()) == ["fracatlas", "irma"]


@pytest.mark.parametrize("failure", ["missing", "cut", "login page", "checksum"])
def test_a_failed_download_is_one_line_and_leaves_nothing(site, data, failure):
    archive = site / "images.zip"
    if failure == "missing":
        archive.unlink()
    elif failure == "cut":
        archive.write_bytes(archive.read_bytes()[:300])
    elif failure == "login page":
        next(site.glob("*.csv")).write_text("<html>")
    else:
        downloads.RELEASES["irma"] = dict.fromkeys(downloads.RELEASES["irma"], "md5:" + "0" * 32)
    causes = {"missing": "answered 404", "login page": "sent a web page"}
    with pytest.raises(InputError, match=causes.get(failure, "not the expected file")) as error:
        open_collection("irma")
    for expected in ("In a browser", *downloads.RELEASES["irma"], str(data / "irma")):
        assert expected in str(error.value)
    assert list(data.iterdir()) == []


def test_a_directory_of_system_files_is_not_a_download(site, data):
    (data / "fracatlas").mkdir(parents=True)
    (data / "fracatlas" / ".DS_Store").touch()
    assert open_collection("fracatlas").provenance.endswith("CC BY 4.0")


def test_a_part_never_stands_in_for_the_whole(site, data):
    root = open_collection("irma").root
    assert open_collection(root).name == "irma"
    next(root.rglob("2.png")).unlink()
    with pytest.raises(InputError, match="does not hold all of irma"):
        open_collection("irma")
    assert open_collection(root).name == "irma-sample"
    next(root.rglob("3.png")).unlink()
    assert open_collection(root).name == "irma-local"


def test_a_directory_is_not_mistaken_for_a_named_source(tmp_path, save):
    opened = open_collection(save(tmp_path / "phantoms" / "a.png", 0).parent)
    assert (opened.name, opened.synthetic) == ("phantoms-local", False)
    assert opened.root == tmp_path / "phantoms"


def test_the_sample_has_940_ids():
    assert len(releases.read_irma_sample_ids()) == 940


@pytest.fixture
def drawn(tmp_path, save, monkeypatch):
    """Two quick images in place of the phantoms; the list grows each time they are drawn."""
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))
    calls = []

    def draw(directory):
        calls.append([save(directory / f"{seed}.png", seed) for seed in (0, 1)])
        (directory / "labels.csv").write_text("image,label\n0.png,hand\n1.png,knee\n")

    monkeypatch.setattr(phantoms, "write_phantoms", draw)
    return calls


def test_phantoms_are_drawn_once_and_again_after_damage(drawn, save):
    first = open_collection("phantoms")
    assert (first.name, first.synthetic) == ("phantoms", True)
    damages = [
        lambda: (first.root / "0.png").unlink(),
        lambda: (first.root / "labels.csv").unlink(),
        lambda: save(first.root / "1.png", 5),
        lambda: save(first.root / "stray.png", 6),
    ]
    for count, damage in enumerate(damages, 2):
        damage()
        for _ in range(2):
            assert open_collection("phantoms").table.equals(first.table)
        assert len(drawn) == count


def test_runs_at_once_get_the_same_phantoms(drawn):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(open_collection, ["phantoms"] * 4))
    assert [collection.labels.tolist() for collection in opened] == [["hand", "knee"]] * 4


def test_open_phantoms_survive_clearing_the_cache_and_old_ones_are_deleted(drawn):
    (old_phantoms := cache.get_cache_directory() / f"phantoms-{'0' * 32}").mkdir()
    collection = open_collection("phantoms")
    assert not old_phantoms.exists()
    cache.clear()
    assert not collection.root.exists()
    assert collection.take([1]).pixels(0).shape == (12, 10)
