"""A simulated user who gives relevance feedback (notebook 08)."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ROUND_COUNT = 3

#: A feedback method: `(scores, marked_indices, is_relevant) -> new_scores`.
Refine = Callable[[NDArray, NDArray, NDArray], NDArray]


class Round(NamedTuple):
    """The state of a search after one round of feedback.

    Attributes
    ----------
    order : ndarray of int, shape (candidate_count,)
        Candidate indices, best first.
    marked : ndarray of int
        The indices of the candidates marked in this and all earlier rounds.
    """

    order: NDArray
    marked: NDArray


def simulate_user(
    scores: NDArray,
    truth: NDArray,
    refine: Refine,
    rounds: int = ROUND_COUNT,
    marks: int = 10,
    shown: NDArray | None = None,
) -> Iterator[Round]:
    """Simulate a feedback session in which the user marks the top unmarked candidates.

    Parameters
    ----------
    scores : ndarray of shape (candidate_count,)
        The initial scores. Larger values rank first.
    truth : ndarray of bool, shape (candidate_count,)
        The user's judgement of each candidate. Flip entries to simulate judgement errors.
    refine : callable
        The feedback method; see `Refine`.
    rounds : int, default=3
    marks : int, default=10
        The number of candidates marked in each round.
    shown : ndarray of bool, shape (candidate_count,), optional
        Only these candidates can be marked. The default is all of them.

    Yields
    ------
    Round
        The initial ranking, then the ranking after each round.
    """
    order, marked = np.argsort(-scores, kind="stable"), np.empty(0, int)
    is_markable = np.ones(len(scores), bool) if shown is None else shown.copy()
    yield Round(order, marked)
    for _ in range(rounds):
        marked = np.concatenate([marked, order[is_markable[order]][:marks]])
        is_markable[marked] = False
        scores = refine(scores, marked, truth[marked]) if len(marked) else scores
        order = np.argsort(-scores, kind="stable")
        yield Round(order, marked)
