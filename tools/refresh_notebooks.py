"""Execute the committed notebooks in place, at their defaults. Name some to refresh only those."""

import sys
from pathlib import Path

import nbformat

from radseek.collection.sources import open_collection
from radseek.reproduce.notebook_executor import NotebookError, NotebookExecutor, choose_kernel_count
from radseek.reproduce.runner import find_notebooks
from radseek.support.files import write_bytes

paths = find_notebooks(sys.argv[1:])
# Opening the phantoms here renders them once, instead of in several kernels at the same time.
executor = NotebookExecutor(min(len(paths), choose_kernel_count(len(open_collection("phantoms")))))


def refresh_notebook(path: Path) -> None:
    executed = executor.execute(nbformat.read(path, 4), {})
    for cell in executed.cells:
        if "real-images" in cell.metadata.get("tags", ()):  # no real radiograph is ever committed
            cell.outputs = []
    write_bytes(f"{nbformat.writes(executed)}\n".encode(), path)


failed = False
for path, result in executor.run_all(paths, refresh_notebook):
    print(path.name, flush=True)
    if isinstance(result, NotebookError):
        print(result.__cause__ or result, file=sys.stderr)
        failed = True
sys.exit(failed)
