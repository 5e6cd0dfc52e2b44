"""How `nbgrader autograde` reads a submission, so that a renamed or damaged file is handled."""

from pathlib import Path
from typing import Any, TextIO

import nbformat
from nbconvert.exporters import NotebookExporter
from nbgrader.api import Gradebook, MissingEntry


class SubmissionExporter(NotebookExporter):
    """The `Autograde.exporter_class`. nbgrader creates it after listing the submitted files."""

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent=parent, **options)
        with Gradebook(parent.coursedir.db_url) as gradebook:
            for directory, notebook_paths in parent.assignments.items():
                self._restore_file_name(Path(directory), notebook_paths, gradebook)

    def _restore_file_name(
        self, directory: Path, notebook_paths: list[str], gradebook: Gradebook
    ) -> None:
        """Give the only notebook in `directory` the name of the assignment's only notebook."""
        try:
            notebooks = gradebook.find_assignment(directory.name).notebooks
        except MissingEntry:
            return  # nbgrader reports this itself
        if len(notebooks) != 1:
            return
        expected_path = directory / f"{notebooks[0].name}.ipynb"
        if expected_path.name in [Path(path).name for path in notebook_paths]:
            return
        if len(notebook_paths) > 1:
            self.log.error(
                "%s holds %d notebooks: rename the one to mark to %s.",
                *(directory, len(notebook_paths), expected_path.name),
            )
            return
        self.log.warning("Renaming %s to %s", notebook_paths[0], expected_path.name)
        notebook_paths[0] = str(Path(notebook_paths[0]).rename(expected_path))

    def from_file(
        self, file_stream: TextIO, resources: dict[str, Any] | None = None, **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        """Process a notebook. An unreadable file becomes a notebook that says so."""
        try:
            notebook = nbformat.reads(file_stream.read().removeprefix("\ufeff"), as_version=4)
        except Exception as error:  # nbformat raises many types for JSON that is not a notebook
            message = (
                f"{Path(file_stream.name).name} is not a readable notebook "
                f"({type(error).__name__}), so it earns no marks. Download it again as .ipynb, "
                "and hand it in again."
            )
            self.log.error("%s: %s", Path(file_stream.name).parent, message)
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_raw_cell(message)])
            notebook.metadata["unreadable"] = True
        return self.from_notebook_node(notebook, resources=resources, **options)
