"""A slider that redraws a figure."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets
from IPython.display import display

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
# A widget's state ends with its kernel. JupyterLab then replaces the saved widget with the bare
# text "model not found", which this rule hides.
_HINT_HTML = (
    "<style>.jp-OutputArea-output.jupyter-widgets:not(:has(*)) { display: none }</style>"
    '<small class="slider-hint">Run this cell in Jupyter to move the figure with a slider.'
    "</small>"
)
# After a browser reload, JupyterLab restores a running kernel's widgets, but no longer updates
# ordinary outputs. So there the widget shows the current frame, and hides the output below it.
_FRAME_STYLE = (
    "<style>.slider-frame { display: none; max-width: 100% }"
    ".jp-OutputArea .slider-frame { display: block }"
    ".jp-OutputArea-child:has(.slider-frame) + .jp-OutputArea-child { display: none }</style>"
)


def display_with_slider(
    initial_output: dict[str, Any],
    build_output: Callable[[int], dict[str, Any]],
    label: str,
    option_labels: Sequence[str],
    initial_index: int,
) -> None:
    """Display a slider and `initial_output`, which moving it replaces with `build_output(index)`.

    The figure is an ordinary output, so a saved notebook keeps it.
    """
    build_output = functools.cache(build_output)
    slider = widgets.SelectionSlider(
        options=[(text, index) for index, text in enumerate(option_labels)],
        value=initial_index,
        description=label,
        continuous_update=False,
        style={"description_width": "initial"},
        layout={"width": "32em", "max_width": "100%"},
    )
    frame = widgets.HTML()
    box = widgets.VBox([slider, frame])
    display({WIDGET_MIME_TYPE: box._repr_mimebundle_()[WIDGET_MIME_TYPE]}, raw=True)
    handle = display(
        initial_output["data"], metadata=initial_output["metadata"], raw=True, display_id=True
    )
    display({"text/html": _HINT_HTML}, raw=True)

    def update_figure(change: Any) -> None:
        output = build_output(change.new)
        handle.update(output["data"], metadata=output["metadata"], raw=True)
        [mime_type] = (key for key in output["data"] if key.startswith("image/"))
        url = f"data:{mime_type};base64,{output['data'][mime_type]}"
        alt_text = output["metadata"][mime_type]["alt"]
        frame.value = f'{_FRAME_STYLE}<img class="slider-frame" alt="{alt_text}" src="{url}">'

    slider.observe(update_figure, "value")
