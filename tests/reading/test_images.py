import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps, PngImagePlugin

from radseek.collection.contrast import stretch_contrast
from radseek.collection.images import (
    compute_pixel_digest,
    load_pixels,
    read_full_resolution,
    read_image,
    read_original_size,
)
from radseek.errors import InputError

# Its range of 200 puts many values exactly half way between two grey levels.
PIXELS = np.random.default_rng(0).integers(20, 221, (600, 530), dtype=np.uint8)
PIXELS_12_BIT = PIXELS.astype(np.uint16) * 16


def encode_with_pillow(image, image_format="PNG", **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, image_format, **options)
    return file.getvalue()


def encode_with_opencv(values, suffix):
    return cv2.imencode(suffix, values)[1].tobytes()


def encode_shuffled_palette():
    order = np.random.default_rng(1).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[PIXELS])
    image.putpalette(np.repeat(order, 3).tobytes())
    return encode_with_pillow(image)


def encode_min_is_white():
    entry = struct.pack("<HHIH", 262, 3, 1, 1)
    content = encode_with_pillow(4095 - PIXELS_12_BIT, "TIFF")
    assert content.count(entry) == 1
    return content.replace(entry, entry[:-2] + b"\0\0")


def encode_with_tifffile(values, thumbnail=False, **options):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        if thumbnail:
            writer.write(PIXELS[::8, ::8], subfiletype=1)
        writer.write(values, **options)
    return file.getvalue()


def encode_png_with_text(text, damaged=False):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Comment", text, zip=not damaged)
    content = encode_with_pillow(PIXELS, pnginfo=metadata)
    return content.replace(b"Comment", b"Cemment") if damaged else content


ENCODERS = {
    "planar RGB TIFF": lambda: encode_with_tifffile(
        np.stack([PIXELS_12_BIT] * 3), photometric="rgb", planarconfig="separate"
    ),
    "32-bit TIFF": lambda: encode_with_tifffile(PIXELS.astype(np.uint32) * 0x01010101),
    "tiled TIFF with a thumbnail": lambda: encode_with_tifffile(
        PIXELS_12_BIT, thumbnail=True, tile=(64, 64)
    ),
    "palette TIFF": lambda: encode_with_pillow(
        Image.open(io.BytesIO(encode_shuffled_palette())), "TIFF"
    ),
    "LZW TIFF": lambda: encode_with_pillow(PIXELS, "TIFF", compression="tiff_lzw"),
    "16-bit RGB JPEG 2000": lambda: bytes(
        imagecodecs.jpeg2k_encode(np.dstack([PIXELS_12_BIT] * 3), reversible=True)
    ),
    "16-bit RGB PPM": lambda: encode_with_opencv(np.dstack([PIXELS_12_BIT] * 3), ".ppm"),
    "16-bit PNG with alpha": lambda: bytes(
        imagecodecs.png_encode(np.dstack([PIXELS_12_BIT, np.full_like(PIXELS_12_BIT, 65535)]))
    ),
    "PNG with long text": lambda: encode_png_with_text("x" * 1_200_000),
    "PNG with corrupt text": lambda: encode_png_with_text("x", damaged=True),
    "PNG with damaged EXIF": lambda: encode_with_pillow(PIXELS, exif=b"Exif\0\0nonsense"),
    "12 in 16-bit PNG": lambda: encode_with_pillow(PIXELS_12_BIT),
    "12 in 16-bit TIFF": lambda: encode_with_pillow(PIXELS_12_BIT, "TIFF"),
    "big-endian TIFF": lambda: encode_with_pillow(PIXELS_12_BIT.astype(">u2"), "TIFF"),
    "white-is-zero TIFF": encode_min_is_white,
    "12 in 16-bit RGB PNG": lambda: encode_with_opencv(np.dstack([PIXELS_12_BIT] * 3), ".png"),
    "12 in 16-bit RGB TIFF": lambda: encode_with_opencv(np.dstack([PIXELS_12_BIT] * 3), ".tif"),
    "signed TIFF": lambda: encode_with_opencv(PIXELS_12_BIT.astype(np.int16) - 1024, ".tif"),
    "float TIFF": lambda: encode_with_pillow(PIXELS.astype(np.float32) / 255, "TIFF"),
    "double TIFF": lambda: encode_with_opencv(PIXELS / 255, ".tif"),
    "RGB": lambda: encode_with_pillow(np.dstack([PIXELS] * 3)),
    "RGBA": lambda: encode_with_pillow(Image.fromarray(PIXELS).convert("RGBA")),
    "grey with alpha": lambda: encode_with_pillow(Image.fromarray(PIXELS).convert("LA")),
    "palette": encode_shuffled_palette,
    "BMP": lambda: encode_with_pillow(PIXELS, "BMP"),
    "JPEG 2000": lambda: encode_with_pillow(PIXELS, "JPEG2000"),
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_pixels_are_independent_of_encoding(encoding):
    assert np.array_equal(read_image(ENCODERS[encoding]()), read_image(encode_with_pillow(PIXELS)))


def test_stretch_matches_worked_example():
    assert stretch_contrast(np.array([[100, 101, 102, 104]], np.uint16)).tolist() == [
        [0, 64, 128, 255]
    ]
    assert stretch_contrast(np.array([[np.nan, 1, 3, np.inf]])).tolist() == [[0, 0, 255, 0]]


@given(arrays(np.uint8, (4, 5)).filter(np.ptp), st.integers(1, 200), st.integers(-999, 999))
def test_stretch_is_invariant_to_gain_and_offset(pixels, gain, offset):
    assert np.array_equal(
        stretch_contrast(pixels.astype(int) * gain + offset), stretch_contrast(pixels)
    )
    assert np.array_equal(
        stretch_contrast(pixels.astype(np.float32) / gain), stretch_contrast(pixels)
    )


def test_saved_preprocessed_image_reads_back_unchanged():
    working = read_image(encode_with_pillow(PIXELS))
    assert (working.min(), working.max()) == (0, 255)
    assert np.array_equal(read_image(encode_with_pillow(working)), working)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
def test_exif_orientation_is_applied_once(image_format):
    upright = np.zeros((48, 32), np.uint8)
    upright[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    content = encode_with_pillow(np.rot90(upright), image_format, exif=exif)
    assert np.array_equal(read_image(content) > 127, upright > 127)
    assert read_original_size(content) == (32, 48)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_agrees_with_pillow(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    png, tiff = (
        encode_with_pillow(PIXELS[:9, :7], image_format, exif=exif)
        for image_format in ("PNG", "TIFF")
    )
    upright = stretch_contrast(np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(png)))))
    assert np.array_equal(read_image(png), upright) and np.array_equal(read_image(tiff), upright)


def test_reads_tiff_with_jpeg_strips():
    smooth = np.linspace(0, 255, 64 * 64).astype(np.uint8).reshape(64, 64)
    content = encode_with_tifffile(np.dstack([smooth] * 3), photometric="rgb", compression="jpeg")
    assert np.abs(read_image(content) - smooth.astype(int)).max() < 4


@pytest.mark.parametrize(
    ("shape", "working"),
    [((4000, 4000), (512, 512)), ((512, 123), (512, 123)), ((2, 3000), (1, 512)), ((3, 2), (3, 2))],
)
def test_downscales_but_never_upscales(shape, working):
    ramp = np.broadcast_to(np.linspace(0, 255, shape[1]).astype(np.uint8), shape)
    content = encode_with_pillow(ramp, "BMP")
    assert read_image(content).shape == working
    assert read_original_size(content) == shape[::-1]


def encode_png_with_false_size(side):
    content = encode_with_pillow(PIXELS[:8, :8])
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + zlib.crc32(header).to_bytes(4) + content[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"<html>", "not a readable image"),
        (lambda: encode_with_pillow(PIXELS)[:9000], "truncated"),
        (lambda: encode_with_pillow(PIXELS, "JPEG")[:9000], "truncated"),
        (lambda: encode_with_opencv(np.dstack([PIXELS_12_BIT] * 3), ".png")[:9000], "truncated"),
        (lambda: encode_with_tifffile(PIXELS_12_BIT, tile=(64, 64))[:9000], "truncated"),
        (lambda: encode_with_pillow(np.full((9, 9), 7, np.uint8)), "blank"),
        (lambda: encode_with_pillow(np.full((9, 9), np.nan, np.float32), "TIFF"), "blank"),
        (
            lambda: encode_with_pillow(PIXELS, "TIFF", append_images=[Image.new("L", (4, 4))]),
            "frames",
        ),
        # These hold almost no data, so decoding them first would report truncation.
        (lambda: encode_png_with_false_size(11_000), "120 megapixels"),
        (lambda: encode_png_with_false_size(60_000), "120 megapixels"),
        (lambda: encode_png_with_false_size(10_000), "truncated"),
    ],
)
def test_error_names_invalid_file_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content())
    with pytest.raises(InputError, match=rf"bad\.png: .*{cause}.*; "):
        read_image(tmp_path / "bad.png")


def test_error_names_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: cannot be opened"):
        read_image(tmp_path / "gone.png")


def test_rejects_file_that_changed_since_it_was_scanned(tmp_path, save):
    path = save(tmp_path / "a.png", 1)
    digest = compute_pixel_digest(read_image(path))
    assert np.array_equal(load_pixels(str(path), digest), read_image(path))
    save(path, 2)
    with pytest.raises(InputError, match="changed"):
        load_pixels(str(path), digest)


def encode_with_alpha(image_format, grey, alpha):
    if image_format == "16-bit PNG":
        return bytes(imagecodecs.png_encode(np.dstack([grey, alpha]).astype(np.uint16) * 257))
    if image_format == "palette PNG":
        image = Image.fromarray(np.where(alpha, grey, 255).astype(np.uint8))
        image.putpalette(np.arange(256, dtype=np.uint8).repeat(3).tobytes())
        return encode_with_pillow(image, transparency=255)
    mode, _, image_format = image_format.partition(" ")
    options = {"lossless": True, "exact": True} if image_format == "WEBP" else {}
    return encode_with_pillow(
        Image.fromarray(np.dstack([grey, alpha])).convert(mode), image_format, **options
    )


@pytest.mark.parametrize(
    "image_format",
    ["RGBA PNG", "LA PNG", "16-bit PNG", "palette PNG", "RGBA TIFF", "LA TIFF", "RGBA WEBP"],
)
def test_transparent_pixels_are_black(image_format):
    grey, alpha = PIXELS[:40, :30], np.pad(np.full((32, 22), 255, np.uint8), 4)
    content = encode_with_alpha(image_format, grey, alpha)
    assert np.array_equal(read_image(content), np.pad(stretch_contrast(grey[4:-4, 4:-4]), 4))
    assert np.ptp(read_full_resolution(content).values[:4]) == 0
    with pytest.raises(InputError, match="fully transparent"):
        read_image(encode_with_alpha(image_format, grey, 0 * alpha))


def test_full_resolution_is_upright_and_keeps_bit_depth():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = read_full_resolution(encode_with_pillow(np.rot90(PIXELS_12_BIT), exif=exif))
    assert np.array_equal(image.values, PIXELS_12_BIT)
    assert image.window == (20 * 16, 220 * 16)
