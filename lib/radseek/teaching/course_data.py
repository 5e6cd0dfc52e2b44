"""phantoms.npz: the assignments' images, and the library's results that the assignments use."""

import io
from random import Random

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist

from radseek.support import cache
lazy from radseek.features.sift import dense_sift
lazy from radseek.features.vocabulary import learn_vocabulary, nearest_word
lazy from radseek.features.wavelet import WaveletPatterns
lazy from radseek.features.words import resize
lazy from radseek.methods.classifiers import Forest
lazy from radseek.methods.keywords import keyword_steps
lazy from radseek.methods.similarity import jensen_shannon
lazy from radseek.phantoms.acquisition import load_views, render_radiograph

CLASSES = (
    *("neuro cranium", "cervical spine", "lumbar spine", "chest", "pelvis"),
    *("finger", "left hand", "left elbow", "left knee", "left foot"),
)
KEYWORDS = ("finger", "hand", "elbow", "arm", "knee", "foot", "leg", "spine", "pelvis")
IMAGES_PER_CLASS, IMAGE_SIDE = 30, 128
GALLERY_SIZE, WORD_COUNT = 200, 100
KEYWORD_TRAINING_SIZE = 20


@cache.cached
def render_phantoms(seed: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return the images, labels and IRMA codes of `classroom.phantoms(seed)`."""
    views = [load_views()[label][0] for label in CLASSES] * IMAGES_PER_CLASS
    radiographs = (
        render_radiograph(view, Random(f"class {seed} {index}")) for index, view in enumerate(views)
    )
    images = np.stack([resize(radiograph, IMAGE_SIDE, IMAGE_SIDE) for radiograph in radiographs])
    codes = np.array([view.irma_code for view in views])
    return images, np.array(CLASSES * IMAGES_PER_CLASS), codes


@cache.cached
def encode_course_data() -> bytes:
    """Return the content of phantoms.npz."""
    images, labels, codes = render_phantoms(0)
    np.savez_compressed(
        buffer := io.BytesIO(),
        allow_pickle=False,
        row_differences=np.diff(images, axis=1, prepend=np.uint8(0)),
        labels=labels,
        codes=codes,
        **_compute_word_arrays(images),
        **_compute_keyword_arrays(images, labels, codes),
        **_compute_patient_arrays(images),
    )
    return buffer.getvalue()


def _compute_word_arrays(images: NDArray) -> dict[str, NDArray]:
    """Return assignment 2's word histograms, and the divergences from queries to the gallery."""
    sift = np.array([dense_sift(image).reshape(-1, 128) for image in images], np.float32)
    vocabulary = learn_vocabulary(sift[:GALLERY_SIZE].reshape(-1, 128)[::4], WORD_COUNT, seed=0)
    counts = np.array(
        [np.bincount(nearest_word(patches, vocabulary), minlength=WORD_COUNT) for patches in sift]
    )
    divergences = jensen_shannon(counts[GALLERY_SIZE:], counts[:GALLERY_SIZE])
    return {"word_counts": counts, "divergences": divergences.astype(np.float32)}


def _compute_keyword_arrays(images: NDArray, labels: NDArray, codes: NDArray) -> dict[str, NDArray]:
    """Return assignment 4's descriptors, class probabilities and steps from class to keyword."""
    descriptors = WaveletPatterns().transform(images)
    forest = Forest().fit(descriptors[:KEYWORD_TRAINING_SIZE], labels[:KEYWORD_TRAINING_SIZE])
    code_by_label = dict(zip(labels, codes, strict=True))
    class_steps = [keyword_steps(label, code_by_label[label]) for label in forest.classes_]
    steps = [[steps.get(keyword, np.inf) for keyword in KEYWORDS] for steps in class_steps]
    return {
        "wavelet_descriptors": descriptors[KEYWORD_TRAINING_SIZE:].astype(np.float16),
        "class_probabilities": forest.predict_proba(descriptors[KEYWORD_TRAINING_SIZE:]),
        "keywords": np.array(KEYWORDS),
        "keyword_steps": np.array(steps, float),
    }


def _compute_patient_arrays(images: NDArray) -> dict[str, NDArray]:
    """Return the WCS-LBP distances within the archive that assignment 5 simulates the same way."""
    rng = np.random.default_rng(0)
    repeated = images[np.arange(len(images)) // 3]
    shifted = np.array([np.roll(image, rng.integers(-2, 3, 2), axis=(0, 1)) for image in repeated])
    noisy = (shifted + rng.normal(0, 4, shifted.shape)).clip(0, 255).astype(np.uint8)
    descriptors = WaveletPatterns().transform(noisy)
    return {"wavelet_distances": cdist(descriptors, descriptors).astype(np.float16)}
