"""The two protocols that a model can implement, by inheritance or by having their methods."""

from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray


@runtime_checkable
class Ranker(Protocol):
    """A model that ranks a gallery for query by example."""

    def fit(self, X: Any, y: Any) -> Any:
        """Fit on the whole gallery, labelled or not.

        Parameters
        ----------
        X : ndarray of shape (gallery_count, feature_count)
        y : array-like of shape (gallery_count,)
            The labels. The label "" means that an image is unlabelled.

        Returns
        -------
        self
        """

    def similarity(self, X: NDArray) -> NDArray:
        """Score every gallery image for each query. No query may affect another's scores.

        Parameters
        ----------
        X : ndarray of shape (query_count, feature_count)

        Returns
        -------
        ndarray of shape (query_count, gallery_count)
            A larger score ranks first.
        """


@runtime_checkable
class Annotator(Protocol):
    """A probabilistic classifier, for annotation and for search by keyword."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Any:
        """Fit on labelled images, and set `classes_` to the sorted labels.

        Parameters
        ----------
        X : ndarray of shape (image_count, feature_count)
        y : array-like of shape (image_count,)
        groups : array-like of shape (image_count,), optional
            Images with the same value, such as a patient's, must stay in the same fold of any
            internal cross-validation.

        Returns
        -------
        self
        """

    def predict_proba(self, X: NDArray) -> NDArray:
        """Return each image's class probabilities.

        Parameters
        ----------
        X : ndarray of shape (image_count, feature_count)

        Returns
        -------
        ndarray of shape (image_count, class_count)
            The columns follow `classes_`, and each row sums to 1.
        """
