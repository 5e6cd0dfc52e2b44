"""Cache keys: a hash of the given values and, if they involve code, of the package's source.

Only radseek's code and that of the libraries below are covered by that hash. A key that involves
any other code, such as a notebook's or a user's installed package, is never used for caching.
"""

import functools
import hashlib
import io
import pickle
import secrets
import sys
from importlib.metadata import version
from types import FunctionType, ModuleType
from typing import Any

from radseek.support import source_hash

#: The libraries that compute cached values: each import name, with its distribution's name.
_LIBRARIES = {
    **{name: name for name in ("numpy", "scipy", "pandas", "numba")},
    **{name: name for name in ("pydicom", "imagecodecs", "tifffile")},
    "sklearn": "scikit_learn",
    "cv2": "opencv_python_headless",
    "PIL": "pillow",
    "openjpeg": "pylibjpeg_openjpeg",
    "pywt": "pywavelets",
}
_STORAGE_LIBRARY = "pyarrow"  # holds pandas' strings if it is installed, and computes nothing


class Key(str):
    """A hash, as 32 hexadecimal digits, that knows whether it may be used for caching."""

    #: False if it involves code or a value that the hash does not cover.
    is_repeatable = True
    depends_on_source = False

    @property
    def usable(self) -> bool:
        """Whether entries may be loaded and stored under this key."""
        return self.is_repeatable and not (self.depends_on_source and source_hash.is_modified())

    def make_child_key(self, *parts: object) -> Key:
        """Return a key whose entries are stored under this key, and are deleted with it."""
        child = make_key(self, *parts)
        nested = Key(f"{self}/{child}")
        vars(nested).update(vars(child))
        return nested


@functools.cache
def _compute_code_hash() -> str:
    versions = [sys.version, *map(version, _LIBRARIES.values())]
    text = " ".join([source_hash.compute_package_hash(), *versions])
    return hashlib.sha256(text.encode()).hexdigest()


class _KeyPickler(pickle.Pickler):
    """Pickles values in full, and classes, functions and modules as their name and code hash."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # no memo, which would make the bytes depend on object identity
        self.is_repeatable = True
        self.depends_on_source = False

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is str:
            return None
        if isinstance(value, Key):
            self.is_repeatable &= value.is_repeatable
            self.depends_on_source |= value.depends_on_source
            return str(value)
        if isinstance(value, ModuleType):
            return self._identify_module(value.__name__)
        if isinstance(value, type | FunctionType):
            # The name of a lambda or a local function does not identify its behaviour.
            self.is_repeatable &= "<" not in value.__qualname__
            return f"{value.__qualname__} {self._identify_module(str(value.__module__))}"
        if hasattr(type(value), "fingerprint"):
            return f"{value.fingerprint} {self._identify_module(type(value).__module__)}"
        if callable(value):  # a compiled or decorated function may be pickled by its name alone
            self._identify_module(str(getattr(value, "__module__", None)))
        return None

    def _identify_module(self, module_name: str) -> str:
        """Return the module's name and code hash, or mark the key as unrepeatable."""
        package = module_name.partition(".")[0]
        if package == "radseek" or package in _LIBRARIES:
            self.depends_on_source = True
            return f"{module_name} {_compute_code_hash()}"
        self.is_repeatable &= package in sys.stdlib_module_names or package == _STORAGE_LIBRARY
        return module_name


def make_key(*parts: object) -> Key:
    """Return a hash of `parts`, one of which should be the function or class that does the work.

    An object with a `fingerprint` attribute is represented by that attribute. A key made only of
    strings and numbers is the same in every version of radseek.
    """
    pickler = _KeyPickler(buffer := io.BytesIO())
    try:
        pickler.dump(parts)
    except pickle.PicklingError, TypeError, ValueError, RecursionError:  # an open file, a cycle
        pickler.is_repeatable = False
    digest = hashlib.sha256(buffer.getbuffer()).hexdigest()[:32]
    key = Key(digest if pickler.is_repeatable else secrets.token_hex(16))
    key.is_repeatable, key.depends_on_source = pickler.is_repeatable, pickler.depends_on_source
    return key
