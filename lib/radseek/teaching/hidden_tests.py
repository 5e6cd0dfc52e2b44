"""Run hidden tests in a student's kernel, in a separate namespace."""

import ast
import builtins
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

#: The namespace of this notebook's hidden tests. Later tests may use names from earlier ones.
_test_namespace: dict[str, Any] = {}


def run(tests: str) -> Any:
    """Run `tests` on a copy of the notebook's namespace, and return a final expression's value.

    A student cannot know that the tests will assign to `d`, or call `sum`. So their assignments
    go to the copy, and the copy omits any name that shadows a built-in.
    nbgrader reads a final number as partial credit.
    """
    shell = InteractiveShell.instance()
    student_names = {
        name: value for name, value in shell.user_ns.items() if not hasattr(builtins, name)
    }
    _test_namespace.update(student_names)
    code = ast.parse(shell.transform_cell(tests))
    final_statement = code.body.pop() if code.body and isinstance(code.body[-1], ast.Expr) else None
    exec(compile(code, "hidden tests", "exec"), _test_namespace)
    if isinstance(final_statement, ast.Expr):
        return eval(
            compile(ast.Expression(final_statement.value), "hidden tests", "eval"), _test_namespace
        )
    return None
