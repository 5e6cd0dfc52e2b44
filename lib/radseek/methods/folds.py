"""Cross-validation that keeps each group of images, such as a patient's, in one fold."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy from sklearn.base import clone

#: Holding out a group with a larger fraction of a class would leave too little of it to train on.
MAX_GROUP_FRACTION = 0.75
FOLD_COUNT = 5


def compute_hold_out_groups(labels: ArrayLike, groups: ArrayLike, digests: ArrayLike) -> NDArray:
    """Return an integer for each image, equal for images that must be held out together.

    These are normally the `groups`. But a group may hold most of a class, as when an anonymiser
    gives every file the same patient id. Its images of that class are then grouped by `digests`.

    Parameters
    ----------
    labels, groups, digests : array-like of shape (image_count,)
        Each image's class, its patient, and the hash of its pixels.

    Returns
    -------
    ndarray of int, shape (image_count,)
    """
    class_ids, group_ids, digest_ids = (
        pd.factorize(np.asarray(column))[0] for column in (labels, groups, digests)
    )
    image_count = len(class_ids)
    pair_ids = pd.factorize(class_ids * image_count + group_ids)[0]
    pair_sizes, class_sizes = np.bincount(pair_ids)[pair_ids], np.bincount(class_ids)[class_ids]
    is_oversized = pair_sizes > MAX_GROUP_FRACTION * class_sizes
    is_regrouped = np.isin(digest_ids, digest_ids[is_oversized])
    return np.where(is_regrouped, image_count + digest_ids, group_ids)


def assign_folds(y: NDArray, groups: ArrayLike, fold_count: int) -> NDArray:
    """Assign stratified group folds. Unlike scikit-learn's splitters, it accepts any class size.

    The groups are sorted by the class of their first image, and assigned to the folds in rotation.

    Parameters
    ----------
    y : ndarray of shape (image_count,)
    groups : array-like of shape (image_count,)
    fold_count : int

    Returns
    -------
    ndarray of int, shape (image_count,)
        Each image's fold, from 0 to `fold_count - 1`.
    """
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    group_ranks = np.lexsort((first_rows, y[first_rows])).argsort()
    return group_ranks[group_indices] % fold_count


def predict_out_of_fold_proba(classifier: Any, X: NDArray, y: NDArray, groups: NDArray) -> NDArray:
    """Return each image's class probabilities from a classifier trained on the other four folds.

    Parameters
    ----------
    classifier : Annotator
        It is cloned for each fold.
    X : ndarray of shape (image_count, feature_count)
    y, groups : ndarray of shape (image_count,)

    Returns
    -------
    ndarray of shape (image_count, class_count)
        The columns follow the sorted labels. A class that the other folds lack gets 0.
    """
    classes, class_indices = np.unique(y, return_inverse=True)
    folds = assign_folds(class_indices, groups, FOLD_COUNT)
    proba = np.zeros((len(y), len(classes)))
    for fold in np.unique(folds):
        is_train, is_test = folds != fold, folds == fold
        if is_train.any():
            model = clone(classifier).fit(X[is_train], class_indices[is_train], groups[is_train])
            proba[np.ix_(is_test, model.classes_)] = model.predict_proba(X[is_test])
    return proba
