"""Call a function in a worker process.

DICOM decoders abort on some corrupt files, and pydicom's warnings quote the header. In a separate
process whose output is discarded, they can neither terminate a run nor write a name to a log.
"""

import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, LifoQueue

from loky import BrokenProcessPool, ProcessPoolExecutor
lazy import psutil

TIMEOUT_SECONDS = 300
# A worker imports nothing from the working directory, and uses one core, as others run beside it.
_WORKER_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "OPENCV_FOR_THREADS_NUM": "1"}

_submit_lock = threading.Lock()


@functools.cache
def _get_idle_executors(process_id: int) -> LifoQueue[ProcessPoolExecutor]:
    """Return a process's idle executors. Each has one worker, so a crash fails only one call."""
    return LifoQueue()


def _initialize_worker(parent_id: int) -> None:
    """Discard all output, leave Ctrl+C to the parent, and exit when the parent does."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_id).wait()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _submit[T](executor: ProcessPoolExecutor, call: Callable[[], T]) -> Future[T]:
    """Submit `call`, which starts the executor's worker if it is not running."""
    # A daemonic process, such as a Dask worker, may not have children lest they become orphans.
    # This worker exits with its parent, so the restriction is lifted while it starts.
    process = multiprocessing.current_process()
    with _submit_lock:
        was_daemon, process.daemon = process.daemon, False
        try:
            return executor.submit(call)
        finally:
            process.daemon = was_daemon


def _run_call[T](executor: ProcessPoolExecutor, call: Callable[[], T]) -> T:
    """Return the result of `call`. Afterwards `executor` is either idle or shut down."""
    try:
        future = _submit(executor, call)
        if isinstance(error := future.exception(TIMEOUT_SECONDS), BrokenProcessPool):
            raise error
    except BaseException as failure:  # a crash, the timeout or KeyboardInterrupt
        executor.shutdown(kill_workers=True)
        if isinstance(failure, TimeoutError):
            raise ChildProcessError(f"The decoder ran for over {TIMEOUT_SECONDS} s.") from None
        raise
    _get_idle_executors(os.getpid()).put(executor)
    return future.result()


def call_isolated[T](function: Callable[..., T], *arguments: object) -> T:
    """Return `function(*arguments)`, computed in a worker process, or raise its exception.

    Raises ChildProcessError if the worker crashes, or runs for longer than `TIMEOUT_SECONDS`.
    """
    call = functools.partial(function, *arguments)
    # An idle worker may have been terminated from outside, so only a new worker's crash counts.
    with suppress(Empty, BrokenProcessPool):
        return _run_call(_get_idle_executors(os.getpid()).get_nowait(), call)
    executor = ProcessPoolExecutor(
        max_workers=1,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=_WORKER_ENVIRONMENT,
    )
    try:
        return _run_call(executor, call)
    except BrokenProcessPool:
        raise ChildProcessError("The decoder's process crashed.") from None
