"""The table of an archive's exact duplicates and near-duplicates."""

import pandas as pd

from radseek.collection.collection import Collection
from radseek.collection.duplicates import find_duplicate_pairs


def build_duplicate_table(collection: Collection) -> pd.DataFrame:
    """List each `image` that duplicates an earlier one (`copy_of`), by descending `score`.

    `score` is the correlation of their fine detail after alignment, and 1 for identical pixels.
    """
    names = collection.table["image"].tolist()
    rows = [
        (names[second], names[first], score)
        for first, second, score in find_duplicate_pairs(collection)
    ]
    table = pd.DataFrame(rows, columns=["image", "copy_of", "score"]).astype({"score": float})
    return table.sort_values(["score", "image"], ascending=[False, True], ignore_index=True)
