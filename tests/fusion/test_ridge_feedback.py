import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from radseek.fusion.ridge_feedback import (
    PENALTY,
    Whitening,
    apply_ridge_feedback,
    fit_feedback_residuals,
)
from radseek.support.vectors import normalize_l2


def test_feedback_equals_ridge_regression_on_residuals():
    vectors = normalize_l2(np.random.default_rng(0).normal(size=(15, 12)))
    indices, is_relevant = np.array([0, 1, 6, 12]), np.array([True, True, False, True])
    ridge = Ridge(PENALTY, fit_intercept=False).fit(vectors[indices], is_relevant - 0.25)
    actual = fit_feedback_residuals(vectors, np.full(15, 0.25), indices, is_relevant)
    assert actual == pytest.approx(0.25 + ridge.predict(vectors), abs=1e-5)


@given(st.integers(0, 99), st.lists(st.booleans(), min_size=1, max_size=8))
def test_judged_images_rank_first_or_last(seed, judgements):
    rng, count, is_relevant = np.random.default_rng(seed), len(judgements), np.array(judgements)
    vectors = normalize_l2(rng.normal(size=(20, 3)))
    scores = apply_ridge_feedback(vectors, rng.random(20), np.arange(count), is_relevant)
    assert (scores[:count][is_relevant] > scores[count:].max()).all()
    assert (scores[:count][~is_relevant] < scores[count:].min()).all()


@pytest.mark.parametrize("image_count", [60, 400])
def test_whitening_amplifies_low_variance_feature(image_count):
    body_part, has_screw = np.arange(image_count) % 2, np.arange(image_count) % 4 < 2
    vectors = np.random.default_rng(0).normal(0, 0.02, (image_count, 200)).astype(np.float32)
    vectors[:, :2] += np.column_stack([body_part, 0.3 * has_screw])

    def compute_effect_ratio(X):
        """Return the effect of the screw on similarity to X[0], over that of the body part."""
        products = (X - X.mean(axis=0)) @ (X[0] - X.mean(axis=0))
        return (products @ (has_screw - 0.5)) / (products @ (0.5 - body_part))

    assert compute_effect_ratio(vectors) < 0.15
    assert compute_effect_ratio(Whitening.fit(vectors).transform(vectors)) > 0.5
