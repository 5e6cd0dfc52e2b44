import importlib
import shutil
import sys

import pytest

from radseek.teaching.course import CHECKER
from radseek.teaching.course_data import encode_course_data


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    """The checker as students import it: a copy beside its data file."""
    directory = tmp_path_factory.mktemp("release")
    shutil.copy(CHECKER, directory)
    (directory / "phantoms.npz").write_bytes(encode_course_data())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        yield importlib.import_module("classroom")
    del sys.modules["classroom"]
