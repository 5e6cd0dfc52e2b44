"""From a class to its IRMA code, keywords and confidences (Ko's equations 3 and 4; notebook 07)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radseek.methods.irma import get_term
from radseek.support.text import normalize_text

EDGE_LENGTH = 0.8  # the paper's distance from a node of the body relation graph to its parent


def get_class_codes(labels: Iterable[str], codes: Iterable[str]) -> dict[str, str]:
    """Return each class's most frequent IRMA code.

    Parameters
    ----------
    labels, codes : iterable of str
        Each image's class and code. The code "" means that the image has none.

    Returns
    -------
    dict of str to str
        A tie goes to the code that sorts first. A class with no code gets "".
    """
    counts = Counter((str(label), str(code)) for label, code in zip(labels, codes, strict=True))
    code_by_class: dict[str, str] = {}
    for label, code in sorted(counts, key=lambda pair: (not pair[1], -counts[pair], pair)):
        code_by_class.setdefault(label, code)
    return code_by_class


def get_axis_terms(code: str, axis: int) -> list[str]:
    """Return the terms along one axis of an IRMA code, from general to specific.

    Parameters
    ----------
    code : str
        Such as "1121-120-942-700". A position that is 0 or * gives no term.
    axis : int
        0 to 3, for technique, direction, anatomy and biological system.

    Returns
    -------
    list of str
    """
    digits = code.split("-")[axis].partition("*")[0].rstrip("0")
    terms = (get_term(axis, digits[:length]) for length in range(1, len(digits) + 1))
    return [term for term in terms if term]


def keyword_steps(label: str, code: str) -> dict[str, int | None]:
    """Return an image's keywords, each with its distance from the class in the body relation graph.

    The graph (the paper's Figure 3) is the anatomy hierarchy, with the technique as its top layer.

    Parameters
    ----------
    label : str
        The class. It is itself a keyword, unless it is "" or equals `code`.
    code : str
        The class's IRMA code, or "".

    Returns
    -------
    dict of str to int or None
        The number of edges from the class up to each keyword. The direction and the biological
        system are outside the graph, and get None.
    """
    steps: dict[str, int | None] = {label: 0} if label not in ("", code) else {}
    if not code:
        return steps
    technique, direction, anatomy, system = (get_axis_terms(code, axis) for axis in range(4))
    path_to_root = anatomy[::-1]
    # A class may be more general than its code: "facial cranium" can have the eye area's code.
    class_level = path_to_root.index(label.lower()) if label.lower() in path_to_root else 0
    term_steps: list[tuple[str, int | None]] = [
        *((term, max(0, level - class_level)) for level, term in enumerate(path_to_root)),
        *((term, max(1, len(path_to_root) - class_level)) for term in technique),
        *((term, None) for term in direction + system),
    ]
    for term, step_count in term_steps:
        if term != label.lower():
            steps.setdefault(term, step_count)
    return steps


def compute_relation_weight(distance: float, gamma: float = 0.5) -> float:
    """Return equation 3: τ = 2 / (1 + exp(γ · distance)).

    Parameters
    ----------
    distance : float
        The distance from the class to the keyword. Each edge has a length of 0.8.
    gamma : float, default=0.5
        The rate at which τ decays.

    Returns
    -------
    float
        1 at a distance of 0, falling towards 0.
    """
    decay = math.exp(-gamma * distance)  # this form cannot overflow
    return 2 * decay / (decay + 1)


def _compute_confidence(
    keyword: str, steps: Mapping[str, int | None], probability: ArrayLike, gamma: float
) -> NDArray:
    """Return equation 4, Cf = p(c | L) + τ, where `steps` is the result of `keyword_steps`."""
    step_count = steps[keyword]
    if step_count is not None:
        return np.add(probability, compute_relation_weight(EDGE_LENGTH * step_count, gamma))
    # A keyword outside the graph gets half the confidence of the most general anatomy keyword,
    # which is one edge below the top layer.
    top_layer = max((count for count in steps.values() if count), default=1)
    return np.add(probability, compute_relation_weight(EDGE_LENGTH * (top_layer - 1), gamma)) / 2


def compute_keyword_confidences(
    label: str, code: str, probability: float, gamma: float = 0.5
) -> dict[str, float]:
    """Return the confidence (equation 4) in each keyword of one image.

    Parameters
    ----------
    label, code : str
        The predicted class and its IRMA code, as in `keyword_steps`.
    probability : float
        The probability p(c | L) of that class.
    gamma : float, default=0.5
        γ of equation 3.

    Returns
    -------
    dict of str to float
        In descending order of confidence.
    """
    steps = keyword_steps(label, code)
    confidences = {
        keyword: float(_compute_confidence(keyword, steps, float(probability), gamma))
        for keyword in steps
    }
    return dict(sorted(confidences.items(), key=lambda item: -item[1]))


def compute_keyword_scores(
    keyword: str,
    labels: Iterable[str],
    codes: Iterable[str],
    probabilities: ArrayLike,
    gamma: float = 0.5,
) -> NDArray:
    """Run Ko's keyword search: return each image's confidence (equation 4) in one keyword.

    Parameters
    ----------
    keyword : str
        Case and spacing are ignored. A label that is a bare code also matches its own images.
    labels, codes : iterable of str
        Each image's class and IRMA code.
    probabilities : array-like of shape (image_count,)
        The probability of each image's class.
    gamma : float, default=0.5
        γ of equation 3.

    Returns
    -------
    ndarray of shape (image_count,)
        -inf for an image that does not have the keyword.
    """
    rows_by_class = defaultdict(list)
    for row, label_and_code in enumerate(zip(labels, codes, strict=True)):
        rows_by_class[label_and_code].append(row)
    keyword, probabilities = normalize_text(keyword), np.asarray(probabilities, float)
    scores = np.full(len(probabilities), -np.inf)
    for (label, code), rows in rows_by_class.items():
        steps = {normalize_text(term): count for term, count in keyword_steps(label, code).items()}
        if label:
            steps[normalize_text(label)] = 0
        if keyword in steps:
            scores[rows] = _compute_confidence(keyword, steps, probabilities[rows], gamma)
    return scores
