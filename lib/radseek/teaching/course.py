"""Write a course directory for nbgrader, keeping the files that are already there."""

import glob
import json
import os
import sysconfig
from pathlib import Path
from unittest.mock import patch

from radseek.errors import InputError
from radseek.support.files import CHECKOUT, write_bytes
from radseek.support.source_hash import PACKAGE
from radseek.teaching.course_data import encode_course_data

SOURCES = sorted((CHECKOUT / "notebooks" / "assignments").glob("*.ipynb"))
CHECKER = PACKAGE / "classroom.py"
_EXPORTER_CLASS = "radseek.teaching.submissions.SubmissionExporter"

CONFIG = """\
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "radseek"

# Students are promised 30 seconds a cell, and the marker's machine may be slower than theirs.
c.Execute.timeout = 60

# Feedback says what failed, but shows no hidden test, either in a cell or in a traceback.
c.Execute.extra_arguments = ["--InteractiveShell.xmode=Minimal"]
c.GenerateFeedback.preprocessors = [
    "nbgrader.preprocessors.GetGrades",
    "nbgrader.preprocessors.ClearHiddenTests",
    "nbconvert.preprocessors.CSSHTMLHeaderPreprocessor",
]
"""

#: nbgrader also reads nbgrader_config.json, so a course gains these whatever its own settings are.
MARKING_CONFIG = {
    "Autograde": {
        "exporter_class": _EXPORTER_CLASS,
        "sanitize_preprocessors": [
            "nbgrader.preprocessors.ClearOutput",
            "radseek.teaching.marking.RestoreRoles",
            "nbgrader.preprocessors.OverwriteKernelspec",
            "nbgrader.preprocessors.OverwriteCells",
            "nbgrader.preprocessors.CheckCellMetadata",
        ],
        "autograde_preprocessors": [
            "radseek.teaching.marking.ExecuteHiddenTestsApart",
            "nbgrader.preprocessors.IgnorePattern",
            "nbconvert.preprocessors.ClearMetadataPreprocessor",
            "nbgrader.preprocessors.LimitOutput",
            "nbgrader.preprocessors.SaveAutoGrades",
            "nbgrader.preprocessors.AssignLatePenalties",
            "nbgrader.preprocessors.CheckCellMetadata",
        ],
    },
    # Otherwise an existing page is kept, with outdated marks.
    "GenerateFeedback": {"force": True},
}


def write_course(directory: Path) -> str:
    """Add the sources and student versions that `directory` lacks, and return a summary."""
    try:
        from nbgrader.converters import GenerateAssignment
        from nbgrader.coursedir import CourseDirectory
        from nbgrader.utils import capture_log
        from traitlets.config import PyFileConfigLoader
    except ImportError:
        raise InputError(
            'Assignments need an extra: pip install nbgrader, or in a clone, pip install ".[teach]"'
        ) from None

    root, config_path = directory.resolve(), directory / "nbgrader_config.py"
    if glob.escape(str(root)) != str(root):
        raise InputError(f"nbgrader cannot work in {root}: choose a path without [, * or ?.")
    if not config_path.exists():
        write_bytes(CONFIG.encode(), config_path)
    _write_marking_config(config_path.with_suffix(".json"))
    try:
        config = PyFileConfigLoader(config_path.name, str(root)).load_config()
        course = CourseDirectory(config=config, root=str(root))
    except Exception as error:  # the file is the teacher's Python code, which may raise anything
        raise InputError(f"{config_path} does not load ({error}): fix it or delete it.") from None

    # nbgrader runs `alembic` by name, which is not on PATH unless the environment is active.
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    generated_count, modified_names = 0, []
    for notebook_path in SOURCES:
        course.assignment_id = name = notebook_path.stem
        source_directory = Path(course.format_path(course.source_directory, ".", name))
        if not _write_assignment_source(notebook_path, source_directory):
            modified_names.append(name)
        if Path(course.format_path(course.release_directory, ".", name)).exists():
            continue
        with patch.dict(os.environ, PATH=search_path):
            result = capture_log(GenerateAssignment(course, config=config))
        if not result["success"]:
            raise InputError(
                f"nbgrader could not make a student version of {source_directory}: "
                f"to see why, run nbgrader generate_assignment {name} in {directory}"
            )
        generated_count += 1
    lines = [
        f"Made {generated_count} of {len(SOURCES)} student versions; existing files were kept.",
        f"Hand out the directories in {directory / course.release_directory}. "
        f"Keep {directory / course.source_directory} private: it holds the solutions.",
    ]
    if modified_names:
        lines.append(
            f"These differ from the versions that radseek now has: {', '.join(modified_names)}. To "
            "take radseek's, move the assignment out of both directories and run this again."
        )
    return "\n".join(lines)


def _write_marking_config(path: Path) -> None:
    """Write `MARKING_CONFIG`. An existing file only gains `exporter_class`, if it has none."""
    if not path.exists():
        write_bytes(json.dumps(MARKING_CONFIG, indent=2).encode(), path)
        return
    try:
        config = json.loads(path.read_bytes())
        autograde = config.setdefault("Autograde", {})
        if "exporter_class" in autograde:
            return
        autograde["exporter_class"] = _EXPORTER_CLASS
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{path} does not load ({error}): fix it or delete it.") from None
    write_bytes(json.dumps(config, indent=2).encode(), path)


def _write_assignment_source(notebook_path: Path, directory: Path) -> bool:
    """Write an assignment's missing files, and return whether its code is radseek's current code.

    nbgrader copies the checker and the data file from `directory` to the student version, and over
    the student's copies when it marks.
    """
    notebook, checker = directory / notebook_path.name, directory / CHECKER.name
    if not notebook.exists():
        write_bytes(notebook_path.read_bytes(), notebook)
    if b"from classroom import" not in notebook.read_bytes():
        return False  # a notebook of an earlier release, which imports radseek
    if not checker.exists():
        write_bytes(CHECKER.read_bytes(), checker)
    if not (data_path := directory / "phantoms.npz").exists():
        write_bytes(encode_course_data(), data_path)
    pairs = (notebook, notebook_path), (checker, CHECKER)
    return all(copy.read_bytes() == original.read_bytes() for copy, original in pairs)
