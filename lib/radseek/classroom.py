"""The assignments' checker, data and helper functions.

This file is copied beside each assignment, where it needs only NumPy, matplotlib and Python 3.12.
"""

import copy
import itertools
import math
import sys
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

DATA_FILE = Path(__file__).with_name("phantoms.npz")
#: Packages that would solve an exercise for the student.
BANNED_PACKAGES = ("radseek", "scipy", "sklearn", "skimage", "pywt")
#: On a small example, only a loop executes this many lines.
MAX_EXECUTED_LINES = 2000
#: The examples show three decimals.
TOLERANCE = 6e-4

# Data


class Phantoms(NamedTuple):
    """300 synthetic radiographs of ten classes. Any ten consecutive images have all ten."""

    images: NDArray[np.uint8]
    labels: NDArray[np.str_]
    codes: NDArray[np.str_]


def load_array(name: str) -> NDArray:
    """Return the array called `name` from phantoms.npz, which must be beside this file."""
    if not DATA_FILE.exists():
        raise FileNotFoundError(
            f"{DATA_FILE.name} is missing: put it beside the notebook and classroom.py."
        )
    with np.load(DATA_FILE) as arrays:
        return arrays[name]


def phantoms(seed: int = 0) -> Phantoms:
    """Return the assignments' images.

    Parameters
    ----------
    seed : int, default=0
        Seed 0 is in phantoms.npz. Another seed gives other images of the same classes, and needs
        radseek to render them.

    Returns
    -------
    Phantoms
        `images` of shape (300, 128, 128), and `labels` and IRMA `codes` of shape (300,).
    """
    if seed == 0 and __name__ != "radseek.classroom":
        # Differences between rows compress better than pixels do. Their sums wrap at 256.
        images = load_array("row_differences").cumsum(axis=1, dtype=np.uint8)
        return Phantoms(images, load_array("labels"), load_array("codes"))
    from radseek.teaching.course_data import render_phantoms

    return Phantoms(*render_phantoms(seed))


def show(
    images: Sequence[NDArray], captions: Sequence[str], right: Sequence[bool | None] | None = None
) -> None:
    """Display images in rows of up to six.

    Parameters
    ----------
    images : sequence of arrays of shape (height, width)
    captions : sequence of str
    right : sequence of bool or None, optional
        True gives an image a tick and a solid border, and False a cross and a dashed border.
    """
    import matplotlib.pyplot as plt

    column_count = min(len(images), 6)
    row_count = math.ceil(len(images) / column_count)
    size = (1.55 * column_count, 1.9 * row_count + 0.3)
    figure = plt.figure(figsize=size, layout="constrained")
    for index, (image, caption) in enumerate(zip(images, captions, strict=False)):
        is_correct = None if right is None else right[index]
        ax = figure.add_subplot(row_count, column_count, index + 1, xticks=[], yticks=[])
        ax.imshow(image, cmap="gray")
        symbol = "" if is_correct is None else "✓ " if is_correct else "✗ "
        lines = [textwrap.fill(line, 22) for line in (symbol + caption).splitlines()]
        ax.set_xlabel("\n".join(lines), fontsize=8, parse_math=False)
        colour, style = ("#0072B2", "-") if is_correct else ("#D55E00", (0, (2, 2)))
        for spine in ax.spines.values():
            spine.set(visible=is_correct is not None, linewidth=2.5, color=colour, linestyle=style)
    plt.show()


# Steps that the assignments use and do not ask for


def compute_leaf_counts(
    X_train: NDArray, y_train: NDArray, X_test: NDArray, tree_count: int = 120, seed: int = 0
) -> NDArray:
    """Grow a random forest, and return the class counts in the leaf that each test row reaches.

    Each tree has a bootstrap sample of the rows. Each node tries a random subset of the features,
    and takes the split with the least Gini impurity, a close relative of entropy.

    Parameters
    ----------
    X_train : array of shape (train_count, feature_count)
    y_train : array of shape (train_count,)
        Class indices, from 0.
    X_test : array of shape (test_count, feature_count)
    tree_count : int, default=120
    seed : int, default=0

    Returns
    -------
    array of shape (tree_count, test_count, class_count)
    """
    rng = np.random.default_rng(seed)
    one_hot = np.eye(y_train.max() + 1, dtype=int)[y_train]
    counts = np.zeros((tree_count, len(X_test), one_hot.shape[1]), int)
    feature_count = X_train.shape[1]
    for tree_counts in counts:
        nodes = [(rng.integers(len(X_train), size=len(X_train)), np.arange(len(X_test)))]
        while nodes:
            train_rows, test_rows = nodes.pop()
            features = rng.integers(feature_count, size=math.isqrt(feature_count))
            split = _find_best_split(X_train[np.ix_(train_rows, features)], one_hot[train_rows])
            if split is None:
                tree_counts[test_rows] = one_hot[train_rows].sum(axis=0)
                continue
            feature, threshold = features[split[0]], split[1]
            train_left = X_train[train_rows, feature] <= threshold
            test_left = X_test[test_rows, feature] <= threshold
            nodes.append((train_rows[train_left], test_rows[test_left]))
            nodes.append((train_rows[~train_left], test_rows[~test_left]))
    return counts


def _find_best_split(X: NDArray, one_hot: NDArray) -> tuple[int, float] | None:
    """Return the column and threshold with the least Gini impurity, or None for a leaf."""
    totals = one_hot.sum(axis=0)
    if totals.max() == len(X):
        return None
    order = X.argsort(axis=0, kind="stable")
    values = np.take_along_axis(X, order, axis=0).astype(float)
    left_counts = one_hot[order].cumsum(axis=0)[:-1]
    left_sizes = np.arange(1, len(X))[:, None]
    purity = (left_counts**2).sum(axis=2) / left_sizes
    purity += ((totals - left_counts) ** 2).sum(axis=2) / (len(X) - left_sizes)
    thresholds = (values[:-1] + values[1:]) / 2
    purity[thresholds >= values[1:]] = 0  # no threshold separates equal values
    row, column = np.unravel_index(purity.argmax(), purity.shape)
    return (int(column), thresholds[row, column]) if purity[row, column] else None


def rank_hits(similarity: NDArray, query_labels: NDArray, gallery_labels: NDArray) -> NDArray:
    """Return whether the result at each rank has the query's class, as (queries, gallery)."""
    return gallery_labels[np.argsort(-similarity, axis=1, kind="stable")] == query_labels[:, None]


def score_queries(similarity: NDArray, query_labels: NDArray, gallery_labels: NDArray) -> NDArray:
    """Return each query's average precision."""
    hits = rank_hits(similarity, query_labels, gallery_labels)
    relevant_ranks = [1 + np.flatnonzero(row) for row in hits]
    return np.array([np.mean(np.arange(1, len(ranks) + 1) / ranks) for ranks in relevant_ranks])


# The checker


class CheckFailed(AssertionError):
    """A wrong answer. A notebook shows only its message, with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"✗ {self}"]


def require(condition: object, message: str) -> None:
    """Raise CheckFailed with `message` unless `condition` is true."""
    if not condition:
        raise CheckFailed(message)


def call(function: Callable, *arguments: Any, banned: Sequence[str] = BANNED_PACKAGES) -> Any:
    """Call a student's function on copies of `arguments`, and return its result.

    Parameters
    ----------
    function : callable
    *arguments
    banned : sequence of str
        Packages whose Python code the function must not run.

    Raises
    ------
    CheckFailed
        If the function is unwritten, runs banned code, returns None or modifies an argument.
    """
    banned_calls: list[str] = []

    def record_banned_call(frame: FrameType, event: str, _: object) -> None:
        # A profiler sees the code that runs, however it was imported or renamed.
        module = frame.f_globals.get("__name__") or ""
        if event == "call" and module != __name__ and module.partition(".")[0] in banned:
            banned_calls.append(f"{module}.{frame.f_code.co_name}")

    copies, previous_profiler = copy.deepcopy(arguments), sys.getprofile()
    # nbgrader gives no marks to a cell that warns, even if its answer is correct.
    with warnings.catch_warnings(action="ignore"):
        sys.setprofile(record_banned_call)
        try:
            answer = function(*copies)
        except NotImplementedError:
            raise CheckFailed("Not written yet: replace the `raise` line with your code.") from None
        except KeyboardInterrupt:
            raise CheckFailed("Your function was interrupted. Look for an endless loop.") from None
        finally:
            sys.setprofile(previous_profiler)
    if banned_calls:
        raise CheckFailed(f"Your function calls {banned_calls[0]}. Write this step yourself.")
    require(answer is not None, "Your function returns nothing. Is a `return` missing?")
    is_unchanged = all(np.array_equal(*pair) for pair in zip(copies, arguments, strict=True))
    require(is_unchanged, "Your function changes its arguments. Work on a copy.")
    return answer


def without_iterating(function: Callable) -> Callable:
    """Wrap `function`, so that it raises CheckFailed after `MAX_EXECUTED_LINES` of its own lines.

    Parameters
    ----------
    function : callable

    Returns
    -------
    callable
    """

    def call_with_line_limit(*arguments: Any) -> Any:
        line_counter = itertools.count()

        def count_line(frame: FrameType, event: str, _: object) -> Any:
            if frame.f_globals is not getattr(function, "__globals__", None):
                return None  # NumPy's lines do not count
            is_within_limit = next(line_counter) < MAX_EXECUTED_LINES
            require(is_within_limit, "Your function iterates. Use the closed form.")
            return count_line

        previous_tracer = sys.gettrace()
        sys.settrace(count_line)
        try:
            return function(*arguments)
        finally:
            sys.settrace(previous_tracer)

    return call_with_line_limit


def check(
    function: Callable,
    *arguments: Any,
    expected: ArrayLike,
    hints: Mapping[str, ArrayLike] | None = None,
    case: str = "the example",
) -> None:
    """Compare `function(*arguments)` with `expected`, and print a tick or raise CheckFailed.

    Parameters
    ----------
    function : callable
    *arguments
    expected : array-like
        An integer or boolean NumPy array also requires that type, as the answer is an index.
    hints : mapping of str to array-like, optional
        Explanations, each with the common wrong answer that it explains.
    case : str
        The name of this input in messages.
    """
    answer, expected_values = call(function, *arguments), np.asarray(expected, float)
    try:
        actual = np.asarray(answer, float)
    except (TypeError, ValueError) as error:
        message = f"Return numbers of shape {expected_values.shape}, not {answer!r:.80}."
        raise CheckFailed(message) from error
    if not _is_close(actual, expected_values):
        matching_hints = (hint for hint, wrong in (hints or {}).items() if _is_close(actual, wrong))
        explanation = next(matching_hints, None) or _explain_difference(actual, expected_values)
        raise CheckFailed(f"Wrong on {case}. {explanation}")
    if isinstance(expected, np.ndarray) and expected.dtype.kind in "bi":
        dtype = np.bool_ if expected.dtype == bool else np.integer
        is_index = isinstance(answer, np.ndarray) and np.issubdtype(answer.dtype, dtype)
        require(is_index, f"The values are right, but must be a NumPy array of {dtype.__name__}s.")
    print(f"✓ Right on {case}.")


def _is_close(actual: NDArray, expected: ArrayLike) -> bool:
    has_same_shape = actual.shape == np.shape(expected)
    return has_same_shape and np.allclose(actual, expected, rtol=0, atol=TOLERANCE)


def _explain_difference(actual: NDArray, expected: NDArray) -> str:
    """Return the simplest description of how `actual` differs from `expected`."""
    if _is_close(actual.T, expected):
        return "It is transposed: rows and columns are swapped."
    if actual.shape != expected.shape:
        return f"Its shape is {actual.shape}, and should be {expected.shape}."
    if not np.isfinite(actual).all():
        return "It holds nan or inf. Look for a division by 0, or the logarithm of 0."
    factor = float(np.vdot(actual, expected) / (np.vdot(expected, expected) or 1))
    if np.count_nonzero(expected) > 1 and factor and _is_close(actual / factor, expected):
        return f"Every value is {factor:.3g} times what it should be. Check the constant factors."
    index = tuple(np.argwhere(abs(actual - expected) > TOLERANCE)[0].tolist())
    subject = f"At {list(index)} it" if index else "It"
    return f"{subject} is {actual[index]:.4g}, and should be {expected[index]:.4g}."
