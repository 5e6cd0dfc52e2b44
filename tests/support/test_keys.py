"""A cache key covers its values and all of radseek's source, and never a user's code."""

import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from radseek.support import cache
from radseek.support.source_hash import PACKAGE

USER_MODULE = """
import functools

def extract_features(images): ...

@functools.cache
def extract_memoized(images): ...

class Transformer:
    def transform(self, images): ...

class FingerprintedTransformer:
    fingerprint = "constant"
"""


def test_arrays_with_equal_repr_have_different_keys():
    first, second = np.zeros((2, 5000))
    second[2500] = 1
    assert repr(first) == repr(second)
    assert cache.make_key(first) == cache.make_key(first.copy()) != cache.make_key(second)


def test_key_of_string_is_that_of_earlier_releases():
    """A results directory's run.json identifies its collection by such a key."""
    assert cache.make_key("/data/scans") == "703e4bf6c4c64b76bcfbf0c31c661e4e"


def test_notebook_function_is_never_cached():
    for expected in (1, 2):
        namespace = {"__name__": "__main__"}
        exec(f"def compute(x):\n    return {expected}", namespace)
        assert cache.cached(namespace["compute"])(0) == expected
        assert not cache.make_key(cache.make_key(namespace["compute"])).usable


@pytest.mark.parametrize(
    "get_value",
    [
        lambda module: FunctionTransformer(module.extract_features),
        lambda module: partial(module.extract_memoized),
        lambda module: module.Transformer().transform,
        lambda module: module.FingerprintedTransformer(),
    ],
)
def test_installed_user_package_is_never_cached(get_value, tmp_path, monkeypatch):
    (tmp_path / "mylab.py").write_text(USER_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mylab", raising=False)
    module = importlib.import_module("mylab")
    module.__file__ = f"{sysconfig.get_path('purelib')}{os.sep}mylab.py"
    assert not cache.make_key(get_value(module)).usable


def test_scikit_learn_estimators_and_tables_are_cached():
    model = make_pipeline(FunctionTransformer(np.sqrt), RandomForestClassifier(2, random_state=0))
    parts = (
        model.fit(np.eye(2), [0, 1]),
        pd.DataFrame({"label": ["hand"]}),
        np.random.default_rng(0),
    )
    assert cache.make_key(*parts).usable
    assert cache.make_key(*parts) == cache.make_key(*parts)


def test_any_source_edit_invalidates_cache_and_edit_after_import_stores_nothing(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "radseek", ignore=shutil.ignore_patterns("__pycache__"))
    (constants_path := tmp_path / "radseek/support/constants.py").write_text("VALUE = 1\n")
    (tmp_path / "radseek/example.py").write_text(
        "import importlib\nfrom radseek.support import cache\n"
        "constants = importlib.import_module('radseek.support.constants')\n"
        "@cache.cached\ndef compute():\n    return constants.VALUE\n"
    )

    def run_compute(statement="pass"):
        script = f"from radseek.example import *; {statement}; print(compute())"
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "RADSEEK_CACHE": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-B", "-c", script], env=environment))

    assert run_compute() == 1
    assert run_compute("constants.VALUE = 0") == 1  # from the cache
    constants_path.write_text("VALUE = 22\n")
    assert run_compute(f"open({str(constants_path)!r}, 'w').write('VALUE = 333')") == 22
    assert run_compute() == 333
