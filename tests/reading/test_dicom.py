import io
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import time
from functools import partial
from importlib.resources import files
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames

from radseek.collection.contrast import stretch_contrast
from radseek.collection.duplicates import extract_thumbnails, find_near_duplicates
from radseek.collection.images import read_image
from radseek.collection.reading import isolated
from radseek.collection.reading.isolated import call_isolated
from radseek.collection.sources import open_images
from radseek.errors import InputError

PIXELS = np.random.default_rng(0).integers(20, 221, (64, 48), dtype=np.uint8)
PIXELS_12_BIT = PIXELS.astype(np.uint16) * 16
RAMP = np.array([[0, 100, 200, 300, 400, 500]], np.uint16)
SAMPLES = files("data_store") / "data"


def encode_dataset(dataset, **options):
    file = io.BytesIO()
    dataset.save_as(file, **options)
    return file.getvalue()


def read_dataset(dataset):
    return read_image(encode_dataset(dataset))


def test_pixels_are_independent_of_storage(dicom):
    datasets = [
        dicom(PIXELS),
        dicom(PIXELS_12_BIT, bits=12),
        dicom(4095 - PIXELS_12_BIT, "MONOCHROME1", bits=12),
        dicom(PIXELS_12_BIT.astype(np.int16) - 2000, RescaleSlope=2, RescaleIntercept=-1024),
        dicom(PIXELS_12_BIT, RescaleSlope=None, RescaleIntercept=None, WindowCenter=None),
        dicom(np.dstack([PIXELS] * 3), "RGB"),
    ]
    for dataset in datasets:
        assert np.array_equal(read_dataset(dataset), stretch_contrast(PIXELS))


def test_reads_file_without_preamble(dicom):
    dataset = dicom(PIXELS_12_BIT)
    del dataset.file_meta
    dataset.preamble = None
    assert np.array_equal(
        read_image(encode_dataset(dataset, implicit_vr=True)), stretch_contrast(PIXELS)
    )


def test_applies_rescale_then_first_window_then_one_inversion(dicom):
    # Rescaled: -100, 100, 300, 500, 700, 900. The first window spans 100 to 700.
    dataset = dicom(RAMP, "MONOCHROME1", RescaleSlope=2, RescaleIntercept=-100)
    dataset.update({"WindowCenter": [400.5, 0], "WindowWidth": [601, 10]})
    dataset.PresentationLUTShape = "INVERSE"
    assert read_dataset(dataset).tolist() == [[255, 255, 170, 85, 0, 0]]


@pytest.mark.parametrize(("centre", "width"), [(200, 0), (9000, 10)])
def test_skips_window_that_blanks_image(dicom, centre, width):
    dataset = dicom(RAMP, WindowCenter=centre, WindowWidth=width)
    assert read_dataset(dataset).tolist() == [[0, 51, 102, 153, 204, 255]]


def test_prefers_lookup_table_to_window(dicom):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [501, 0, 16])
    table.add_new("LUTData", "US", [value**2 // 10 for value in range(501)])
    dataset = dicom(RAMP, VOILUTSequence=[table], WindowCenter=100, WindowWidth=10)
    dataset.update({"RescaleSlope": 1, "RescaleIntercept": 0})
    assert read_dataset(dataset).tolist() == [[0, 10, 41, 92, 163, 255]]


# pydicom cannot write these two.
ENCODERS = {
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
}


@pytest.fixture(params=["JPEG2000Lossless", "JPEGLosslessSV1", "JPEGLSLossless", "RLELossless"])
def compressed(request, dicom):
    syntax, dataset = getattr(uid, request.param), dicom(PIXELS_12_BIT, bits=12)
    if syntax in ENCODERS:
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](dataset.pixel_array))])
        dataset.file_meta.TransferSyntaxUID = syntax
    else:
        dataset.compress(syntax)
    assert dataset.file_meta.TransferSyntaxUID == syntax
    return dataset


def test_reads_compressed_transfer_syntax(compressed):
    assert np.array_equal(read_dataset(compressed), stretch_contrast(PIXELS))


def test_rejects_truncated_file_or_codestream(compressed):
    complete_file = encode_dataset(compressed)
    frame = next(generate_frames(compressed.PixelData, number_of_frames=1))
    compressed.PixelData = encapsulate([frame[: len(frame) // 2]])
    for content in (
        complete_file[:140],
        complete_file[:175],
        complete_file[:400],
        complete_file[:-900],
        encode_dataset(compressed),
    ):
        with pytest.raises(InputError, match="truncated"):
            read_image(content)


@pytest.mark.parametrize(
    ("name", "bone", "air"), [("RG1", (420, 250), (200, 120)), ("RG3", (200, 265), (450, 150))]
)
def test_real_radiographs_have_bright_bone_in_every_compression(name, bone, air):
    lossless, lossy = (read_image(SAMPLES / f"{name}_UNC{variant}.dcm") for variant in "RI")
    for suffix, expected in (("J2KR", lossless), ("J2KI", lossy)):  # decoded at half resolution
        assert (
            np.abs(read_image(SAMPLES / f"{name}_{suffix}.dcm") - expected.astype(int)).mean() < 1
        )
    assert lossless[bone] > lossless[air]


def test_reads_jpeg_from_other_encoders():
    pydicom_directory = Path(pydicom.__file__).parent / "data" / "test_files"
    uncompressed_names = {"MR_small_jpeg_ls_lossless": "MR_small", "SC_rgb_jpeg_gdcm": "SC_rgb_rle"}
    uncompressed_names |= {
        f"SC_rgb_jls_lossy_{variant}": "SC_rgb_rle" for variant in ("line", "sample")
    }
    for compressed_name, uncompressed_name in uncompressed_names.items():
        actual, expected = (
            read_image(pydicom_directory / f"{name}.dcm").astype(int)
            for name in (compressed_name, uncompressed_name)
        )
        assert np.abs(actual - expected).max() <= 3 * ("lossy" in compressed_name)
    lossless, lossy = (
        read_image(SAMPLES / "JPEG-LL.dcm"),
        read_image(pydicom_directory / "JPEG-lossy.dcm"),
    )
    assert np.corrcoef(lossless.ravel(), lossy.ravel())[0, 1] > 0.98


def test_errors_name_cause(dicom):
    video = dicom(PIXELS)
    video.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    video.PixelData = encapsulate([b"12"])
    for dataset, cause in [
        (dicom(np.stack([PIXELS] * 2)), "several frames"),
        (dicom(PIXELS, Rows=20_000, Columns=20_000), "megapixels"),
        (video, "compression"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_dataset(dataset)


def test_worker_crash_and_output_are_contained(capfd):
    with pytest.raises(ChildProcessError):
        call_isolated(os._exit, 1)
    assert call_isolated(os.write, 1, b"Doe^Jane") == 8
    assert call_isolated(os.write, 2, b"Doe^Jane") == 8
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(os.name == "nt", reason="only POSIX keeps ended processes listed")
def test_terminated_worker_is_reaped_and_replaced():
    """A Jupyter kernel ends its children, and waits for them to go before it cleans up."""
    os.kill(worker_id := call_isolated(os.getpid), signal.SIGTERM)
    with pytest.raises(ProcessLookupError):
        for _ in range(1000):
            os.kill(worker_id, 0)
            time.sleep(0.01)
    assert call_isolated(os.getpid) != worker_id


def test_worker_is_killed_after_timeout(monkeypatch):
    worker = psutil.Process(call_isolated(os.getpid))
    with monkeypatch.context() as patch, pytest.raises(ChildProcessError, match="ran for over"):
        patch.setattr(isolated, "TIMEOUT_SECONDS", 0.1)
        call_isolated(time.sleep, 600)
    worker.wait(30)
    assert call_isolated(abs, -1) == 1


def test_worker_starts_in_daemonic_process(monkeypatch):
    """Dask's workers are daemonic, and decode DICOM files."""
    process_id = os.getpid()
    monkeypatch.setattr(isolated, "_get_idle_executors", lambda _: queue.LifoQueue())
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert call_isolated(os.getpid) != process_id
    assert multiprocessing.current_process().daemon


def test_worker_exits_with_killed_parent():
    script = """
import os
from radseek.collection.reading.isolated import call_isolated
print(call_isolated(os.getpid), flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(3000):
            if worker.status() == psutil.STATUS_ZOMBIE:  # a container may have no init to reap it
                raise psutil.NoSuchProcess(worker.pid)
            time.sleep(0.01)


def test_reduced_jpeg_2000_is_duplicate_of_uncompressed_form():
    names = "RG3_J2KR", "RG3_UNCR", "RG1_UNCR"
    collection = open_images([SAMPLES / f"{name}.dcm" for name in names])
    pairs = find_near_duplicates(extract_thumbnails(collection))
    assert [sorted(pair[:2]) for pair in pairs] == [[0, 1]]
    assert collection.get_original_size(0) == (1760, 1760)
