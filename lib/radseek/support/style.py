"""The style of all figures: Okabe and Ito's colour-blind-safe palette, one colour per method."""

import itertools
import warnings
from collections.abc import Iterable

import matplotlib as mpl
from matplotlib.rcsetup import cycler

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, GREY, BLACK = "#56B4E9", "#CC79A7", "#8C8C8C", "#222222"
INDIGO, OLIVE, WINE, TEAL = "#332288", "#999933", "#882255", "#44AA99"  # Paul Tol's

_CYCLE = (BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY, INDIGO, OLIVE, WINE)
_COLOURS = {
    "gabor": GREY,
    "bow": SKY,
    "wu": BLUE,
    "no density": ORANGE,
    "lgc": PINK,
    "ko": RED,
    "forest": RED,
    "svm": TEAL,
    "equal": GREY,
    "reweighting": SKY,
    "fusion": GREEN,
    "dinov2": PINK,
    "hybrid": BLACK,
    "paper": "#BBBBBB",
    "extra trees": WINE,
    "marks only": PINK,
    "irma-sample": INDIGO,
    "unifesp": OLIVE,
    "fracatlas": WINE,
    "phantoms": GREY,
}


def get_colour(name: str) -> str:
    """Return the fixed colour of a method or a collection, or brown for an unlisted name."""
    return _COLOURS.get(name, "#8C510A")


def build_palette(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a distinct colour, its fixed one if possible, as seaborn's `palette=`."""
    names = list(dict.fromkeys(names))
    name_by_colour = {_COLOURS[name]: name for name in reversed(names) if name in _COLOURS}
    fixed_colours = {name: colour for colour, name in name_by_colour.items()}
    unused_colours = [colour for colour in _CYCLE if colour not in name_by_colour]
    fallback_colours = itertools.cycle(unused_colours or _CYCLE)
    return {name: fixed_colours.get(name) or next(fallback_colours) for name in names}


def use_style() -> None:
    """Set matplotlib's rcParams. seaborn follows them, so do not call `seaborn.set_theme`."""
    warnings.filterwarnings("ignore", "Glyph .* missing")  # a placeholder glyph is drawn
    mpl.rcParams.update(
        {
            "axes.axisbelow": True,
            "axes.edgecolor": "0.15",
            "axes.labelsize": 10,
            "axes.prop_cycle": cycler(color=_CYCLE),
            "axes.titlesize": 10,
            "figure.titlesize": 11,
            "font.size": 10,
            "legend.fontsize": 9,
            "legend.title_fontsize": 9,
            "xtick.labelsize": 9,
            "ytick.labelsize": 9,
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.figsize": (7, 3.8),
            "font.family": "DejaVu Sans",
            "image.cmap": "gray",
            "legend.frameon": False,
            # Labels are the user's text, and "$x^$" must not be read as mathematics.
            "text.parse_math": False,
        }
    )
