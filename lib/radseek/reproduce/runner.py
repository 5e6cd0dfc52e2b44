"""`radseek reproduce`: execute the notebooks, and collect the files that they write."""

import ast
import itertools
import logging
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

import nbformat

import radseek
from radseek.collection.collection import Collection
from radseek.collection.sources import open_collection
from radseek.errors import InputError
from radseek.reproduce.notebook_executor import NotebookError, NotebookExecutor, choose_kernel_count
from radseek.reproduce.report import render_report
from radseek.reproduce.results_directory import (
    ResultsDirectory,
    choose_results_directory,
    create_scratch_directory,
    is_reference_directory,
    lock_directory,
)
from radseek.study.reference_results import list_reference_files
from radseek.study.run_config import RunConfig
from radseek.support import cache
from radseek.support.files import NOTEBOOKS
from radseek.support.settings import Settings

_RECORDED_PACKAGES = (
    *("radseek", "matplotlib", "numba", "numpy", "opencv-python-headless", "pandas", "papermill"),
    *("pillow", "pydicom", "pywavelets", "scikit-learn", "scipy", "seaborn", "torch"),
    "transformers",
)


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """Return the notebooks named as `4`, `04`, `query_by_example` or by file name, or else all."""
    path_by_alias = {
        alias: path
        for path in NOTEBOOKS
        for alias in (path.stem, path.stem[:2], str(int(path.stem[:2])), path.stem[3:])
    }
    for name in names:
        if Path(name).stem not in path_by_alias:
            choices = ", ".join(path.stem for path in NOTEBOOKS)
            raise InputError(f"There is no notebook {name!r}. Choose from {choices}.")
    return sorted({path_by_alias[Path(name).stem] for name in names}) or NOTEBOOKS


def reproduce(
    data: str,
    out: Path | None,
    parameters: Mapping[str, str],
    notebook_names: Sequence[str],
    *,
    where: Mapping[str, str | Sequence[str]] | None = None,
    **table_options: Any,
) -> Path:
    """Run notebooks on a collection, and return the path of report.html.

    Parameters
    ----------
    data : str
        A source that `open_collection` accepts.
    out : Path or None
        The results directory. The default is figures/NAME.
    parameters : mapping of str to str
        Settings as typed after `-p`.
    notebook_names : sequence of str
        See `find_notebooks`.
    where : mapping, optional
        Restricts the run to the images that `Collection.match_rows` selects.
    **table_options
        Keyword arguments of `open_collection`.

    Raises
    ------
    InputError
        If a notebook failed. The other notebooks still run, and the report is still written.
    """
    settings, notebooks = Settings.parse(parameters), find_notebooks(notebook_names)
    source = _Source(data, table_options, where or {})
    config = RunConfig(source.open_collection(), settings, source.describe_options())
    out, failures = choose_results_directory(out, config), {}
    with lock_directory(out):
        results = ResultsDirectory(out, config, _get_versions())
        results.check_unedited([path.stem for path in notebooks])
        with create_scratch_directory(out) as scratch_directory:
            runner = _NotebookRunner(source, results, scratch_directory, len(notebooks))
            for path, result in runner.executor.run_all(notebooks, runner.run_notebook):
                if isinstance(result, NotebookError):
                    failures[path.stem] = str(result)
                    _print_status(f"  {path.stem} failed: {result}")
                else:
                    results.add_notebook(path.stem, *result)
        results.write_files({"report.html": render_report(results, failures).encode()})
    if results.backup_directory:
        _print_status(f"Older files that may have been edited are in {results.backup_directory}.")
    if failures:
        name, error = min(failures.items())
        raise InputError(f"{name}: {error} ({len(failures)} of {len(notebooks)} notebooks failed)")
    return out / "report.html"


def _get_versions() -> dict[str, str]:
    recorded = {
        name: package.version for name in _RECORDED_PACKAGES for package in distributions(name=name)
    }
    return {"python": platform.python_version(), **recorded}


def _print_status(line: str) -> None:
    # A single write, because threads share the stream.
    print(f"{line}\n", end="", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class _Source:
    """The arguments that select a run's images and labels."""

    data: str
    table_options: Mapping[str, Any] = field(default_factory=dict)
    where: Mapping[str, str | Sequence[str]] = field(default_factory=dict)

    def open_collection(self) -> Collection:
        images = open_collection(self.data, **self.table_options)
        if self.where:
            images = images.take(images.match_rows(self.where))
            if not len(images):
                raise InputError(f"No image of {self.data} matches --where {dict(self.where)}.")
        return images

    def describe_options(self) -> tuple[str, ...]:
        """Return "name = value" for each option in use. A table is given by file name only."""
        options = {name: value for name, value in sorted(self.table_options.items()) if value}
        if "labels" in options:
            options["labels"] = Path(options["labels"]).name
        options |= {f"where {column}": self.where[column] for column in sorted(self.where)}
        return tuple(
            f"{name} = {'; '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
            for name, value in options.items()
        )


class _NotebookResult(NamedTuple):
    files: dict[str, bytes]
    parameters: dict[str, Any]
    seconds: float


class _NotebookRunner:
    """Runs single notebooks with the configuration of `results`, and caches their files."""

    def __init__(
        self,
        source: _Source,
        results: ResultsDirectory,
        scratch_directory: Path,
        notebook_count: int,
    ) -> None:
        self.source, self.results, self.scratch_directory = source, results, scratch_directory
        self.images = results.config.collection
        self.executor = NotebookExecutor(min(notebook_count, choose_kernel_count(len(self.images))))
        self._notebook_count, self._start_counter = notebook_count, itertools.count(1)
        self._verified_signature: str | None = None

    def run_notebook(self, path: Path) -> _NotebookResult:
        """Return a notebook's files, from the cache if none of their inputs has changed."""
        text = path.read_text("utf-8")
        notebook = nbformat.reads(text, 4)
        parameters = _select_used_settings(notebook, self.results.config.settings)
        key = self._make_cache_key(text, parameters)
        signature_before = _compute_tree_signature(self.images.root)
        number = next(self._start_counter)
        position = number if number <= self._notebook_count else "retry"
        _print_status(f"[{position}/{self._notebook_count}] {path.stem}")
        if cached_result := cache.load(key):
            return cached_result
        result = self._execute(notebook, path.name, parameters)
        signature_after = _compute_tree_signature(self.images.root)
        self._check_collection_unchanged(signature_after)
        # A directory that was edited and then restored may have affected the notebook in between.
        if signature_after == signature_before and self._make_cache_key(text, parameters) == key:
            cache.store(key, result)
        return result

    def _make_cache_key(self, notebook_text: str, parameters: dict[str, Any]) -> str:
        # Reference results are only displayed, so the runs that write them are independent.
        is_reference = is_reference_directory(self.results.path)
        references = [] if is_reference else [path.read_bytes() for path in list_reference_files()]
        images = self.images, self.images.name, self.images.skipped.to_numpy().tolist()
        source = self.source.data, self.source.describe_options()
        versions = self.results.record["versions"]
        return cache.make_key(
            radseek, notebook_text, parameters, source, images, references, versions
        )

    def _execute(
        self, notebook: nbformat.NotebookNode, file_name: str, parameters: dict[str, Any]
    ) -> _NotebookResult:
        start_time = time.perf_counter()
        working_directory = Path(tempfile.mkdtemp(dir=self.scratch_directory))
        (output_directory := working_directory / "out").mkdir()
        # Captions name changed settings, so a notebook gets only those that are in its cache key.
        config = RunConfig(self.images, Settings(**parameters), self.source.describe_options())
        environment = config.write(working_directory / "run_config.pickle")
        environment["TMPDIR"] = str(working_directory)  # temporary files may be radiographs too
        values = {"data": self.source.data, **parameters}
        declared = {name: values[name] for name in _get_declared_names(notebook) & values.keys()}
        # Rewrite the parameters cell, so that the executed notebook shows the values that it used.
        cell = _get_parameters_cell(notebook)
        cell.source = re.sub(
            r"(?m)^(\w+) = .*",
            lambda line: f"{line[1]} = {declared[line[1]]!r}" if line[1] in declared else line[0],
            cell.source,
        )
        arguments = {**declared, "out": str(output_directory)}
        executed = self.executor.execute(notebook, arguments, environment)
        paths = sorted(path for path in output_directory.iterdir() if path.is_file())
        files = {path.name: path.read_bytes() for path in paths}
        files[file_name] = f"{nbformat.writes(executed)}\n".encode()
        return _NotebookResult(files, parameters, round(time.perf_counter() - start_time, 1))

    def _check_collection_unchanged(self, signature: str) -> None:
        if signature == self._verified_signature:
            return
        # The collection's summary and notes were logged when it was first opened.
        logger, drop_records = logging.getLogger("radseek"), lambda record: False
        logger.addFilter(drop_records)
        try:
            fingerprint = self.source.open_collection().fingerprint
        finally:
            logger.removeFilter(drop_records)
        if fingerprint != self.images.fingerprint:
            raise InputError(f"{self.source.data} changed during the run: start it again.")
        self._verified_signature = signature


def _get_parameters_cell(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    return next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))


def _get_declared_names(notebook: nbformat.NotebookNode) -> set[str]:
    nodes = ast.walk(ast.parse(_get_parameters_cell(notebook).source))
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _select_used_settings(notebook: nbformat.NotebookNode, settings: Settings) -> dict[str, Any]:
    """Return the settings that `notebook` declares, or all if it can read `study.settings`."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    # The second alternative is `study` as an argument: the function called may read its settings.
    reads_all = re.search(r"\.settings\b|\bstudy\s*[,)]", code)
    declared = _get_declared_names(notebook)
    return {
        name: value for name, value in asdict(settings).items() if reads_all or name in declared
    }


def _compute_tree_signature(root: Path | None) -> str:
    """Return a hash that changes when anything below `root` is written, renamed or removed."""
    signatures = []
    for directory, _, file_names in os.walk(root) if root else ():
        for path in (directory, *(f"{directory}/{name}" for name in file_names)):
            with suppress(FileNotFoundError):
                status = os.stat(path)  # noqa: PTH116 - faster than Path
                # On Windows st_ctime is the creation time, so only st_mtime shows an edit.
                signatures.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return cache.make_key(sorted(signatures))
