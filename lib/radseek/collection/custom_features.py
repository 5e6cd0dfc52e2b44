"""User-supplied features: any scikit-learn transformer, or a table of precomputed vectors."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.sparse import issparse
lazy from sklearn.base import clone

from radseek.collection.collection import Collection
from radseek.collection.images import Grey, compute_pixel_digest
from radseek.errors import InputError
from radseek.features.descriptor import Descriptor

MAX_FEATURES = 200_000
# The output of a user's code is never cached on disk, so each fitted adapter memoises it here.
_VECTORS_BY_ADAPTER: WeakKeyDictionary[TransformerAdapter, dict[str, NDArray]] = WeakKeyDictionary()


def _validate_vectors(values: Any, image_count: int, name: str) -> NDArray[np.float32]:
    """Return `values` as a finite matrix with `image_count` rows. `name` is used in errors."""
    try:
        vectors = np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric rows of equal length: {error}") from None
    if vectors.ndim != 2 or len(vectors) != image_count or not 0 < vectors.shape[1] <= MAX_FEATURES:
        raise InputError(
            f"{name} must have one row for each of {image_count} images and 1 to "
            f"{MAX_FEATURES:,} columns, got shape {vectors.shape}."
        )
    if not np.isfinite(vectors).all():
        raise InputError(f"{name} must be finite, got NaN or infinity.")
    return vectors


class TransformerAdapter(Descriptor):
    """A descriptor that wraps a transformer of grey images.

    A clone of `transformer` is fitted on a sample of the gallery, without labels.
    """

    sample_size = 500
    most_views = 2

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Sequence[Grey], y: object = None) -> Self:
        self.transformer_ = clone(self.transformer, safe=False)
        self.transformer_.fit(X)
        _VECTORS_BY_ADAPTER.pop(self, None)
        return self

    def describe(self, image: Grey) -> NDArray:
        return self.transform([image])[0]

    def transform(self, X: Iterable[Grey]) -> NDArray:
        images, name = list(X), "The transformer's output"
        digests = list(map(compute_pixel_digest, images))
        vector_by_digest = _VECTORS_BY_ADAPTER.setdefault(self, {})
        new_images = {
            digest: image
            for digest, image in zip(digests, images, strict=True)
            if digest not in vector_by_digest
        }
        if new_images:
            values = self.transformer_.transform(list(new_images.values()))
            values = values.toarray() if issparse(values) else values
            vectors = _validate_vectors(values, len(new_images), name)
            vector_by_digest |= zip(new_images, vectors, strict=True)
        return _validate_vectors(list(map(vector_by_digest.get, digests)), len(images), name)


class PrecomputedFeatures(Descriptor):
    """A descriptor that looks vectors up in a table indexed by image name.

    `table` must have a row for every image of `gallery`. A query is matched by its pixels if it
    is in the gallery, and otherwise by its path as given or by its file name.
    """

    def __init__(self, table: pd.DataFrame, gallery: Collection) -> None:
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                f"vectors must be a DataFrame indexed by image name, got {type(table).__name__}."
            )
        names = list(map(str, table.index))
        row_by_name = {name: row for row, name in enumerate(names)}
        if len(row_by_name) < len(names):
            duplicate = next(name for row, name in enumerate(names) if row_by_name[name] != row)
            raise InputError(f"vectors has two rows for {duplicate}: keep one of them.")
        gallery_names = gallery.table["image"].tolist()
        if missing_names := [name for name in gallery_names if name not in row_by_name]:
            raise InputError(
                f"vectors has no row for {missing_names[0]}: "
                "index it by the names in archive.collection.table['image']."
            )
        self.vectors = _validate_vectors(table, len(table), "vectors")
        gallery_rows = map(row_by_name.pop, gallery_names)
        self.row_by_digest = dict(zip(gallery.table["digest"], gallery_rows, strict=True))
        self.row_by_query_name = row_by_name

    def __repr__(self) -> str:
        return f"PrecomputedFeatures({self.vectors.shape[0]:,} x {self.vectors.shape[1]:,})"

    def look_up(self, images: Collection) -> NDArray:
        """Return the vector of each of `images`."""
        rows, row_by_name = [], self.row_by_query_name
        for name, digest in images.table[["image", "digest"]].to_numpy():
            named_row = row_by_name.get(name, row_by_name.get(PurePath(name).name))
            if (row := self.row_by_digest.get(digest, named_row)) is None:
                raise InputError(f"vectors has no row for {name}: add one.")
            rows.append(row)
        return self.vectors[rows]

    def describe(self, image: Grey) -> NDArray:
        raise InputError("Precomputed vectors cannot describe a crop: use a method such as fusion.")
