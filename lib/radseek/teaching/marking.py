"""Two preprocessors for `nbgrader autograde`. Courses' configuration files name both classes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook, Notebook, SourceCell
from nbgrader.preprocessors import Execute, NbGraderPreprocessor

from radseek.teaching.written_answers import WrittenAnswerFinder

HIDDEN_TESTS = re.compile(r"^#+ BEGIN HIDDEN TESTS.*?^#+ END HIDDEN TESTS[^\n]*", re.S | re.M)


class RestoreRoles(NbGraderPreprocessor):
    """Give each role in the gradebook (an exercise, a check, an answer) to exactly one cell.

    A role is a cell's nbgrader metadata. A cell keeps it when it is copied, split or pasted into
    another assignment, and nbgrader then rejects the notebook. Here the duplicates become ordinary
    cells, and still run. A written answer in a new cell gets the role of its question.
    """

    def preprocess(self, nb: NotebookNode, resources: dict) -> tuple[NotebookNode, dict]:
        nb = nbformat.v4.upgrade(nb)  # so that a cell may be added, whichever editor saved it
        submission = resources["nbgrader"]
        is_readable = not nb.metadata.pop("unreadable", False)
        answer_finder = WrittenAnswerFinder(nb, self._read_source_cells(submission))
        cells_by_grade_id: dict[str, list[NotebookNode]] = {}
        for cell in nb.cells:
            grade_id = cell.metadata.pop("nbgrader", {}).get("grade_id")
            cells_by_grade_id.setdefault(grade_id, []).append(cell)

        with Gradebook(submission["db_url"]) as gradebook:
            released = gradebook.find_notebook(submission["notebook"], submission["assignment"])
            for original in released.source_cells:
                role = _build_role(original, released)
                cells = cells_by_grade_id.get(original.name, [])
                # An unedited copy of an answer cell must not hide the answer beside it.
                edited_cells = [
                    cell
                    for cell in cells
                    if cell.source.strip() not in ("", original.source.strip())
                ]
                if role["solution"] and edited_cells:
                    cells = edited_cells
                elif role["solution"] and role["grade"] and is_readable:
                    cells = answer_finder.find_answer(original.name, cells) or cells
                elif not cells and role["grade"]:  # a deleted check, or an unreadable file
                    cells = [_create_cell(original)]
                    nb.cells += cells
                if cells:
                    cells[-1].metadata["nbgrader"] = nbformat.from_dict(role)
        return nb, resources

    def _read_source_cells(self, submission: dict) -> Sequence[NotebookNode]:
        """Return the cells of the teacher's notebook. The gradebook has only those with roles."""
        course = self.parent.parent.coursedir
        directory = course.format_path(course.source_directory, ".", submission["assignment"])
        path = Path(directory, f"{submission['notebook']}.ipynb")
        return nbformat.read(path, 4).cells if path.exists() else []


def _create_cell(original: SourceCell) -> NotebookNode:
    if original.cell_type == "code":
        return nbformat.v4.new_code_cell(original.source)
    return nbformat.v4.new_markdown_cell(original.source)


def _build_role(cell: SourceCell, notebook: Notebook) -> dict[str, Any]:
    """Return the nbgrader metadata that `cell` had when it was handed out."""
    check_points = {check.name: check.max_score for check in notebook.grade_cells}
    task_points = {task.name: task.max_score for task in notebook.task_cells}
    role = {
        "schema_version": 3,
        "grade_id": cell.name,
        "grade": cell.name in check_points,
        "solution": cell.name in {solution.name for solution in notebook.solution_cells},
        "task": cell.name in task_points,
        "locked": cell.locked,
        "cell_type": cell.cell_type,
    }
    if cell.name in check_points or cell.name in task_points:
        role["points"] = (check_points | task_points)[cell.name]
    return role


class ExecuteHiddenTestsApart(Execute):
    """Execute the notebook, with hidden tests in a separate namespace, and explain timeouts."""

    def preprocess_cell(
        self, cell: NotebookNode, resources: dict, index: int
    ) -> tuple[NotebookNode, dict]:
        original_source = cell.source
        template = "__import__('radseek.teaching.hidden_tests', fromlist=['run']).run({!r})"
        cell.source = HIDDEN_TESTS.sub(lambda match: template.format(match[0]), original_source)
        super().preprocess_cell(cell, resources, index)
        cell.source = original_source
        for output in cell.get("outputs", ()):
            if output.get("ename") == "CellTimeoutError":
                message = (
                    f"This cell was stopped after {self.timeout} seconds. Look for an endless loop."
                )
                output.update(evalue=message, traceback=[f"✗ {message}"])
                student = resources["nbgrader"]["student"]
                self.log.warning("Student %s, cell %d: %s", student, index + 1, message)
        return cell, resources
