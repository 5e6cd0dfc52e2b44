"""Convert matplotlib figures to PDF, PNG and notebook outputs, and lay out panels."""

import base64
import html
import io
import math
import textwrap
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.image import AxesImage, BboxImage, FigureImage
from matplotlib.ticker import LogFormatterMathtext, NullFormatter
from matplotlib.transforms import Bbox
from PIL import Image

Draw = Callable[[Axes, pd.DataFrame], object]
SharedAxes = Literal["both", "x", "y", "none"]

_DPI = 110
_IMAGE_ARTISTS = (AxesImage, BboxImage, FigureImage)
_MAX_PRINTED_VALUES = 400
_CAPTION_CHARACTERS_PER_INCH = 19
# Without a layout engine, `savefig` draws a figure once instead of twice, and moves no artist.
_NO_LAYOUT: dict = {"figure.constrained_layout.use": False}
# Publishers reject matplotlib's default Type 3 fonts. Type 42 embeds a TrueType subset.
_PDF_OPTIONS: dict = {"pdf.fonttype": 42, "pdf.compression": 9}


@dataclass(frozen=True)
class Drawing:
    """A figure with a fixed layout, its bounding box in inches, and the caption drawn below it."""

    figure: Figure
    bounding_box: Bbox
    caption: str

    @classmethod
    def from_figure(cls, figure: Figure, caption: str = "") -> Drawing:
        """Run the layout engine of `figure` once, and add `caption` at its lower right."""
        plt.close(figure)
        FigureCanvasAgg(figure)
        figure.set_dpi(_DPI)
        _use_plain_log_labels(figure)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        with mpl.rc_context(_NO_LAYOUT):
            figure.set_layout_engine(None)
        for legend in figure.legends:  # an unanchored legend moves when the figure is cropped
            anchor = legend.get_bbox_to_anchor().transformed(figure.transFigure.inverted())
            legend.set_bbox_to_anchor(anchor, figure.transFigure)
        box = figure.get_tightbbox()
        if caption:
            line_length = max(60, int(box.width * _CAPTION_CHARACTERS_PER_INCH))
            wrapped = "\n".join(textwrap.fill(line, line_length) for line in caption.splitlines())
            x, y = (box.x1, box.y0 - 0.06) / figure.get_size_inches()
            text = figure.text(x, y, wrapped, size=7, color="0.33", ha="right", va="top")
            text_box = text.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
            box = Bbox.union([box, text_box])
        return cls(figure, box.padded(0.1), caption)

    @cached_property
    def has_images(self) -> bool:
        """Whether the figure contains a raster image, which may be a radiograph."""
        return bool(self.figure.findobj(lambda artist: isinstance(artist, _IMAGE_ARTISTS)))

    def to_image(self) -> Image.Image:
        """Rasterise the figure to RGB."""
        buffer = io.BytesIO()
        with mpl.rc_context(_NO_LAYOUT):
            # Pillow reads the pixels back at once, so compression would be wasted.
            options: dict = {"format": "png", "pil_kwargs": {"compress_level": 0}}
            self.figure.savefig(buffer, bbox_inches=self.bounding_box, **options)
        return Image.open(buffer).convert("RGB")


def _use_plain_log_labels(figure: Figure) -> None:
    """Replace the default labels of log axes, which need the mathtext that `use_style` disables."""
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(NullFormatter())


def encode_pdf(drawings: Sequence[Drawing]) -> bytes:
    """Return a vector PDF with one page per drawing. Equal drawings give equal bytes."""
    buffer = io.BytesIO()
    with (
        mpl.rc_context(_NO_LAYOUT | _PDF_OPTIONS),
        PdfPages(buffer, metadata={"CreationDate": None}) as pages,
    ):
        for drawing in drawings:
            pages.savefig(drawing.figure, bbox_inches=drawing.bounding_box, dpi=150)
    return buffer.getvalue()


def encode_image(image: Image.Image, image_format: str) -> bytes:
    """Return a small file: "jpeg" suits radiographs, and "png", with 256 colours, suits charts."""
    buffer = io.BytesIO()
    if image_format == "png":
        image = image.quantize()
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        palette[palette.min(axis=1) >= 252] = 255  # quantisation makes the background off-white
        image.putpalette(palette.ravel().tolist())
    image.save(buffer, image_format, quality=80)
    return buffer.getvalue()


def build_image_output(
    image: Image.Image, image_format: str, name: str, text: str
) -> dict[str, Any]:
    """Return the `data` and `metadata` of a notebook output. The report links to it by `name`."""
    mime_type = f"image/{image_format}"
    content = base64.b64encode(encode_image(image, image_format)).decode()
    alt_text = html.escape(name.replace("_", " "))
    return {
        "data": {mime_type: content, "text/plain": text},
        "metadata": {mime_type: {"alt": alt_text}, "radseek": {"name": name}},
    }


def format_chart_data(name: str, table: pd.DataFrame) -> str:
    """Return a chart's data as text, because nbval compares text and not images.

    Numbers are printed, so that the comparison can tolerate rounding. Other columns give a CRC.
    """
    lines = [f"{name}: {len(table)} rows"]
    for header, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(dtype=float, na_value=np.nan)
            if len(values) > _MAX_PRINTED_VALUES:
                # Increasing weights make each chunk's mean depend on the order of its rows.
                values = [
                    np.average(chunk, weights=np.arange(1, len(chunk) + 1))
                    for chunk in np.array_split(values, _MAX_PRINTED_VALUES)
                ]
            lines.append(f"{header}: " + " ".join(f"{value:z.3f}" for value in values))
        else:
            lines.append(f"{header}: {zlib.crc32(repr(list(map(str, column))).encode()):08x}")
    return "\n".join(lines)


def draw_panels(
    tables: Mapping[str, pd.DataFrame],
    draw: Draw,
    size: tuple[float, float],
    shared_axes: SharedAxes,
) -> Figure:
    """Call `draw(ax, table)` for each titled table, and merge the legends into one below them."""
    width, height = size
    column_count = 1 if width > 6 else 2 if len(tables) == 4 or width > 3.6 else len(tables)
    if len(tables) == 3 and width <= 4.6:
        column_count, width = 3, min(width, 3.5)
    column_count = min(column_count, len(tables))
    row_count = math.ceil(len(tables) / column_count)
    figure = Figure(figsize=(width * column_count, height * row_count + 0.3))
    figure.set_layout_engine("constrained", hspace=0.1)  # keeps a title from the axis label above
    sharing: dict = {f"share{axis}": shared_axes in ("both", axis) for axis in "xy"}
    panels = figure.subplots(row_count, column_count, squeeze=False, **sharing).ravel()
    for unused_panel in panels[len(tables) :]:
        unused_panel.remove()
    legend_handles: dict[str, Any] = {}
    legend_title = ""
    for ax, (title, table) in zip(panels, tables.items(), strict=False):
        draw(ax, table)
        ax.set_title(title)
        ax.tick_params(axis="x", labelbottom=True)
        ax.xaxis.label.set_visible(True)
        if sharing["sharey"] and ax not in panels[::column_count]:
            ax.set_ylabel("")
        if legend := ax.get_legend():
            labels = [text.get_text() for text in legend.get_texts()]
            legend_handles |= dict(zip(labels, legend.legend_handles, strict=True))
            legend_title = legend.get_title().get_text()
            legend.remove()
    if legend_handles:
        entry_inches = 0.6 + 0.075 * max(map(len, legend_handles))
        max_legend_columns = max(1, int(width * column_count / entry_inches))
        figure.legend(
            list(legend_handles.values()),
            list(legend_handles),
            title=legend_title,
            loc="outside lower center",
            ncols=min(max_legend_columns, len(legend_handles)),
        )
    return figure


def concatenate_images(images: Sequence[Image.Image]) -> Image.Image:
    """Join `images` in a row if that is at most 12 inches wide, and otherwise in a column."""
    width, height = max(image.width for image in images), max(image.height for image in images)
    column_count = len(images) if width * len(images) <= 12 * _DPI else 1
    canvas = Image.new("RGB", (width * column_count, height * len(images) // column_count), "white")
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        canvas.paste(image, (column * width, row * height))
    return canvas
