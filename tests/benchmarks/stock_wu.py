"""Wu's search from stock OpenCV, scikit-learn and SciPy calls: a baseline for `--method wu`.

Usage: stock_wu.py GALLERY QUERIES. It uses every core, and learns its words from as few patches.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

GRID = [
    cv2.KeyPoint(x + 7.5, y + 7.5, 16 / 6, 0) for y in range(0, 497, 8) for x in range(0, 497, 8)
]


def compute_opencv_sift(image):
    return cv2.SIFT_create().compute(image, GRID)[1]


def extract_descriptors(path):
    return compute_opencv_sift(cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (512, 512)))


def search(gallery, queries):
    table = pd.read_csv(gallery / "labels.csv")
    files = [gallery / name for name in table["image"]] + sorted(queries.glob("*.png"))
    rng = np.random.default_rng(0)
    cv2.setNumThreads(1)  # one image a core is quicker than OpenCV's own threads
    with ThreadPoolExecutor(cpu_count()) as pool:
        sample = np.vstack(
            [
                rng.permutation(descriptors)[:500]
                for descriptors in pool.map(extract_descriptors, files[:100])
            ]
        )
        kmeans = KMeans(500, init="random", n_init=1, max_iter=10, random_state=0).fit(sample)
        half_norms = (kmeans.cluster_centers_**2).sum(axis=1) / 2

        def compute_histogram(path):
            nearest = (extract_descriptors(path) @ kmeans.cluster_centers_.T - half_norms).argmax(
                axis=1
            )
            return np.bincount(nearest, minlength=500) / len(GRID)

        with threadpool_limits(1):
            gallery_histograms, query_histograms = np.split(
                np.array(list(pool.map(compute_histogram, files))), [len(table)]
            )
        divergence = np.vstack(
            list(
                pool.map(
                    lambda q: cdist([q], gallery_histograms, "jensenshannon"), query_histograms
                )
            )
        )
    classifier = KNeighborsClassifier(10, weights="distance").fit(
        np.sqrt(gallery_histograms), table["label"]
    )
    memberships = classifier.predict_proba(np.sqrt(query_histograms))[
        :, np.searchsorted(classifier.classes_, table["label"])
    ]
    return np.argsort(2 * divergence**2 / 0.02 - np.log(memberships + 1e-300), axis=1)[:, :10]


if __name__ == "__main__":
    print(search(Path(sys.argv[1]), Path(sys.argv[2])))
