"""The progress of a loop over images, shown in the terminal and reported to a listener."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

lazy from tqdm import tqdm

#: The minimum time between two reports, and before the first, so that a short loop shows nothing.
REPORT_INTERVAL_SECONDS = 0.5


class Progress(NamedTuple):
    """The state of one loop. `remaining_seconds` extrapolates its mean rate so far."""

    description: str
    completed_count: int
    total_count: int
    remaining_seconds: float


#: Called with None when a loop that has been reported ends.
type ProgressListener = Callable[[Progress | None], object]

_listener: ContextVar[ProgressListener] = ContextVar("listener", default=lambda _: None)


@contextmanager
def report_progress_to(listener: ProgressListener) -> Iterator[None]:
    """Call `listener` with the progress of each loop that this thread runs inside the block."""
    with _listener.set(listener):
        yield


@contextmanager
def track_progress(description: str, total_count: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds a number of images to those completed, up to `total_count`."""
    listener, completed_count = _listener.get(), 0
    start_time = report_time = time.monotonic()

    def add_completed(count: int) -> None:
        nonlocal completed_count, report_time
        count = min(count, total_count - completed_count)
        completed_count += count
        progress_bar.update(count)
        if (now := time.monotonic()) - report_time >= REPORT_INTERVAL_SECONDS:
            remaining_seconds = (now - start_time) * (total_count / completed_count - 1)
            listener(Progress(description, completed_count, total_count, remaining_seconds))
            report_time = now

    options = {"unit": "image", "delay": REPORT_INTERVAL_SECONDS, "leave": False, "disable": None}
    with tqdm(desc=description, total=total_count, **options) as progress_bar:
        try:
            yield add_completed
        finally:
            if report_time != start_time:
                listener(None)
