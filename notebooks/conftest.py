"""Two additions to nbval: it runs each exercise's solution, and it allows for rounding."""

import math
import re
from collections import defaultdict

from nbformat.v4 import new_code_cell
from nbval.plugin import IPyNbCell, IPyNbFile

THREE_DECIMALS = re.compile(r"(-?\d+\.\d{3})(?!\d)")
DETAILS = re.compile(r"<details>.*?</details>", re.DOTALL)
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


class TolerantOutput(str):
    """Processors round single-precision sums differently, which can change a printed digit."""

    def __ne__(self, other):
        actual, expected = THREE_DECIMALS.split(self), THREE_DECIMALS.split(other)
        if actual[::2] != expected[::2]:
            return True
        numbers = zip(map(float, actual[1::2]), map(float, expected[1::2]), strict=True)
        return not all(math.isclose(a, b, rel_tol=1e-5, abs_tol=0.0015) for a, b in numbers)


def extract_solutions(markdown):
    return [
        "\n".join(PYTHON.findall(part)) for part in DETAILS.findall(markdown) if "```py" in part
    ]


def collect_with_solutions(file, collect_cells=IPyNbFile.collect):
    code_cells = iter(list(collect_cells(file)))
    for number, cell in enumerate(file.nb.cells):
        if cell.cell_type == "code":
            yield next(code_cells)
            continue
        for code in extract_solutions(cell.source):
            # The solution runs on a copy of the notebook's namespace at this point.
            solution = new_code_cell(f"exec({code!r}, dict(globals()))")
            yield IPyNbCell.from_parent(
                file,
                name=f"Solution {number}",
                cell_num=number,
                cell=solution,
                options=defaultdict(bool, check=False),
            )


IPyNbFile.collect = collect_with_solutions
# nbval passes each output through this, and then compares with `!=`.
IPyNbCell.sanitize = lambda cell, text: TolerantOutput(text) if isinstance(text, str) else text
