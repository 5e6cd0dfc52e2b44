"""The baseline for opening DICOM files: pydicom and OpenCV, in a process for each core.

Usage: stock_dicom.py DIRECTORY
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import pydicom
from pydicom.pixels import apply_modality_lut, apply_voi_lut


def read_image(path):
    dataset = pydicom.dcmread(path)
    values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    scale = 512 / max(values.shape)
    resized = cv2.resize(values, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    pixels = cv2.normalize(resized, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return 255 - pixels if dataset.PhotometricInterpretation == "MONOCHROME1" else pixels


if __name__ == "__main__":
    context = get_context("spawn")  # a fork server's children would not count in the CPU time
    with ProcessPoolExecutor(None, context, cv2.setNumThreads, (1,)) as pool:
        print(sum(pixels.size for pixels in pool.map(read_image, Path(sys.argv[1]).iterdir())))
