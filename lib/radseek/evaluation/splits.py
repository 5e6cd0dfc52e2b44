"""Split a collection into a gallery and queries, as the papers do (notebook 01).

Near-duplicates and the images of one patient share a `group`, which is never on both sides.
In the private functions, `images` is a shuffled subset of a collection's table, indexed by
position in the collection. They return an empty list where their protocol does not apply.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from radseek.collection.collection import Collection
from radseek.collection.duplicates import merge_duplicate_groups
from radseek.errors import InputError
from radseek.methods import irma
from radseek.methods.keywords import get_class_codes

#: Images per class in the papers' protocols.
WU_GALLERY = 100
KO_GALLERY, KO_QUERIES = 30, 50
#: Cross-validation omits smaller classes, unless too few classes would remain.
MIN_CLASS_SIZE = 6
#: Ko's single split of his 30 classes is used only if each has this many images.
KO_MIN_CLASS_SIZE = 40
FOLD_COUNT = 3


@dataclass(frozen=True)
class Split:
    """One division of a collection, labelled with the protocol's classes.

    Attributes
    ----------
    gallery : Collection
        The training images.
    queries : Collection
        The test images. A query labelled "" joins the graph but is not scored.
    note : str
        A sentence that names the protocol and its classes.
    """

    gallery: Collection
    queries: Collection
    note: str


class Limits(NamedTuple):
    """The maximum number of images per class on each side. None means no limit."""

    gallery: int
    queries: int | None


WU_LIMITS = Limits(WU_GALLERY, None)


def make_wu_splits(collection: Collection, seed: int) -> list[Split]:
    """Split by Wu's protocol: at most 100 gallery images in each class.

    The classes are the first 50 of ImageCLEF 2005 if the images have IRMA codes, and otherwise
    the labels. Test images of that year's other seven classes are unscored queries.

    Parameters
    ----------
    collection : Collection
    seed : int

    Returns
    -------
    list of Split
        One split if the collection names its test images, and otherwise one for each of 3 folds.
    """
    collection = _group_duplicates(collection)
    relabelled = relabel_by_code(collection, irma.get_wu_class)
    unscored_classes = irma.MASKS_2005[len(irma.WU_MASKS) :]
    masks = relabelled.table["irma_code"].map(irma.mask_code)
    images, unscored = (
        _shuffle_labelled(relabelled, seed),
        relabelled.table[masks.isin(unscored_classes)],
    )
    return (
        _split_as_published(relabelled, pd.concat([images, unscored]), WU_LIMITS, "Wu's classes")
        or _split_into_folds(relabelled, images, WU_LIMITS, "Wu's classes")
        or _split_by_labels(collection, seed, WU_LIMITS)
    )


def make_ko_splits(
    collection: Collection,
    seed: int,
    one_view: bool | None = None,
    folds: int = FOLD_COUNT,
    max_queries: int | None = KO_QUERIES,
) -> list[Split]:
    """Split by Ko's protocol: 30 gallery images and up to 50 queries in each class.

    The classes are the paper's 30 if the images have IRMA codes, and otherwise the labels.

    Parameters
    ----------
    collection : Collection
    seed : int
    one_view : bool or None, default=None
        The paper does not say whether a class has one view. If True, a class keeps only its
        commonest IRMA code, and labels without codes are divided by the `view` column where the
        classes stay large enough. If False, views are pooled and that column is ignored. None
        pools views only in classes that come from IRMA codes.
    folds : int, default=3
        The number of folds for a collection that is too small for the paper's counts.
    max_queries : int or None, default=50
        The maximum number of queries per class in a split. None keeps them all.

    Returns
    -------
    list of Split
    """
    collection = _group_duplicates(collection)
    relabelled, description = relabel_by_code(collection, irma.get_ko_class), "Ko's classes"
    if one_view:
        relabelled = _unlabel_minority_codes(relabelled)
        description = "Ko's classes with one whole code each"
    images = _shuffle_labelled(relabelled, seed)
    sizes = Counter(images["label"])
    is_large = all(sizes[label] >= KO_MIN_CLASS_SIZE for label in irma.KO_CLASSES.values())
    limits = Limits(KO_GALLERY, max_queries)
    return (
        (_split_by_ko_counts(relabelled, images, limits, description) if is_large else [])
        or _split_as_published(relabelled, images, limits, description)
        or _split_into_folds(relabelled, images, limits, description, folds)
        or ([] if one_view is False else _split_by_labels_and_views(collection, seed, limits))
        or _split_by_labels(collection, seed, limits, folds)
    )


def relabel_by_code(collection: Collection, get_class: Callable[[str], str | None]) -> Collection:
    """Label each image with the class of its IRMA code.

    Parameters
    ----------
    collection : Collection
    get_class : callable
        Maps a code to its class, or to None if it has none.

    Returns
    -------
    Collection
        The same images. Those in no class are labelled "".
    """
    codes = collection.table["irma_code"].tolist()
    class_by_code = {code: get_class(code) or "" for code in set(codes)}
    return collection.relabel([class_by_code[code] for code in codes])


def _group_duplicates(collection: Collection) -> Collection:
    groups = merge_duplicate_groups(collection)
    return replace(collection, table=collection.table.assign(group=groups))


def _unlabel_minority_codes(collection: Collection) -> Collection:
    """Remove the label of each image whose code is not the commonest in its class."""
    table = collection.table
    code_by_class = get_class_codes(table["label"], table["irma_code"])
    is_commonest = table["irma_code"] == table["label"].map(code_by_class)
    return collection.relabel(table["label"].where(is_commonest, ""))


def _split_by_labels_and_views(collection: Collection, seed: int, limits: Limits) -> list[Split]:
    """Use Ko's counts on (label, view) classes, if those large enough hold most labelled images."""
    table = collection.table
    is_labelled = table["label"] != ""
    classes = (table["label"] + ", " + table["view"]).where(is_labelled & (table["view"] != ""))
    is_large = classes.map(classes.value_counts()) >= KO_GALLERY + KO_QUERIES
    if is_large.sum() <= is_labelled.sum() / 2:
        return []
    relabelled = collection.relabel(classes.where(is_large, ""))
    images = _shuffle_labelled(relabelled, seed)
    return _split_by_ko_counts(relabelled, images, limits, "classes of one label and one view")


def _split_by_labels(
    collection: Collection, seed: int, limits: Limits, folds: int = FOLD_COUNT
) -> list[Split]:
    """Split by the collection's labels, or raise InputError if there are too few."""
    images, description = _shuffle_labelled(collection, seed), "the labelled classes"
    splits = _split_as_published(collection, images, limits, description) or _split_into_folds(
        collection, images, limits, description, folds
    )
    if not splits:
        raise InputError(
            f"{collection.name} has too few labelled images to test on; it needs two classes, "
            "each with two different images from different patients, and has "
            f"{len(images)} labelled images in {images['label'].nunique()} classes."
        )
    return splits


def _split_by_ko_counts(
    collection: Collection, images: pd.DataFrame, limits: Limits, description: str
) -> list[Split]:
    """Take 30 gallery images per class, and draw the queries from the other groups."""
    # Published parts are pooled, but an image changes sides only if its class has too few.
    images = images.sort_values("split", key=lambda part: part == "test", kind="stable")
    gallery = _limit_class_sizes(images, limits.gallery)
    query_count = f"up to {limits.queries}" if limits.queries else "all other"
    note = (
        f"Ko's protocol in {description}: {limits.gallery} training and {query_count} "
        "test images a class."
    )
    return _build_split(collection, gallery, _exclude_groups(images[::-1], gallery), limits, note)


def _split_as_published(
    collection: Collection, images: pd.DataFrame, limits: Limits, description: str
) -> list[Split]:
    """Use the collection's `split` column."""
    queries = images[images["split"] == "test"]
    training = images[(images["split"] != "test") & (images["label"] != "")]
    gallery = _exclude_groups(training, queries)
    note = f"The collection's own training and test parts, in {description}"
    if excluded_count := len(training) - len(gallery):
        note += (
            f", without {excluded_count:,} of the training images "
            "that share a group with the test part"
        )
    return _build_split(collection, gallery, queries, limits, f"{note}.")


def _split_into_folds(
    collection: Collection,
    images: pd.DataFrame,
    limits: Limits,
    description: str,
    folds: int = FOLD_COUNT,
) -> list[Split]:
    """Cross-validate, omitting classes under `MIN_CLASS_SIZE` if a split remains without them."""

    def build_splits(images: pd.DataFrame, note: str) -> list[Split]:
        image_folds = images["group"].map(_assign_group_folds(images, folds))
        pairs = [
            (images[image_folds != fold], images[image_folds == fold]) for fold in range(folds)
        ]
        return [split for pair in pairs for split in _build_split(collection, *pair, limits, note)]

    count, part = ("Three", "third") if folds == 3 else (folds, "part")
    note = (
        f"{count} splits in {description}, each with a different {part} of the images "
        "as its queries"
    )
    retained = images[images.groupby("label")["label"].transform("size") >= MIN_CLASS_SIZE]
    omission_note = f"{note}, leaving out classes of fewer than {MIN_CLASS_SIZE} images."
    if len(retained) < len(images) and (splits := build_splits(retained, omission_note)):
        return splits
    return build_splits(images, f"{note}.")


def _assign_group_folds(images: pd.DataFrame, fold_count: int) -> dict[str, int]:
    """Assign each group, largest first, to the fold with the fewest images of its classes."""
    labels_by_group: dict[str, list[str]] = {}
    for group, label in zip(images["group"].tolist(), images["label"].tolist(), strict=True):
        labels_by_group.setdefault(group, []).append(label)
    class_counts: list[Counter[str]] = [Counter() for _ in range(fold_count)]
    fold_by_group = {}
    for group, labels in sorted(labels_by_group.items(), key=lambda item: -len(item[1])):
        loads = [
            (sum(counts[label] for label in labels), counts.total()) for counts in class_counts
        ]
        fold_by_group[group] = loads.index(min(loads))
        class_counts[fold_by_group[group]].update(labels)
    return fold_by_group


def _build_split(
    collection: Collection, gallery: pd.DataFrame, queries: pd.DataFrame, limits: Limits, note: str
) -> list[Split]:
    """Return a list of one split, or [] without two gallery classes and a query to score."""
    gallery = _limit_class_sizes(gallery, limits.gallery)
    scored = _limit_class_sizes(queries[queries["label"].isin(gallery["label"])], limits.queries)
    if gallery["label"].nunique() < 2 or scored.empty:
        return []
    query_indices = sorted([*scored.index, *queries.index[queries["label"] == ""]])
    return [Split(collection.take(sorted(gallery.index)), collection.take(query_indices), note)]


def _shuffle_labelled(collection: Collection, seed: int) -> pd.DataFrame:
    images = collection.table.iloc[np.random.default_rng(seed).permutation(len(collection))]
    return images[images["label"] != ""]


def _limit_class_sizes(images: pd.DataFrame, max_size: int | None) -> pd.DataFrame:
    return images if max_size is None else images.groupby("label").head(max_size)


def _exclude_groups(images: pd.DataFrame, excluded: pd.DataFrame) -> pd.DataFrame:
    """Return the images that share no group with `excluded`."""
    return images[~images["group"].isin(excluded["group"])]
