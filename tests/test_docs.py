"""The manual's examples run as they are written."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from radseek import Archive, catalogue
from radseek.cli import main
from radseek.support.files import CHECKOUT


def read_code_blocks(page, language):
    matches = re.findall(
        rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text("utf-8"), re.DOTALL
    )
    assert matches
    return matches


@pytest.fixture(scope="module")
def example_directory(sample_directory, tmp_path_factory):
    """The manual's `scans`, `new` and `study.csv`. All tests share them, and so their models."""
    directory = tmp_path_factory.mktemp("examples")
    for name in ("scans", "new"):
        shutil.copytree(sample_directory / name, directory / name)
    rows = ["image,region,side,patient,hospital"]
    for index, path in enumerate(sorted(directory.glob("scans/*/*.png"))):
        label = path.parent.name
        side, region = label.split() if label.endswith("hand") else ("midline", label)
        rows.append(f"{label}/{path.name},{region},{side},P{index},{index % 3}")
    (directory / "study.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture(autouse=True)
def enter_example_directory(example_directory, monkeypatch):
    monkeypatch.chdir(example_directory)


def list_command_examples():
    """`evaluate` fits a model for each fold and `reproduce` runs a notebook, so both are slow."""
    lines = "".join(read_code_blocks("docs/command.md", "sh")).splitlines()
    slow_prefixes = ("radseek evaluate", "radseek reproduce")
    return [
        pytest.param(line, marks=pytest.mark.slow) if line.startswith(slow_prefixes) else line
        for line in lines
    ]


@pytest.mark.parametrize("line", list_command_examples())
def test_command_examples_run(line):
    for command in line.split(" && "):
        assert main(shlex.split(command)[1:]) == 0


def test_python_examples_run():
    exec("\n".join(read_code_blocks("docs/python.md", "python")), {})
    assert Path("similar.html").read_text("utf-8").count("<img") == 6


def test_labelling_example_saves_a_keyword():
    exec(read_code_blocks("docs/labelling.md", "python")[0], names := {})
    similar_names, with_metal = names["found"].tolist(), names["with_metal"]["image"].tolist()
    assert set(with_metal[:2]) == set(similar_names[:2])
    assert similar_names[2] not in with_metal
    assert "metal" in Archive("scans", labels="scans-labels.csv").keywords


def test_descriptor_takes_one_file_and_one_line(monkeypatch):
    module = ModuleType("radseek.features.thumbnail")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(read_code_blocks("docs/extending.md", "python")[0], vars(module))
    line = eval("{" + read_code_blocks("docs/extending.md", "text")[0] + "}", vars(catalogue))
    monkeypatch.setitem(catalogue.METHODS, *line.popitem())
    assert Archive("scans", "thumb").search("new/chest.png")["label"][0] == "chest"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_existing_files_and_headings():
    for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]:
        for file, heading in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not heading or heading in list_anchors(target), f"{page.name}: {file}#{heading}"
