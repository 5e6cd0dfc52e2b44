"""Parallel maps over images, with a progress bar."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController
lazy from joblib import Parallel, cpu_count, delayed, parallel_config

from radseek.errors import InputError
from radseek.support.progress import track_progress

BATCH_SIZE = 8
# `map_parallel` splits a short list into smaller batches, so that no worker is idle for long.
_MIN_BATCH_COUNT = 64


def get_worker_count() -> int:
    """Return `RADSEEK_WORKERS`, or by default the number of cores."""
    text = os.environ.get("RADSEEK_WORKERS") or str(cpu_count())
    if not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise InputError(
            f"RADSEEK_WORKERS (--workers) must be an integer from 1 to 1024, got {text!r}."
        )
    return int(text)


@functools.lru_cache(1)
def _get_thread_controller(module_count: int) -> ThreadpoolController:
    """Discover the thread pools. That is slow, so it is repeated only if `module_count` changes."""
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use one BLAS thread, which is faster for small products and makes sums reproducible."""
    with _get_thread_controller(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@contextmanager
def use_dask_cluster() -> Iterator[None]:
    """Run `map_batches` on the Dask cluster at `RADSEEK_DASK`, if that variable is set."""
    if not (address := os.environ.get("RADSEEK_DASK")):
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ImportError:
        raise InputError('Dask needs an extra: pip install "dask[distributed]"') from None
    except OSError, ValueError:
        raise InputError(f"No Dask scheduler answers at {address}: check the address.") from None

    with client, parallel_config("dask"):
        yield


def map_slices[Result](
    function: Callable[[slice], Result], row_count: int, min_slice_size: int
) -> list[Result]:
    """Apply `function` in threads to slices that cover `row_count` rows, one per worker at most."""
    if row_count < 2 * min_slice_size:
        return [function(slice(0, row_count))]
    slice_count = min(get_worker_count(), row_count // min_slice_size)
    slices = [
        slice(row_count * index // slice_count, row_count * (index + 1) // slice_count)
        for index in range(slice_count)
    ]
    with ThreadPoolExecutor(slice_count) as pool:
        return list(pool.map(function, slices))


def _map_batch[Item, Result](
    function: Callable[[Item], Result], batch: Sequence[Item]
) -> list[Result]:
    return [function(item) for item in batch]


def map_batches[Item, Result](
    function: Callable[[Item], Result],
    batches: Iterable[Item],
    image_count: int,
    description: str,
    batch_size: int = BATCH_SIZE,
) -> Iterator[Result]:
    """Yield `function(batch)` in order. Threads suffice, as the costly calls release the GIL."""
    with limit_blas_threads():
        if image_count <= 2 * BATCH_SIZE:
            yield from map(function, batches)
            return

        run = Parallel(get_worker_count(), prefer="threads", return_as="generator")
        with track_progress(description, image_count) as add_completed:
            for result in run(map(delayed(function), batches)):
                add_completed(batch_size)
                yield result


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """Yield `function(item)` in order, computed in parallel. `description` labels the progress."""
    batch_size = min(BATCH_SIZE, 1 + len(items) // _MIN_BATCH_COUNT)
    batches = (items[start : start + batch_size] for start in range(0, len(items), batch_size))
    map_batch = functools.partial(_map_batch, function)
    for results in map_batches(map_batch, batches, len(items), description, batch_size):
        yield from results
