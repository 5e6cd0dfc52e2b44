"""Turn one-hot columns, such as hand, leg and hip, into one label."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from radseek.collection.labels.columns import LabelColumn, find_column
from radseek.errors import InputError

_TRUE, _FALSE = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no", "")
#: Columns are taken for one-hot without being named if this fraction of rows sets exactly one.
MIN_EXCLUSIVE_FRACTION = 0.9


def decode_one_hot(flags: pd.DataFrame) -> list[str]:
    """Return the name of each row's only set column, or "" if none or several are set."""
    is_set = np.zeros(flags.shape, bool)
    for index, (name, cells) in enumerate(flags.items()):
        cells = cells.str.lower()
        if len(invalid := cells[~cells.isin(_TRUE + _FALSE)]):
            raise InputError(
                f"The one-hot column {name!r} must hold 0 or 1, "
                f"got {invalid.iloc[0]!r} for {invalid.index[0]}."
            )
        is_set[:, index] = cells.isin(_TRUE)
    return np.where(is_set.sum(axis=1) == 1, flags.columns[is_set.argmax(axis=1)], "").tolist()


def detect_one_hot(metadata: pd.DataFrame, candidates: Iterable[str]) -> list[LabelColumn]:
    """Return one label column if the binary `candidates` exclude one another, or else none."""
    binary = [name for name in candidates if metadata[name].str.lower().isin(_TRUE + _FALSE).all()]
    binary = [name for name in binary if metadata[name].ne("").any()]
    if len(binary) < 2:
        return []
    exclusive_fraction = np.mean([label != "" for label in decode_one_hot(metadata[binary])])
    return (
        [LabelColumn("label", tuple(binary))]
        if exclusive_fraction >= MIN_EXCLUSIVE_FRACTION
        else []
    )


def add_one_hot_labels(metadata: pd.DataFrame, columns: Sequence[LabelColumn]) -> pd.DataFrame:
    """Return `metadata` with a column for each one-hot label whose columns it has."""
    for name, members in columns:
        headers = [find_column(member, metadata) for member in members]
        if headers and all(headers):
            labels = pd.Series(decode_one_hot(metadata[headers]), metadata.index, object)
            name = find_column(name, metadata) or name
            if name in metadata:  # A label that was typed in overrides the flags.
                labels = metadata[name].where(metadata[name] != "", labels)
            metadata = metadata.assign(**{name: labels})
    return metadata
