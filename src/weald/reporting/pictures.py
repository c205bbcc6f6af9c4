"""Pictures for the page. Each is an image of its own, so nothing in one can reach the page or another."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib import style as matplotlib_style
from matplotlib.figure import Figure

# Narrow enough that the text is still legible on a phone.
WIDTH = 4.4

# The browser sets the text, and so has a font for any script. Fixed ids make the page repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "weald"}


class Picture(NamedTuple):
    title: str
    caption: str
    address: str


def picture(
    title: str, caption: str, draw: Callable[..., Any], size: tuple[float, float] = (WIDTH, 3.6)
) -> Picture:
    """`draw` takes `ax=`. The page gives the title, so the picture has none."""
    with matplotlib_style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, svg = Figure(size, layout="constrained"), io.BytesIO()
        draw(ax=figure.add_subplot()).set_title("", loc="left")
        figure.savefig(
            svg, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Picture(title, caption, address)
