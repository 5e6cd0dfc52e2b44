"""`make bench`: print the tables of docs/performance.md, which explains the method.

It asserts nothing, and needs Linux or macOS.
"""

import argparse
import logging
import platform
import tempfile
from pathlib import Path

import archive_tasks
import stock_comparisons
from archive_tasks import ARCHIVE_SIZES, QUERY_COUNT
from harness import Harness

from radseek.support.parallel import get_worker_count

#: Each section's function, and the number of phantoms that it needs at full scale.
SECTIONS = {
    "kernels": (stock_comparisons.measure_kernels, stock_comparisons.KERNEL_IMAGE_COUNT),
    "dicom": (stock_comparisons.measure_dicom, 0),
    "wu": (stock_comparisons.measure_wu_search, stock_comparisons.WU_IMAGE_COUNT),
    "network": (stock_comparisons.measure_network, stock_comparisons.NETWORK_IMAGE_COUNT),
    "archive": (archive_tasks.measure_archives, ARCHIVE_SIZES[-1]),
    "large": (archive_tasks.measure_large_archive, ARCHIVE_SIZES[-1]),
    "megapixels": (archive_tasks.measure_large_dicom, 1),
    "huge": (archive_tasks.measure_huge_archive, ARCHIVE_SIZES[-1]),
    "study": (archive_tasks.measure_study, 1),
}
#: These take too long to run by default.
OPTIONAL_SECTIONS = "huge", "study"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_option = parser.add_argument
    add_option("sections", nargs="*", choices=SECTIONS, help="default: all but huge and study")
    add_option("--scale", type=float, default=1, help="a factor for every number of images")
    add_option("--cpu-time", action="store_true", help="print CPU time, for a busy machine")
    options = parser.parse_args()
    names = options.sections or [name for name in SECTIONS if name not in OPTIONAL_SECTIONS]
    logging.getLogger("radseek").setLevel(logging.ERROR)

    clock = "CPU" if options.cpu_time else "Elapsed"
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    print(f"{clock} times with {get_worker_count()} workers on {system}.", flush=True)
    with tempfile.TemporaryDirectory() as work_directory:
        harness = Harness(Path(work_directory), options.scale, options.cpu_time)
        if phantom_count := max(SECTIONS[name][1] for name in names):
            harness.draw_phantoms(harness.scale_count(phantom_count) + QUERY_COUNT)
            harness.compile_kernels()
        for name in names:
            SECTIONS[name][0](harness)


if __name__ == "__main__":
    main()
