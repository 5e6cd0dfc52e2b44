"""`Study`: a notebook's collection and settings, and the display and storage of its results."""

import functools
import html
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

from radseek.collection.collection import Collection
from radseek.collection.sources import open_collection
from radseek.study.drawing import (
    Draw,
    Drawing,
    SharedAxes,
    build_image_output,
    concatenate_images,
    draw_panels,
    encode_pdf,
    format_chart_data,
)
from radseek.study.latex import format_latex_table
from radseek.study.reference_results import TITLES, format_credits, read_reference
from radseek.study.run_config import RunConfig
from radseek.support.files import write_bytes, write_csv
from radseek.support.settings import Settings
from radseek.support.style import use_style
lazy from radseek.study.slider import display_with_slider

TOY_EXAMPLE = "Toy example"
_ILLUSTRATION = "Illustration, independent of the collection"
_PANEL_SIZE = (4.4, 3.1)  # inches
_NO_REFERENCE_MESSAGE = "*No result on real radiographs is stored for this yet.*"
_MAX_REFERENCE_ROWS = 120


def escape_markdown(text: object) -> str:
    """Escape a user's label or file name for `Study.show_markdown`."""
    # Neither Markdown nor MathJax interprets a character that is alone in an element.
    return re.sub(r"[^\w ,.-]|_", lambda match: f"<span>&#{ord(match[0])};</span>", str(text))


def _format_changed_settings(settings: Settings) -> list[str]:
    """Return "name = value" for each setting that differs from its default."""
    defaults = asdict(Settings())
    return [
        f"{name} = {value}" for name, value in asdict(settings).items() if value != defaults[name]
    ]


class Study:
    """The context of one notebook's run.

    Every table and figure is captioned with its data and with any setting that is not the default.
    Reference results, which are stored in figures/, are only displayed: no saved file depends on
    them.

    Parameters
    ----------
    data : str
        A source that `open_collection` accepts.
    out : str or None
        The directory for tables (CSV and LaTeX) and figures (PDF and PNG). None saves nothing.
    **settings
        Fields of `Settings`.
    """

    def __init__(self, data: str = "phantoms", out: str | None = None, **settings: Any) -> None:
        self.data, self.out = data, Path(out) if out else None
        self._run_config = RunConfig.read() if self.out else None
        # Under `radseek reproduce`, a setting that the notebook does not pass still applies.
        run_settings = asdict(self._run_config.settings) if self._run_config else {}
        self.settings = Settings(**(run_settings | settings))
        self._subset: Collection | None = None
        use_style()

    @functools.cached_property
    def collection(self) -> Collection:
        """The images that `data` names, opened on first use."""
        return self._run_config.collection if self._run_config else open_collection(self.data)

    def use_subset(self, images: Collection) -> Collection:
        """Return `images`, a subset of the collection, and give its size in later captions."""
        self._subset = images
        return images

    @property
    def provenance(self) -> str:
        """The caption of this run's results: the collection, its credit and changed settings."""
        collection = self.collection
        source = collection.provenance
        if self._subset is not None and len(self._subset) != len(collection):
            prefix = f"{collection.name}, "
            source = source.replace(prefix, f"{prefix}{len(self._subset):,} of ", 1)
        return self._append_changed_settings(source)

    def format_joint_source(self, reference: pd.DataFrame) -> str:
        """Return the caption of a table that has columns of both this run and `reference`."""
        lines = [f"This run: {self.provenance}", *format_credits(reference["collection"])]
        return ". ".join(line.rstrip(".") for line in lines)

    def get_paper_value(self, value: float) -> float:
        """Return a paper's `value`, or NaN on phantoms, whose results are not comparable to it."""
        return math.nan if self.collection.synthetic else value

    def show_markdown(self, markdown: str) -> None:
        """Display computed prose. Pass any text of the user's through `escape_markdown` first."""
        display({"text/markdown": markdown, "text/plain": markdown}, raw=True)

    # Tables

    def save_table(
        self, table: pd.DataFrame, name: str, *, latex_table: pd.DataFrame | None = None
    ) -> None:
        """Save a table of this run as `name`.csv and `name`.tex.

        `latex_table` replaces `table` in the LaTeX file, where that is too wide for a page.
        """
        if self.out:
            self._write_table(table, name, self.provenance, latex_table)

    def show_table(
        self,
        table: pd.DataFrame,
        name: str | None = None,
        rows: int = 40,
        *,
        source: str | pd.DataFrame | None = None,
    ) -> None:
        """Display the first `rows` rows of `table` under a caption, and save it whole as `name`.

        The caption names this run's data, unless `source` is given: either a description, such as
        `TOY_EXAMPLE`, or the result of `load_reference` from which `table` was derived. A table
        that has a column `collection`, or one column per reference collection, is its own source.
        """
        if source is None and _find_reference_collections(table):
            source = table
        caption = self._format_caption(source)
        if name:
            self._write_table(table, name, caption)
        _display_table(table, caption, rows, name)

    def show_result(self, table: pd.DataFrame, name: str) -> None:
        """Display and save an experiment's summary, then display the reference results for it."""
        self.save_table(table, name)
        _display_table(table, f"This run: {self.provenance}", name=name)
        if len(reference := self._load_comparable_reference(table, name)):
            self.show_table(reference, rows=_MAX_REFERENCE_ROWS)

    # Figures of this run

    def show_chart(self, figure: Figure, name: str, table: pd.DataFrame | None = None) -> None:
        """Display and save a chart of the collection, and save `table`, the numbers behind it."""
        drawing = Drawing.from_figure(figure, self.provenance)
        if drawing.has_images:
            raise ValueError(
                f"{name} shows an image: use show_image_figure, or pcolormesh for a heat map."
            )
        self._show_drawing(drawing, name, table)

    def show_image_figure(self, figure: Figure, name: str, *, source: str | None = None) -> None:
        """Display and save a figure with radiographs: the collection's, or those of `source`."""
        self._show_drawing(Drawing.from_figure(figure, self._format_caption(source)), name)

    def show_diagram(self, figure: Figure, name: str, table: pd.DataFrame | None = None) -> None:
        """Display and save a toy example or a diagram that does not depend on the collection."""
        drawing = Drawing.from_figure(figure, self._format_caption(_ILLUSTRATION))
        self._show_drawing(drawing, name, table)

    def show_slider[Value](
        self,
        draw: Callable[[Value], Figure],
        name: str,
        values: Iterable[Value],
        label: str,
        still: Sequence[Value] = (),
        toy: bool = False,
    ) -> None:
        """Display `draw(value)` under a slider over `values`, and save the frames in `still`.

        The frames in `still` (by default the middle value) are displayed until the slider is moved,
        and on a static page. The slider starts at the first of them. `toy` means that the figure
        does not depend on the collection.
        """
        options = list(values)
        option_labels = [
            f"{value:g}" if isinstance(value, float) else str(value) for value in options
        ]
        still_indices = [options.index(value) for value in still] or [len(options) // 2]
        caption = self._format_caption(TOY_EXAMPLE if toy else None)

        def draw_frame(index: int) -> Drawing:
            figure = draw(options[index])
            if not figure.get_suptitle():
                figure.suptitle(f"{label} = {option_labels[index]}")
            return Drawing.from_figure(figure, caption)

        drawings = [draw_frame(index) for index in still_indices]
        image = concatenate_images([drawing.to_image() for drawing in drawings])
        self._save_figure(drawings, image, name)
        image_format = "jpeg" if any(drawing.has_images for drawing in drawings) else "png"
        text = f"{name}: {label} in {', '.join(option_labels)}"
        output = build_image_output(image, image_format, name, text)
        output["metadata"]["radseek"]["slider"] = label
        if self._run_config:  # a batch run has no front end
            display(output["data"], metadata=output["metadata"], raw=True)
            return

        def build_frame_output(index: int) -> dict[str, Any]:
            return build_image_output(draw_frame(index).to_image(), image_format, name, text)

        display_with_slider(output, build_frame_output, label, option_labels, still_indices[0])

    # Reference results on real radiographs

    def load_reference(self, name: str, columns: Sequence[str] = ()) -> pd.DataFrame:
        """Return the reference tables called `name`, concatenated, with a column `collection`.

        Tables that lack any of `columns` are omitted. An empty result still has those columns.
        """
        return read_reference(name, columns)

    def show_reference(self, name: str) -> None:
        """Display the reference tables called `name`."""
        if len(reference := self.load_reference(name)):
            self.show_table(reference, rows=_MAX_REFERENCE_ROWS)
        else:
            self.show_markdown(_NO_REFERENCE_MESSAGE)

    def plot(
        self,
        table: pd.DataFrame,
        name: str,
        draw: Draw,
        size: tuple[float, float] = _PANEL_SIZE,
        shared_axes: SharedAxes = "both",
    ) -> None:
        """Save a table and its chart, and display the chart beside those of the reference results.

        `draw(ax, table)` draws one panel of `size` inches.
        """
        self.save_table(table, name)
        if self.out:
            saved_size = (max(size[0], 5.5), size[1] + 0.4)
            figure = draw_panels({"": table}, draw, saved_size, shared_axes)
            drawing = Drawing.from_figure(figure, self.provenance)
            self._save_figure([drawing], drawing.to_image(), name)
        reference = self._load_comparable_reference(table, name)
        tables = {f"This run: {self.collection.name}": table} | _split_by_collection(reference)
        figure = draw_panels(tables, draw, size, shared_axes)
        caption_lines = [f"This run: {self.provenance}"]
        if len(reference):
            caption_lines += _format_reference_caption(reference)
        text = format_chart_data(name, table) + "\n" + format_chart_data("stored", reference)
        image = Drawing.from_figure(figure, "\n".join(caption_lines)).to_image()
        _display_image(image, "png", name, text)

    def plot_reference(
        self,
        name: str,
        draw: Draw,
        columns: Sequence[str] = (),
        size: tuple[float, float] = _PANEL_SIZE,
    ) -> None:
        """Display `draw(ax, table)` for each reference table called `name`."""
        reference = self.load_reference(name, columns)
        self.show_reference_chart(
            reference,
            name,
            lambda table: draw_panels(_split_by_collection(table), draw, size, "both"),
        )

    def show_reference_chart(
        self, stored: pd.DataFrame, name: str, draw: Callable[[pd.DataFrame], Figure]
    ) -> None:
        """Display `draw(stored)`, where `stored` is a result of `load_reference`."""
        if stored.empty:
            self.show_markdown(_NO_REFERENCE_MESSAGE)
            return
        caption = "\n".join(_format_reference_caption(stored))
        self.show_stored_chart(draw(stored), name, stored, caption)

    def show_stored_table(self, table: pd.DataFrame, caption: str) -> None:
        """Display a stored `table`, which does not depend on this run, under `caption`."""
        _display_table(table, caption, _MAX_REFERENCE_ROWS)

    def show_stored_chart(
        self, figure: Figure, name: str, table: pd.DataFrame, caption: str
    ) -> None:
        """Display a chart of a stored `table`, which does not depend on this run."""
        image = Drawing.from_figure(figure, caption).to_image()
        _display_image(image, "png", name, format_chart_data(name, table))

    def _load_comparable_reference(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Return the reference tables with `table`'s columns, except one that this run repeats."""
        columns = [str(column) for column in table]
        text_columns = [
            str(column) for column in table if pd.api.types.is_string_dtype(table[column])
        ]
        reference = read_reference(name, columns, text_columns)
        if not self._list_changes():
            return reference[reference["collection"] != self.collection.name]
        return reference

    # Captions and files

    def _list_changes(self) -> list[str]:
        """Return the changed settings, after the options with which the collection was opened."""
        options = self._run_config.option_descriptions if self._run_config else ()
        return [*options, *_format_changed_settings(self.settings)]

    def _append_changed_settings(self, source: str) -> str:
        changed = self._list_changes()
        return f"{source.removesuffix('.')}. Changed: {', '.join(changed)}" if changed else source

    def _format_caption(self, source: str | pd.DataFrame | None) -> str:
        if isinstance(source, pd.DataFrame):
            return " ".join(f"{line.rstrip('.')}." for line in _format_reference_caption(source))
        return self.provenance if source is None else self._append_changed_settings(source)

    def _show_drawing(self, drawing: Drawing, name: str, table: pd.DataFrame | None = None) -> None:
        image = drawing.to_image()
        self._save_figure([drawing], image, name)
        if table is not None:
            self._write_table(table, name, drawing.caption)
        text = name if table is None else format_chart_data(name, table)
        _display_image(image, "jpeg" if drawing.has_images else "png", name, text)

    def _write_table(
        self, table: pd.DataFrame, name: str, caption: str, latex_table: pd.DataFrame | None = None
    ) -> None:
        if self.out:
            write_csv(table, self.out / f"{name}.csv")
            latex = format_latex_table(table if latex_table is None else latex_table, name, caption)
            write_bytes(latex.encode(), self.out / f"{name}.tex")

    def _save_figure(self, drawings: Sequence[Drawing], image: Image.Image, name: str) -> None:
        """Save `image` as PNG and, unless they show radiographs, `drawings` as a PDF's pages."""
        if not self.out:
            return
        has_images = any(drawing.has_images for drawing in drawings)
        # Git ignores, and no package contains, a file whose name ends in "_images".
        png_name = f"{name}_images.png" if has_images else f"{name}.png"
        image.save(buffer := io.BytesIO(), "png", compress_level=3)
        write_bytes(buffer.getvalue(), self.out / png_name)
        if not has_images:
            write_bytes(encode_pdf(drawings), self.out / f"{name}.pdf")


def _find_reference_collections(table: pd.DataFrame) -> list[str]:
    """Return the reference collections named in the header or the column `collection`."""
    mentioned = {*table.columns, *table.get("collection", ())}
    return [name for name, title in TITLES.items() if mentioned & {name, title}]


def _format_reference_caption(reference: pd.DataFrame) -> list[str]:
    credits = format_credits(_find_reference_collections(reference))
    return ["Stored results on real radiographs, at the default settings", *credits]


def _split_by_collection(reference: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        TITLES[collection]: rows.drop(columns="collection").reset_index(drop=True)
        for collection, rows in reference.groupby("collection", sort=False)
    }


def _display_table(
    table: pd.DataFrame, caption: str, max_rows: int = 40, name: str | None = None
) -> None:
    if len(table) > max_rows:
        caption = f"{caption.removesuffix('.')}. The first {max_rows} of {len(table):,} rows."
    options = {"index": False, "float_format": "{:z.3f}".format, "na_rep": ""}
    classes = "tex2jax_ignore mathjax_ignore"
    with pd.option_context("display.max_colwidth", None):
        table_html = table.head(max_rows).to_html(border=0, classes=classes, **options)
        table_text = table.head(max_rows).to_string(**options)
    caption_html = f'<p class="table-source {classes}"><small>{html.escape(caption)}</small></p>'
    bundle = {"text/html": caption_html + table_html, "text/plain": f"{caption}\n{table_text}"}
    display(bundle, metadata={"radseek": {"name": name}} if name else {}, raw=True)


def _display_image(image: Image.Image, image_format: str, name: str, text: str) -> None:
    output = build_image_output(image, image_format, name, text)
    display(output["data"], metadata=output["metadata"], raw=True)
