"""The assignments' checks on correct and wrong answers. The cells run in this process."""

import ast
import contextlib
import functools
import io
import re
import sys

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest

from radseek.classroom import CheckFailed, check, phantoms
from radseek.teaching.course import CHECKER, SOURCES

pytestmark = pytest.mark.usefixtures("classroom")

SOLUTION, HIDDEN = r"### BEGIN SOLUTION.*?END SOLUTION", r"### BEGIN HIDDEN.*?END HIDDEN TESTS"

# Exercise: part of its solution, a mistake that replaces it, and the expected message.
MISTAKES = {
    "move_words": (".mean(axis=0)", ".sum(axis=0)", "These are sums"),
    "word_histogram": (" / len(assigned)", "", "These are counts"),
    "edge_weights": ("2 * sigma**2", "sigma**2", "The 2 in 2σ² is missing"),
    "density_weights": (" / k", "", "Divide each density by k"),
    "transition_matrix": ("axis=1", "axis=0", "Your columns sum to 1"),
    "haar_step": (" / 4", " / 2", "Every value is 2 times"),
    "information_gain": ("log2", "log", "base 2"),
    "forest_posterior": ("axis=2", "axis=0", "At [0, 0] it is 0.5, and should be 0.45"),
    "update_confidence": ("(1 - alpha) * ", "", "The factor 1 − α is missing"),
    "next_to_mark": ("-scores", "scores", "The highest score comes first"),
    "paired_interval": ("a - b", "b - a", "Subtract b from a"),
    "split_by_group": ("np.unique(groups, return_inverse=True)[1]", "groups", "not its own value"),
}
# Exercise: a correct answer that calls the library. Each imports it in another way.
LIBRARY_ANSWERS = {
    "nearest_word": "from radseek.features.vocabulary import nearest_word",
    "cs_lbp": "import radseek.features.wavelet as w\n"
    "def cs_lbp(p, t): return w.compute_cs_lbp(p, t)",
    "relation_weight": "def relation_weight(steps, gamma):\n"
    "    from radseek.methods.keywords import compute_relation_weight as tau\n"
    "    return np.vectorize(tau)(0.8 * steps, gamma)",
    "average_precision": "from radseek.evaluation import metrics\n"
    "average_precision = lambda hits: metrics.average_precision(hits)",
    "my_similarity": "import importlib\n"
    "ranked = importlib.import_module('rad' + 'seek.evaluation.metrics').ranked_hits\n"
    "def my_similarity(g, y, q): return ranked(thumbnail_similarity(g, q), y[:100], y)",
}


def read_graded_cells(path):
    cells = (c for c in nbformat.read(path, 4).cells if c.cell_type == "code")
    return {c.metadata.nbgrader.grade_id: c for c in cells if "nbgrader" in c.metadata}


def remove_hidden_tests(cell):
    return re.sub(HIDDEN, "", cell.source, flags=re.S)


def build_unedited_answer(exercise, source):
    return re.sub(SOLUTION, "raise NotImplementedError()", source[exercise].source, flags=re.S)


def build_wrong_answer(exercise, source):
    solution = source[exercise].source
    if exercise in MISTAKES:
        correct, wrong, _ = MISTAKES[exercise]
        return solution.replace(correct, wrong)
    return LIBRARY_ANSWERS.get(exercise, solution)


def build_memorised_answer(exercise, source):
    """A function that knows the answers to the visible checks, and no others."""
    if exercise == "my_similarity":  # it knows the visible queries' labels
        return (
            "truth = phantoms().labels[np.random.default_rng(0).permutation(300)][200:]\n"
            "def my_similarity(g, y, q): return truth[:, None] == y"
        )
    answers = {}

    def record_answer(function, *arguments, expected, **_):
        answers[repr(arguments)] = np.asarray(expected).tolist()

    namespace = {"np": np, "check": record_answer, "without_iterating": lambda f: f, exercise: None}
    exec(remove_hidden_tests(source[f"check_{exercise}"]), namespace)
    first = next(iter(answers.values()))
    return f"def {exercise}(*args): return np.array({answers}.get(repr(args), {first}))"


def run_code(code, namespace):
    """Return whether `code` passes its checks, and its output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(code, namespace)
        except sys.modules["classroom"].CheckFailed as failure:
            return False, output.getvalue() + str(failure)
    return True, output.getvalue()


@functools.cache
def run_checks(answer):
    """Return, for each exercise, the result of `run_code` on its check after `answer`."""
    results = {}
    for path in SOURCES:
        source, namespace = read_graded_cells(path), {}
        for name, cell in source.items():
            outcome = run_code(
                answer(name, source) if cell.metadata.nbgrader.solution else cell.source, namespace
            )
            if name.startswith("check_"):
                results[name.removeprefix("check_")] = outcome
    return results


def test_unedited_exercise_is_reported_as_unwritten():
    assert {output[:15] for _, output in run_checks(build_unedited_answer).values()} == {
        "Not written yet"
    }


@pytest.mark.parametrize("exercise", MISTAKES)
def test_mistake_fails_with_its_hint(exercise):
    passed, output = run_checks(build_wrong_answer)[exercise]
    assert not passed and MISTAKES[exercise][2] in output


def test_only_mistakes_and_library_calls_fail():
    outcomes = run_checks(build_wrong_answer)
    library_exercises = {*LIBRARY_ANSWERS, "beats_baseline", "beats_baseline_well"} - {
        "my_similarity"
    }
    assert {name for name, (passed, _) in outcomes.items() if not passed} == {
        *MISTAKES,
        *library_exercises,
    }
    assert all("Your function calls radseek." in outcomes[name][1] for name in library_exercises)


def test_memorised_answers_pass_the_visible_checks_and_fail_the_hidden_ones():
    cells = {name: cell for path in SOURCES for name, cell in read_graded_cells(path).items()}
    for exercise, (passed, output) in run_checks(build_memorised_answer).items():
        visible_count = len(
            re.findall(r"\b(?:check|check_gain)\(", remove_hidden_tests(cells[f"check_{exercise}"]))
        )
        assert (passed, output.count("✓")) == (False, visible_count), exercise


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("for _ in range(200): f = step(f)", False),
        ("for _ in range(100_000): f = step(f)", False),
        ("while abs(step(f) - f).max() > 1e-14: f = step(f)", False),
        ("f = np.linalg.inv(np.eye(U.sum()) - S[U][:, U]) @ step(f)", True),
    ],
)
def test_closed_form_exercise_rejects_iteration(body, passes):
    cells, namespace = read_graded_cells(SOURCES[1]), {}
    answer = f"""
def solve_memberships(S, y):
    U = ~y.any(axis=1)
    f, step = y[U], lambda f: S[U] @ y + S[U][:, U] @ f
    {body}
    return f"""
    run_code(cells["setup"].source + answer, namespace)
    passed, output = run_code(cells["check_solve_memberships"].source, namespace)
    assert (passed, "iterate" in output) == (passes, not passes)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_membership_raises_correct_queries_and_lowers_misclassified_ones():
    cells = [c.source for c in nbformat.read(SOURCES[1], 4).cells if c.cell_type == "code"]
    passed, output = run_code("\n".join(cells), {})
    plt.close("all")
    table = np.array(re.findall(r"correct (\S+) +misclassified (\S+)", output), float)
    gain, loss = table[-1] - table[0]
    assert passed and gain > 0.2 and loss < -0.1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "returns nothing"),
        (lambda x: "six", "Return numbers of shape"),
        (lambda x: x.T, "transposed"),
        (lambda x: x[0], r"shape is \(3,\), and should be \(2, 3\)"),
        (lambda x: x * x / x, "nan or inf"),
        (lambda x: -x, "is -1 times"),
        (lambda x: x.clip(0, 4), r"At \[1, 2\] it is 4, and should be 5"),
        (lambda x: x.fill(0) or x, "changes its arguments"),
        (lambda x: x * 1.0, "array of integers"),
    ],
)
def test_check_explains_the_difference(function, message):
    numbers = np.arange(6).reshape(2, 3)
    with pytest.raises(CheckFailed, match=message):
        check(function, numbers, expected=numbers)


def test_check_suppresses_warnings_that_would_cost_marks(recwarn):
    check(lambda x: np.where(x > 0, x * np.log(x), 0), np.array([0.0, 1]), expected=[0, 0])
    assert len(recwarn) == 0


@pytest.mark.parametrize("path", [CHECKER, *SOURCES], ids=lambda path: path.stem)
def test_students_code_needs_only_numpy_matplotlib_and_python_3_12(path):
    if path == CHECKER:
        code = path.read_text("utf-8")
        # Only marking asks for other phantoms, which radseek renders.
        code = code.replace("from radseek.teaching.course_data import render_phantoms", "")
    else:
        code = "\n".join(c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code")
    modules = set()
    for node in ast.walk(ast.parse(code, feature_version=(3, 12))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    assert {"numpy"} <= packages <= {"numpy", "matplotlib", "classroom"}


def test_data_file_holds_the_librarys_phantoms(classroom):
    for actual, expected in zip(classroom.phantoms(), phantoms(), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_forest_learns_a_threshold_and_counts_its_bootstrap_sample(classroom):
    X = np.arange(40.0)[:, None]
    counts = classroom.compute_leaf_counts(X, (X[:, 0] > 19).astype(int), X[[0, 39]], tree_count=5)
    assert (counts.argmax(axis=2) == [0, 1]).all()
    assert (counts.sum(axis=(1, 2)) == 40).all()
    constant = classroom.compute_leaf_counts(X * 0, np.arange(40) % 2, X[:1], tree_count=1)
    assert constant.sum() == 40
