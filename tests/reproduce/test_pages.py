import pytest
from nbformat.v4 import new_code_cell, new_output

from radseek.reproduce.pages import convert_to_mathml, is_code_collapsed


def test_norm_bars_are_grouped_apart_from_a_tall_operator():
    mathml = convert_to_mathml(r"\sum_i \lVert x \rVert", "block")
    between_sum_and_bar = mathml.split("</munder>")[1].split("<mo")[0]
    assert "<mrow>" in between_sum_and_bar


@pytest.mark.parametrize(
    ("tags", "has_table", "expected"),
    [
        ([], True, True),
        (["show-input"], True, False),
        ([], False, False),
        (["hide-input"], False, True),
    ],
)
def test_tags_override_whether_code_is_collapsed(tags, has_table, expected):
    outputs = [new_output("display_data", {"text/html": "<table></table>"})] if has_table else []
    cell = new_code_cell("run()", outputs=outputs, metadata={"tags": tags})
    assert is_code_collapsed(cell) == expected
