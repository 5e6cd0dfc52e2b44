"""Confidence intervals for a mean over groups, such as patients or keywords (notebook 01).

A bootstrap interval is too narrow when the groups are few, so these are Student's t intervals
with a jackknife variance.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from radseek.errors import InputError

#: The probability that a 95% interval misses the true value.
SIGNIFICANCE_LEVEL = 0.05
_ROUNDING_TOLERANCE = 1e-6


class Interval(NamedTuple):
    """An estimate, `mean`, with the limits `low` and `high` of its confidence interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:z.3f} ({self.low:z.3f} to {self.high:z.3f})"


def mean_interval(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    seeds: ArrayLike | None = None,
    share: bool = False,
    comparisons: int = 1,
) -> Interval:
    """Return the mean of `values`, with a 95% interval that treats each group as one sample.

    Parameters
    ----------
    values : array-like of shape (value_count,)
        For a paired comparison, the differences between two methods on the same queries. Booleans
        get a Clopper-Pearson interval, which has a nonzero width even if they are all equal.
    groups : array-like of shape (value_count,), optional
        The patient or keyword of each value. By default each value is its own group.
    seeds : array-like of shape (value_count,), optional
        The seed of each value. The variance of the mean between seeds is then added to that
        between groups. This is conservative, because noise in single values counts in both.
    share : bool, default=False
        Whether the values are fractions, so that the interval is clipped to [0, 1]. This is not
        inferred, because differences can all be positive by chance.
    comparisons : int, default=1
        Bonferroni's correction: this many intervals hold together 95% of the time.

    Returns
    -------
    Interval
        With fewer than two groups, the interval is the whole possible range.
    """
    samples = np.asarray(values, dtype=float)
    groups = np.arange(samples.size) if groups is None else groups
    _validate_inputs(samples, comparisons, groups=groups, seeds=seeds)
    if share and ((samples < 0) | (samples > 1 + _ROUNDING_TOLERANCE)).any():
        raise InputError(
            "With share=True, values must lie between 0 and 1, "
            f"got {samples.min():g} to {samples.max():g}."
        )
    is_binary = np.asarray(values).dtype == bool
    min_value, max_value = (0.0, 1.0) if share or is_binary else (-np.inf, np.inf)
    group_names, group_indices = np.unique(groups, return_inverse=True)
    mean = float(samples.mean()) if samples.size else np.nan
    if len(group_names) < 2:
        return Interval(mean, min_value, max_value)

    influence = _compute_jackknife_influence(samples, group_indices, len(group_names))
    effective_group_count = _count_effective_groups(group_indices)
    seed_means = [samples[mask].mean() for mask in _list_masks(seeds)]
    variance, degrees_of_freedom = _add_seed_variance(
        float((influence**2).sum()), effective_group_count - 1, seed_means
    )
    tail_probability = SIGNIFICANCE_LEVEL / comparisons / 2
    t = -special.stdtrit(degrees_of_freedom, tail_probability)

    if is_binary:
        # Korn and Graubard's effective sample size.
        trial_count = mean * (1 - mean) / variance if variance else effective_group_count
        trial_count *= (special.stdtrit(len(samples) - 1, tail_probability) / t) ** 2
        return _compute_clopper_pearson(mean, min(trial_count, len(samples)), tail_probability)
    lower_multiplier, upper_multiplier = _compute_interval_multipliers(t, influence, variance)
    standard_error = float(np.sqrt(variance))
    return Interval(
        mean,
        max(mean - lower_multiplier * standard_error, min_value),
        min(mean + upper_multiplier * standard_error, max_value),
    )


def compute_balanced_proportion_interval(
    outcomes: ArrayLike,
    groups: ArrayLike,
    classes: ArrayLike,
    *,
    seeds: ArrayLike | None = None,
    comparisons: int = 1,
) -> Interval:
    """Return the mean over classes of the proportion of true outcomes, with a 95% interval.

    The classes are fixed strata, so differences between their sizes add no variance.

    Parameters
    ----------
    outcomes : array-like of bool, shape (outcome_count,)
    groups, classes : array-like of shape (outcome_count,)
        The patient and the class of each outcome.
    seeds, comparisons
        As in `mean_interval`.

    Returns
    -------
    Interval
        From 0 to 1 if any class has fewer than two groups.
    """
    samples, labels = np.asarray(outcomes, dtype=float), np.asarray(classes)
    _validate_inputs(samples, comparisons, groups=groups, classes=classes, seeds=seeds)
    if not samples.size:
        raise InputError("outcomes must hold at least 1 value, got 0.")
    group_names, group_indices = np.unique(groups, return_inverse=True)
    strata = _list_masks(labels)
    proportion = float(np.mean([samples[mask].mean() for mask in strata]))
    if any(len(np.unique(group_indices[mask])) < 2 for mask in strata):
        return Interval(proportion, 0.0, 1.0)

    influences = [
        _compute_jackknife_influence(samples[mask], group_indices[mask], len(group_names))
        for mask in strata
    ]
    sizes = np.array([_count_effective_groups(group_indices[mask]) for mask in strata])
    variance = float((np.mean(influences, axis=0) ** 2).sum())
    # The smallest classes dominate the degrees of freedom (Satterthwaite's approximation).
    degrees_of_freedom = (1 / sizes).sum() ** 2 / (1 / sizes**2 / (sizes - 1)).sum()
    seed_means = [
        np.mean([samples[seed & mask].mean() for mask in strata if (seed & mask).any()])
        for seed in _list_masks(seeds)
    ]
    variance, degrees_of_freedom = _add_seed_variance(variance, degrees_of_freedom, seed_means)
    # A group counts as at most one trial, however uniform a class's outcomes are. Outcomes from
    # cross-validation are correlated, and the interval would otherwise be too narrow.
    trial_count = len(strata) ** 2 / (1 / sizes).sum()
    if variance:
        trial_count = min(trial_count, proportion * (1 - proportion) / variance)
    tail_probability = SIGNIFICANCE_LEVEL / comparisons / 2
    t = special.stdtrit(degrees_of_freedom, tail_probability)
    trial_count *= (special.stdtrit(len(samples) - 1, tail_probability) / t) ** 2
    return _compute_clopper_pearson(proportion, trial_count, tail_probability)


def _validate_inputs(samples: NDArray, comparisons: int, **columns: ArrayLike | None) -> None:
    """Raise InputError unless `samples` is a vector and each given column has its shape."""
    if samples.ndim != 1:
        raise InputError(f"The values must have 1 dimension, got shape {samples.shape}.")
    for name, column in columns.items():
        if column is not None and np.shape(column) != samples.shape:
            raise InputError(f"{name} must have shape {samples.shape}, got {np.shape(column)}.")
    if comparisons < 1:
        raise InputError(f"comparisons must be at least 1, got {comparisons}.")


def _list_masks(keys: ArrayLike | None) -> list[NDArray]:
    """Return a boolean mask for each distinct key, or no masks for None."""
    return [] if keys is None else [np.asarray(keys) == key for key in np.unique(keys)]


def _add_seed_variance(
    variance: float, degrees_of_freedom: float, seed_means: list
) -> tuple[float, float]:
    """Return the total variance and its Welch-Satterthwaite degrees of freedom."""
    seed_count = len(seed_means)
    seed_variance = float(np.var(seed_means, ddof=1)) / seed_count if seed_count > 1 else 0.0
    if not seed_variance:
        return variance, degrees_of_freedom
    total = variance + seed_variance
    combined = total**2 / (variance**2 / degrees_of_freedom + seed_variance**2 / (seed_count - 1))
    # A further source of variance must not narrow the interval by adding degrees of freedom.
    return total, min(combined, degrees_of_freedom)


def _compute_jackknife_influence(
    samples: NDArray, group_indices: NDArray, group_count: int
) -> NDArray:
    """Return each group's leave-one-out shift of the mean. The squares sum to its variance."""
    sizes = np.bincount(group_indices, minlength=group_count)
    residual_sums = np.bincount(group_indices, samples - samples.mean(), group_count)
    return residual_sums / (len(samples) - sizes) * np.sqrt(1 - 1 / np.count_nonzero(sizes))


def _count_effective_groups(group_indices: NDArray) -> float:
    """Return Kish's effective number of equal-sized groups, which is at least 2."""
    sizes = np.bincount(group_indices)
    return max(float(sizes.sum() ** 2 / (sizes**2).sum()), 2.0)


def _compute_clopper_pearson(
    proportion: float, trial_count: float, tail_probability: float
) -> Interval:
    """Return the exact binomial interval for a proportion of independent trials."""
    successes, failures = proportion * trial_count, (1 - proportion) * trial_count
    low = special.betaincinv(successes, failures + 1, tail_probability) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - tail_probability) if failures else 1.0
    return Interval(proportion, float(low), float(high))


def _compute_interval_multipliers(
    t: float, influence: NDArray, variance: float
) -> tuple[float, float]:
    """Return the numbers of standard errors below and above the mean.

    The skewed side is extended by Johnson's correction. The correction is doubled, because a small
    sample shows about half of the true skewness. The other side stays at `t`.
    """
    skewness = (influence**3).sum() / variance**1.5 if variance else 0.0
    correction = float(skewness * (2 * t**2 + 1) / 3)
    return float(t + max(-correction, 0)), float(t + max(correction, 0))
