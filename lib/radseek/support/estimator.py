"""scikit-learn's estimator conventions, without an import that would double a search's time."""

import inspect
from typing import Any, Self

lazy from sklearn.base import BaseEstimator


def get_constructor_defaults(cls: type) -> dict[str, Any]:
    """Return the parameter names of the constructor of `cls`, each with its default value."""
    return {
        name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()
    }


class Estimator:
    """A base class whose constructor only stores its arguments, as in scikit-learn."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in get_constructor_defaults(type(self))}

    def set_params(self, **values: Any) -> Self:
        if unknown_names := values.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown_names)!r}.")
        vars(self).update(values)
        return self

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({arguments})"

    def __sklearn_tags__(self) -> Any:
        return BaseEstimator().__sklearn_tags__()
