"""Time the tasks of daily use, through the command, Python and the bench.

Each `iter_*_timings` yields pairs of a task's description and its `Usage`.
"""

import shutil
from itertools import chain

import cv2
import numpy as np
import pandas as pd
from bench_requests import BenchClient, measure_time_to_first_page
from harness import BENCHMARK_DIRECTORY, compute_median
from pydicom import Dataset, FileMetaDataset, uid

from radseek import Archive, load_model

#: The usual size of an archive, and ten times that.
ARCHIVE_SIZES = 300, 3000
#: The last phantoms of the pool, which are in no archive.
QUERY_COUNT = 20
IRMA_SIZE, HUGE_SIZE = 14_410, 100_000


def _measure_search(harness, directory, queries, *options):
    search = "search", "--data", directory, *options, "--like"
    return compute_median([harness.run_radseek(*search, query) for query in queries])


def _iter_search_timings(harness, directory, queries):
    def measure_search(queries, *options):
        return _measure_search(harness, directory, queries, *options)

    yield "`bench`, until its page opens", measure_time_to_first_page(harness, directory)
    harness.reset_cache()
    yield "The first `search`, which builds the archive", measure_search(queries[:1])
    yield "`search`, warm", measure_search(queries[1:4])
    table = pd.read_csv(directory / "labels.csv")
    options = "--keyword", table["label"][0], "--where", "site=north", "--exclude-same-patient"
    usage = measure_search([directory / table["image"][0]], *options)
    yield "The same with a keyword and two filters", usage
    yield "The same by region", measure_search(queries[5:6], "--box", 40, 40, 120, 120)

    other_row = (table["label"] != table["label"][0]).idxmax()
    table.loc[0, ["label", "irma_code"]] = table.loc[other_row, ["label", "irma_code"]]
    table.to_csv(directory / "labels.csv", index=False)
    yield "The same after changing a label", measure_search(queries[6:7])
    for path in queries[-10:]:
        shutil.copy(path, directory)
    pd.concat([table, harness.table[-10:]]).to_csv(directory / "labels.csv", index=False)
    yield "The same after adding ten images", measure_search(queries[7:8])


def _iter_command_timings(harness, directory, queries):
    run, data = harness.run_radseek, ("--data", directory)
    model_path = harness.create_directory() / "model"
    yield "`fit`, warm", run("fit", *data, "--out", model_path)
    yield "`annotate --model`, one image", run("annotate", queries[0], "--model", model_path)
    usage = harness.measure_median(load_model(model_path).annotate, queries[:6])
    yield "`annotate` of a loaded model, in Python", usage
    for command in ("audit", "evaluate", "export"):
        yield f"`{command}`", run(command, *data, "--out", harness.create_directory())
    columns = "--label-column", "label", "--label-column", "region"
    yield "`annotate` with a second label column", run("annotate", queries[0], *data, *columns)


def _write_colour_copies(harness, directory):
    colour_directory = harness.create_directory()
    for path in directory.glob("*.png"):
        colour = cv2.applyColorMap(cv2.imread(path), cv2.COLORMAP_PLASMA)
        cv2.imwrite(colour_directory / f"{path.stem}.jpg", colour)
    return colour_directory


def _iter_opening_timings(harness, directory):
    def measure_opening(source, **options):
        return harness.measure_call(lambda: Archive(source, **options).collection)

    workbook_path = harness.create_directory() / "labels.xlsx"
    pd.read_csv(directory / "labels.csv").to_excel(workbook_path, index=False)
    yield "`Archive` of a workbook's labels", measure_opening(directory, labels=workbook_path)
    zip_path = shutil.make_archive(harness.create_directory() / "images", "zip", directory)
    yield "`Archive` of a new zip file", measure_opening(zip_path)
    colour_directory = _write_colour_copies(harness, directory)
    yield "`Archive` of new colour images", measure_opening(colour_directory)


def _iter_python_timings(harness, directory, queries):
    archive, measure_median = Archive(directory), harness.measure_median
    yield "`Archive.search` by example", measure_median(archive.search, queries[:8])
    usage = measure_median(lambda keyword: archive.search(keyword=keyword), archive.keywords[:8])
    yield "`Archive.search` by keyword", usage
    usage = measure_median(
        lambda results: archive.refine(results, results["image"][:7], results["image"][7:]),
        [archive.search(query) for query in queries[:6]],
    )
    yield "`Archive.refine`", usage
    client = BenchClient(harness, archive)
    yield from client.iter_labelling_timings()
    yield from client.iter_other_timings()


def _measure_archive(harness, image_count):
    """Return the `Usage` of each task on an archive of `image_count` phantoms."""
    directory = harness.create_collection(range(image_count))
    queries = harness.list_phantoms(-QUERY_COUNT)
    harness.reset_cache()
    timings = chain(
        _iter_search_timings(harness, directory, queries),
        _iter_command_timings(harness, directory, queries),
        _iter_opening_timings(harness, directory),
        _iter_python_timings(harness, directory, queries),
    )
    return dict(timings)


def measure_archives(harness):
    sizes = sorted(set(map(harness.scale_count, ARCHIVE_SIZES)))
    timings = [_measure_archive(harness, size) for size in sizes]
    columns = "Work", *(f"{size:,} images" for size in sizes)
    for work in timings[0]:
        cells = work, *(usage_by_work[work] for usage_by_work in timings)
        harness.print_row("An archive in daily use", columns, cells)


def _print_large_row(harness, work, usage):
    harness.print_row("Large inputs", ("Work", "Time"), (work, usage))


def measure_large_archive(harness, full_count=IRMA_SIZE):
    """Repeat the images of the larger archive, so that features are extracted only for those.

    The table and the model have their full size. Returns the archive's directory.
    """
    file_count, distinct_count = map(harness.scale_count, (full_count, ARCHIVE_SIZES[-1]))
    directory = harness.create_collection(np.arange(file_count) % distinct_count)
    queries = harness.list_phantoms(-QUERY_COUNT)
    harness.reset_cache()
    _measure_search(harness, directory, queries[:1])
    timings = chain(
        [("`search`, warm", _measure_search(harness, directory, queries[1:6]))],
        BenchClient(harness, Archive(directory)).iter_labelling_timings(),
    )
    for work, usage in timings:
        _print_large_row(harness, f"{work}, {file_count:,} images", usage)
    return directory


def measure_huge_archive(harness):
    """Exact duplicates need no search, so the search for near-duplicates is timed separately."""
    directory, count = measure_large_archive(harness, HUGE_SIZE), harness.scale_count(HUGE_SIZE)
    usage = harness.run_radseek("audit", "--data", directory, "--out", harness.create_directory())
    _print_large_row(harness, f"`audit`, {count:,} images", usage)
    script = BENCHMARK_DIRECTORY / "many_duplicates.py"
    usage = harness.run_python(script, harness.pool_directory, count)
    _print_large_row(harness, f"The search for near-duplicates, {count:,} distinct images", usage)


def measure_large_dicom(harness):
    side = round(10_000 * harness.scale**0.5)
    pixels = cv2.resize(cv2.imread(*harness.list_phantoms(-1), cv2.IMREAD_GRAYSCALE), (side, side))
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.set_pixel_data(pixels.astype(np.uint16) * 16, "MONOCHROME1", 12)
    dataset.RescaleSlope, dataset.RescaleIntercept = 2, 0
    dataset.WindowCenter, dataset.WindowWidth = 4000, 7000
    dataset.save_as(path := harness.create_directory() / "large.dcm", enforce_file_format=True)
    script = f"from radseek.collection.images import *; read_image(Path({str(path)!r}))"
    usage = harness.run_python("-c", script)
    _print_large_row(harness, f"Read one DICOM file of {side**2 / 1e6:.3g} megapixels", usage)


def measure_study(harness):
    """Below full scale, only notebook 01 runs, on a few phantoms."""
    reproduce = ["reproduce", "--out", harness.create_directory()]
    if harness.scale < 1:
        reproduce += ["--data", harness.create_collection(range(60)), "01"]
    harness.reset_cache()
    runs = {"Cold": (), "With nothing changed": (), "With `-p sigma_d 0.3`": ("-p", "sigma_d", 0.3)}
    for work, options in runs.items():
        usage = harness.run_radseek(*reproduce, *options)
        harness.print_row("The study", ("`reproduce` on the phantoms", "Time"), (work, usage))
