"""The configuration that `radseek reproduce` passes to each notebook's kernel."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from radseek.collection.collection import Collection
from radseek.support.settings import Settings

_ENVIRONMENT_VARIABLE = "RADSEEK_RUN_CONFIG"


@dataclass(frozen=True)
class RunConfig:
    """The opened collection, the settings, and the options with which the collection was opened.

    Each of `option_descriptions` has the form "label_column = view".
    """

    collection: Collection
    settings: Settings
    option_descriptions: tuple[str, ...] = ()

    def write(self, path: Path) -> dict[str, str]:
        """Pickle this to `path`, and return the environment variable by which `read` finds it."""
        path.write_bytes(pickle.dumps(self))
        return {_ENVIRONMENT_VARIABLE: str(path)}

    @classmethod
    def read(cls) -> Self | None:
        """Return this kernel's configuration, or None outside `radseek reproduce`."""
        path = os.environ.get(_ENVIRONMENT_VARIABLE)
        return pickle.loads(Path(path).read_bytes()) if path else None
