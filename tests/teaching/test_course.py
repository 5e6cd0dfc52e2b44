"""Course directories, marked by the real nbgrader."""

import ast
import copy
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from itertools import chain
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from nbgrader.api import Gradebook

from radseek.errors import InputError
from radseek.teaching.course import CHECKER, SOURCES, write_course
from radseek.teaching.marking import ExecuteHiddenTestsApart
from radseek.teaching.written_answers import WrittenAnswerFinder

NAMES = [source.stem for source in SOURCES]
PROPAGATION = "2_label_propagation"
#: course-VERSION.tar.xz is what that version's `radseek assignments` wrote, without example images.
RELEASED_VERSIONS = ["0.1.0", "0.2.0.dev0"]


def run_nbgrader(course, *arguments):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # idle threads spin, and double the cost
    process = subprocess.run(command, cwd=course, env=one_thread, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stderr


def read_notebook(course, step, name):
    return nbformat.read(course / step / name / f"{name}.ipynb", 4)


def get_graded_cells(notebook):
    return {c.metadata.nbgrader.grade_id: c for c in notebook.cells if "nbgrader" in c.metadata}


def solve_assignment(course, name):
    """The student version with every exercise solved, and its named cells."""
    notebook, source = (
        read_notebook(course, "release", name),
        get_graded_cells(read_notebook(course, "source", name)),
    )
    cells = get_graded_cells(notebook)
    for exercise, cell in cells.items():
        if cell.cell_type == "code" and cell.metadata.nbgrader.solution:
            cell.source = source[exercise].source
    return notebook, cells


def submit_notebook(course, student, name, notebook, file_name=None):
    directory = course / "submitted" / student / name
    directory.mkdir(parents=True)
    nbformat.write(notebook, directory / (file_name or f"{name}.ipynb"))


def open_gradebook(course):
    return Gradebook(f"sqlite:///{course / 'gradebook.db'}")


def read_marks(course, name):
    with open_gradebook(course) as book:
        return {
            submission.student_id: submission.score
            for submission in book.assignment_submissions(name)
        }


def build_with_copied_cells(course):
    notebook, cells = solve_assignment(course, PROPAGATION)
    untouched = copy.deepcopy(cells["explain_gains"])
    cells["explain_gains"].source = "Rightly placed queries gain."
    first_half = copy.deepcopy(cells["edge_weights"])
    first_half.source = "helper = np.exp"
    cells["edge_weights"].source = cells["edge_weights"].source.replace("np.exp", "helper")
    setup, *rest = (cell for name, cell in cells.items() if name != "check_propagate")
    from_elsewhere = get_graded_cells(read_notebook(course, "source", NAMES[0]))["nearest_word"]
    copies = copy.deepcopy([cells["transition_matrix"], cells["check_transition_matrix"]])
    notebook.cells = [setup, first_half, *rest, *copies, untouched, from_elsewhere]
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
    return notebook


def build_with_short_names(course):
    """Right answers, which use names that the hidden tests assign to or call."""
    notebook, cells = solve_assignment(course, PROPAGATION)
    cells["edge_weights"].source = (
        "def d(x): return np.exp(x)\ndef w(x): return np.exp(x)\nsum = sorted = 0\n"
    ) + cells["edge_weights"].source.replace("np.exp", "d")
    for exercise in ("density_weights", "joint_similarity"):
        cells[exercise].source = cells[exercise].source.replace("np.exp", "w")
    # Omit the searches, which are slow and carry no marks. Replace one answer cell with a new one.
    question = notebook.cells[-2]
    del cells["explain_island"]
    notebook.cells = [*cells.values(), question, new_markdown_cell("They stay at 0.")]
    return notebook


def build_with_memorised_answer(course):
    notebook, cells = (
        read_notebook(course, "release", PROPAGATION),
        get_graded_cells(read_notebook(course, "release", PROPAGATION)),
    )
    answer = "[[0, 1, 0], [0.25, 0, 0.75], [0, 1, 0]]"
    cells["transition_matrix"].source = f"def transition_matrix(W): return {answer}"
    notebook.cells = list(cells.values())
    return notebook


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    directory = tmp_path_factory.mktemp("teaching") / "my course"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.defpath)  # as when the environment has not been activated
        assert "Made 5 of 5" in write_course(directory)
        assert os.environ["PATH"] == os.defpath
    return directory


@pytest.fixture(scope="module")
def marks(course):
    students = {
        "ann": build_with_copied_cells,
        "bo": build_with_short_names,
        "cy": build_with_memorised_answer,
    }
    for student, build_notebook in students.items():
        file_name = "My answers (1).ipynb" if student == "bo" else None
        submit_notebook(course, student, PROPAGATION, build_notebook(course), file_name)
    (damaged := course / "submitted" / "di" / PROPAGATION).mkdir(parents=True)
    (damaged / f"{PROPAGATION}.ipynb").write_bytes(b"<html>\xff")
    log = run_nbgrader(course, "autograde", PROPAGATION)
    assert "is not a readable notebook" in log and "Traceback" not in log
    return read_marks(course, PROPAGATION)


def extract_released_course(version, directory):
    with tarfile.open(Path(__file__).with_name(f"course-{version}.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    return directory


def test_copied_split_pasted_and_deleted_cells_cost_no_marks(course, marks):
    assert marks["ann"] == 14 and set(marks) == {"ann", "bo", "cy", "di"}
    with open_gradebook(course) as book:
        assert book.find_grade("explain_gains", PROPAGATION, PROPAGATION, "ann").needs_manual_grade


def test_hidden_tests_and_the_student_may_use_the_same_names(marks):
    assert marks["bo"] == 14


def test_memorised_and_unedited_answers_get_nothing(course, marks):
    assert marks["cy"] == 0
    with open_gradebook(course) as book:
        assert not book.find_grade(
            "explain_gains", PROPAGATION, PROPAGATION, "cy"
        ).needs_manual_grade


def test_answer_in_replaced_cell_of_renamed_file_awaits_a_mark(course, marks):
    answer = get_graded_cells(read_notebook(course, "autograded/bo", PROPAGATION))["explain_island"]
    assert answer.source == "They stay at 0."
    with open_gradebook(course) as book:
        assert book.find_grade("explain_island", PROPAGATION, PROPAGATION, "bo").needs_manual_grade
        assert (
            book.find_comment("explain_island", PROPAGATION, PROPAGATION, "bo").auto_comment is None
        )


def test_unreadable_file_gets_zero_and_a_message(course, marks):
    assert marks["di"] == 0
    assert (
        "not a readable notebook"
        in read_notebook(course, "autograded/di", PROPAGATION).cells[0].source
    )


@pytest.mark.parametrize("has_new_ids", [False, True])
@pytest.mark.parametrize(
    ("index", "new_cell", "expected_text"),
    [
        (-2, new_markdown_cell("Below the cell."), "Below the cell."),
        (-3, new_markdown_cell("## Above the cell."), "Above the cell."),
        (-2, new_code_cell("# In a comment."), "In a comment."),
        (0, new_markdown_cell("Far away."), "not in the cell provided"),
        (0, new_code_cell("print(1)"), None),
        (-2, new_markdown_cell(""), None),
    ],
)
def test_finds_written_answer_in_new_cell(course, index, new_cell, expected_text, has_new_ids):
    notebook = read_notebook(course, "release", PROPAGATION)
    notebook.cells.insert(index, new_cell)
    for number, cell in enumerate(notebook.cells if has_new_ids else ()):
        cell.id = f"replaced-{number}"
    finder = WrittenAnswerFinder(notebook, read_notebook(course, "source", PROPAGATION).cells)
    answers = finder.find_answer("explain_gains", [get_graded_cells(notebook)["explain_gains"]])
    assert [expected_text in cell.source for cell in answers] == ([True] if expected_text else [])


def test_endless_loop_is_explained_and_later_cells_run():
    cells = [new_code_cell("while True: pass"), new_code_cell("print('next')")]
    for cell in cells:  # only the loop has a short timeout, so a busy machine cannot fail the test
        cell.metadata["timeout"] = 1 if cell is cells[0] else 60
    executor = ExecuteHiddenTestsApart(timeout_func=lambda cell: cell.metadata.timeout)
    executor.preprocess(new_notebook(cells=cells), {"nbgrader": {"student": "ed"}})
    assert "endless loop" in cells[0].outputs[-1].traceback[0]
    assert cells[1].outputs[-1].text == "next\n"


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_imports_of_released_course_resolve(version, tmp_path):
    course, namespace = extract_released_course(version, tmp_path), {}
    cells = [cell for name in NAMES for cell in read_notebook(course, "source", name).cells]
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), namespace)
    assert {"check", "dense_sift", "WaveletPatterns"} <= namespace.keys()


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_released_course_is_still_marked_and_its_searches_draw(version, tmp_path):
    course = extract_released_course(version, tmp_path)
    for name in NAMES:
        submit_notebook(course, "solved", name, solve_assignment(course, name)[0])
    run_nbgrader(course, "autograde", "*")
    assert [read_marks(course, name)["solved"] for name in NAMES] == [14, 14, 14, 14, 13]
    for name in NAMES:
        notebook = read_notebook(course, "autograded/solved", name)
        outputs = list(chain(*(cell.get("outputs", []) for cell in notebook.cells)))
        assert [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"] == []
        assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2


def test_course_of_the_first_version_takes_the_new_marking_and_the_new_checks(tmp_path):
    first_course = extract_released_course("0.1.0", tmp_path)
    notebook = build_with_copied_cells(first_course)
    get_graded_cells(notebook)[
        "solve_memberships"
    ].source = "def solve_memberships(S, y): return propagate(S, y, 300)"
    submit_notebook(first_course, "ann", PROPAGATION, notebook)
    assert PROPAGATION in write_course(first_course).partition("These differ")[2]
    for step in ("source", "release"):
        shutil.rmtree(first_course / step / PROPAGATION)
    assert "Made 1 of 5" in write_course(first_course)
    run_nbgrader(first_course, "autograde", PROPAGATION)
    assert read_marks(first_course, PROPAGATION) == {"ann": 12}


def test_teachers_hidden_tests_can_reuse_names_and_give_partial_credit():
    from radseek.teaching.hidden_tests import run

    assert run("half = 0.5") is None
    assert run("parts = [half for _ in range(3)]\nsum(parts)") == 1.5


def find_secret_lines(notebook, pattern):
    """The lines that the pattern finds in a notebook, and that occur nowhere else in it."""
    text = "\0".join(cell.source for cell in notebook.cells)
    rest = re.sub(pattern, "", text, flags=re.S)
    lines = (line.strip() for part in re.findall(pattern, text, re.S) for line in part.splitlines())
    return {line for line in lines if len(line) > 15 and line not in rest}


HIDDEN, GUIDE = r"### BEGIN HIDDEN.*?END HIDDEN TESTS", r"\*\*Marking guide[^\0]*"


@pytest.mark.parametrize("name", NAMES)
def test_students_get_no_solution_hidden_test_or_marking_guide(course, name):
    file, checker, data = sorted((course / "release" / name).iterdir())
    assert (checker.read_bytes(), data.name) == (CHECKER.read_bytes(), "phantoms.npz")
    for pattern in (r"### BEGIN SOLUTION.*?END SOLUTION", HIDDEN, GUIDE):
        lines = find_secret_lines(read_notebook(course, "source", name), pattern)
        assert len(lines) > 5
        text = file.read_text(encoding="utf-8")
        assert [line for line in lines if json.dumps(line, ensure_ascii=False)[1:-1] in text] == []


def test_feedback_has_the_latest_mark_says_what_failed_and_shows_no_hidden_test(course, marks):
    page = course / "feedback" / "cy" / PROPAGATION / f"{PROPAGATION}.html"
    page.parent.mkdir(parents=True)
    page.write_text("Score: 0.0 / 20.0")  # as written before the answers were marked
    with open_gradebook(course) as book:
        book.find_grade("explain_gains", PROPAGATION, PROPAGATION, "cy").manual_score = 2
        book.db.commit()
    run_nbgrader(course, "generate_feedback", PROPAGATION, "--student", "cy")
    text = re.sub(r"<[^>]*>", "", page.read_text(encoding="utf-8"))
    assert "Score: 2.0 / 20.0" in text
    assert "Wrong on a matrix that is not symmetric" in text
    assert [
        line
        for line in find_secret_lines(read_notebook(course, "source", PROPAGATION), HIDDEN)
        if line in text
    ] == []
    assert "Marking guide" not in text


def test_second_run_changes_nothing_and_restores_what_is_missing(course, marks, tmp_path):
    directory = shutil.copytree(course, tmp_path / "course")
    first, second = NAMES[:2]
    for step in ("source", "release"):
        notebook = read_notebook(directory, step, first)
        notebook.cells[0].source += f"\n\nA note in {step}."
        nbformat.write(notebook, directory / step / first / f"{first}.ipynb")
    with (directory / "nbgrader_config.py").open("a") as config:
        config.write("c.ClearSolutions.text_stub = 'Write here.'\n")

    def read_contents():
        return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}

    def read_grades():
        with Gradebook(f"sqlite:///{directory / 'gradebook.db'}") as book:
            return {
                (submission.student_id, submission.score)
                for submission in book.assignment_submissions(second)
            }

    before, grades_before = read_contents(), read_grades()
    assert "Made 0 of 5" in write_course(directory)
    assert read_contents() == before

    shutil.rmtree(directory / "release" / second)
    assert "Made 1 of 5" in write_course(directory)
    assert (
        get_graded_cells(read_notebook(directory, "release", second))["explain_island"].source
        == "Write here."
    )
    assert read_grades() == grades_before


def test_marking_config_of_second_release_gains_the_exporter_and_keeps_the_rest(course, tmp_path):
    directory = shutil.copytree(course, tmp_path / "course")
    (path := directory / "nbgrader_config.json").write_text('{"Autograde": {"force": true}}')
    write_course(directory)
    assert json.loads(path.read_text())["Autograde"].keys() == {"force", "exporter_class"}


def test_course_that_cannot_be_written_is_refused_in_one_line(tmp_path, monkeypatch, capfd):
    with pytest.raises(InputError, match="choose a path without"):
        write_course(tmp_path / "term [1]")
    broken = tmp_path / "source" / NAMES[0] / f"{NAMES[0]}.ipynb"
    broken.parent.mkdir(parents=True)
    broken.write_text("{")
    with pytest.raises(InputError, match="could not make a student version"):
        write_course(tmp_path)
    (tmp_path / "nbgrader_config.py").write_text("c = (")
    with pytest.raises(InputError, match=r"nbgrader_config\.py does not load"):
        write_course(tmp_path)
    monkeypatch.setitem(sys.modules, "nbgrader.converters", None)
    with pytest.raises(InputError, match=re.escape('pip install ".[teach]"')):
        write_course(tmp_path)
    assert capfd.readouterr().err == ""
