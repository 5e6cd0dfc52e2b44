"""Actions that start, restrict and refine a search."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from radseek.bench.session import Session
from radseek.bench.step import Search
from radseek.collection.labels.records import split_tags
from radseek.errors import InputError
from radseek.search.template_matching import Box
from radseek.support.text import normalize_text


def browse_images(session: Session, text: str) -> None:
    """List the images whose name or label contains `text`."""
    session.start_list("search", browse_text=text)


def reset_search(session: Session) -> None:
    """Browse all images, with no filter."""
    session.start_list("search", where={})


def search_by_keyword(session: Session, keyword: str) -> None:
    """Search for `keyword`. If it is a saved tag, feedback is saved to that tag."""
    cells = session.workspace.collection.table["tags"].unique()
    tags = {normalize_text(tag): tag for cell in cells for tag in split_tags(cell)}
    search = Search(keyword=keyword, tag=tags.get(normalize_text(keyword), ""))
    session.start_list("search", search=search if keyword.strip() else None)


def search_by_example(session: Session, image: str) -> None:
    """Search for images like `image`, which is in the archive."""
    example = session.workspace.collection.take([session.workspace.decisions.get_row(image)])
    session.start_list("search", search=Search(example=example))


def upload_chunk(session: Session, name: str, size: int, offset: int, chunk: str) -> None:
    """Receive a base64 `chunk` of a file. After the last one, search for images like that file."""
    example = session.upload_buffer.add_chunk(name, size, offset, base64.b64decode(chunk))
    if example is not None:
        session.start_list("search", search=Search(example=example))


def _change_query(session: Session, **changes: Any) -> None:
    """Run the search again with `changes`. Its feedback and its tag are kept."""
    search = replace(session.get_search().clear_results(), **changes)
    session.load_step(replace(session.step, search=search, page=0))


def set_box(session: Session, box: Sequence[float] | None) -> None:
    """Search for a region of the example, or with None for all of it."""
    _change_query(session, box=Box(*box) if box else None)


def set_required_keyword(session: Session, keyword: str) -> None:
    """Restrict a search by example to the images that have `keyword`, or with "" to any."""
    _change_query(session, keyword=keyword.strip() or None)


def set_patient_exclusion(session: Session, exclude: bool) -> None:
    """Leave the example's patient out of the results, or put them back."""
    _change_query(session, exclude_same_patient=exclude)


def _rerun_step(session: Session, **changes: Any) -> None:
    search = session.step.search and session.step.search.clear_results()
    session.load_step(replace(session.step, search=search, page=0, **changes))


def set_filter(session: Session, where: dict[str, list[str]]) -> None:
    """List only the images that have, in each column of `where`, one of its values."""
    _rerun_step(session, where=where)


def set_method(session: Session, method: str) -> None:
    """Run the same query, with the same feedback, under `method`."""
    session.workspace.get_archive(method).index  # noqa: B018 - a failed fit keeps the old method
    _rerun_step(session, method=method, keywords=())


def refine_search(session: Session) -> None:
    """Apply one round of relevance feedback."""
    search = session.get_search()
    feedback = search.feedback
    if feedback == search.applied_feedback:
        raise InputError("Mark some results as relevant or not, and then refine.")
    if search.applied_feedback.keys() <= feedback.keys():
        rounds, previous_results = (*search.rounds, feedback), search.results
    else:  # A withdrawn judgement has affected every round since it was made, so restart.
        rounds, previous_results = (feedback,) if feedback else (), None
    search = replace(search, rounds=rounds, previous_results=previous_results)
    session.load_step(replace(session.step, search=search, page=0))
