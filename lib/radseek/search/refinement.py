"""Relevance feedback: rescore the gallery from the user's relevance judgements."""

import numpy as np
from numpy.typing import NDArray

from radseek.fusion.ridge_feedback import apply_ridge_feedback
from radseek.search.index import Index
from radseek.search.keyword_search import KeywordIndex
from radseek.search.results import Ranking

#: The prior of the first result above `BASE_RATE`. It is small, so that judgements outweigh it.
EXAMPLE_WEIGHT = 0.2
#: The lowest prior. It is positive, so that every "irrelevant" judgement has a nonzero residual.
BASE_RATE = 0.08


def compute_example_prior(scores: NDArray) -> NDArray:
    """Return each image's prior relevance, from its rank in a search by example."""
    ranks = np.argsort(-scores, kind="stable").argsort()
    return BASE_RATE + EXAMPLE_WEIGHT / (1 + ranks / 20)


def compute_refined_scores(index: Index, keyword_index: KeywordIndex, ranking: Ranking) -> NDArray:
    """Return each gallery image's score after all of `ranking.judgements`."""
    judged_rows, is_relevant = map(np.array, zip(*sorted(ranking.judgements.items()), strict=True))
    if ranking.example is None:
        prior = keyword_index.compute_prior(ranking.keyword)
        return index.apply_keyword_feedback(prior, ranking.scores, judged_rows, is_relevant)
    prior = compute_example_prior(ranking.mask_scores(ranking.initial_scores))
    return apply_ridge_feedback(index.feedback_vectors, prior, judged_rows, is_relevant)
