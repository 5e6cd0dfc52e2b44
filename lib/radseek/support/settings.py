"""Every setting of the study, with its default and its valid values."""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

from radseek.errors import InputError


class _Constraint(NamedTuple):
    """A setting's type, its validity test, and that test in words for error messages."""

    value_type: type
    is_valid: Callable[[Any], bool]
    description: str


def _define_field(default: object, constraint: _Constraint) -> Any:
    return field(default=default, metadata={"constraint": constraint})


def _is_number(value: object, number_type: type = Real) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


def _define_range(low: float, high: float, default: float) -> Any:
    """Define a field in the closed interval [low, high]. It is an integer if `default` is."""
    number_type, noun = (Integral, "an integer") if type(default) is int else (Real, "a number")
    limits = f"from {low} to {high}" if high < math.inf else f"of {low} or more"

    def is_valid(value: Any) -> bool:
        return _is_number(value, number_type) and low <= value <= high

    return _define_field(default, _Constraint(type(default), is_valid, f"{noun} {limits}"))


def _define_positive(default: float | None) -> Any:
    """Define a finite, positive field. It also accepts None if that is its default."""

    def is_valid(value: Any) -> bool:
        return value is default or (_is_number(value) and 0 < value < math.inf)

    return _define_field(default, _Constraint(float, is_valid, "a finite number above 0"))


def _define_choice(*choices: object) -> Any:
    """Define a field that takes one of `choices`. The first is the default."""
    description = "one of " + ", ".join(map(str, choices))
    constraint = _Constraint(type(choices[0]), choices.__contains__, description)
    return _define_field(choices[0], constraint)


_VISUAL_WORD_SETTINGS = ("seed", "words", "flat")
_GRAPH_SETTINGS = ("neighbours", "histogram_root", "width", "parzen_width", "density_width")
_WAVELET_SETTINGS = ("seed", "wavelet", "lbp_threshold")
_FUSION_SETTINGS = ("seed", "penalty", "landmarks", "centred", "settle")
_SETTINGS_BY_METHOD = {
    "gabor": (),
    "bow": _VISUAL_WORD_SETTINGS,
    "wu": (*_VISUAL_WORD_SETTINGS, *_GRAPH_SETTINGS, "normalisation", "sigma_d"),
    "svm": _WAVELET_SETTINGS,
    "ko": (*_WAVELET_SETTINGS, "trees", "depth"),
    "fusion": _FUSION_SETTINGS,
    "dinov2": _FUSION_SETTINGS,
    "hybrid": _FUSION_SETTINGS,
}
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Settings:
    """The settings of an experiment. A default is the paper's value, or ours if it gives none.

    The field names are the names of `radseek reproduce -p` and the keys of run.json.

    Parameters
    ----------
    seed : int, default=0
        The seed of the splits, the vocabularies and the forests.
    words : int, default=500
        The size of Wu's vocabulary. `fusion` keeps its own, of 128 words.
    flat : float, default=0.05
        The gradient, in grey levels per pixel, below which a SIFT patch is set to zero.
    neighbours : int, default=10
        The number of nearest neighbours of each image in Wu's graph.
    histogram_root : bool, default=True
        Whether the graph's distances are between the square roots of the histograms.
    width : float, default=1/3
        σ of Wu's equation 2, in mean edge lengths.
    parzen_width : float or None, default=None
        The window of equation 9, in the same unit. None means `width`.
    density_width : float, default=1.0
        σ_p of equation 10, in standard deviations of the density.
    normalisation : {"mass", "printed", "none"}, default="mass"
        The reading of equation 13. See `propagation.compute_class_factors`.
    sigma_d : float, default=0.1
        σ_d of equation 14. `fusion` keeps its own, of 1.
    lgc_alpha : float, default=0.2
        α of local and global consistency, Wu's baseline for label propagation.
    wavelet : {"haar", "db2", "db4", "sym4", "coif1"}, default="haar"
        The wavelet of Ko's descriptor.
    lbp_threshold : float, default=0.0
        The smallest difference that sets a bit of a CS-LBP pattern, as a fraction of 255.
    trees, depth : int, default=120 and 20
        The number of trees in Ko's forest, and their maximum depth.
    gamma : float, default=0.5
        γ of Ko's equation 3.
    alpha : float, default=0.2
        α of Ko's equations 5 and 6.
    marks : int, default=10
        The number of relevance judgements in each round of simulated feedback.
    penalty, landmarks, centred, settle
        The parameters of `Fusion`, with its defaults.

    Raises
    ------
    InputError
        If a value has the wrong type or is out of range.
    """

    seed: int = _define_range(0, 2**31 - 1, default=0)

    words: int = _define_range(2, 5000, default=500)
    flat: float = _define_range(0, 255, default=0.05)
    neighbours: int = _define_range(1, 200, default=10)
    histogram_root: bool = _define_choice(True, False)
    width: float = _define_positive(default=1 / 3)
    parzen_width: float | None = _define_positive(default=None)
    density_width: float = _define_positive(default=1.0)
    normalisation: str = _define_choice("mass", "printed", "none")
    sigma_d: float = _define_range(0.001, 100, default=0.1)
    lgc_alpha: float = _define_range(0.001, 0.999, default=0.2)

    wavelet: str = _define_choice("haar", "db2", "db4", "sym4", "coif1")
    lbp_threshold: float = _define_range(0, 1, default=0.0)
    trees: int = _define_range(1, 5000, default=120)
    depth: int = _define_range(1, 200, default=20)
    gamma: float = _define_range(0.001, 100, default=0.5)
    alpha: float = _define_range(0.001, 1, default=0.2)
    marks: int = _define_range(1, 100, default=10)

    penalty: float = _define_positive(default=0.03)
    landmarks: int = _define_range(1, math.inf, default=2048)
    centred: bool = _define_choice(False, True)
    settle: bool = _define_choice(True, False)

    def __post_init__(self) -> None:
        for name, constraint in self._get_constraints().items():
            value = getattr(self, name)
            if not constraint.is_valid(value):
                raise InputError(f"{name} must be {constraint.description}, got {value!r}.")
            if value is not None:  # NumPy scalars become built-in types, for JSON and cache keys
                object.__setattr__(self, name, constraint.value_type(value))

    @classmethod
    def _get_constraints(cls) -> dict[str, _Constraint]:
        return {spec.name: spec.metadata["constraint"] for spec in fields(cls)}

    def get_method_settings(self, method: str) -> dict[str, Any]:
        """Return the settings that apply to a method's descriptor and model.

        Parameters
        ----------
        method : str
            A name in `catalogue.METHODS`. A method that a user has added gets only the seed.

        Returns
        -------
        dict
            Keyword arguments for `Archive` or `catalogue.build_method`.
        """
        return {name: getattr(self, name) for name in _SETTINGS_BY_METHOD.get(method, ("seed",))}

    @classmethod
    def parse(cls, text_by_name: Mapping[str, str]) -> Self:
        """Build settings from command-line text.

        Parameters
        ----------
        text_by_name : mapping of str to str
            Such as `{"sigma_d": "0.5"}`. Omitted settings keep their defaults.

        Returns
        -------
        Settings
        """
        constraints = cls._get_constraints()
        values: dict[str, Any] = {}
        for name, text in text_by_name.items():
            if name not in constraints:
                matches = difflib.get_close_matches(name, constraints)
                hint = f"Choose from {', '.join(constraints)}."
                hint = f"Did you mean {matches[0]}?" if matches else hint
                raise InputError(f"There is no parameter {name!r}. {hint}")
            values[name] = _parse_value(text, constraints[name].value_type)
        return cls(**values)


def _parse_value(text: str, value_type: type) -> Any:
    """Convert `text` to `value_type`, or return it unchanged for validation to reject."""
    if value_type is bool:
        return _BOOLEANS.get(text.lower(), text)
    if value_type is float and text.lower() == "none":
        return None
    try:
        return value_type(text.lower())
    except ValueError:
        return text
