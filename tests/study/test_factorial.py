import numpy as np
import pytest

from radseek.methods.classifiers import Forest
from radseek.study.factorial import LinearProbe, predict_with_augmentation

MIRROR_CLASS_INDEX = np.array([0, 2, 1])
Y = np.repeat([0, 1, 2], 4)


def make_augmented_vectors(y, augmentation_count):
    """Return one-hot vectors of the class that each augmentation appears to have."""
    apparent_classes = np.column_stack([y, MIRROR_CLASS_INDEX[y]] * 3)
    return np.eye(3)[apparent_classes[:, :augmentation_count]]


@pytest.mark.parametrize("augmentation_count", [1, 2, 6])
@pytest.mark.parametrize("classifier", [Forest(trees=20), LinearProbe()], ids=["forest", "probe"])
def test_flips_are_credited_to_mirror_class(classifier, augmentation_count):
    X_train, X_test = (make_augmented_vectors(y, augmentation_count) for y in (Y, np.arange(3)))
    proba = predict_with_augmentation(
        classifier, X_train, Y, np.arange(len(Y)), X_test, MIRROR_CLASS_INDEX
    )
    np.testing.assert_allclose(proba, np.eye(3), atol=0.2)


def test_augmentations_of_an_image_keep_its_group():
    class RecordingProbe(LinearProbe):
        def fit(self, X, y, groups):
            self.rows_and_groups = X[:, 0], groups
            super().fit(X, y, groups)

    groups = np.arange(len(Y)) // 2
    X = np.tile(groups[:, None, None], (1, 6, 1)).astype(float)
    probe = RecordingProbe()
    predict_with_augmentation(probe, X, Y, groups, X, MIRROR_CLASS_INDEX)
    np.testing.assert_array_equal(*probe.rows_and_groups)
