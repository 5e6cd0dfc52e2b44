"""The undo history of one window.

Each action pushes a `Step`. Undo pops one, and an action that fails pushes none.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from radseek.bench.page_loading import load_page
from radseek.bench.step import Search, Step, Tab
from radseek.bench.uploads import UploadBuffer
from radseek.bench.workspace import Workspace
from radseek.collection.decisions import Edit
from radseek.errors import InputError

MAX_STEPS = 200
#: Results reference the model that produced them, so older steps keep only their query.
MAX_STEPS_WITH_RESULTS = 12


class PendingDecision(NamedTuple):
    """A decision that is kept until the table can be written."""

    images: Sequence[str]
    save: Callable[[], list[Edit]]
    update_step: Callable[[Step], Step]  # applied to the current step once `save` has succeeded
    status_message: str = ""


class Session:
    """The steps that one window has taken in a `Workspace`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.steps = deque([Step("search", workspace.initial_archive.method)], MAX_STEPS)
        self.upload_buffer = UploadBuffer()
        #: By the column or keyword and the images concerned, oldest first.
        self.pending_decisions: dict[tuple[str, ...], PendingDecision] = {}
        self._is_initialized = False

    @property
    def step(self) -> Step:
        """The current step."""
        return self.steps[-1]

    def get_search(self) -> Search:
        """Return the current search, or raise InputError if there is none."""
        if self.step.search is None:
            raise InputError("First search by a keyword or an example.")
        return self.step.search

    def find_last_step(self, tab: Tab) -> Step | None:
        """Return the most recent step on `tab`."""
        return next((step for step in reversed(self.steps) if step.tab == tab), None)

    def push_step(self, step: Step, edits: Sequence[Edit] = (), status_message: str = "") -> None:
        """Make `step` the current one. Undoing it reverts `edits`."""
        self.steps.append(replace(step, edits=tuple(edits), status_message=status_message))
        self.release_results(keep_count=MAX_STEPS_WITH_RESULTS)

    def load_step(self, step: Step) -> None:
        """List the images of `step`, and push it."""
        self.push_step(load_page(step, self.workspace))

    def start_list(self, tab: Tab, **fields: Any) -> None:
        """Push the first page of a new list. The method, page size and filter carry over."""
        fields = {"where": self.step.where} | fields
        self.load_step(Step(tab, self.step.method, self.step.page_size, **fields))

    def reload_step(self, **changes: Any) -> None:
        """Replace the current step, with no new entry in the undo history."""
        self.steps[-1] = load_page(replace(self.step, **changes), self.workspace)

    def release_results(self, keep_count: int) -> None:
        """Drop the results of all but the last `keep_count` steps, to free their models."""
        for index in range(len(self.steps) - keep_count):
            step = self.steps[index]
            if step.search is not None and step.search.results is not None:
                self.steps[index] = replace(step, search=step.search.clear_results())

    def refresh(self) -> None:
        """Load the first page or released results, and drop labels that the table has lost."""
        step, labels = self.step, self.workspace.count_labels()
        if not self._is_initialized:
            self.reload_step(tab="search" if len(labels) > 1 else "label")
            self._is_initialized = True
        elif step.search is not None and step.results is None:
            self.reload_step()
        elif any(prediction.label not in labels for prediction in step.predictions.values()):
            self.reload_step(predictions={})
