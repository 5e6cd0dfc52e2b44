"""Contact sheets: ranked radiographs with their captions, as an HTML page or an image file."""

import base64
import io
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
lazy import jinja2

from radseek.collection.collection import Collection
from radseek.collection.images import Grey
from radseek.collection.reading.colour import Colour
from radseek.errors import InputError
from radseek.support.outputs import write_output
lazy from radseek.support.image_grid import draw_image_grid

SHEET_SUFFIXES = (".html", ".png", ".jpg", ".jpeg", ".pdf")
MAX_TILES = 120
#: The number of characters that fit under a tile.
MAX_NAME_LENGTH = 18
HTML_TILE_SIDE = 160  # pixels
BOX_COLOUR = "#E69F00"


class Tile(NamedTuple):
    """One image of a sheet. `box` is left, top, right and bottom, as fractions of its sides."""

    pixels: Grey | Colour
    title: str
    lines: Sequence[str] = ()
    box: Sequence[float] | None = None
    is_query: bool = False

    def render_image(self, side: int) -> Image.Image:
        """Return the image with `box` outlined, `side` pixels along its longer side."""
        height, width = self.pixels.shape[:2]
        size = [max(1, round(length * side / max(height, width))) for length in (width, height)]
        image = Image.fromarray(self.pixels).resize((size[0], size[1])).convert("RGB")
        if self.box is not None:
            edges = [edge * (length - 1) for edge, length in zip(self.box, size * 2, strict=True)]
            ImageDraw.Draw(image).rectangle(edges, outline=BOX_COLOUR, width=max(2, side // 80))
        return image

    def to_data_url(self, side: int) -> str:
        """Return `render_image(side)` as a JPEG data URL."""
        jpeg = io.BytesIO()
        self.render_image(side).save(jpeg, "jpeg", quality=80)
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def read_tile_pixels(images: Collection, row: int) -> Grey | Colour:
    """Return the image at `row`, in colour if it has any."""
    return images.read_colour_pixels(row) if images.has_colour[row] else images.pixels(row)


def shorten_names(names: Sequence[str], among: Iterable[str] = ()) -> list[str]:
    """Return the shortest suffix of each path that is unique within `names` and `among`.

    DICOM files are often named by long UIDs that differ only at the end, or are all named IM0001.
    """
    basenames = {name.rpartition("/")[2] for name in names}
    candidates = {*names, *(name for name in among if name.rpartition("/")[2] in basenames)}
    max_depth = max((name.count("/") + 1 for name in candidates), default=0)
    short_names: dict[str, str] = {}
    for max_length in (MAX_NAME_LENGTH, 2 * MAX_NAME_LENGTH):
        for depth in range(1, max_depth + 1):
            suffixes = {name: _truncate_path(name, depth, max_length) for name in candidates}
            counts = Counter(suffixes.values())
            unique = {name: suffix for name, suffix in suffixes.items() if counts[suffix] == 1}
            short_names = unique | short_names
            if short_names.keys() >= set(names):
                return [short_names[name] for name in names]
    return [short_names.get(name, name) for name in names]


def _truncate_path(name: str, depth: int, max_length: int) -> str:
    """Return the last `depth` components of `name`, each cut to `max_length` characters."""
    parts = name.split("/")[-depth:]
    return "/".join(
        part if len(part) <= max_length else f"…{part[1 - max_length :]}" for part in parts
    )


def limit_tiles(tiles: Iterable[Tile], note: str) -> tuple[list[Tile], str]:
    """Return the first `MAX_TILES` tiles, and `note` with a notice if any were omitted."""
    first_tiles = list(islice(tiles, MAX_TILES + 1))
    if len(first_tiles) > MAX_TILES:
        note = f"The first {MAX_TILES} images; the table has the rest. {note}"
    return first_tiles[:MAX_TILES], note


@cache
def _load_template() -> jinja2.Template:
    loader = jinja2.PackageLoader("radseek.search")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template("sheet.html", globals={"tile_side": HTML_TILE_SIDE})


def render_sheet_html(tiles: Sequence[Tile], note: str, title: str = "") -> str:
    """Return the sheet as an HTML fragment, in which each query starts a new row."""
    return _load_template().render(tiles=tiles, note=note, title=title, is_page=False)


def render_sheet_page(tiles: Sequence[Tile], note: str, title: str = "") -> bytes:
    """Return the sheet as a self-contained HTML file."""
    return _load_template().render(tiles=tiles, note=note, title=title, is_page=True).encode()


def check_sheet_name(path: Path) -> None:
    """Raise InputError unless the suffix of `path` is one of `SHEET_SUFFIXES`."""
    if path.suffix.lower() not in SHEET_SUFFIXES:
        raise InputError(
            f"{path}: end a sheet's name with one of {', '.join(SHEET_SUFFIXES)}, "
            f"not {path.suffix!r}."
        )


def save_sheet(tiles: Sequence[Tile], note: str, path: Path, title: str = "") -> None:
    """Write the sheet to `path` in the format that its suffix names."""
    check_sheet_name(path)
    if path.suffix.lower() == ".html":
        write_output(render_sheet_page(tiles, note, title), path)
        return

    captions = ["\n".join([tile.title, *filter(None, tile.lines[:3])]) for tile in tiles]
    figure = draw_image_grid([np.asarray(tile.render_image(256)) for tile in tiles], captions)
    figure.text(0, 1, textwrap.fill(title, 100), va="bottom", weight="bold", parse_math=False)
    note_y = -0.15 / figure.get_figheight()  # 0.15 inches below the captions
    figure.text(1, note_y, note, ha="right", va="top", size=7, parse_math=False)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the figure shows a placeholder
        figure.savefig(content, format=path.suffix[1:].lower(), dpi=130, bbox_inches="tight")
    write_output(content.getvalue(), path)
