"""The immutable state of one window at one moment."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from radseek.collection.collection import Collection
from radseek.collection.decisions import Edit
from radseek.search.archive import Archive
from radseek.search.captions import UNCONFIRMED_SOURCES
from radseek.search.results import Results
from radseek.search.template_matching import Box

Tab = Literal["search", "label", "doubts", "map"]
Feedback = dict[str, bool]  # image name to whether it is relevant


class PredictedLabel(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True, eq=False)
class Search:
    """A query by keyword, by example or by both, its relevance feedback, and its results."""

    keyword: str | None = None
    example: Collection | None = None
    box: Box | None = None
    exclude_same_patient: bool = False
    feedback: Feedback = field(default_factory=dict)
    rounds: tuple[Feedback, ...] = ()  # what each round used
    tag: str = ""  # the keyword to which each judgement is saved

    archive: Archive | None = None  # as it was when queried, so that a judgement refits nothing
    results: Results | None = None
    previous_results: Results | None = None  # from before the last round
    annotation_lines: tuple[str, ...] = ()  # the predicted label and keywords of an upload

    @property
    def applied_feedback(self) -> Feedback:
        """The feedback that the results reflect."""
        return self.rounds[-1] if self.rounds else {}

    @property
    def method(self) -> str:
        """The method that ran the query: fusion, if the selected method cannot."""
        return self.archive.method if self.archive else ""

    def clear_results(self) -> Self:
        """Return the same query and feedback, to be run again."""
        return replace(self, archive=None, results=None, previous_results=None, annotation_lines=())


@dataclass(frozen=True, eq=False)
class Step:
    """A list of images and its visible page. Without `search`, the Search tab browses."""

    tab: Tab
    method: str
    page_size: int = 12
    page: int = 0
    rows: tuple[int, ...] = ()  # of the collection, as far as they have been listed
    has_next_page: bool = False
    browse_text: str = ""  # must occur in the name or label of a browsed image
    where: dict[str, list[str]] = field(default_factory=dict)  # column to its accepted values
    keywords: tuple[str, ...] = ()  # for autocompletion
    search: Search | None = None
    predictions: dict[int, PredictedLabel] = field(default_factory=dict)  # by row
    decided_rows: frozenset[int] = frozenset()
    skipped_rows: frozenset[int] = frozenset()
    edits: tuple[Edit, ...] = ()  # what this step saved, and undoing it reverts
    status_message: str = ""

    @property
    def page_end(self) -> int:
        """The index in `rows` at which the visible page ends."""
        return (self.page + 1) * self.page_size

    @property
    def visible_rows(self) -> tuple[int, ...]:
        return self.rows[self.page * self.page_size : self.page_end]

    @property
    def results(self) -> Results | None:
        return self.search.results if self.search else None

    def find_undecided_rows(self, collection: Collection) -> set[int]:
        """Return the visible rows that need a decision, given those made in any window."""
        if self.tab == "search":
            return set()
        table = collection.table.iloc[list(self.visible_rows)]
        if self.tab == "doubts":
            is_undecided = table["checked"] == ""
        else:
            is_undecided = (table["label"] == "") | table["label_source"].isin(UNCONFIRMED_SOURCES)
        rows = zip(self.visible_rows, is_undecided, strict=True)
        return {row for row, undecided in rows if undecided} - self.decided_rows
