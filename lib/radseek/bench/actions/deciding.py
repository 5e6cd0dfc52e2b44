"""Actions that save decisions.

`expected` holds, by image name, the cells that the page showed when the user decided. If the table
has changed since, `Decisions` raises ConflictError and saves nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from radseek.bench.session import PendingDecision, Session
from radseek.bench.step import Step
from radseek.collection.decisions import ConflictError, Edit, ExpectedCells, SaveError
from radseek.errors import InputError
from radseek.search.captions import UNCONFIRMED_SOURCES, format_count
from radseek.support.text import normalize_text


def label_images(
    session: Session,
    images: Sequence[str],
    label: str,
    expected: ExpectedCells | None = None,
    is_existing_label: bool = False,
) -> None:
    """Give `images` a label. `is_existing_label` says that the page offered it."""
    decisions = session.workspace.decisions
    spelling = decisions.find_spelling(label)
    if is_existing_label and spelling is None:
        raise ConflictError(
            f"Not saved: the table no longer has the label “{label}”. Type it again to create it."
        )
    if spelling and spelling != label and _is_respelling(session, images, label, expected):
        rename_label(session, spelling, label)
        return
    save = partial(decisions.label, images, label, session.step.tab == "doubts", expected)
    message = f"Saved “{spelling or label}” for {format_count(len(images), 'image')}."
    _submit_label_decision(session, images, save, message)


def _is_respelling(
    session: Session, images: Sequence[str], label: str, expected: ExpectedCells | None
) -> bool:
    """Return whether `label` repeats the confirmed label of a single image in another case."""
    if len(images) != 1 or session.step.tab == "doubts":
        return False
    cells = expected[images[0]] if expected else session.workspace.decisions.get_cells(images[0])
    is_same_label = normalize_text(cells["label"]) == normalize_text(label)
    return is_same_label and cells["label_source"] not in UNCONFIRMED_SOURCES


def keep_label(session: Session, image: str, expected: ExpectedCells | None = None) -> None:
    """Confirm a doubtful label."""
    save = partial(session.workspace.decisions.keep_label, image, expected)
    _submit_label_decision(session, [image], save, "Kept that label. It will not be doubted again.")


def skip_image(session: Session, image: str, expected: ExpectedCells | None = None) -> None:
    """Leave `image` undecided, and do not offer it again. A skip ignores `expected`."""
    row = session.workspace.decisions.get_row(image)
    step = replace(session.step, skipped_rows=session.step.skipped_rows | {row})
    session.push_step(step, status_message="Skipped.")
    _advance_if_page_is_complete(session)


def rename_label(session: Session, old_label: str, new_label: str) -> None:
    """Rename a label on all of its images in one step. An existing `new_label` merges the two."""
    workspace = session.workspace
    spelling = workspace.decisions.find_spelling(new_label)
    count = format_count(workspace.count_labels()[old_label], "image")
    if spelling in (None, old_label):
        message = f"Renamed “{old_label}” to “{new_label}” on {count}."
    else:
        message = f"Merged “{old_label}” into “{spelling}” on {count}."
    workspace.copy_colour_index(old_label, new_label)
    save = partial(workspace.decisions.rename_label, old_label, new_label)

    def drop_keywords(step: Step) -> Step:
        return replace(step, keywords=())

    _submit(session, ("rename", old_label), PendingDecision((), save, drop_keywords, message))
    if session.step.tab == "search":
        session.reload_step()


def set_relevance(
    session: Session, image: str, is_relevant: bool, expected: ExpectedCells | None = None
) -> None:
    """Mark a result as relevant or not. Repeating the same judgement withdraws it."""
    search, decisions = session.get_search(), session.workspace.decisions
    decisions.get_row(image)
    new_relevance = None if search.feedback.get(image) == is_relevant else is_relevant

    def record_feedback(step: Step) -> Step:
        if step.search is None or step.search.tag != search.tag:  # saved later, in another search
            return step
        feedback = {name: old for name, old in step.search.feedback.items() if name != image}
        if new_relevance is not None:
            feedback[image] = new_relevance
        return replace(step, search=replace(step.search, feedback=feedback))

    if not search.tag:
        session.push_step(record_feedback(session.step))
        return
    yes, no, unknown = ([image] if new_relevance is value else [] for value in (True, False, None))
    save = partial(decisions.tag, search.tag, yes, no, unknown, expected)
    _submit(session, ("tag", search.tag, image), PendingDecision([image], save, record_feedback))


def save_as_tag(session: Session, keyword: str, expected: ExpectedCells | None = None) -> None:
    """Save the feedback as `keyword`, and from now on each further judgement as it is made."""
    feedback, keyword = session.get_search().feedback, " ".join(keyword.split())
    relevant = [image for image, is_relevant in feedback.items() if is_relevant]
    irrelevant = [image for image, is_relevant in feedback.items() if not is_relevant]
    if not relevant:
        raise InputError("First mark an image that shows the keyword as relevant.")

    def start_tagging(step: Step) -> Step:
        if step.search is None or step.search.feedback != feedback:  # saved later
            return step
        keywords = tuple(dict.fromkeys([*step.keywords, keyword]))
        return replace(step, search=replace(step.search, tag=keyword), keywords=keywords)

    save = partial(session.workspace.decisions.tag, keyword, relevant, irrelevant, (), expected)
    message = f"Saved. The whole archive can now be searched for “{keyword}”."
    decision = PendingDecision([*feedback], save, start_tagging, message)
    _submit(session, ("tag", keyword, *feedback), decision)


def resolve_overwritten(session: Session, restore: Sequence[str], discard: Sequence[str]) -> None:
    """Save the overwritten decisions about the images in `restore`; give up those in `discard`."""
    decisions = session.workspace.decisions
    edits, restored, discarded = decisions.find_overwritten_edits(), set(restore), set(discard)
    if restored:
        restored_edits = decisions.redo([edit for edit in edits if edit.image in restored])
        session.push_step(session.step, restored_edits, "Saved again.")
    decisions.accept_overwrite([edit for edit in edits if edit.image in discarded])


def save_pending_decisions(session: Session) -> None:
    """Save the pending decisions in order. After a SaveError, the remaining ones stay pending."""
    errors = []
    for key, decision in list(session.pending_decisions.items()):
        try:
            edits = decision.save()
        except SaveError:
            raise
        except InputError as error:  # a conflict or an invalid value: a retry cannot succeed
            errors.append(error)
        else:
            session.push_step(decision.update_step(session.step), edits, decision.status_message)
        del session.pending_decisions[key]
    if errors:
        raise InputError(" ".join(map(str, errors)))
    _advance_if_page_is_complete(session)


def _submit(session: Session, key: tuple[str, ...], decision: PendingDecision) -> None:
    """Queue `decision`, replacing any pending one with the same `key`, and try to save."""
    session.pending_decisions.pop(key, None)
    session.pending_decisions[key] = decision
    save_pending_decisions(session)


def _submit_label_decision(
    session: Session, images: Sequence[str], save: Callable[[], list[Edit]], message: str
) -> None:
    rows = set(map(session.workspace.decisions.get_row, images))

    def record_decided_rows(step: Step) -> Step:
        if step.tab == "search":
            return step
        decided_rows, skipped_rows = step.decided_rows | rows, step.skipped_rows - rows
        return replace(step, decided_rows=decided_rows, skipped_rows=skipped_rows)

    decision = PendingDecision(images, save, record_decided_rows, message)
    _submit(session, ("label", *images), decision)


def _advance_if_page_is_complete(session: Session) -> None:
    step = session.step
    if step.tab in ("label", "doubts") and step.visible_rows:
        undecided_rows = step.find_undecided_rows(session.workspace.collection)
        if undecided_rows <= step.skipped_rows:
            session.reload_step(page=step.page + 1)
