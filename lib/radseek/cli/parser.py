"""The commands' options and help texts."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn
lazy from importlib.metadata import version

from radseek.catalogue import METHODS
from radseek.cli import commands

_SOURCE_HELP = "a directory or zip file, or phantoms, irma, irma-sample, unifesp or fracatlas"
_METHOD_LIST = "methods:\n" + "".join(
    f"  {name:8}{method.summary}\n" for name, method in METHODS.items()
)


class _Parser(argparse.ArgumentParser):
    """A parser that reports an error in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"radseek: {message} (see {self.prog} --help)\n")


class _VersionAction(argparse.Action):
    """Like argparse's "version" action, but it reads the package's metadata only when called."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print("radseek", version("radseek"))
        parser.exit()


def _parse_condition(text: str) -> tuple[str, str]:
    column, separator, value = text.partition("=")
    if not (column and separator):
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, got {text!r}")
    return column, value


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Each sets `run` to its function in `commands`."""
    parser = _Parser(
        prog="radseek",
        description="Search radiographs by example and by keyword. For research and teaching.",
        epilog="Each command's --help has examples.",
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_command in (
        *(_add_reproduce, _add_search, _add_annotate, _add_audit, _add_bench),
        *(_add_evaluate, _add_export, _add_fit),
        *(_add_cache, _add_notebooks, _add_assignments),
    ):
        add_command(subparsers)
    return parser


def _add_command(
    subparsers: Any, name: str, run: Callable[..., int], summary: str, *examples: str
) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:\n" + "".join(f"  radseek {name} {example}\n" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


# Options that several commands share


def _add_data_options(
    parser: argparse.ArgumentParser, where_help: str = "use only these images", **data_options: Any
) -> None:
    add_option = parser.add_argument_group("data").add_argument
    add_option(
        "--data", metavar="SOURCE", help=_SOURCE_HELP, **(data_options or {"required": True})
    )
    add_option("--labels", type=Path, metavar="FILE", help="a .csv or .xlsx table of labels")
    add_option("--label-from", metavar="FIELD", help="a DICOM field, such as BodyPartExamined")
    add_option("--image-column", metavar="NAME", help="the table's column of image names")
    add_option(
        "--label-column",
        action="append",
        metavar="NAME",
        help="the table's column of labels; repeat it for several labels an image",
    )
    add_option("--patient-column", metavar="NAME", help="the table's column of patient ids")
    add_option(
        "--allow-missing-images", action="store_true", help="ignore rows whose image is absent"
    )
    add_option(
        "--where",
        action="append",
        type=_parse_condition,
        metavar="COLUMN=VALUE",
        help=f"{where_help}; repeat it for other columns, or for other values of one column",
    )


def _add_method_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_METHOD_LIST}\n{parser.epilog}"
    add_option = parser.add_argument_group("method").add_argument
    add_option("--method", metavar="M", help="default: fusion")
    add_option(
        "--settle",
        action=argparse.BooleanOptionalAction,
        help="crop, rotate and invert images to match the archive (fusion does by default)",
    )


def _add_result_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument
    add_option("--rebuild", action="store_true", help="fit from scratch instead of updating")
    add_option("--csv", type=Path, metavar="FILE", help="write the table instead of printing it")
    add_option(
        "--sheet", type=Path, metavar="FILE", help="a contact sheet: .html, .png, .jpg or .pdf"
    )


def _add_worker_options(parser: argparse.ArgumentParser) -> None:
    add_option = parser.add_argument_group("parallelism").add_argument
    add_option("--workers", metavar="N", help="parallel workers (default: one per core)")
    add_option("--dask", metavar="ADDRESS", help="extract features on this Dask cluster")


def _add_output_directory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")


# The commands


def _add_reproduce(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "reproduce",
        commands.run_reproduce,
        "run the notebooks, and write every figure and table",
        "",
        "--data scans --out results",
        "-p sigma_d 0.2 -p alpha 0.5 04 08",
    )
    add_option = parser.add_argument
    add_option("notebooks", nargs="*", metavar="NOTEBOOK", help="such as 04 (default: all)")
    add_option("--out", type=Path, metavar="DIR", help="default: figures/<collection>")
    add_option(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter, such as seed, sigma_d or alpha",
    )
    _add_data_options(parser, default="phantoms")
    _add_worker_options(parser)


def _add_search(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "search",
        commands.run_search,
        "find images like an example, with a keyword, or both",
        "--data scans --like new/wrist.dcm --sheet found.html",
        "--data scans --like new/wrist.dcm --box 40 60 160 180",
        "--data scans --like new/wrist.dcm --keyword metal --exclude-same-patient",
        "--data scans --keyword wrist --where hospital=2",
        '--data phantoms --keyword "left hand" --top 20 --csv hands.csv',
    )
    parser.set_defaults(report_usage_error=parser.error)
    add_option = parser.add_argument
    add_option("--like", nargs="+", action="extend", metavar="PATH", help="images or directories")
    add_option(
        "--keyword",
        action="append",
        metavar="TEXT",
        help="a label, a saved keyword or a term of the IRMA code; repeat it to require both",
    )
    add_option(
        "--box",
        nargs=4,
        type=float,
        metavar=("LEFT", "TOP", "RIGHT", "BOTTOM"),
        help="search for this region of the example, in pixels from its top left corner",
    )
    add_option("--top", type=int, default=10, metavar="K", help="results a query (default: 10)")
    add_option(
        "--exclude-same-patient", action="store_true", help="leave out the example's patient"
    )
    _add_result_options(parser)
    _add_data_options(parser, where_help="list only these images")
    _add_method_options(parser)
    _add_worker_options(parser)


def _add_annotate(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "annotate",
        commands.run_annotate,
        "give images a label, an IRMA code and keywords",
        "new --data scans --csv labels-for-new.csv",
        "new --data scans --label-column region --label-column view",
        "new --model scans.model",
    )
    parser.set_defaults(report_usage_error=parser.error)
    add_option = parser.add_argument
    add_option("paths", nargs="+", metavar="PATH", help="images or directories")
    add_option("--model", type=Path, metavar="FILE", help="use a model from fit instead of --data")
    add_option(
        "--adapt", action="store_true", help="learn from these images too, as from a new hospital"
    )
    _add_result_options(parser)
    _add_data_options(parser, required=False)
    _add_method_options(parser)
    _add_worker_options(parser)


def _add_audit(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "audit",
        commands.run_audit,
        "list doubtful labels, duplicates and outliers, and propose labels",
        "--data export --label-from BodyPartExamined --out audit",
    )
    _add_output_directory(parser)
    _add_data_options(parser)
    _add_method_options(parser)
    _add_worker_options(parser)


def _add_bench(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "bench",
        commands.run_bench,
        "label and search an archive in a browser",
        "--data export --labels my-labels.csv",
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    _add_data_options(parser)
    _add_method_options(parser)


def _add_evaluate(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "evaluate",
        commands.run_evaluate,
        "cross-validate by patient, and write the error and a confusion matrix",
        "--data scans --out evaluation",
        "--data scans --group-by hospital --out evaluation",
    )
    _add_output_directory(parser)
    parser.add_argument(
        "--group-by", metavar="COLUMN", help="hold out each value of this column in turn"
    )
    _add_data_options(parser)
    _add_method_options(parser)
    _add_worker_options(parser)


def _add_export(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "export",
        commands.run_export,
        "write class directories and a metadata.csv, split by patient",
        "--data scans --out dataset",
    )
    _add_output_directory(parser)
    add_option = parser.add_argument
    add_option("--test-fraction", type=float, default=0.2, metavar="F", help="default: 0.2")
    add_option("--seed", type=int, default=0, metavar="N", help="chooses the split (default: 0)")
    _add_data_options(parser)
    _add_worker_options(parser)


def _add_fit(subparsers: Any) -> None:
    parser = _add_command(
        subparsers,
        "fit",
        commands.run_fit,
        "save a model that labels images on another computer",
        "--data scans --out scans.model",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the model file")
    _add_data_options(parser)
    _add_method_options(parser)
    _add_worker_options(parser)


def _add_cache(subparsers: Any) -> None:
    summary = "show the cache's location and size"
    parser = _add_command(subparsers, "cache", commands.run_cache, summary, "", "--clear")
    parser.add_argument("--clear", action="store_true", help="delete it; nothing of yours is in it")


def _add_notebooks(subparsers: Any) -> None:
    summary = "copy the notebooks to a directory, to open in JupyterLab"
    parser = _add_command(subparsers, "notebooks", commands.run_notebooks, summary, "study")
    parser.add_argument("directory", type=Path, metavar="DIR", help="existing files are kept")


def _add_assignments(subparsers: Any) -> None:
    summary = "write a course directory for nbgrader"
    parser = _add_command(subparsers, "assignments", commands.run_assignments, summary, "course")
    parser.add_argument("directory", type=Path, metavar="DIR", help="existing files are kept")
