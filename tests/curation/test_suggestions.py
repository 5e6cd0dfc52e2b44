import numpy as np
import pytest

from radseek import Archive


@pytest.mark.parametrize(
    ("method", "settings"), [("fusion", {}), ("ko", {"trees": 20}), ("gabor", {})]
)
def test_suggests_every_image_once_from_no_labels_to_all(
    sample_directory, replace_columns, method, settings
):
    archive = Archive(sample_directory / "scans", method, **settings)
    names, truth = archive.collection.table["image"], archive.collection.labels
    labelled_names = []
    for expected_count in (10, 10, 5, 0):
        labels = np.where(names.isin(labelled_names), truth, "")
        suggestions = replace_columns(archive, label=labels).suggest()
        assert list(suggestions) == ["image", "suggested", "probability", "reason"]
        new_names = set(suggestions["image"]) - set(labelled_names)
        assert len(new_names) == len(suggestions) == expected_count
        labelled_names += suggestions["image"].tolist()
    assert {name.split("/")[0] for name in labelled_names[:10]} == set(truth)


def test_suggests_image_whose_label_is_a_guess(sample_directory, replace_columns):
    archive = Archive(sample_directory / "scans")
    sources = np.where(np.arange(25) == 0, "guess", "folder")
    suggestions = replace_columns(archive, label_source=sources).suggest()
    assert suggestions["image"].tolist() == [archive.collection.table["image"][0]]
    assert suggestions["suggested"].tolist() == ["chest"]
