"""`radseek bench`: the bench in a browser, with no notebook.

The server listens on the loopback interface only, and rejects requests without its token. It sets
no cookie, so another site cannot act in the user's name, and it serves no file from the disk.
"""

import json
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qs, urlsplit

from radseek.bench import front_end
from radseek.bench.cards import Json
from radseek.bench.protocol import format_error, handle_request
from radseek.bench.session import Session
from radseek.bench.workspace import Workspace
from radseek.errors import InputError
from radseek.search.archive import Archive
from radseek.support.progress import Progress, report_progress_to

#: Less recently used windows keep their queries and feedback, and recompute their results.
MAX_SESSIONS_WITH_RESULTS = 8
MAX_REQUEST_BYTES = 8_000_000  # an upload arrives in smaller chunks
#: The browser opens after this time, so that a mistyped option fails before a window appears.
BROWSER_DELAY_SECONDS = 0.4


class BenchServer(ThreadingHTTPServer):
    """Serves one `Workspace`, with a `Session` for each window. Port 0 selects any free port.

    The page and the progress are served at once. Requests wait until `open_workspace` has ended.
    """

    def __init__(self, port: int = 0) -> None:
        self.progress: Progress | None = None
        self._workspace: Future[Workspace] = Future()
        self.token = secrets.token_urlsafe(24)
        self._lock = threading.Lock()
        self._sessions: dict[str, Session] = {}  # least recently used first
        # On Windows, SO_REUSEADDR lets a second server bind a port that is in use.
        self.allow_reuse_address = sys.platform != "win32"
        try:
            super().__init__(("127.0.0.1", port), _RequestHandler)
        except (OSError, OverflowError) as error:
            raise InputError(f"Port {port} cannot be used ({error}): choose another.") from error
        self.url = f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    def open_workspace(self, create_workspace: Callable[[], Workspace]) -> None:
        """Call `create_workspace`, and show its progress and any error in every window."""
        try:
            with report_progress_to(self._set_progress):
                self._workspace.set_result(create_workspace())
        except Exception as error:
            self._workspace.set_exception(error)
            raise

    def answer_request(self, window_id: str, request: Json) -> Json:
        """Return the reply to a window's `request`. Requests are handled one at a time."""
        if isinstance(error := self._workspace.exception(), Exception):
            return {"error": format_error(error)}
        with self._lock, report_progress_to(self._set_progress):
            return handle_request(self._get_session(window_id), request)

    def _set_progress(self, progress: Progress | None) -> None:
        self.progress = progress

    def _get_session(self, window_id: str) -> Session:
        """Return the session of a window, creating it on first use."""
        session = self._sessions.pop(window_id, None) or Session(self._workspace.result())
        self._sessions[window_id] = session
        for idle_session in list(self._sessions.values())[:-MAX_SESSIONS_WITH_RESULTS]:
            idle_session.release_results(keep_count=0)
        return session


class _RequestHandler(BaseHTTPRequestHandler):
    server: BenchServer

    def do_GET(self) -> None:
        if not self._authorize("/", "/progress"):
            return
        if urlsplit(self.path).path == "/":
            self._send_text("text/html; charset=utf-8", front_end.build_page())
        else:
            progress = self.server.progress
            self._send_text("application/json", json.dumps(progress and progress._asdict()))

    def do_POST(self) -> None:
        if not self._authorize("/request"):
            return
        try:
            length = int(self.headers["Content-Length"] or 0)
            request = json.loads(self.rfile.read(length) if 0 < length <= MAX_REQUEST_BYTES else "")
        except ValueError:
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        reply = self.server.answer_request(self._get_parameter("window"), request)
        self._send_text("application/json", json.dumps(reply))

    def log_message(self, *_: object) -> None:
        """Log nothing, since every URL contains the token."""

    def _get_parameter(self, name: str) -> str:
        return parse_qs(urlsplit(self.path).query).get(name, [""])[0]

    def _authorize(self, *expected_paths: str) -> bool:
        """Return whether the token and the path are right, and send an error if not."""
        token = self._get_parameter("token")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open the whole address, with its token")
        elif urlsplit(self.path).path not in expected_paths:
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            return True
        return False

    def _send_text(self, content_type: str, text: str) -> None:
        content = text.encode()
        with suppress(ConnectionError):  # the window was closed meanwhile
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(content)


def _announce_address(url: str, private_directory: str, open_browser: bool) -> None:
    print(f"The bench is at {url}")
    print("If no browser opens, or it shows an error page, paste that address into it.")
    print("Press Ctrl+C to stop the bench.", flush=True)
    if open_browser:
        # Through a private file, because other users can read a browser's command line.
        redirect = Path(private_directory, "bench.html")
        redirect.write_text(f'<meta http-equiv="refresh" content="0;url={url}">')
        webbrowser.open(redirect.as_uri())


def serve(
    data: str | Path,
    labels: str | Path | None = None,
    label_from: str | None = None,
    method: str = "fusion",
    port: int = 0,
    open_browser: bool = True,
    **archive_options: Any,
) -> None:
    """Run the bench until interrupted. `labels` need not exist yet.

    The page opens while the archive is still being read, and shows the progress.

    `archive_options`, such as `label_column`, are passed to `Archive`.
    """
    existing_labels = labels if labels and Path(labels).expanduser().exists() else None

    def create_workspace() -> Workspace:
        archive = Archive(
            data, method, labels=existing_labels, label_from=label_from, **archive_options
        )
        workspace = Workspace(archive, labels)
        Session(workspace).refresh()  # fits the model here, where an error ends the command
        print(f"Decisions are saved to {workspace.decisions.path}", flush=True)
        return workspace

    with BenchServer(port) as server, TemporaryDirectory() as private_directory:
        server_thread = threading.Thread(target=server.serve_forever, daemon=True)
        announcer = threading.Timer(
            BROWSER_DELAY_SECONDS, _announce_address, [server.url, private_directory, open_browser]
        )
        announcer.daemon = True
        server_thread.start()
        announcer.start()
        try:
            server.open_workspace(create_workspace)  # in the main thread, which receives Ctrl+C
            with suppress(KeyboardInterrupt):
                while server_thread.is_alive():
                    server_thread.join(0.5)  # without a timeout, Windows would ignore Ctrl+C
        finally:
            announcer.cancel()
            server.shutdown()
