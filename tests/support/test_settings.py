import json
from dataclasses import asdict

import numpy as np
import pytest

from radseek import catalogue
from radseek.errors import InputError
from radseek.support.settings import Settings


def get_parameters(method, **settings):
    descriptors, model = catalogue.build_method(method, **settings)
    return [stage.get_params() for stage in (*descriptors, model)]


@pytest.mark.parametrize("method", ["fusion", "wu", "bow", "gabor", "ko", "svm"])
def test_default_settings_equal_constructor_defaults(method):
    settings = Settings().get_method_settings(method)
    assert get_parameters(method, **settings) == get_parameters(method)


@pytest.mark.parametrize(
    ("method", "name", "text", "expected"),
    [
        ("wu", "width", "0.2", 0.2),
        ("wu", "parzen_width", "0.5", 0.5),
        ("wu", "parzen_width", "None", None),
        ("wu", "density_width", "1e9", 1e9),
        ("wu", "flat", "0", 0),
        ("bow", "flat", "0.5", 0.5),
        ("fusion", "penalty", "1", 1),
        ("fusion", "landmarks", "64", 64),
        ("fusion", "centred", "TRUE", True),
        ("fusion", "settle", "false", False),
    ],
)
def test_parsed_setting_reaches_its_method(method, name, text, expected):
    settings = Settings.parse({name: text}).get_method_settings(method)
    stages = get_parameters(method, **settings)
    assert [parameters[name] for parameters in stages if name in parameters] == [expected]


def test_wu_settings_do_not_reach_fusion():
    settings = Settings(sigma_d=0.5, words=50).get_method_settings("fusion")
    assert get_parameters("fusion", **settings) == get_parameters("fusion")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("width", "0", "width must be a finite number above 0, got 0.0"),
        ("width", "none", "width must be a finite number above 0, got None"),
        ("penalty", "nan", "penalty must be a finite number above 0, got nan"),
        ("lgc_alpha", "1", "lgc_alpha must be a number from 0.001 to 0.999, got 1.0"),
        ("landmarks", "2.5", "landmarks must be an integer of 1 or more, got '2.5'"),
        ("settle", "maybe", "settle must be one of True, False, got 'maybe'"),
        ("widht", "1", "Did you mean width"),
    ],
)
def test_parse_rejects_invalid_setting(name, text, expected):
    with pytest.raises(InputError, match=expected):
        Settings.parse({name: text})


def test_settings_round_trip_through_json():
    settings = Settings(seed=np.int64(3), width=np.float32(0.5), settle=np.False_)
    assert Settings(**json.loads(json.dumps(asdict(settings)))) == settings
