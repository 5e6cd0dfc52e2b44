"""Display the library's source code in a notebook, so that no function exists twice."""

import inspect
import re
import textwrap
from collections.abc import Callable

from IPython.display import display

_PARAMETER_DOCUMENTATION = re.compile(r'\n\n +Parameters\n +-+\n.*?"""', re.DOTALL)


def show_source(*functions: Callable) -> None:
    """Display the source of `functions`, which may be compiled by Numba, as one code block.

    Docstrings end before their section "Parameters", since the notebook explains the symbols.
    """
    sources = [inspect.getsource(getattr(function, "py_func", function)) for function in functions]
    code = "\n\n".join(map(textwrap.dedent, sources))
    code = _PARAMETER_DOCUMENTATION.sub('"""', code)
    display({"text/markdown": f"```python\n{code}```"}, raw=True)
