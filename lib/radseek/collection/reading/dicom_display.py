"""The DICOM display pipeline, from stored values to brightness. docs/data.md lists the rules.

A step whose fields are malformed is skipped, so that the image can still be read.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from radseek.collection.contrast import compute_intensity_range, stretch_contrast, stretch_indexed
from radseek.collection.reading.colour import extract_colour
from radseek.collection.reading.decoded_image import FullResolutionImage, convert_to_grey
from radseek.collection.reading.dicom_header import get_functional_group

type _Transform = Callable[[NDArray, Dataset], NDArray]

# Of an image's distinct values. If more lack an entry, a truncated lookup table is skipped.
_MAX_UNMAPPED_FRACTION = 0.05
# The fields that give a pixel's height and width, each with the functional group that may hold it.
_SPACING_FIELDS = {
    "PixelSpacing": "PixelMeasuresSequence",
    "ImagerPixelSpacing": "FramePixelDataPropertiesSequence",
    "NominalScannedPixelSpacing": "PixelMeasuresSequence",
    "PixelAspectRatio": "PixelMeasuresSequence",
}


def _get_numbers(dataset: Dataset, keyword: str) -> list[float]:
    return [float(number) for number in np.atleast_1d(dataset[keyword].value)]


def _read_lut_entries(lut: Dataset, declared_count: int, entry_bits: int) -> NDArray:
    """Return the entries in LUTData, which may be fewer than `declared_count`."""
    word_type = ">u2" if lut.original_encoding[1] is False else "<u2"
    data = lut.LUTData
    content = data if isinstance(data, bytes) else np.array(data).astype(word_type).tobytes()
    words = np.frombuffer(content, word_type, len(content) // 2)
    # 8-bit entries take a byte each, but some writers pad them to words (PS3.3 C.11.1.1.1).
    is_packed = entry_bits <= 8 and len(words) < declared_count and words.max() > 255
    return (np.frombuffer(content, np.uint8) if is_packed else words)[:declared_count]


def _apply_lut(values: NDArray, lut: Dataset) -> NDArray:
    """Apply a modality or VOI lookup table (PS3.3 C.11.1.1 and C.11.2.1.1)."""
    declared_count, first_value, entry_bits = lut.LUTDescriptor
    declared_count = declared_count % 2**16 or 2**16
    if first_value >= 2**15 and (values.min() < 0 or values.max() < first_value):
        first_value -= 2**16  # with implicit VR, the file does not say that this value is signed
    entries = _read_lut_entries(lut, declared_count, entry_bits)
    indices = np.rint(values - first_value).clip(0, declared_count - 1).astype(int)
    if np.mean(indices >= len(entries)) > _MAX_UNMAPPED_FRACTION:
        raise ValueError(f"LUTData must have {declared_count} entries, got {len(entries)}.")
    return entries.take(indices, mode="clip").astype(float)


def _apply_modality_lut(values: NDArray, dataset: Dataset) -> NDArray:
    return _apply_lut(values, dataset.ModalityLUTSequence[0])


def _apply_rescale(values: NDArray, dataset: Dataset) -> NDArray:
    fields = get_functional_group(dataset, "PixelValueTransformationSequence")
    slope, intercept = fields.get("RescaleSlope"), fields.get("RescaleIntercept")
    return values * float(1 if slope is None else slope) + float(intercept or 0)


def _apply_voi_lut(values: NDArray, dataset: Dataset) -> NDArray:
    fields = get_functional_group(dataset, "FrameVOILUTSequence")
    return _apply_lut(values, fields.VOILUTSequence[0])


def _get_window(dataset: Dataset) -> tuple[float, float, str | None]:
    """Return the centre, the width and the function of the first window."""
    fields = get_functional_group(dataset, "FrameVOILUTSequence")
    centre, width = (_get_numbers(fields, name)[0] for name in ("WindowCenter", "WindowWidth"))
    return centre, width, fields.get("VOILUTFunction")


def _get_window_limits(dataset: Dataset) -> tuple[float, float]:
    """Return the values at the two ends of the first window (PS3.3 C.11.2.1.2)."""
    centre, width, function = _get_window(dataset)
    return centre - width / 2, centre + width / 2 - (0 if function == "LINEAR_EXACT" else 1)


def _apply_window(values: NDArray, dataset: Dataset) -> NDArray:
    """Apply the first window. The output's scale is arbitrary, as it is stretched afterwards."""
    centre, width, function = _get_window(dataset)
    if function == "SIGMOID" and width > 0:
        return np.tanh(2 * (values - centre) / width)
    return values.clip(*_get_window_limits(dataset))


_MODALITY_TRANSFORMS = _apply_modality_lut, _apply_rescale
_VOI_TRANSFORMS = _apply_voi_lut, _apply_window


def _apply_first_valid(
    transforms: Sequence[_Transform], values: NDArray, dataset: Dataset
) -> NDArray:
    """Apply the first of `transforms` that neither raises nor makes all `values` equal."""
    for transform in transforms:
        with suppress(Exception):
            if np.ptp(result := transform(values, dataset)) > 0:
                return result
    return values


def _get_polarity(dataset: Dataset) -> int:
    """Return -1 if larger values are displayed darker, and otherwise 1."""
    is_inverse = dataset.get("PresentationLUTShape") == "INVERSE"
    return -1 if is_inverse or dataset.PhotometricInterpretation == "MONOCHROME1" else 1


def is_padding(stored: NDArray, dataset: Dataset) -> NDArray[np.bool_]:
    """Return the mask of the `stored` values that PixelPaddingValue marks as outside the image."""
    with suppress(Exception):
        ends = [dataset.PixelPaddingValue, dataset.get("PixelPaddingRangeLimit")]
        # Writers confuse signed and unsigned here, so the limits are cast to the pixels' type.
        limits = np.array([end for end in ends if end is not None]).astype(stored.dtype)
        padding = (limits.min() <= stored) & (stored <= limits.max())
        if (~padding).sum() > 1:
            return padding
    return np.zeros(stored.shape, bool)


def _draw_shutter_opening(dataset: Dataset, shape: str) -> NDArray[np.bool_]:
    """Return the mask of pixels that one shutter leaves visible. DICOM coordinates start at 1."""
    mask = Image.new("1", (dataset.Columns, dataset.Rows))
    draw = ImageDraw.Draw(mask)
    if shape == "RECTANGULAR":
        edges = ("LeftVertical", "UpperHorizontal", "RightVertical", "LowerHorizontal")
        draw.rectangle([_get_numbers(dataset, f"Shutter{edge}Edge")[0] - 1 for edge in edges], 1)
    elif shape == "CIRCULAR":
        row, column = _get_numbers(dataset, "CenterOfCircularShutter")
        draw.circle((column - 1, row - 1), float(dataset.RadiusOfCircularShutter), 1)
    else:
        vertices = np.reshape(_get_numbers(dataset, "VerticesOfThePolygonalShutter"), (-1, 2))
        draw.polygon([(column - 1, row - 1) for row, column in vertices.tolist()], 1)
    return np.asarray(mask)


def _apply_shutters(values: NDArray, dataset: Dataset, reduction: int = 1) -> NDArray:
    """Set the pixels behind each shutter to the darkest visible value, in place."""
    for shape in np.atleast_1d(dataset.get("ShutterShape") or []):
        with suppress(Exception):
            opening = _draw_shutter_opening(dataset, shape)[::reduction, ::reduction]
            darkest = values.min(where=opening, initial=np.inf)
            if darkest < values.max(where=opening, initial=-np.inf):
                np.copyto(values, darkest, where=~opening)
    return values


def _needs_histogram(dataset: Dataset) -> bool:
    """Return whether a lookup table or padding makes the display range depend on all values."""
    has_voi_lut = "VOILUTSequence" in get_functional_group(dataset, "FrameVOILUTSequence")
    return has_voi_lut or "ModalityLUTSequence" in dataset or "PixelPaddingValue" in dataset


def _index_levels(stored: NDArray, dataset: Dataset) -> tuple[NDArray, NDArray, NDArray[np.bool_]]:
    """Return `levels`, `indices` such that `levels[indices]` is `stored`, and the visible levels.

    An image has millions of pixels but few distinct values, so transforms are applied to `levels`.
    A level is visible if it may occur in the image, is finite, and is not padding.
    """
    if stored.itemsize <= 2:
        level_count = 256**stored.itemsize
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        levels, indices = (
            np.arange(level_count).astype(stored.dtype),
            stored.view(f"u{stored.itemsize}"),
        )
        if _needs_histogram(dataset):
            counts = cv2.calcHist([indices], [0], None, [level_count], [0, level_count])
            is_visible = counts.ravel() > 0
        else:
            is_visible = (stored.min() <= levels) & (levels <= stored.max())
    else:
        levels, indices = np.unique(stored, return_inverse=True)
        is_visible = np.isfinite(levels)
    is_visible[is_visible] = ~is_padding(levels[is_visible], dataset)
    return levels, indices, is_visible


def convert_to_rgb(stored: NDArray, dataset: Dataset) -> NDArray | None:
    """Return the RGB values of a palette or RGB image, or None for a greyscale image."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)
    return stored if stored.ndim == 3 else None


def render_display_pixels(
    stored: NDArray, dataset: Dataset, reduction: int = 1
) -> NDArray[np.uint8]:
    """Apply the modality and VOI transforms, the polarity, padding and shutters, and stretch.

    `stored` is greyscale, and smaller than the data set's Rows and Columns by `reduction`.
    """
    levels, indices, is_visible = _index_levels(stored, dataset)
    values = _apply_first_valid(_MODALITY_TRANSFORMS, levels[is_visible].astype(float), dataset)
    brightness = _get_polarity(dataset) * _apply_first_valid(_VOI_TRANSFORMS, values, dataset)
    table = np.zeros(len(levels), np.float32)
    table[is_visible] = brightness - brightness.min()
    if dataset.get("ShutterShape"):
        return stretch_contrast(_apply_shutters(table[indices], dataset, reduction))
    return stretch_indexed(table, indices)


def render_full_resolution(stored: NDArray, dataset: Dataset) -> FullResolutionImage:
    """Apply every step but the VOI transform, and return the file's window beside the values."""
    pixel_aspect = get_pixel_aspect(dataset)
    if (rgb := convert_to_rgb(stored, dataset)) is not None:
        window = compute_intensity_range(luma := convert_to_grey(rgb))
        return FullResolutionImage(luma, window, pixel_aspect, extract_colour(rgb))
    levels, indices, is_visible = _index_levels(stored, dataset)
    values = _apply_first_valid(_MODALITY_TRANSFORMS, levels[is_visible].astype(float), dataset)
    polarity = _get_polarity(dataset)
    table = np.full(len(levels), (polarity * values).min(), np.float32)
    table[is_visible] = polarity * values
    image = _apply_shutters(table[indices], dataset)
    with suppress(Exception):
        if np.ptp(values.clip(*(limits := _get_window_limits(dataset)))) > 0:
            low, high = sorted(polarity * limit for limit in limits)
            return FullResolutionImage(image, (low, high), pixel_aspect)
    return FullResolutionImage(image, compute_intensity_range(image), pixel_aspect)


def get_pixel_aspect(dataset: Dataset) -> float:
    """Return a pixel's height divided by its width, or 1 if no field gives a plausible ratio."""
    for keyword, sequence_keyword in _SPACING_FIELDS.items():
        with suppress(Exception):
            group = get_functional_group(dataset, sequence_keyword)
            height, width = _get_numbers(group if keyword in group else dataset, keyword)
            if 0.1 <= (aspect := height / width) <= 10:
                return 1 if abs(aspect - 1) < 0.01 else aspect
    return 1
