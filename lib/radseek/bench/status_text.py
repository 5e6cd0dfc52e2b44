"""The heading, the status line and the other sentences that the page shows."""

from collections.abc import Sequence

from radseek.bench.step import Search, Step
from radseek.collection.collection import Collection
from radseek.collection.decisions import Edit
from radseek.search.captions import format_count
from radseek.search.sheets import shorten_names

TAB_TITLES = {"label": "Images to label next", "doubts": "Doubtful labels", "map": "Around here"}
TAB_HINTS = {
    "search": "Press Similar under an image, type a keyword, or upload an image.",
    "label": "These teach the archive most. Skip any that you cannot identify.",
    "doubts": "Accept the archive’s suggestion, keep the label, or type another.",
    "map": "Similar images lie close together. Click anywhere to see them.",
}
_COLUMN_NAMES = {"label": "label", "tags": "shows", "not_tags": "does not show"}


def format_title(step: Step, collection: Collection) -> str:
    """Return the heading of the list."""
    if step.search is not None and step.results is not None:
        title = step.results.title
        if step.search.example is not None:
            name = step.search.example.table["image"][0]
            title = title.replace(name.rpartition("/")[2], shorten_names([name])[0])
        return f"{title} ({step.search.method})"
    if step.tab == "search":
        condition = f" matching “{step.browse_text}”" if step.browse_text.strip() else ""
        return f"{format_count(len(step.rows), 'image')}{condition} in {collection.name}"
    return TAB_TITLES[step.tab]


def format_status(step: Step) -> str:
    """Return what `step` did, or else a hint about what to do next."""
    if step.status_message:
        return step.status_message
    if step.search is not None:
        return _format_search_status(step.search, step.method)
    if not step.visible_rows:
        return "There are no more." if step.rows else "There are none."
    return TAB_HINTS[step.tab]


def _format_search_status(search: Search, selected_method: str) -> str:
    sentences = []
    if search.method != selected_method:
        inputs = {"example": search.example, "keyword": search.keyword}
        task = " and ".join(name for name, value in inputs.items() if value is not None)
        sentences.append(
            f"{selected_method} cannot search by {task}, so {search.method} found these."
        )
    if search.feedback or search.rounds:
        relevant_count = sum(search.feedback.values())
        irrelevant_count = len(search.feedback) - relevant_count
        sentences.append(f"{relevant_count} marked relevant, {irrelevant_count} not.")
    else:
        sentences.append("To improve the list, mark a few and press Refine.")
    if search.tag:
        sentences.append(f"Each mark is saved as “{search.tag}”.")
    if search.feedback != search.applied_feedback:
        sentences.append("Press Refine to apply your marks.")
    return " ".join(sentences)


def describe_edits(edits: Sequence[Edit]) -> str:
    """Describe the overwritten `edits` of one image, with what the table has in their place."""
    parts = []
    for edit in edits:
        if edit.column in _COLUMN_NAMES:
            decided = f"“{edit.after}”" if edit.after else "nothing"
            current = f" (the table has “{edit.before}”)" if edit.before else ""
            parts.append(f"{_COLUMN_NAMES[edit.column]} {decided}{current}")
        elif edit.column == "checked" and edit.after:
            parts.append("label confirmed")
    return "; ".join(parts) or "label confirmed"
