"""The bench as a notebook widget. It extends the interactive system of Ko's Figures 6 and 9."""

from typing import Any

from anywidget import AnyWidget

from radseek.bench import front_end
from radseek.bench.protocol import handle_request
from radseek.bench.session import Session
from radseek.bench.workspace import Workspace
from radseek.search.archive import Archive
from radseek.search.results import Results
from radseek.support.progress import Progress, report_progress_to


class Bench(AnyWidget):
    """A widget that searches and labels an archive.

    It fits nothing until a browser displays it. No image enters its state, so none is saved with
    the notebook.

    Parameters
    ----------
    archive : Archive
        The images. Decisions are saved to its `labels` table, or else to a default table.
    """

    _esm = front_end.build_script("in_notebook.js")
    _css = front_end.read_static_file("bench.css")

    def __init__(self, archive: Archive) -> None:
        self.session = Session(Workspace(archive))
        super().__init__()
        self.on_msg(self._handle_message)

    def __repr__(self) -> str:
        return "The search bench: run this notebook in JupyterLab to use it."

    @property
    def results(self) -> Results | None:
        """The results of the current search, or None if there is no search."""
        return self.session.step.results

    @property
    def archive(self) -> Archive:
        """The archive under the selected method, with every decision made so far."""
        return self.session.workspace.get_archive(self.session.step.method)

    def close(self) -> None:
        """Remove the widget, and discard its undo history and uploads."""
        self.session = Session(self.session.workspace)
        super().close()

    def _handle_message(self, _: object, message: dict[str, Any], buffers: list) -> None:
        def send_progress(progress: Progress | None) -> None:
            self.send({"id": message["id"], "progress": progress and progress._asdict()})

        with report_progress_to(send_progress):
            reply = handle_request(self.session, message["request"])
        self.send({"id": message["id"], "reply": reply})
