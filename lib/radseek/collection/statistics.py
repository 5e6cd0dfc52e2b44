"""Descriptive statistics of a collection (notebooks 01 and 22)."""

import pandas as pd

from radseek.collection.collection import Collection


def count_class_sizes(collection: Collection) -> pd.DataFrame:
    """Return each class's images, and the independent groups that they come from, largest first."""
    labelled = collection.table[collection.labels != ""]
    sizes = labelled.groupby("label").agg(images=("image", "size"), groups=("group", "nunique"))
    return sizes.sort_values("images", ascending=False, kind="stable").reset_index()


def _assign_set_numbers(rows: pd.DataFrame, by: str, name: str) -> pd.DataFrame:
    """Return the rows in sets, numbered from 1, since a hash means nothing to a reader."""
    numbered = rows.assign(**{name: rows[by].factorize()[0] + 1})
    return numbered.sort_values(name, kind="stable")[[name, "image", "label", "split"]]


def find_exact_duplicates(collection: Collection) -> pd.DataFrame:
    """Return the images that share their pixels with another, indexed by row in the collection."""
    table = collection.table
    return _assign_set_numbers(
        table[table["digest"].duplicated(keep=False)], "digest", "duplicate_set"
    )


def find_repeat_patients(collection: Collection) -> pd.DataFrame:
    """Return the images of each patient who has several different images."""
    table = collection.table
    image_counts = table.groupby("group")["digest"].transform("nunique")
    return _assign_set_numbers(table[image_counts > 1], "group", "patient")


def _count_conflicts(table: pd.DataFrame, by: str, column: str) -> int:
    return int((table[table[column] != ""].groupby(by)[column].nunique() > 1).sum())


def summarize_collection(collection: Collection) -> pd.DataFrame:
    """Return counts of images, classes, duplicates and conflicts."""
    table = collection.table
    counts = {
        "readable images": len(table),
        "skipped files": len(collection.skipped),
        "images with no label": int((collection.labels == "").sum()),
        "classes": len(count_class_sizes(collection)),
        "images with exact duplicates": find_exact_duplicates(collection)[
            "duplicate_set"
        ].nunique(),
        "duplicate sets with conflicting labels": _count_conflicts(table, "digest", "label"),
        "patients with several images": find_repeat_patients(collection)["patient"].nunique(),
        "groups in both the training and the test part": _count_conflicts(table, "group", "split"),
    }
    return pd.DataFrame(counts.items(), columns=["statistic", "count"])
