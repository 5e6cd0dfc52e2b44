"""Replace a method's descriptor or model with the user's own, without editing the registry."""

from collections.abc import Callable
from functools import partial
from typing import Any

lazy from sklearn.utils import get_tags

from radseek import catalogue
from radseek.collection.custom_features import TransformerAdapter
from radseek.errors import InputError
from radseek.features.descriptor import Descriptor
lazy from radseek.methods.similarity import JointRanker
lazy from radseek.search.classifier_adapters import ClassifierAdapter, ClassifierRanker


def build_stages(
    method: str, descriptor: Any, model: Any, settings: dict[str, Any]
) -> tuple[list[Descriptor], Any]:
    """Return the unfitted descriptors and model of `method`, with either replaced unless None."""
    descriptor_factory = None if descriptor is None else partial(_adapt_descriptor, descriptor)
    model_factory = None if model is None else _make_model_factory(model, method)
    return catalogue.build_method(method, descriptor_factory, model_factory, **settings)


def _is_estimator(value: Any, *method_names: str) -> bool:
    """Return whether `value` is an instance that has `fit` and any of `method_names`."""
    has_method = any(hasattr(value, name) for name in method_names)
    return not isinstance(value, type) and hasattr(value, "fit") and has_method


def _adapt_descriptor(descriptor: Any) -> Descriptor:
    if not _is_estimator(descriptor, "transform"):
        raise InputError(
            "A descriptor must be an object with fit and transform, such as "
            f"FunctionTransformer(your_function), got {descriptor!r}."
        )
    return descriptor if isinstance(descriptor, Descriptor) else TransformerAdapter(descriptor)


def _make_model_factory(model: Any, method: str) -> Callable[..., Any]:
    """Return a function that builds the model. Its parameters are the settings that remain."""
    if _is_estimator(model, "similarity"):
        return lambda: model
    estimator_type = None
    if not isinstance(model, type) and hasattr(model, "__sklearn_tags__"):
        estimator_type = get_tags(model).estimator_type
    can_predict = _is_estimator(model, "predict_proba", "decision_function", "predict")
    if not can_predict or estimator_type not in (None, "classifier"):
        raise InputError(
            "model must be a classifier, such as LogisticRegression(), or an object with fit and "
            f"similarity, got {model!r}."
        )
    is_wu = issubclass(catalogue.find_method(method).model_class, JointRanker)
    return partial(ClassifierRanker if is_wu else ClassifierAdapter, model)
