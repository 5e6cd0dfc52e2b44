"""The page opens while the archive is loading, and shows the progress or the error."""

import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest

from radseek.bench.server import BenchServer
from radseek.bench.workspace import Workspace
from radseek.errors import InputError
from radseek.support import progress


@pytest.fixture
def loading_server(monkeypatch):
    """A server with no workspace yet. Each reading of the progress clock is a minute later."""
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count(0, 60).__next__))
    with BenchServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetch(server, path, request=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    body = request and json.dumps(request).encode()
    with opener.open(server.url.replace("/?", f"{path}?"), body, timeout=60) as response:
        return response.read()


def test_progress_is_served_and_requests_receive_the_loading_error(loading_server):
    def create_workspace():
        assert b"radseek bench" in fetch(loading_server, "/")
        with progress.track_progress("Reading", 4000) as add_completed:
            add_completed(1000)
            reported = json.loads(fetch(loading_server, "/progress"))
            assert progress.Progress(**reported) == ("Reading", 1000, 4000, 180)
        assert json.loads(fetch(loading_server, "/progress")) is None
        raise InputError("no readable images")

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(fetch, loading_server, "/request", {"action": "refresh_view"})
        with pytest.raises(InputError):
            loading_server.open_workspace(create_workspace)
    assert json.loads(reply.result()) == {"error": "no readable images"}


@pytest.mark.slow
def test_page_shows_progress_and_then_the_archive(loading_server, open_window, archive, table_path):
    assert archive.index  # fitted first, so that the page does not wait for that
    window = open_window(loading_server.url)

    def create_workspace():
        with progress.track_progress("Reading", 4000) as add_completed:
            add_completed(1000)
            window.page.get_by_text("Reading: 1,000 of 4,000 images").wait_for()
            assert window.get_part("stepEstimate").inner_text().startswith("About 3 minutes left")
        return Workspace(archive, table_path)

    loading_server.open_workspace(create_workspace)
    window.expect_text("25 of 25 labelled")
    assert window.get_part("progressPanel").is_hidden()
