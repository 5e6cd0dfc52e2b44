"""The DICOM display pipeline gives the image that a conformant viewer shows."""

import io

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from radseek.collection.contrast import stretch_contrast
from radseek.collection.images import read_full_resolution, read_image, read_original_size
from radseek.errors import InputError

PIXELS = np.linspace(0, 255, 32 * 24).astype(np.uint8).reshape(32, 24)
PIXELS_12_BIT = PIXELS.astype(np.uint16) * 16
LEVELS = np.arange(4096, dtype="<u2")


def encode_dataset(dataset, **options):
    dataset.save_as(file := io.BytesIO(), **options)
    return file.getvalue()


def assert_reads_as(dataset, expected=PIXELS):
    content = dataset if isinstance(dataset, bytes) else encode_dataset(dataset)
    assert np.array_equal(read_image(content), stretch_contrast(expected))


def make_lut_sequence(first, bits, entries, declared_count=None):
    item = Dataset()
    item.add_new(
        "LUTDescriptor", "SS" if first < 0 else "US", [declared_count or len(entries), first, bits]
    )
    item.add_new("LUTData", "OW", entries.tobytes())
    return [item]


@pytest.mark.parametrize("sequence", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize(("bits", "entry"), [(8, "u1"), (8, "<u2"), (12, "<u2")])
def test_applies_lut_of_any_entry_width(dicom, sequence, bits, entry):
    roots = np.sqrt(LEVELS * 15.0).astype(entry)
    assert_reads_as(
        dicom(PIXELS_12_BIT, **{sequence: make_lut_sequence(0, bits, roots)}), roots[PIXELS_12_BIT]
    )


def test_implicit_vr_lut_may_start_below_zero(dicom):
    roots = np.rint(1000 * np.sqrt(LEVELS)).astype("<u2")
    dataset = dicom(PIXELS_12_BIT, RescaleSlope=1, RescaleIntercept=-1024)
    dataset.VOILUTSequence = make_lut_sequence(-1024, 16, roots)
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    assert_reads_as(dataset, roots[PIXELS_12_BIT])


def test_applies_inverse_shape_and_negative_slope(dicom):
    assert_reads_as(dicom(4095 - PIXELS_12_BIT, PresentationLUTShape="INVERSE"))
    window = {"WindowCenter": 2048, "WindowWidth": 4096}
    assert_reads_as(dicom(4095 - PIXELS_12_BIT, RescaleSlope=-1, RescaleIntercept=4095, **window))


def test_reads_window_from_functional_group(dicom):
    window, group = Dataset(), Dataset()
    window.WindowCenter, window.WindowWidth = 2000.5, 2001
    group.FrameVOILUTSequence = [window]
    assert_reads_as(
        dicom(PIXELS_12_BIT, SharedFunctionalGroupsSequence=[group]), PIXELS_12_BIT.clip(1000, 3000)
    )


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_padding_is_black(dicom, photometric):
    stored = 4095 - PIXELS_12_BIT if photometric == "MONOCHROME1" else PIXELS_12_BIT
    dataset = dicom(np.pad(stored + 100, 4, constant_values=((0, 1), (2, 3))), photometric)
    dataset.add_new("PixelPaddingValue", "US", 3)
    dataset.add_new("PixelPaddingRangeLimit", "US", 0)
    assert_reads_as(dataset, np.pad(PIXELS, 4))


def test_pixels_behind_shutter_are_black(dicom):
    bordered = np.pad(PIXELS_12_BIT, 4, constant_values=4095)
    edges = {"LeftVertical": 5, "RightVertical": 28, "UpperHorizontal": 5, "LowerHorizontal": 36}
    rectangle = {f"Shutter{name}Edge": edge for name, edge in edges.items()}
    assert_reads_as(dicom(bordered, ShutterShape="RECTANGULAR", **rectangle), np.pad(PIXELS, 4))
    polygon = {"VerticesOfThePolygonalShutter": [5, 5, 5, 28, 36, 28, 36, 5]}
    assert_reads_as(dicom(bordered, ShutterShape="POLYGONAL", **polygon), np.pad(PIXELS, 4))
    circle = {"CenterOfCircularShutter": [25, 12], "RadiusOfCircularShutter": 6}
    pixels = read_image(encode_dataset(dicom(bordered, ShutterShape="CIRCULAR", **circle)))
    assert pixels[30, 11] > 240 and not pixels[31:].any() and not pixels[:, 18:].any()


@pytest.mark.parametrize("field", ["PixelAspectRatio", "PixelSpacing"])
def test_resamples_non_square_pixels(dicom, field):
    content = encode_dataset(dicom(PIXELS_12_BIT, **{field: [2, 1]}))
    assert read_image(content).shape == (64, 24)
    assert read_original_size(content) == (24, 32)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    "field",
    [
        *("WindowCenter", "WindowWidth", "RescaleSlope", "RescaleIntercept", "NumberOfFrames"),
        *("PixelSpacing", "RadiusOfCircularShutter"),
    ],
)
def test_skips_malformed_field(dicom, field):
    fields = {"WindowCenter": 2048, "WindowWidth": 4096, "ShutterShape": "CIRCULAR"}
    content = encode_dataset(dicom(PIXELS_12_BIT, **(fields | {field: "765432"})))
    assert_reads_as(content.replace(b"765432", b"76,5x2"))


def test_skips_degenerate_or_missing_field(dicom):
    assert_reads_as(dicom(PIXELS_12_BIT, RescaleSlope=0, RescaleIntercept=0))
    assert_reads_as(dicom(PIXELS_12_BIT, VOILUTSequence=[Dataset()], ModalityLUTSequence=[]))
    incomplete = dicom(PIXELS_12_BIT)
    del incomplete.PhotometricInterpretation, incomplete.BitsStored, incomplete.SamplesPerPixel
    assert_reads_as(incomplete)


def test_ignores_unused_bits(dicom):
    assert_reads_as(dicom(PIXELS_12_BIT * 16 + 5, BitsStored=12, HighBit=15))
    assert_reads_as(dicom(PIXELS_12_BIT, BitsStored=12, HighBit=15))
    overlaid, dataset = (
        PIXELS_12_BIT | np.uint16(0x8000) * (PIXELS % 3 == 0),
        dicom(PIXELS_12_BIT, bits=12),
    )
    stream = imagecodecs.jpeg2k_encode(overlaid, codecformat="j2k", reversible=True)
    dataset.PixelData = encapsulate([bytes(stream)])
    dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    assert_reads_as(dataset)


def test_reads_big_endian_file_without_preamble(dicom):
    dataset = dicom(PIXELS_12_BIT.byteswap())
    del dataset.file_meta
    dataset.preamble = None
    assert_reads_as(encode_dataset(dataset, implicit_vr=False, little_endian=False))


def test_rejects_undeclared_second_frame(dicom):
    with pytest.raises(InputError, match="several frames"):
        read_image(encode_dataset(dicom(PIXELS_12_BIT, PixelData=PIXELS_12_BIT.tobytes() * 2)))


def set_codestream(dataset, syntax, codestream):
    dataset.PixelData = encapsulate([bytes(codestream)])
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def encode_jpeg_2000(stored, **options):
    return imagecodecs.jpeg2k_encode(stored, codecformat="j2k", **({"reversible": True} | options))


@pytest.mark.parametrize(
    "syntax",
    [*uid.JPEG2000TransferSyntaxes[:2], uid.HTJ2K, uid.HTJ2KLosslessRPCL, uid.JPEGLSLossless],
)
def test_clears_overlay_bits_in_lossless_syntax(dicom, syntax):
    overlaid = PIXELS_12_BIT | np.uint16(0x8000) * (PIXELS % 3 == 0)
    encode = imagecodecs.jpegls_encode if syntax == uid.JPEGLSLossless else encode_jpeg_2000
    assert_reads_as(set_codestream(dicom(PIXELS_12_BIT, bits=12), syntax, encode(overlaid)))


def test_lossy_overshoot_stays_bright(dicom):
    codestream = encode_jpeg_2000(PIXELS_12_BIT + 40, reversible=False, level=90)
    assert imagecodecs.jpeg2k_decode(codestream).max() > 4095
    dataset = set_codestream(dicom(PIXELS_12_BIT, bits=12), uid.JPEG2000, codestream)
    assert read_image(encode_dataset(dataset))[-1].min() > 240


@pytest.mark.parametrize("feature", ["shutter", "padding", "overlay", "signed"])
def test_large_jpeg_2000_matches_uncompressed_form(dicom, feature):
    rows, columns = np.ogrid[:97, :1601]
    stored = (2000 + 900 * np.sin(columns / 9) + 900 * np.cos(rows / 7)).astype(np.uint16)
    if feature == "padding":
        stored[:, :200] = 0
    stored = stored.astype(np.int16) - 2000 if feature == "signed" else stored
    dataset = dicom(stored, "MONOCHROME1", bits=12)
    if feature == "padding":
        dataset.add_new("PixelPaddingValue", "US", 0)
    if feature == "shutter":
        dataset.update({"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [48, 800]})
        dataset.RadiusOfCircularShutter = 500
    expected = read_image(encode_dataset(dataset))
    if feature == "overlay":
        stored[::3, ::5] |= 0x8000
    codestream = encode_jpeg_2000(stored, bitspersample=16 if feature == "overlay" else 12)
    actual = read_image(encode_dataset(set_codestream(dataset, uid.JPEG2000Lossless, codestream)))
    assert np.abs(actual - expected.astype(int)).mean() < 1
    assert np.array_equal(actual, expected) == (feature in ("padding", "overlay"))


@pytest.mark.parametrize(("bits", "entry_type"), [(8, "u1"), (8, "<u2"), (16, "<u2")])
def test_applies_lut_that_lacks_its_last_entries(dicom, bits, entry_type):
    roots = np.sqrt(LEVELS[:4000] * 15.0).astype(entry_type)
    dataset = dicom(PIXELS_12_BIT, VOILUTSequence=make_lut_sequence(0, bits, roots, 4096))
    assert_reads_as(dataset, roots[PIXELS_12_BIT.clip(max=3999)])


def test_skips_lut_that_lacks_much_of_the_image(dicom):
    lut_sequence = make_lut_sequence(0, 16, LEVELS[:2048] * 16, 4096)
    assert_reads_as(dicom(PIXELS_12_BIT, VOILUTSequence=lut_sequence))


def test_reads_pixel_spacing_from_functional_group(dicom):
    measures, group = Dataset(), Dataset()
    measures.PixelSpacing, group.PixelMeasuresSequence = [2, 1], [measures]
    content = encode_dataset(dicom(PIXELS_12_BIT, SharedFunctionalGroupsSequence=[group]))
    assert read_image(content).shape == (64, 24)
    assert read_full_resolution(content).pixel_aspect == 2


def test_full_resolution_keeps_values_outside_window(dicom):
    fields = {
        "RescaleSlope": 2,
        "RescaleIntercept": -100,
        "WindowCenter": 2000,
        "WindowWidth": 1000,
    }
    image = read_full_resolution(encode_dataset(dicom(PIXELS_12_BIT, "MONOCHROME1", **fields)))
    assert np.array_equal(image.values, 100 - 2.0 * PIXELS_12_BIT)
    assert image.window == (-2499, -1500)
    assert read_full_resolution(encode_dataset(dicom(PIXELS_12_BIT))).window == (0, 4080)
