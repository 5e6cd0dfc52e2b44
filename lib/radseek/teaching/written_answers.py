"""Find a written answer that a student put in a new cell, instead of the cell provided."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

_LOOK_ELSEWHERE = "*The answer is not in the cell provided. Look for it in the student's cells.*"


class WrittenAnswerFinder:
    """Tells the cells that a student added to `notebook` from those of the teacher's notebook.

    Create it while the cells of `notebook` still have their nbgrader metadata.
    """

    def __init__(self, notebook: NotebookNode, source_cells: Sequence[NotebookNode]) -> None:
        self._cells = notebook.cells
        # The question is the cell before the answer cell.
        self._questions = {
            answer.metadata.get("nbgrader", {}).get("grade_id"): question
            for question, answer in pairwise(source_cells)
        }
        self._added_ids = {
            id(cell)
            for cell in notebook.cells
            if "nbgrader" not in cell.metadata
            and not any(_is_same_cell(cell, source_cell) for source_cell in source_cells)
        }

    def find_answer(
        self, grade_id: str, unedited_cells: Sequence[NotebookNode]
    ) -> list[NotebookNode]:
        """Return a list of the one cell to mark, or an empty list if nothing was answered.

        `unedited_cells` are the answer cells with this `grade_id`, if the student kept any. A cell
        is added to the notebook if the answer is not a text cell below the question.
        """
        question, unedited_ids = self._questions.get(grade_id), set(map(id, unedited_cells))
        anchor_indices = [
            index
            for index, cell in enumerate(self._cells)
            if id(cell) in unedited_ids or (question and _is_same_cell(cell, question))
        ]
        start = anchor_indices[0] + 1 if anchor_indices else len(self._cells)
        allowed_ids = self._added_ids | unedited_ids
        section = list(takewhile(lambda cell: id(cell) in allowed_ids, self._cells[start:]))
        added_cells = self._select_added(section)
        if text_cells := [cell for cell in added_cells if cell.cell_type != "code"]:
            return text_cells[-1:]
        if added_cells:  # a new cell is a code cell by default, and may hold prose or comments
            text = "\n\n".join(f"````\n{cell.source}\n````" for cell in added_cells)
        elif not unedited_cells or any(
            cell.cell_type != "code" for cell in self._select_added(self._cells)
        ):
            text = _LOOK_ELSEWHERE
        else:
            return []
        self._cells.insert(start + len(section), answer := new_markdown_cell(text))
        return [answer]

    def _select_added(self, cells: Sequence[NotebookNode]) -> list[NotebookNode]:
        return [cell for cell in cells if id(cell) in self._added_ids and cell.source.strip()]


def _is_same_cell(cell: NotebookNode, source_cell: NotebookNode) -> bool:
    """Compare ids, and also first lines, because some editors replace the ids."""
    if "id" in cell and cell.id == source_cell.get("id"):
        return True
    return cell.source.partition("\n")[0] == source_cell.source.partition("\n")[0]
