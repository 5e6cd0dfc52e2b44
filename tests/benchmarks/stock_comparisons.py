"""Time radseek beside the stock libraries and pipelines that do the same work."""

import shutil
from importlib.resources import files

import cv2
import numpy as np
from harness import BENCHMARK_DIRECTORY, Usage
from scipy.spatial.distance import cdist
from skimage.feature import local_binary_pattern
from stock_wu import compute_opencv_sift
from threadpoolctl import threadpool_limits

from radseek.collection.images import read_image
from radseek.features.sift import dense_sift
from radseek.features.wavelet import WaveletPatterns
from radseek.features.words import VisualWords, resize
from radseek.fusion import dinov2
from radseek.methods.similarity import jensen_shannon

KERNEL_IMAGE_COUNT, WU_IMAGE_COUNT, NETWORK_IMAGE_COUNT = 60, 940, 300
_OPEN_SCRIPT = "import sys; from radseek import Archive; Archive(sys.argv[1]).collection"


def _print_comparison(harness, work, usage, stock_name, stock_usage):
    columns = "Work", "radseek", "Stock pipeline", "Its time", "Speed-up"
    ratio = f"{stock_usage.seconds / usage.seconds:.1f}×"
    cells = work, Usage(usage.seconds), stock_name, Usage(stock_usage.seconds), ratio
    harness.print_row("Beside stock pipelines", columns, cells)


def _split_phantoms(harness, image_count):
    """Return a gallery of three quarters of `image_count` phantoms, and a directory of the rest."""
    gallery_size = 3 * image_count // 4
    return map(harness.create_collection, (range(gallery_size), range(gallery_size, image_count)))


def measure_kernels(harness):
    paths = harness.list_phantoms(0, KERNEL_IMAGE_COUNT)
    images = [resize(read_image(path), 512, 512) for path in paths]
    counts = VisualWords().fit(images[:20]).transform(images)
    rng, patch_count = np.random.default_rng(0), round(counts[0].sum())
    frequencies = rng.choice(counts, 100 + harness.scale_count(4471)) / patch_count
    queries, gallery = np.split(rng.multinomial(patch_count, frequencies).astype(np.uint16), [100])
    comparisons = [
        ("Dense SIFT, 512 × 512", images[:40], dense_sift, "OpenCV", compute_opencv_sift),
        (
            *("WCS-LBP, 512 × 512", images[:40], WaveletPatterns().describe),
            *("scikit-image's plain LBP", lambda image: local_binary_pattern(image, 8, 1)),
        ),
        (
            f"Jensen–Shannon, {len(queries)} × {len(gallery):,} histograms",
            *([queries[:1], queries], lambda batch: jensen_shannon(batch, gallery)),
            *("SciPy's `cdist`", lambda batch: cdist(batch, gallery, "jensenshannon")),
        ),
    ]
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for work, inputs, function, stock_name, stock_function in comparisons:
            usage = harness.measure_median(function, inputs)
            stock_usage = harness.measure_median(stock_function, inputs)
            _print_comparison(harness, work, usage, stock_name, stock_usage)
    cv2.setNumThreads(thread_count)


def measure_dicom(harness):
    """Open links to two full-size radiographs of pydicom-data, with an empty cache."""
    for name, suffix, full_count in (("JPEG 2000", "J2KR", 100), ("uncompressed", "UNCR", 1000)):
        originals, directory = harness.create_directory(), harness.create_directory()
        paths = [
            shutil.copy(files("data_store") / f"data/RG{n}_{suffix}.dcm", originals) for n in (1, 3)
        ]
        file_count = harness.scale_count(full_count, minimum=2)
        for index in range(file_count):
            (directory / f"{index}.dcm").hardlink_to(paths[index % 2])
        stock_usage = harness.run_python(BENCHMARK_DIRECTORY / "stock_dicom.py", directory)
        harness.reset_cache()
        usage = harness.run_python("-c", _OPEN_SCRIPT, directory)
        work = f"Open {file_count:,} {name} DICOM files"
        _print_comparison(harness, work, usage, "pydicom and OpenCV", stock_usage)


def measure_wu_search(harness):
    gallery, queries = _split_phantoms(harness, image_count := harness.scale_count(WU_IMAGE_COUNT))
    stock_usage = harness.run_python(BENCHMARK_DIRECTORY / "stock_wu.py", gallery, queries)
    harness.reset_cache()
    usage = harness.run_radseek("search", "--method", "wu", "--data", gallery, "--like", queries)
    work = f"`search --method wu`, {image_count:,} images"
    _print_comparison(harness, work, usage, "OpenCV, scikit-learn and SciPy", stock_usage)


def measure_network(harness):
    """Label the queries and rank the gallery for each, from an empty cache."""
    if not dinov2.is_installed():
        raise SystemExit("The section `network` needs the extra `dinov2`. Name other sections.")
    image_count = harness.scale_count(NETWORK_IMAGE_COUNT, minimum=24)
    gallery, queries = _split_phantoms(harness, image_count)
    script = BENCHMARK_DIRECTORY / "stock_dinov2.py"
    harness.run_python(script, "--download")
    stock_usage = harness.run_python(script, gallery, queries)
    for method in ("fusion", "hybrid"):
        harness.reset_cache()
        options = "--data", gallery, "--method", method
        usage = Usage(
            harness.run_radseek("annotate", queries, *options).seconds
            + harness.run_radseek("search", "--like", queries, *options).seconds
        )
        work = f"`annotate` and `search` by `{method}`, {image_count:,} images"
        _print_comparison(harness, work, usage, "DINOv2-small and a linear probe", stock_usage)
