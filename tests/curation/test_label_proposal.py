"""The proposal's rules, on synthetic feature vectors so that each case is quick."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage

from radseek import Archive
from radseek.collection.sources import open_collection
from radseek.curation.audit import find_label_issues
from radseek.curation.audit_page import write_audit
from radseek.curation.label_proposal import propose_labels

CLASSES = np.array(["chest", "hand", "knee", "pelvis"])
TRUTH = np.arange(80) % 4


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """80 different textures, and as image 80 a cropped duplicate of image 0."""
    directory = tmp_path_factory.mktemp("textures")
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(80, 96, 96)), (0, 3, 3))
    textures = (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    for number, pixels in enumerate([*textures, textures[0, 2:, 2:]]):
        Image.fromarray(pixels).save(directory / f"{number:02}.png")
    return open_collection(directory)


def make_vectors(images, noise=0.5):
    """Return vectors that cluster by `TRUTH`."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(4, 200))[TRUTH] + rng.normal(0, noise, (80, 200))
    return pd.DataFrame(np.vstack([vectors, vectors[0] + 0.01]), images.table["image"])


def make_archive(images, labels, noise=0.5):
    subset = images.take(np.arange(len(labels))).relabel(labels)
    return Archive(subset, vectors=make_vectors(images, noise))


def test_replaces_wrong_labels_and_adds_missing_ones(images):
    labels = CLASSES[TRUTH]
    labels[[1, 2, 3, 4]] = "knee", "chest", "hand", ""
    proposal = propose_labels(make_archive(images, labels).index)
    assert proposal["label"].tolist() == CLASSES[TRUTH].tolist()
    assert proposal["replaces"][:6].tolist() == ["", "knee", "chest", "hand", "", ""]
    assert proposal["label_source"][:6].tolist() == ["table", *["guess"] * 4, "table"]
    assert proposal["probability"].notna().sum() == 4


@pytest.mark.parametrize("class_size", [2, 3, 20])
def test_keeps_correct_labels_that_a_weak_classifier_disputes(images, class_size):
    labels = np.where(np.arange(80) < 4 * class_size, CLASSES[TRUTH], "")
    index = make_archive(images, labels, noise=6).index
    assert len(find_label_issues(index)) >= 2
    assert (propose_labels(index)["replaces"] == "").all()


def test_mislabelled_near_duplicate_does_not_outweigh_its_original(images):
    index = make_archive(images, np.append(CLASSES[TRUTH], "knee"), noise=2).index
    assert find_label_issues(index)["image"].tolist() == ["80.png"]
    assert propose_labels(index)["label"][0] == "chest"


@pytest.mark.parametrize(
    ("label", "protection"),
    [("knee", {"label_source": "person"}), ("", {"label_source": "person"}),
     ("knee", {"checked": "yes"}), ("knee", {}), ("", {})],
)  # fmt: skip
def test_keeps_protected_or_excluded_image_unchanged(images, replace_columns, label, protection):
    archive = make_archive(images, [label, *CLASSES[TRUTH][1:]])
    assert propose_labels(archive.index)["label"][0] == "chest"
    columns = {name: [value] + [""] * 79 for name, value in protection.items()}
    index = replace_columns(archive, **columns).index
    assert propose_labels(index, [] if protection else ["00.png"])["label"][0] == label
    assert len(find_label_issues(index)) == (label != "" and "checked" not in protection)


def run_audit(images, tmp_path, table, **options):
    """Audit the images under `table`. Return the proposed table, and the collection it loads as."""
    table.to_csv(tmp_path / "mine.csv", index=False)
    archive = Archive(
        images.root, labels=tmp_path / "mine.csv", vectors=make_vectors(images), **options
    )
    path = write_audit(archive, tmp_path / "audit").with_name("labels.csv")
    proposed = pd.read_csv(path, dtype=str, keep_default_na=False)
    return proposed, open_collection(images.root, path, **options)


def test_proposed_table_keeps_every_column_and_audits_all_labels(images, tmp_path):
    regions, views = CLASSES[TRUTH], np.where(TRUTH < 2, "frontal", "lateral")
    table = pd.DataFrame({"Image ID": [f"{n:02}" for n in range(80)], "Region": regions})
    table = table.assign(View=views, MRN=[f"00{n // 2}" for n in range(80)], split="val")
    table.loc[[1, 2, 3], "Region"] = "knee", "chest", "hand"
    table.loc[[4, 5, 6], "View"] = "lateral", "lateral", "frontal"
    proposed, loaded = run_audit(images, tmp_path, table, label_column=["region", "view"])
    unchanged = ["Image ID", "MRN", "split"]
    assert proposed[unchanged][:80].to_numpy().tolist() == table[unchanged].to_numpy().tolist()
    assert proposed["region_replaces"][:5].tolist() == ["", "knee", "chest", "hand", ""]
    for name, expected in {"region": regions, "view": views}.items():
        selected = loaded.select_label_column(name)
        assert selected.labels[:80].tolist() == expected.tolist()
        assert (selected.table["label_source"][:80] == "guess").sum() == 3
    issues = pd.read_csv(tmp_path / "audit" / "doubtful_labels.csv")
    assert issues["label_column"].value_counts().to_dict() == {"region": 3, "view": 3}


def test_proposed_table_corrects_one_hot_columns(images, tmp_path):
    labels = np.array(["chest", "knee", "chest", "hand", *CLASSES[TRUTH][4:]])
    table = pd.get_dummies(labels, dtype=int).assign(image=images.table["image"][:80])
    _, loaded = run_audit(images, tmp_path, table, label_column=",".join(CLASSES))
    assert loaded.labels[:80].tolist() == CLASSES[TRUTH].tolist()


def test_proposed_table_does_not_restore_removed_label(images, tmp_path):
    table = images.table[["image"]][:80].assign(label=CLASSES[TRUTH], label_source="", patient="")
    table.loc[1, ["label", "label_source", "patient"]] = "", "person", "P7"
    proposed, loaded = run_audit(images, tmp_path, table)
    assert proposed.loc[1, ["label", "label_source", "patient"]].tolist() == ["", "person", "P7"]
    assert loaded.labels[1] == ""
