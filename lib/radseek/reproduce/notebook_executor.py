"""Execute notebooks in parallel, each in its own Jupyter kernel."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import nbformat
import psutil
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
lazy import papermill

from radseek.study.slider import WIDGET_MIME_TYPE
from radseek.support.parallel import get_worker_count

# A notebook starts after those whose cached results it uses. This only saves time: each runs alone.
_PREREQUISITES = {
    "02": ("00",),
    "03": ("02",),
    "04": ("02", "03"),
    "06": ("05",),
    "07": ("05", "06"),
    "08": ("05", "06"),
    "09": ("01", "04", "06"),
    "10": ("04", "06", "07", "08"),
    "12": ("09",),
    "13": ("09",),
    "14": ("04", "09"),
    "15": ("09",),
    "17": ("16",),
    "19": ("04", "06", "08"),
    "20": ("16",),
}
_BYTES_PER_KERNEL, _BYTES_PER_IMAGE = 1_000_000_000, 300_000
# A kernel's start-up, and the delivery of a finished cell's output, are slow on a busy machine.
# papermill's defaults are 60 and 4 seconds. A cell's computation has no timeout.
_KERNEL_TIMEOUT_SECONDS = 600
# With one BLAS thread, floating-point sums are the same on any number of cores.
_THREAD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OMP_WAIT_POLICY": "passive",
}
# The final garbage collection of a kernel takes half a second.
_SKIP_FINAL_COLLECTION = "import atexit, gc; atexit.register(gc.freeze); del atexit, gc"


class NotebookError(Exception):
    """A notebook did not run to its end."""


class KernelDiedError(NotebookError):
    """A notebook's kernel exited or did not start."""


def choose_kernel_count(image_count: int) -> int:
    """Return the number of workers, or the number of kernels that fit in memory if that is less."""
    kernel_bytes = _BYTES_PER_KERNEL + _BYTES_PER_IMAGE * image_count
    return max(1, min(get_worker_count(), psutil.virtual_memory().available // kernel_bytes))


class NotebookExecutor:
    """Runs up to `max_kernels` kernels of the current Python interpreter at a time."""

    def __init__(self, max_kernels: int) -> None:
        self.max_kernels = max_kernels
        self._managers: list[AsyncKernelManager] = []
        self._is_stopping = False

    def execute(
        self,
        notebook: nbformat.NotebookNode,
        parameters: Mapping[str, Any],
        environment: Mapping[str, str] | None = None,
    ) -> nbformat.NotebookNode:
        """Return `notebook` with new outputs, and with no record of when or where it ran.

        `environment` is added to the kernel's environment variables. Raises NotebookError.
        """
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        try:
            executed = papermill.execute_notebook(
                notebook,
                None,
                dict(parameters),
                kernel_name="python3",
                kernel_manager_class=self._build_manager_class(environment or {}),
                start_timeout=_KERNEL_TIMEOUT_SECONDS,
                iopub_timeout=_KERNEL_TIMEOUT_SECONDS,
                progress_bar=False,
                request_save_on_cell_execute=False,
                autosave_cell_every=0,
                record_timing=False,
                store_widget_state=False,
                coalesce_streams=True,
                extra_arguments=[
                    "--log-level=CRITICAL",
                    f"--IPKernelApp.exec_lines={_SKIP_FINAL_COLLECTION}",
                ],
            )
        except DeadKernelError:
            raise KernelDiedError(
                "The Python kernel died, possibly out of memory: free some, or use fewer images."
            ) from None
        except RuntimeError as error:  # jupyter_client has no narrower type for a failed start
            raise KernelDiedError(
                f"The Python kernel did not start ({error}): free some memory, and run this again."
            ) from error
        except CellTimeoutError as error:
            raise KernelDiedError(
                f"The Python kernel did not deliver a cell's output in {_KERNEL_TIMEOUT_SECONDS} "
                "seconds: run this again."
            ) from error
        except papermill.PapermillExecutionError as error:
            if error.ename == "InputError":
                raise NotebookError(error.evalue) from error
            location = f"cell {error.exec_count}: {error.ename}"
            raise NotebookError(f"{location}: {error.evalue}") from error
        return _strip_execution_metadata(executed)

    def run_all[Result](
        self, notebooks: Sequence[Path], run: Callable[[Path], Result]
    ) -> Iterator[tuple[Path, Result | NotebookError]]:
        """Call `run` on each notebook in parallel, and yield each result or error as it arrives.

        A notebook whose kernel died beside others is retried alone, with more free memory.
        """
        prerequisites = {
            path: [other for other in notebooks if _is_prerequisite(other, path)]
            for path in notebooks
        }
        has_dependents = {path for paths in prerequisites.values() for path in paths}
        sorter = TopologicalSorter(prerequisites)
        sorter.prepare()
        ready: list[Path] = []
        retries: list[Path] = []
        running: dict[Future, Path] = {}
        with ThreadPoolExecutor(self.max_kernels) as pool:
            try:
                while sorter.is_active():
                    # Notebooks with dependents start first, so that no core is idle at the end.
                    ready += sorter.get_ready()
                    ready.sort(key=lambda path: (path not in has_dependents, path.name))
                    while ready and len(running) < self.max_kernels:
                        path = ready.pop(0)
                        running[pool.submit(_run_or_return_error, run, path)] = path
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        path, result = running.pop(future), future.result()
                        sorter.done(path)
                        if isinstance(result, KernelDiedError) and self.max_kernels > 1:
                            retries.append(path)
                        else:
                            yield path, result
                for path in retries:
                    yield path, pool.submit(_run_or_return_error, run, path).result()
            finally:
                self._kill_kernels()

    def _kill_kernels(self) -> None:
        self._is_stopping = True
        for manager in self._managers:
            if process := getattr(manager.provisioner, "process", None):
                process.kill()

    def _build_manager_class(self, environment: Mapping[str, str]) -> type[AsyncKernelManager]:
        """Return a kernel manager that sets `environment` and registers for `_kill_kernels`."""
        executor, variables = self, {**os.environ, **_THREAD_ENVIRONMENT, **environment}

        class Manager(AsyncKernelManager):
            # A "python3" kernel that the user has registered may be another interpreter.
            kernel_spec = KernelSpec(**get_kernel_dict())

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                await super().start_kernel(env=variables, **options)
                executor._managers.append(self)
                if executor._is_stopping:
                    executor._kill_kernels()

        return Manager


def _is_prerequisite(candidate: Path, notebook: Path) -> bool:
    return candidate.name[:2] in _PREREQUISITES.get(notebook.name[:2], ())


def _run_or_return_error[Result](
    run: Callable[[Path], Result], path: Path
) -> Result | NotebookError:
    try:
        return run(path)
    except NotebookError as error:
        return error


def _strip_execution_metadata(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Remove papermill's metadata and parameter cell, and references to widgets."""
    notebook.metadata.pop("papermill", None)
    notebook.cells = [
        cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.tags
    ]
    for cell in notebook.cells:
        cell.metadata.pop("papermill", None)
        if not cell.metadata.tags:
            del cell.metadata["tags"]
        for output in list(cell.get("outputs", ())):
            # A widget's state ends with its kernel, so only its other representations are kept.
            if output.get("data", {}).pop(WIDGET_MIME_TYPE, None) and not output.data:
                cell.outputs.remove(output)
    return notebook
