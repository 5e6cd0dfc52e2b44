"""scikit-learn's estimator checks, for the public descriptors. `Fusion` is in test_model.py.

The checks pass tables of numbers, and a descriptor takes images. So each runs under a mixin that
maps a row to one of three images. The checks of input validation then only exercise that mixin.
"""

import numpy as np
import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.validation import validate_data

from radseek.features.gabor import Gabor
from radseek.features.wavelet import WaveletPatterns
from radseek.features.words import VisualWords
from radseek.fusion import dinov2
from radseek.fusion.vlad import Vlad

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 24, 24), np.uint8)
EXPECTED_FAILURES = {
    "check_transformer_preserve_dtypes": "the input is uint8 pixels, and the output type is fixed",
}


class RowsAsImages:
    def fit(self, X, y=None):
        return super().fit(IMAGES[self.get_image_indices(X, reset=True)[:1]], y)

    def transform(self, X):
        indices, inverse = np.unique(self.get_image_indices(X, reset=False), return_inverse=True)
        return super().transform(IMAGES[indices])[inverse]

    def get_image_indices(self, X, reset):
        return (10 * validate_data(self, X, reset=reset).sum(axis=1)).astype(int) % len(IMAGES)


class RowVlad(RowsAsImages, Vlad): ...


class RowVisualWords(RowsAsImages, VisualWords): ...


class RowGabor(RowsAsImages, Gabor): ...


class RowWaveletPatterns(RowsAsImages, WaveletPatterns): ...


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")  # to import sklearn lazily
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "descriptor",
    [RowVlad(sides=(24,), words=2), RowVisualWords(words=2), RowGabor(), RowWaveletPatterns()],
    ids=repr,
)
def test_descriptor_passes_estimator_checks(descriptor):
    results = estimator_checks.check_estimator(
        descriptor, expected_failed_checks=EXPECTED_FAILURES, on_fail=None
    )
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.skipif(not dinov2.is_installed(), reason="the dinov2 extra is not installed")
def test_dinov2_passes_the_checks_that_need_no_data():
    """The network is too slow for the others.

    `check_no_attributes_set_in_init` does not apply: the constructor records the versions of the
    weights and of torch, so that they are part of every cache key.
    """
    for check in (
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ):
        check("Dinov2", dinov2.Dinov2())
