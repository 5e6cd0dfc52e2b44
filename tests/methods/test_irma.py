import re
from collections import Counter

import pandas as pd
import pytest

from radseek.errors import InputError
from radseek.methods import irma


@pytest.fixture(scope="module", name="release")
def load_release_table(shared_data):
    tables = sorted((shared_data / "irma-tables").glob("*.csv"))
    return pd.concat(pd.read_csv(table, sep=";", dtype=str) for table in tables)


def test_branching_factors_match_published_tree(shared_data):
    text = (shared_data / "irma-scorer" / "code-2008-04-14.txt").read_text("latin-1")
    axes = re.split(r"^\*+ \w+ \*+", text, flags=re.MULTILINE)[1:]
    assert len(axes) == 4
    for axis, tree in enumerate(axes):
        nodes = re.findall(r"^\s*\[(\w+)\]", tree, flags=re.MULTILINE)
        children = Counter(node[:-1] for node in nodes)
        for node in ["", *nodes]:
            assert irma.get_branching_factor(axis, node) == max(children[node], 1)


def test_every_specified_node_of_the_release_has_a_name(release):
    for code in set(release["irma_code"]):
        for axis, path in enumerate(code.split("-")):
            for end in range(1, len(path) + 1):
                assert (irma.get_term(axis, path[:end]) is None) == (path[end - 1] == "0")


def test_masks_are_the_classes_of_2005(release):
    for code, number in set(zip(release["irma_code"], release["05_class"], strict=True)):
        if number.isdigit():
            assert irma.mask_code(code) == irma.MASKS_2005[int(number) - 1]
        assert bool(irma.get_wu_class(code)) == (number.isdigit() and int(number) <= 50)


@pytest.mark.parametrize(
    ("anatomy", "name"),
    [
        ("213", "nose area"),
        ("212", "facial cranium"),
        ("500", "chest"),
        ("514", None),
        ("410", None),
        ("463", "right shoulder"),
    ],
)
def test_get_ko_class_matches_anatomy_prefix(anatomy, name):
    assert irma.get_ko_class(f"1121-120-{anatomy}-700") == name


def test_class_names_are_unique():
    assert len(set(irma.KO_CLASSES.values())) == 30
    assert len({irma.describe_mask(mask) for mask in irma.WU_MASKS}) == 50
    assert irma.describe_mask("11-2-94-7") == "knee, sagittal"
    assert irma.describe_mask("my label") == "my label"


@pytest.mark.parametrize("code", ["", "1121-120-942", "1121120942700", "1121-120-94*-700"])
def test_validate_code_rejects_malformed_code(code):
    with pytest.raises(InputError, match="not an IRMA code"):
        irma.validate_code(code)
