"""Hierarchical abstention: report only the digits of an IRMA code that are likely (notebook 12)."""

from collections import defaultdict
from collections.abc import Sequence

from numpy.typing import NDArray

UNKNOWN_CODE = "****-***-***-***"
#: A prediction whose probability is below this value is flagged as ambiguous.
CONFIDENCE_THRESHOLD = 0.7
_NEGLIGIBLE_PROBABILITY = 1e-4


def truncate_uncertain_code(best_code: str, codes: Sequence[str], proba: NDArray) -> str:
    """Return `best_code` with `*` for each digit whose prefix has a probability of 0.5 or less.

    `proba` holds the probability of each of `codes`. The IRMA error charges a wildcard half as
    much as a wrong digit, so the two have the same expected cost at a probability of 0.5.
    """
    prefix_proba: dict[tuple[int, str], float] = defaultdict(float)
    for code, probability in zip(codes, proba.tolist(), strict=True):
        if probability > _NEGLIGIBLE_PROBABILITY:
            for axis, digits in enumerate(code.split("-")):
                for length in range(1, len(digits) + 1):
                    prefix_proba[axis, digits[:length]] += probability
    return "-".join(
        "".join(
            digit if prefix_proba[axis, digits[:length]] > 0.5 else "*"
            for length, digit in enumerate(digits, 1)
        )
        for axis, digits in enumerate(best_code.split("-"))
    )
