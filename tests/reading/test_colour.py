"""Colour is kept beside the grey pixels, whatever the file's format."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from radseek.bench.uploads import UploadBuffer
from radseek.collection import images
from radseek.collection.sources import open_collection, open_images
from radseek.errors import InputError
from radseek.support import cache


def make_colour(seed=0, size=(60, 40)):
    """Return a smooth image whose values span only 40 to 200, so that a stretch would show."""
    coarse = np.random.default_rng(seed).integers(40, 200, (4, 6, 3), np.uint8)
    return cv2.resize(coarse, size)


def write_dicom(path, rgb):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(rgb, "RGB", 8)
    dataset.save_as(path, enforce_file_format=True)


def write_rotated_png(path, rgb):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(path, exif=exif)


WRITERS = {
    "8-bit.png": lambda path, rgb: Image.fromarray(rgb).save(path),
    "opaque.png": lambda path, rgb: Image.fromarray(rgb).convert("RGBA").save(path),
    "rotated.png": write_rotated_png,
    "16-bit.png": lambda path, rgb: cv2.imwrite(path, rgb[..., ::-1] * np.uint16(257)),
    "12-bit.tif": lambda path, rgb: tifffile.imwrite(path, (rgb * (4095 / 255)).astype("u2")),
    "float.tif": lambda path, rgb: tifffile.imwrite(path, rgb / 255, photometric="rgb"),
    "rgb.dcm": write_dicom,
}


@pytest.mark.parametrize("name", WRITERS)
def test_colour_is_read_unchanged_from_each_format(tmp_path, name):
    WRITERS[name](tmp_path / name, rgb := make_colour())
    queries = open_images([tmp_path / name])
    assert queries.has_colour.tolist() == [True]
    np.testing.assert_array_equal(queries.read_colour_pixels(0), rgb)
    np.testing.assert_array_equal(images.read_full_resolution(tmp_path / name).colour, rgb)


@pytest.mark.parametrize("name", [*WRITERS, "tinted.jpg"])
def test_grey_saved_as_rgb_has_no_colour(tmp_path, name):
    rgb = make_colour()[..., [0, 0, 0]].copy()
    if name in WRITERS:
        WRITERS[name](tmp_path / name, rgb)
    else:
        Image.fromarray(rgb + np.uint8([0, 3, 8])).save(tmp_path / name)
    queries = open_images([tmp_path / name])
    assert queries.table["colour_digest"].tolist() == [""]
    np.testing.assert_array_equal(queries.read_colour_pixels(0), np.dstack([queries.pixels(0)] * 3))


def test_downscaled_colour_is_aligned_and_leaves_the_grey_digest_unchanged(tmp_path):
    image = Image.fromarray(make_colour(size=(1300, 700)))
    image.save(tmp_path / "colour.png", compress_level=0)
    image.convert("L").save(tmp_path / "grey.png", compress_level=0)
    collection = open_collection(tmp_path)
    assert collection.has_colour.tolist() == [True, False]
    assert collection.table["digest"].nunique() == 1
    luma = Image.fromarray(collection.read_colour_pixels(0)).convert("L")
    assert np.corrcoef(np.ravel(luma), collection.pixels(0).ravel())[0, 1] > 0.999


def test_transparent_pixels_are_black_and_do_not_count_as_colour(tmp_path):
    rgba = np.dstack([make_colour(), np.full((40, 60), 255, np.uint8)])
    rgba[:10, :, 3] = 0
    Image.fromarray(rgba).save(tmp_path / "colour.png")
    rgba[10:, :, :3] = rgba[10:, :, :1]
    Image.fromarray(rgba).save(tmp_path / "grey.png")
    collection = open_collection(tmp_path)
    assert collection.has_colour.tolist() == [True, False]
    assert not collection.read_colour_pixels(0)[:10].any()


def test_cached_colour_is_evicted_with_its_file(tmp_path):
    for seed in (1, 2):
        Image.fromarray(make_colour(seed, (300, 200))).save(tmp_path / f"{seed}.png")
    keys = [f"{digest}-pixels" for digest in open_collection(tmp_path).table["colour_digest"]]
    assert [cache.load(key) is not None for key in keys] == [True, True]
    (tmp_path / "1.png").unlink()
    open_collection(tmp_path)
    assert [cache.load(key) is not None for key in keys] == [False, True]


def test_file_that_lost_its_colour_while_in_use_is_reported(tmp_path):
    image = Image.fromarray(make_colour(3))
    image.save(tmp_path / "cell.png")
    collection = open_collection(tmp_path)
    image.convert("L").save(tmp_path / "cell.png")
    with pytest.raises(InputError, match="changed while it was in use"):
        collection.read_colour_pixels(0)
    assert open_collection(tmp_path).fingerprint != collection.fingerprint


def test_upload_keeps_its_colour():
    content = cv2.imencode(".png", (rgb := make_colour())[..., ::-1])[1].tobytes()
    upload = UploadBuffer().add_chunk("cell.png", len(content), 0, content)
    assert upload.has_colour.all()
    np.testing.assert_array_equal(upload.read_colour_pixels(0), rgb)
