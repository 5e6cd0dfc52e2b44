"""ImageCLEF's hierarchical error between two IRMA codes (notebook 06)."""

from radseek.methods.irma import get_branching_factor


def compute_axis_error(truth: str, prediction: str, axis: int) -> float:
    """Return the hierarchical error on one axis of an IRMA code.

    Position `i` has the weight `1 / (branching_factor * i)`. From the first wrong character on,
    each position costs its whole weight. From a `*` (abstention) on, each costs half.

    Parameters
    ----------
    truth, prediction : str
        Whole codes, such as "1121-120-463-700".
    axis : int
        0 to 3, for technique, direction, anatomy and biological system.

    Returns
    -------
    float
        From 0 to 1. It is 0 where the truth is clutter ("C"), which ImageCLEF does not score.
    """
    expected, predicted = truth.split("-")[axis], prediction.split("-")[axis]
    if set(expected) == {"C"}:
        return 0.0
    positions = range(len(expected))
    weights = [1 / (get_branching_factor(axis, expected[:i]) * (i + 1)) for i in positions]
    mismatch = next((i for i in positions if predicted[i] != expected[i]), None)
    if mismatch is None:
        return 0.0
    if predicted[mismatch] != "*":
        return sum(weights[mismatch:]) / sum(weights)
    remainder = zip(weights[mismatch:], expected[mismatch:], predicted[mismatch:], strict=True)
    # A true 0 means "unspecified", so a * in that position costs nothing.
    return sum(weight / 2 for weight, *pair in remainder if pair != ["0", "*"]) / sum(weights)


def compute_irma_error(truth: str, prediction: str) -> float:
    """Return the mean of the four axis errors.

    Parameters
    ----------
    truth, prediction : str
        Whole codes, such as "1121-120-463-700".

    Returns
    -------
    float
        0 if the codes are equal, and 1 if the first character of every axis is wrong.
    """
    return sum(compute_axis_error(truth, prediction, axis) for axis in range(4)) / 4
