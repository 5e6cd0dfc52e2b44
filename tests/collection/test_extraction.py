import numpy as np
import pytest

from radseek.collection.extraction import extract_augmented, extract_features, fit_descriptor
from radseek.collection.sources import open_collection
from radseek.features.descriptor import Descriptor
from radseek.features.words import VisualWords
from radseek.fusion.vlad import Vlad


@pytest.fixture(scope="module")
def images(small_phantoms):
    return open_collection(small_phantoms).take(range(20))


def test_changed_setting_or_descriptor_is_not_read_from_cache(images):
    def make_descriptor_class(describe_function):
        class LocalDescriptor(Descriptor):
            def __init__(self, gain):
                self.gain = gain

            describe = describe_function

        return LocalDescriptor

    centre = make_descriptor_class(lambda self, image: np.array([self.gain * float(image[70, 70])]))
    total = make_descriptor_class(lambda self, image: np.array([self.gain * float(image.sum())]))
    for descriptor in (centre(1), centre(2), total(1)):
        expected = descriptor.transform(map(images.pixels, range(len(images))))
        assert np.array_equal(extract_features(descriptor, images), expected)


def test_vocabulary_is_independent_of_gallery_order(images, monkeypatch, tmp_path):
    first = fit_descriptor(VisualWords(words=20), images).vocabulary_
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    assert np.array_equal(
        fit_descriptor(VisualWords(words=20), images.take(range(19, -1, -1))).vocabulary_, first
    )


def test_augmentations_are_independent_of_cache_history_and_worker_count(
    images, monkeypatch, tmp_path
):
    descriptor = fit_descriptor(Vlad(sides=(64,), words=8), images)
    extract_features(descriptor, images)
    later = extract_augmented(descriptor, images, 6)
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    monkeypatch.setenv("RADSEEK_WORKERS", "1")
    assert np.array_equal(extract_augmented(descriptor, images, 6), later)
    assert len({view.tobytes() for view in later[0]}) == 6


def test_dask_cluster_gives_same_features(images, monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    descriptor = fit_descriptor(Vlad(), images)
    local = extract_augmented(descriptor, images, 2)
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        monkeypatch.setenv("RADSEEK_DASK", cluster.scheduler_address)
        assert np.array_equal(extract_augmented(descriptor, images, 2), local)
        with distributed.Client(cluster) as client:
            task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(task_counts.values()) > 0
