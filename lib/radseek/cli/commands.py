"""A function for each command, which returns its exit status. The library is imported lazily."""

import gc
import os
import shlex
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from radseek.errors import InputError
lazy from radseek.bench.server import serve
lazy from radseek.curation.audit_page import write_audit
lazy from radseek.curation.evaluation_report import write_evaluation
lazy from radseek.curation.export import export_dataset
lazy from radseek.reproduce.runner import reproduce
lazy from radseek.search.archive import Archive
lazy from radseek.search.outputs import Inputs
lazy from radseek.search.results import Results
lazy from radseek.search.saved_model import load_model
lazy from radseek.search.sheets import check_sheet_name
lazy from radseek.support import cache
lazy from radseek.support.files import NOTEBOOKS, write_bytes
lazy from radseek.support.outputs import expand_path, resolve_path
lazy from radseek.teaching.course import write_course

_DATA_OPTIONS = (
    *("labels", "label_from", "image_column", "label_column", "patient_column"),
    *("allow_missing_images", "where"),
)


def _get_data_options(args: Namespace) -> dict[str, Any]:
    """Return the data options that were given, as keyword arguments of `Archive`."""
    options = {name: value for name in _DATA_OPTIONS if (value := getattr(args, name))}
    if args.where:
        options["where"] = {}
        for column, value in args.where:
            options["where"].setdefault(column, []).append(value)
    return options


def _get_method_options(args: Namespace) -> dict[str, Any]:
    """Return the method options that were given, as keyword arguments of `Archive`."""
    options = {"method": args.method, "settle": args.settle}
    return {name: value for name, value in options.items() if value is not None}


def _import_library() -> None:
    """Import `Archive`, with the garbage collector and the allocator tuned for speed."""
    gc.disable()  # imports create no garbage, and collecting takes a fifth of a warm search
    import_module("radseek.search.archive")
    gc.freeze()
    gc.set_threshold(100_000)  # nor do the many small records of a large directory
    gc.enable()
    # Freeing one large block raises glibc's mmap and trim thresholds. Otherwise it returns each
    # image's scratch arrays to the system, and mapping them again doubles the time of SIFT.
    bytes(30_000_000)


def _open_archive(args: Namespace, **overrides: Any) -> Archive:
    _import_library()
    return Archive(args.data, **_get_data_options(args) | _get_method_options(args) | overrides)


def _check_outputs(args: Namespace, inputs: Inputs, queries: Sequence[str]) -> None:
    """Refuse a bad `--csv` or `--sheet` before the model is fitted."""
    if args.sheet:
        check_sheet_name(args.sheet)
        if args.csv and resolve_path(args.csv) == resolve_path(args.sheet):
            raise InputError(f"--csv and --sheet must name different files, got {args.csv} twice.")
    for path in filter(None, (args.csv, args.sheet)):
        inputs._replace(queries=queries).check_output(expand_path(path))


def _write_results(results: Results, args: Namespace) -> int:
    """Print or save `results`. The exit status is 1 if a query could not be read."""
    if args.csv:
        results.save_csv(args.csv)
    else:
        print(results.as_text())
    if args.sheet:
        results.save_sheet(args.sheet)
    return 1 if len(results.skipped) else 0


def run_reproduce(args: Namespace) -> int:
    parameters = dict(args.parameters)
    print(reproduce(args.data, args.out, parameters, args.notebooks, **_get_data_options(args)))
    return 0


def run_search(args: Namespace) -> int:
    if not (args.like or args.keyword):
        args.report_usage_error("give --like, --keyword or both")
    archive = _open_archive(args, where=None)  # --where filters the results, not the training set
    _check_outputs(args, archive.inputs, args.like or ())
    results = (archive.rebuilt() if args.rebuild else archive).search(
        args.like,
        keyword=args.keyword,
        top=args.top,
        box=args.box,
        where=_get_data_options(args).get("where"),
        exclude_same_patient=args.exclude_same_patient,
    )
    return _write_results(results, args)


def run_annotate(args: Namespace) -> int:
    if args.model:
        return _annotate_with_saved_model(args)
    if args.data is None:
        args.report_usage_error("give --data or --model")
    archive = _open_archive(args)
    _check_outputs(args, archive.inputs, args.paths)
    results = (archive.rebuilt() if args.rebuild else archive).annotate(args.paths, args.adapt)
    return _write_results(results, args)


def _annotate_with_saved_model(args: Namespace) -> int:
    names = [name for name in ("data", "adapt", "rebuild") if getattr(args, name)]
    if names := [*names, *_get_data_options(args), *_get_method_options(args)]:
        args.report_usage_error(f"--model cannot be combined with --{names[0].replace('_', '-')}")
    _import_library()
    return _write_results(load_model(args.model).annotate(args.paths), args)


def run_audit(args: Namespace) -> int:
    print(write_audit(_open_archive(args), expand_path(args.out)))
    return 0


def run_bench(args: Namespace) -> int:
    _import_library()
    options = _get_data_options(args) | _get_method_options(args)
    serve(args.data, port=args.port, open_browser=not args.no_browser, **options)
    return 0


def run_evaluate(args: Namespace) -> int:
    print(write_evaluation(_open_archive(args), expand_path(args.out), args.group_by))
    return 0


def run_export(args: Namespace) -> int:
    collection = Archive(args.data, **_get_data_options(args)).collection
    directory = expand_path(args.out)
    metadata = export_dataset(collection, directory, args.test_fraction, args.seed)
    for split, image_count in metadata["split"].value_counts().items():
        note = " (unlabelled, or of a class with one patient)" if split == "unsplit" else ""
        print(f"{directory / str(split)}: {image_count:,} images{note}")
    return 0


def run_fit(args: Namespace) -> int:
    _open_archive(args).save_model(args.out)
    print(expand_path(args.out))
    return 0


def run_cache(args: Namespace) -> int:
    directory = cache.get_cache_directory()
    if args.clear:
        if not os.access(directory, os.W_OK):
            raise InputError(f"{directory} cannot be cleared: check its permissions.")
        cache.clear()
    size, limit = cache.measure_size() / 1e9, cache.get_size_limit() / 1e9
    print(f"{directory} holds {size:.2f} GB, and is pruned to {limit:g} GB.")
    return 0


def run_notebooks(args: Namespace) -> int:
    directory = expand_path(args.directory)
    for notebook in NOTEBOOKS:
        if not (directory / notebook.name).exists():
            write_bytes(notebook.read_bytes(), directory / notebook.name)
    command = f"jupyter lab {shlex.quote(str(directory))}"
    print(f"The notebooks are in {directory}. Open them with: {command}")
    return 0


def run_assignments(args: Namespace) -> int:
    print(write_course(expand_path(args.directory)))
    return 0
