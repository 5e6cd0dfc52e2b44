import ast
import re
import shutil
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from radseek.study.reference_results import TITLES, list_reference_files
from radseek.support.files import CHECKOUT, NOTEBOOKS
from radseek.support.source_hash import PACKAGE


@pytest.mark.parametrize("builder", [WheelBuilder, SdistBuilder])
def test_package_includes_notebooks_and_excludes_radiographs(builder, tmp_path):
    for name in ("pyproject.toml", ".gitignore", "README.md"):
        shutil.copy(CHECKOUT / name, tmp_path)
    private = [
        "a_images.png",
        "a_images.csv",
        "a_images.pdf",
        "report.html",
        "01_radiographs.ipynb",
    ]
    hidden = {f"figures/{directory}/{name}" for directory in TITLES for name in private}
    hidden |= {"data/irma/1.png", "figures/scans/a.csv", "figures/unifesp/unfinished-run-1/a.csv"}
    expected = {f"notebooks/{path.name}" for path in NOTEBOOKS}
    expected |= {f"figures/{directory}/a.csv" for directory in TITLES}
    for name in hidden | expected:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    packed = {file.relative_path for file in builder(str(tmp_path)).recurse_included_files()}
    assert expected <= packed
    assert not hidden & packed


def test_wheel_includes_library_files_and_reference_tables():
    packed = {file.path for file in WheelBuilder(str(CHECKOUT)).recurse_included_files()}
    library = [file for file in PACKAGE.rglob("*.*") if "__pycache__" not in file.parts]
    tables = [file for file in list_reference_files() if not file.stem.endswith("_images")]
    assert {str(file) for file in library + tables} <= packed


def normalize_name(requirement):
    return re.match(r"[\w.-]*", requirement)[0].lower().replace("_", "-")


def test_every_import_is_declared_and_every_dependency_is_used_and_pinned():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    required, extras = (
        set(map(normalize_name, project["dependencies"])),
        project["optional-dependencies"],
    )
    pinned = set(map(normalize_name, (CHECKOUT / "requirements.txt").read_text().splitlines()))
    assert required | set(map(normalize_name, extras["test"])) <= pinned | {"radseek"}

    nodes = [
        node for file in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))
    ]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {item.name for node in nodes if isinstance(node, ast.Import) for item in node.names}
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    declared = required | {normalize_name(line) for extra in extras.values() for line in extra}
    declared |= {"radseek", "distributed"}  # the second comes with dask[distributed]
    providers = packages_distributions()
    assert {
        name
        for name in packages
        if declared.isdisjoint(map(normalize_name, providers.get(name, [name])))
    } == set()
    imported = {normalize_name(item) for name in packages for item in providers.get(name, [])}
    # Users start the first themselves, and pydicom loads the other two.
    assert required - imported == {"jupyterlab", "pylibjpeg", "pylibjpeg-openjpeg"}
