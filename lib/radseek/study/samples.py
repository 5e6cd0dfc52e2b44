"""The class-balanced sample on which notebooks 16 and 17 simulate a user."""

from dataclasses import replace

from radseek.collection.collection import Collection
from radseek.evaluation.splits import relabel_by_code
from radseek.methods.irma import get_ko_class


def sample_classes(collection: Collection, seed: int = 0) -> Collection:
    """Sample up to 60 images of each of the 20 largest classes, without their codes and tags.

    IRMA codes are pooled into Ko's classes. If most images have a `view`, each pair of label and
    view is a class. Phantoms only show that the code runs, so they give 20 images of 8 classes.
    """
    class_count, class_size = (8, 20) if collection.synthetic else (20, 60)
    if collection.has_codes:
        collection = relabel_by_code(collection, get_ko_class)
    table = collection.table.sample(frac=1, random_state=seed)
    if (table["view"] != "").mean() > 0.5:
        table = table[(table["label"] != "") & (table["view"] != "")]
        table = table.assign(label=table["label"] + ", " + table["view"])
    table = table[table["label"] != ""].drop_duplicates("digest")
    largest = table["label"].value_counts().sort_index().nlargest(class_count).index
    sample = table[table["label"].isin(largest)].groupby("label").head(class_size).sort_index()
    cleared = dict.fromkeys(["irma_code", "label_source", "tags", "not_tags", "checked"], "")
    return replace(collection, table=sample.assign(**cleared).reset_index(drop=True))
