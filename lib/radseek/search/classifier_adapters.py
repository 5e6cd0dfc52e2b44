"""Use any scikit-learn classifier as the model of either paper."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.validation import has_fit_parameter

from radseek.methods.divergence import Divergence, jensen_shannon
from radseek.methods.folds import predict_out_of_fold_proba
from radseek.methods.propagation import encode_one_hot
from radseek.methods.similarity import JointRanker
from radseek.support.estimator import Estimator
from radseek.support.vectors import softmax


class ClassifierAdapter(Estimator):
    """An `Annotator` that wraps a scikit-learn classifier, in place of Ko's random forest.

    A clone of `classifier` is fitted on the descriptor's vectors as they are. It receives `groups`
    if its `fit` has that parameter, and `seed` for each `random_state` that is None.
    """

    def __init__(self, classifier: Any, seed: int = 0) -> None:
        self.classifier = classifier
        self.seed = seed

    def fit(self, X: NDArray, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        # Most classifiers reject a single class, which a small archive's fold may have.
        has_one_class = len(self.classes_) == 1
        classifier = DummyClassifier() if has_one_class else clone(self.classifier, safe=False)
        parameters = classifier.get_params() if hasattr(classifier, "get_params") else {}
        for name, value in parameters.items():
            if name.endswith("random_state") and value is None:
                classifier.set_params(**{name: self.seed})
        options = {"groups": groups} if has_fit_parameter(classifier, "groups") else {}
        classifier.fit(X, class_indices, **options)
        self.classifier_ = classifier
        return self

    def predict_proba(self, X: NDArray) -> NDArray:
        """Return the classifier's probabilities.

        If it has none, return the softmax of its decision function, or its one-hot prediction.
        """
        if hasattr(self.classifier_, "predict_proba"):
            return self.classifier_.predict_proba(X)
        if hasattr(self.classifier_, "decision_function"):
            scores = self.classifier_.decision_function(X)
            return softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores)
        return np.eye(len(self.classes_))[self.classifier_.predict(X)]


class ClassifierRanker(JointRanker):
    """Wu's equation 14, with class memberships from a classifier in place of label propagation."""

    def __init__(
        self,
        classifier: Any,
        sigma_d: float = 0.1,
        divergence: Divergence = jensen_shannon,
        seed: int = 0,
    ) -> None:
        self.classifier = classifier
        self.sigma_d = sigma_d
        self.divergence = divergence
        self.seed = seed

    def fit(self, X: NDArray, y: ArrayLike) -> Self:
        self.gallery_, labels = X, np.asarray(y)
        self.classes_, self.f_ = encode_one_hot(labels)
        if not (is_labelled := labels != "").any():
            return self
        vectors, labels = X[is_labelled], labels[is_labelled]
        self.annotator_ = ClassifierAdapter(self.classifier, self.seed).fit(vectors, labels)
        if not is_labelled.all():
            self.f_[~is_labelled] = self.annotator_.predict_proba(X[~is_labelled])
        # As in `JointRanker`, the label of a query's own copy in the gallery must have no effect.
        _, duplicate_groups = np.unique(vectors, axis=0, return_inverse=True)
        proba = predict_out_of_fold_proba(self.annotator_, vectors, labels, duplicate_groups)
        self.held_out_proba_ = dict(zip(map(np.ndarray.tobytes, vectors), proba, strict=True))
        return self

    def predict_memberships(self, X: NDArray) -> NDArray:
        rows = zip(X, self.annotator_.predict_proba(X), strict=True)
        return np.array([self.held_out_proba_.get(x.tobytes(), proba) for x, proba in rows])
