"""Requirements on every committed notebook. nbval checks their outputs."""

import ast
import functools
import inspect
from dataclasses import asdict

import nbformat
import pytest

from radseek import Archive
from radseek.support.files import NOTEBOOKS
from radseek.support.settings import Settings


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_declares_default_settings_and_has_outputs(path):
    notebook = nbformat.read(path, 4)
    [cell] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    exec(cell.source, {}, declared := {})
    assert declared.items() <= {"data": "phantoms", "out": None, **asdict(Settings())}.items()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert path.stat().st_size < 1_100_000


def find_omitted_settings(code):
    """Return "function(setting)" for argument library call in `code` that omits a study setting."""
    nodes, names = list(ast.walk(ast.parse(code))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and "radseek" in ast.unparse(node):
            exec(ast.unparse(node), names)
    omitted = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        first, *rest = (name := ast.unparse(call.func)).split(".")
        if first not in names or name == "Study" or not all(map(str.isidentifier, rest)):
            continue
        function = functools.reduce(getattr, rest, names[first])
        if not (getattr(function, "__module__", None) or "").startswith("radseek"):
            continue
        has_star_argument = any(isinstance(argument, ast.Starred) for argument in call.args)
        if has_star_argument or any(keyword.arg is None for keyword in call.keywords):
            continue
        parameters = list(inspect.signature(function).parameters)[len(call.args) :]
        if function is Archive:  # its settings have no names in its signature
            method_names = [
                argument.value for argument in call.args[1:2] if isinstance(argument, ast.Constant)
            ]
            parameters += Settings().get_method_settings(
                method_names[0] if method_names else "fusion"
            )
        unused = set(parameters) - {keyword.arg for keyword in call.keywords}
        omitted |= {f"{name}({setting})" for setting in unused & asdict(Settings()).keys()}
    return omitted


def test_detects_omitted_setting():
    imports = "from radseek.methods.classifiers import Forest\n"
    assert "Forest(depth)" in find_omitted_settings(imports + "Forest(trees=3)")
    assert not find_omitted_settings(imports + "Forest(**study.settings.get_method_settings('ko'))")


def test_detects_settings_omitted_from_archive():
    omitted = find_omitted_settings("from radseek import Archive\nArchive(x)")
    assert {"Archive(seed)", "Archive(penalty)"} <= omitted
    omitted = find_omitted_settings("import radseek\nradseek.Archive(x, 'bow', seed=seed)")
    assert omitted == {"radseek.Archive(words)", "radseek.Archive(flat)"}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_passes_every_setting_that_the_library_takes(path):
    """Otherwise `reproduce -p` would be ignored there. A toy example names its own value."""
    cells = nbformat.read(path, 4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    # The setting `words` is the size of Wu's vocabulary. VLAD has a much smaller one of its own.
    assert find_omitted_settings(code) <= {"Vlad(words)"}
