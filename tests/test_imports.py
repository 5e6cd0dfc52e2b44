"""The library's imports point one way, including the lazy ones."""

import ast
import graphlib
import json

from radseek.support.files import NOTEBOOKS
from radseek.support.source_hash import PACKAGE

LAYERS = [
    *("errors", "support", "features", "methods", "phantoms", "collection", "evaluation"),
    *("fusion", "preprocessing", "catalogue", "search", "curation", "bench", "study"),
    *("reproduce", "teaching", "classroom", "cli", "__main__"),
]
#: `Archive` is the facade of the whole tool, so it alone may import these later layers.
FACADE, FACADE_LAYERS = "radseek.search.archive", {"curation", "bench"}
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def find_imports(node):
    """Return the modules of radseek that a syntax tree imports."""
    if isinstance(node, ast.Import):
        return {alias.name for alias in node.names} & MODULES.keys()
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        names = {f"{node.module}.{alias.name}" for alias in node.names}
        return {name if name in MODULES else node.module for name in names} & MODULES.keys()
    return set().union(*map(find_imports, ast.iter_child_nodes(node)))


IMPORTS = {name: find_imports(ast.parse(file.read_bytes())) for name, file in MODULES.items()}


def get_layer(module):
    return module.split(".")[1]


def test_find_imports_includes_lazy_and_nested_imports():
    code = """
lazy from radseek.support import cache
def run():
    from radseek.errors import InputError
"""
    assert find_imports(ast.parse(code)) == {"radseek.support.cache", "radseek.errors"}


def test_only_the_facade_imports_from_a_later_layer():
    upward_imports = {
        (module, get_layer(dependency))
        for module, dependencies in IMPORTS.items()
        for dependency in dependencies
        if "radseek" not in (module, dependency)
        and LAYERS.index(get_layer(dependency)) > LAYERS.index(get_layer(module))
    }
    assert upward_imports <= {(FACADE, layer) for layer in FACADE_LAYERS}


def test_only_the_top_layers_import_the_package_itself():
    importers = [module for module, dependencies in IMPORTS.items() if "radseek" in dependencies]
    assert [m for m in importers if LAYERS.index(get_layer(m)) < LAYERS.index("study")] == []


def test_imports_have_no_cycle_except_through_the_facade():
    downward = {module for module in IMPORTS[FACADE] if get_layer(module) not in FACADE_LAYERS}
    sorter = graphlib.TopologicalSorter(IMPORTS | {FACADE: downward})
    assert set(sorter.static_order()) == MODULES.keys()  # A cycle raises CycleError.


def test_notebooks_import_no_private_module_or_name():
    private_imports = []
    for path in NOTEBOOKS:
        cells = json.loads(path.read_bytes())["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("radseek"):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                private_imports += [(path.stem, name) for name in names if "._" in name]
    assert private_imports == []
