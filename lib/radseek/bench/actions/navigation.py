"""Actions that change the tab, the page or the step."""

from dataclasses import replace
from typing import get_args

import numpy as np

from radseek.bench.session import Session
from radseek.bench.step import Tab
from radseek.errors import InputError

MAX_PAGE_SIZE = 96


def refresh_view(session: Session) -> None:
    """Take no step. The reply shows what other windows and spreadsheets have changed."""
    if session.step.tab == "search" and session.step.keywords:
        archive = session.workspace.get_archive_for_task(session.step.method, by_keyword=True)
        session.steps[-1] = replace(session.step, keywords=tuple(archive.keywords))


def show_tab(session: Session, tab: Tab) -> None:
    """Go to `tab`. Search resumes its last query, and Label omits the images that were skipped."""
    if tab not in get_args(Tab):
        raise InputError(f"tab must be one of {', '.join(get_args(Tab))}, got {tab!r}.")
    last_step = session.find_last_step(tab)
    if tab == "search" and last_step:
        search = last_step.search and last_step.search.clear_results()
        session.load_step(replace(last_step, search=search, keywords=()))
    elif tab == "label" and last_step:
        session.start_list(tab, skipped_rows=last_step.skipped_rows)
    elif tab == "map":
        distances = np.linalg.norm(session.workspace.map_points - 0.5, axis=1)
        show_map_neighbours(session, int(distances.argmin()))
    else:
        session.start_list(tab)


def show_map_neighbours(session: Session, row: int) -> None:
    """List the images by their distance on the map from the image in `row`."""
    points = session.workspace.map_points
    distances = np.linalg.norm(points - points[row], axis=1)
    session.start_list("map", rows=tuple(np.argsort(distances, kind="stable").tolist()))


def go_to_page(session: Session, page: int) -> None:
    """Show `page`, counted from 0."""
    session.load_step(replace(session.step, page=max(page, 0)))


def set_page_size(session: Session, page_size: int) -> None:
    """Show `page_size` images a page, keeping the first visible image in view."""
    if not 1 <= page_size <= MAX_PAGE_SIZE:
        raise InputError(f"page_size must be from 1 to {MAX_PAGE_SIZE}, got {page_size}.")
    first_index = session.step.page * session.step.page_size
    session.load_step(replace(session.step, page_size=page_size, page=first_index // page_size))


def undo_step(session: Session) -> None:
    """Discard the newest unsaved decision, or else revert the current step and its edits."""
    message = "Undone."
    if session.pending_decisions:
        session.pending_decisions.popitem()
    elif len(session.steps) > 1:
        edits = session.step.edits
        if edits and len(session.workspace.decisions.undo(edits)) < len(edits):
            message = "Undone, except where the table was changed since."
        session.steps.pop()
    else:
        message = "There is nothing to undo."
    session.steps[-1] = replace(session.step, status_message=message)
