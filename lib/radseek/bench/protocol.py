"""The requests that the page can send, and their replies.

A request is `{"action": name, **arguments}`, where `name` is that of a function listed here.
A reply has a `view`, a `result` or an `error`.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from radseek.bench import exports, view_model, viewer
from radseek.bench.actions import deciding, navigation, searching
from radseek.bench.cards import Json
from radseek.bench.session import Session
from radseek.errors import InputError


def _index_by_name(*functions: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {function.__name__: function for function in functions}


#: These change the session. The reply holds the new `view`.
ACTIONS = _index_by_name(
    navigation.refresh_view,
    navigation.show_tab,
    navigation.show_map_neighbours,
    navigation.go_to_page,
    navigation.set_page_size,
    navigation.undo_step,
    searching.browse_images,
    searching.reset_search,
    searching.search_by_keyword,
    searching.search_by_example,
    searching.upload_chunk,
    searching.set_box,
    searching.set_required_keyword,
    searching.set_patient_exclusion,
    searching.set_filter,
    searching.set_method,
    searching.refine_search,
    deciding.label_images,
    deciding.keep_label,
    deciding.skip_image,
    deciding.rename_label,
    deciding.set_relevance,
    deciding.save_as_tag,
    deciding.resolve_overwritten,
    deciding.save_pending_decisions,
)
#: These change nothing. The reply holds their return value as `result`.
QUERIES = _index_by_name(
    exports.export_labels,
    exports.export_results_table,
    exports.export_results_sheet,
    view_model.list_filter_options,
    viewer.describe_image,
    viewer.read_region,
)


def handle_request(session: Session, request: Json) -> Json:
    """Return the reply to `request`. A failure gives a one-line `error` and the current `view`."""
    try:
        return _dispatch(session, **request)
    except Exception as error:  # Jupyter would hide a traceback in its log
        reply: Json = {"error": format_error(error)}
    with suppress(Exception):  # the table itself may be unreadable
        session.refresh()
        reply["view"] = view_model.build_view(session)
    return reply


def _dispatch(session: Session, action: str, **arguments: Any) -> Json:
    if action not in ACTIONS | QUERIES:
        raise InputError(f"action must be one of {', '.join(ACTIONS | QUERIES)}, got {action!r}.")
    session.refresh()
    if action in QUERIES:
        return {"result": QUERIES[action](session, **arguments)}
    ACTIONS[action](session, **arguments)
    session.refresh()
    return {"view": view_model.build_view(session)}


def format_error(error: Exception) -> str:
    """Return `error` as one line. Any but an InputError is also logged, with its traceback."""
    message = " ".join(str(error).splitlines())
    if isinstance(error, InputError):
        return message
    logging.getLogger("radseek").error("Unexpected error in the bench.", exc_info=error)
    return f"{type(error).__name__}: {message}"
