"""The bench's markup, styles and scripts, assembled from the files in static/."""

import json
from importlib.resources import files

SCRIPTS = (
    *("dom.js", "files.js", "request_queue.js", "cards.js", "toolbar.js", "search_controls.js"),
    *("filter.js", "example.js", "map.js", "label_input.js", "alerts.js", "rename.js"),
    *("image_viewer.js", "enlarged_view.js", "progress.js", "keyboard.js", "bench.js"),
)


def read_static_file(name: str) -> str:
    """Return the text of `static/name`."""
    return files("radseek.bench").joinpath("static", name).read_text(encoding="utf-8")


def build_script(entry_point: str) -> str:
    """Return one module that ends with `entry_point`, since a widget cannot import other files."""
    markup = f"const MARKUP = {json.dumps(read_static_file('bench.html'))};"
    return "\n".join([markup, *map(read_static_file, [*SCRIPTS, entry_point])])


def build_page() -> str:
    """Return the bench as a self-contained HTML page."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>radseek bench</title>'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<link rel="icon" href="data:,"><style>{read_static_file("bench.css")}</style>'
        '<body style="margin:0;--radseek-height:100dvh">'
        f'<script type="module">{build_script("in_browser.js")}</script>'
    )
