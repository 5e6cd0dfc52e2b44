import pytest
from hypothesis import given
from hypothesis import strategies as st

from radseek import InputError
from radseek.search.query_parser import AND, match_keywords, parse_terms


def map_spellings(*keywords):
    return {keyword.lower(): keyword for keyword in keywords}


SPELLINGS = map_spellings(
    *("Cervical Spine", "Lumbar Spine", "Wrist", "metal", "Forearm", "no fracture", "a + b", "=")
)


@pytest.mark.parametrize(
    "query",
    [
        ["wrist", "METAL"],
        *(f"wrist{separator}metal" for separator in (" ", ", ", "; ", " and ", " with ", " + ")),
    ],
)
def test_parses_two_keywords_from_list_or_text(query):
    assert parse_terms(query, SPELLINGS) == ["Wrist", "metal"]


def test_takes_longest_phrase_and_never_splits_whole_keyword():
    assert parse_terms("lumbar spine metal", SPELLINGS) == ["Lumbar Spine", "metal"]
    assert [parse_terms(query, SPELLINGS) for query in ("A + B", "=")] == [["a + b"], ["="]]


@given(st.lists(st.sampled_from(list(SPELLINGS.values())), min_size=1, unique=True))
def test_joined_terms_parse_to_the_same_terms(terms):
    assert parse_terms(AND.join(terms), SPELLINGS) == terms


def test_matches_whole_words_only():
    assert match_keywords("Spine", SPELLINGS) == ["cervical spine", "lumbar spine"]
    assert match_keywords("arm", SPELLINGS) == []


@pytest.mark.parametrize(
    "label",
    [
        *("no fracture", "non_fracture", "wrist without fracture", "wrist w/o fracture"),
        *("fracture absent", "fracture: no", "fracture=false", "fracture-free", "fracture (-)"),
        *("fracture ruled out", "fracture not seen", "negative for fracture", "fracture_negative"),
        *("free of fracture", "no cast, fracture", "ohne fracture", "sans fracture"),
    ],
)
def test_negated_label_matches_only_itself(label):
    assert match_keywords("fracture", [label]) == []
    assert parse_terms(label.upper(), map_spellings(label, "fracture")) == [label]


@pytest.mark.parametrize(
    ("term", "label"),
    [
        ("wrist", "wrist no cast"),
        ("no cast", "wrist no cast"),
        ("wrist", "wrist, cast absent"),
        ("wrist", "wrist negative for fracture"),
        ("abdomen", "abdomen free air"),
        ("air", "abdomen free air"),
    ],
)
def test_negation_leaves_rest_of_label_searchable(term, label):
    assert match_keywords(term, [label]) == [label]


@pytest.mark.parametrize("other", ["no cast", "wrist no cast", "cast absent", "no", "w/o cast"])
@pytest.mark.parametrize(
    "query", ["wrist no metal", "wrist w/o metal", "wrist -metal", "wrist, metal absent"]
)
def test_rejects_negated_query_whatever_else_is_a_keyword(query, other):
    with pytest.raises(InputError, match="cannot negate"):
        parse_terms(query, map_spellings("wrist", "metal", other))


@pytest.mark.parametrize("query", ["", "and", [], "wrist metl", "x" * 2000])
def test_rejects_query_without_known_keyword(query):
    with pytest.raises(InputError):
        parse_terms(query, SPELLINGS)
