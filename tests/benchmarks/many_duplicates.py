"""Search many thumbnails for near-duplicates: `python many_duplicates.py DIRECTORY COUNT`.

So many phantoms would be slow to generate, so each thumbnail is the mean of two in DIRECTORY. One
in a hundred is a crop of another, and the script reports how many of those were detected.
"""

import sys

import cv2
import numpy as np

from radseek.collection.duplicates import SIDE, extract_thumbnails, find_near_duplicates
from radseek.collection.sources import open_collection
from radseek.support.parallel import limit_blas_threads

if __name__ == "__main__":
    phantoms, count = extract_thumbnails(open_collection(sys.argv[1])), int(sys.argv[2])
    thumbnails = np.empty((count, SIDE, SIDE), np.uint8)
    for row, (first, second) in enumerate(
        np.random.default_rng(0).choice(len(phantoms), (count, 2))
    ):
        thumbnails[row] = phantoms[first] // 2 + phantoms[second] // 2
    planted = {(row - 1, row) for row in range(1, count, 100)}
    for original, duplicate in planted:
        crop = thumbnails[original, 4:-2, 1:-5]
        thumbnails[duplicate] = cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    with limit_blas_threads():
        detected = planted.intersection(pair[:2] for pair in find_near_duplicates(thumbnails))
    print(
        f"{len(detected):,} of {len(planted):,} planted duplicates were detected.", file=sys.stderr
    )
