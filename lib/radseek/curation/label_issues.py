"""Label errors, judged from held-out probabilities (notebook 20).

Throughout, `proba` has shape (image_count, class_count) and comes from models that did not see the
image. `y` holds the class index of each image's label, or -1 for an unlabelled image.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radseek.support.vectors import softmax

#: The weight with which a class adds the logits of similar classes to its own, in an issue score.
CLASS_SIMILARITY_WEIGHT = 2.0
_MAX_CLASS_SIMILARITY = 0.4  # times the weight it is below 1, so two classes cannot change order
_INVERSE_TEMPERATURES = np.geomspace(1, 32, 16)  # for logits whose mean maximum is 1
#: A classifier's errors have heavier tails than one softmax, so a flatter one is mixed in.
_TAIL_WEIGHT, _TAIL_TEMPERATURE = 0.15, 2.5
_EM_ITERATION_COUNT = 15
#: Priors, as counts: correct labels in the archive, and wrong labels in each class.
_PRIOR_CORRECT_COUNT, _PRIOR_WRONG_COUNT = 20, 2


class LabelNoiseModel(NamedTuple):
    """P(label | image) = (1 - sum(noise_rates)) * class_proba[label] + noise_rates[label]."""

    log_likelihood: float
    class_proba: NDArray  # (image_count, class_count): of the true class, given the pixels alone
    noise_rates: NDArray  # (class_count,): of being given that label regardless of the true class


def _compute_logits(proba: NDArray) -> NDArray:
    """Return log-probabilities with zero mean. A zero counts as half the smallest other value."""
    logits = np.log(np.maximum(proba, proba[proba > 0].min(initial=1) / 2 + 1e-30))
    return logits - logits.mean(axis=1, keepdims=True)


def estimate_class_similarity(logits: NDArray, y: NDArray) -> NDArray:
    """Return how highly each class's images score for each other class, above the median pair.

    The matrix is symmetric with a zero diagonal. Misclassified images have a tenth of the weight.
    """
    logits, y, class_count = logits[y >= 0], y[y >= 0], logits.shape[1]
    weights = np.where(logits.argmax(axis=1) == y, 1, 0.1)
    sums = np.zeros((class_count, class_count))
    np.add.at(sums, y, weights[:, None] * logits)
    means = sums / np.maximum(np.bincount(y, weights, class_count), 0.1)[:, None]
    similarity = (means + means.T) / 2 / max(means.diagonal().mean(), 1e-6)
    similarity = (similarity - np.median(similarity)).clip(0, _MAX_CLASS_SIMILARITY)
    np.fill_diagonal(similarity, 0)
    return similarity


def compute_label_issue_scores(proba: NDArray, y: NDArray) -> NDArray:
    """Return a score for ranking labelled images, larger where the label is more likely wrong.

    It is the margin between the best logit and the label's, after smoothing over similar classes.
    So a hand that resembles a wrist ranks below a hand that resembles a chest.
    """
    logits = _compute_logits(proba)
    logits += CLASS_SIMILARITY_WEIGHT * logits @ estimate_class_similarity(logits, y)
    return logits.max(axis=1) - logits[np.arange(len(y)), y]


def compute_atypical_rates(class_sizes: NDArray) -> NDArray:
    """Return the assumed fraction of each class that does not resemble the rest of that class.

    A second view of a body part is such an image, until the class has an example of it. Without
    this term, every confident error of the classifier would be taken for a wrong label.
    """
    return 0.8 / np.maximum(class_sizes, 1) ** 2 + 0.002


def fit_noise_rates(class_proba: NDArray, y: NDArray) -> LabelNoiseModel:
    """Estimate the noise rates by expectation-maximisation, with `class_proba` fixed."""
    rows, class_count = np.flatnonzero(y >= 0), class_proba.shape[1]
    labels, label_proba = y[rows], class_proba[rows, y[rows]]
    rates = np.full(class_count, 0.2 / class_count)
    for _ in range(_EM_ITERATION_COUNT):
        likelihoods = (1 - rates.sum()) * label_proba + rates[labels]
        noisy_counts = np.bincount(labels, rates[labels] / likelihoods, class_count)
        total_rate = noisy_counts.sum() / (len(rows) + _PRIOR_CORRECT_COUNT)
        smoothed_counts = noisy_counts + _PRIOR_WRONG_COUNT
        rates = total_rate * smoothed_counts / smoothed_counts.sum()
    likelihoods = (1 - rates.sum()) * label_proba + rates[labels]
    return LabelNoiseModel(float(np.log(likelihoods).sum()), class_proba, rates)


def fit_label_noise_model(proba: NDArray, y: NDArray, class_sizes: NDArray) -> LabelNoiseModel:
    """Recalibrate `proba` and estimate the label noise together, by maximum likelihood.

    A classifier that was trained on wrong labels is underconfident, and favours a label that a
    scanner writes by default. So the search covers the temperature, the removal of each class's
    bias, and smoothing over similar classes. `class_sizes` counts independent examples.
    """
    logits = _compute_logits(proba)
    logits /= max(logits.max(axis=1).mean(), 1e-6)
    variants = [logits, logits + logits @ estimate_class_similarity(logits, y)]
    variants += [variant - np.quantile(variant, 0.25, axis=0) for variant in variants]
    floor = compute_atypical_rates(class_sizes).clip(max=0.5) / proba.shape[1]

    def fit(scaled_logits: NDArray) -> LabelNoiseModel:
        mixture = (1 - _TAIL_WEIGHT) * softmax(scaled_logits)
        mixture += _TAIL_WEIGHT * softmax(scaled_logits / _TAIL_TEMPERATURE)
        return fit_noise_rates((1 - floor.sum()) * mixture + floor, y)

    models = (fit(beta * variant) for variant in variants for beta in _INVERSE_TEMPERATURES)
    return max(models, key=lambda model: model.log_likelihood)


def estimate_label_posterior(proba: NDArray, y: NDArray, class_sizes: NDArray) -> NDArray:
    """Return the probability of each true class, given an image's pixels and its noisy label."""
    _, class_proba, noise_rates = fit_label_noise_model(proba, y, class_sizes)
    is_given = y[:, None] == np.arange(proba.shape[1])
    likelihoods = noise_rates[y, None] + (1 - noise_rates.sum()) * is_given
    posterior = class_proba * np.where(y[:, None] >= 0, likelihoods, 1)
    return posterior / posterior.sum(axis=1, keepdims=True)
