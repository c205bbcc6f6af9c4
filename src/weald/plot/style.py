"""The look that all pictures share. It is set on each axes, so the user's settings stay as they are."""

import textwrap
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from weald.runtime.results import printable

INK, MUTED, GREY, FAINT = "#1f2933", "#5b6672", "#a7b0ba", "#e7eaee"
BLUE, ORANGE = "#0072b2", "#d55e00"
# Okabe and Ito's colours, then three of Paul Tol's: both sets are made for colour-blind readers.
PALETTE = (
    BLUE,
    ORANGE,
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
    "#332288",
    "#999933",
    "#882255",
    "#444444",
)
MARKERS = "os^Dv"
BLUES = LinearSegmentedColormap.from_list("weald blues", ["#f3f8fb", "#7db9dc", BLUE, "#06304b"])
LOW_TO_HIGH = LinearSegmentedColormap.from_list("weald low to high", [BLUE, "#c9c3c4", ORANGE])

Look = dict[str, Any]  # Keywords for Matplotlib.

SMALL, NORMAL = 9, 10
WIDTH, HEIGHT = 6.4, 4.2
TITLE: dict[str, Any] = {"loc": "left", "fontsize": NORMAL + 1, "color": INK, "pad": 10}


def axes(ax: Axes | None, size: tuple[float, float] = (WIDTH, HEIGHT), grid: str | None = "both") -> Axes:
    """The given axes, or those of a new figure, in the shared style. `grid` is "x", "y" or "both"."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    for side, spine in ax.spines.items():
        spine.set(visible=side == "bottom" or (side == "left" and grid == "both"), color=GREY, linewidth=0.8)
    ax.tick_params(which="both", length=0, pad=5, labelsize=SMALL, labelcolor=MUTED)
    ax.grid(False)
    if grid:
        ax.grid(axis=grid, color=FAINT, linewidth=0.8)  # type: ignore[arg-type]
    ax.set_axisbelow(True)
    return ax


def rows_axes(ax: Axes | None, names: Iterable[object], width: int = 30, row_height: float = 0.3) -> Axes:
    """Axes with a named row at 0, 1, 2 and so on from the top."""
    labels = texts(names, width)
    ax = axes(ax, (WIDTH, 1.3 + row_height * max(3, len(labels))), grid="x")
    ax.set_yticks(range(len(labels)), labels, color=INK)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    plain_numbers(ax.xaxis)
    return ax


def shortened(words: object, width: int) -> str:
    """A long name loses its middle, since names that start alike often differ at the end."""
    shown = printable(words)
    return shown if len(shown) <= width else f"{shown[: width - 1 - width // 3]}…{shown[-(width // 3) :]}"


def text(words: object, width: int = 30) -> str:
    """Users' words, which Matplotlib must not read as mathematics."""
    return shortened(words, width).replace("$", r"\$")


def texts(names: Iterable[object], width: int) -> list[str]:
    """Shortened names. Those that would become equal keep the part where they differ."""
    full, head = list(map(printable, names)), width // 3
    short = [shortened(name, width) for name in full]
    labels = []
    for name, label in zip(full, short, strict=True):
        clashing = {other for other, alike in zip(full, short, strict=True) if alike == label}
        if len(clashing) > 1:
            columns = enumerate(zip_longest(*clashing))
            start = max(head, next(at for at, letters in columns if len(set(letters)) > 1) - 2)
            label = f"{name[:head]}…{name[start:]}"
        labels.append(text(label if len(label) <= width else label[: width - 1] + "…", width))
    return labels


def wrapped(words: object, width: int, most_lines: int = 2) -> str:
    lines = textwrap.wrap(
        printable(words), width, max_lines=most_lines, placeholder=" …", break_on_hyphens=False
    )
    return "\n".join(line.replace("$", r"\$") for line in lines)


def inches(ax: Axes) -> np.ndarray:
    return np.array(ax.bbox.size) / ax.figure.dpi


def label(ax: Axes, title: str = "", x: object = "", y: object = "") -> Axes:
    """Writes the title and the axes' names, each wrapped to the room there is."""
    wide, high = inches(ax)
    ax.set_title(wrapped(title, max(30, int(wide * 12))), **TITLE)
    ax.set_xlabel(wrapped(x, max(30, int(wide * 13))), fontsize=NORMAL, color=MUTED)
    ax.set_ylabel(wrapped(y, max(30, int(high * 13))), fontsize=NORMAL, color=MUTED)
    return ax


def legend(ax: Axes, handles: list[Any], names: Iterable[object], place: str = "best") -> None:
    """`place` is one of Matplotlib's, or "beside"."""
    labels = [text(name, 34) for name in names]
    where: dict[str, Any] = {"loc": place, "framealpha": 0.85, "edgecolor": "none"}
    if place == "beside":
        where = {
            "loc": "upper left",
            "bbox_to_anchor": (1, 1),
            "frameon": False,
            "ncols": -(-len(labels) // 15),
        }
    # Matplotlib before 3.10 drops a label that starts with an underscore.
    labels = [" " + name if name.startswith("_") else name for name in labels]
    ax.legend(handles, labels, fontsize=SMALL, labelcolor=INK, handlelength=1.4, columnspacing=1, **where)


def class_legend(ax: Axes, shown: np.ndarray, classes: np.ndarray, marker: str | None = None) -> None:
    keys = [Line2D([], [], linestyle="", color=colour_of(at), marker=marker or marker_of(at)) for at in shown]
    legend(ax, keys, (shortened(classes[at], 16) for at in shown), "beside")


def colour_bar(ax: Axes, shades: Any, name: str) -> Any:
    bar = ax.figure.colorbar(shades, ax=ax, fraction=0.04, pad=0.02, aspect=30)
    bar.outline.set_visible(False)  # type: ignore[operator]
    bar.ax.tick_params(which="both", length=0, labelsize=SMALL, labelcolor=MUTED)
    bar.set_label(wrapped(name, 40), fontsize=SMALL, color=MUTED)
    return bar


class _Plain(ScalarFormatter):
    """Large numbers as 25k or 1.5M, where Matplotlib would write a power of ten in a corner."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self._largest = 0.0

    def set_locs(self, locs: Any) -> None:
        super().set_locs(locs)
        self._largest = float(np.abs(locs).max(initial=0))

    def __call__(self, x: float, pos: int | None = None) -> str:
        return _short(x) if 1e4 <= self._largest < 1e15 else super().__call__(x, pos)

    def get_offset(self) -> str:
        return "" if 1e4 <= self._largest < 1e15 else super().get_offset()


def _short(number: float) -> str:
    size, suffix = next(
        (pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(number) >= pair[0]), (1, "")
    )
    return f"{number / size:.10g}{suffix}".replace("-", "\N{MINUS SIGN}")


def plain_numbers(*sides: Axis, whole: bool = False) -> None:
    for side in sides:
        if side.get_scale() == "log":
            low, high = side.get_view_interval()
            steps = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
            side.set_major_locator(MaxNLocator(5) if high < 6 * low else steps)
            side.set_minor_locator(NullLocator())
            side.set_major_formatter(FuncFormatter(lambda x, _: _short(x)))
        else:
            side.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))
            side.set_major_formatter(_Plain())


def colour_of(position: Any) -> str:
    return PALETTE[position % len(PALETTE)]


def marker_of(position: int) -> str:
    """Tells apart the classes that share a colour."""
    return MARKERS[position // len(PALETTE) % len(MARKERS)]


def tint(colour: Any, strength: Any) -> np.ndarray:
    """A colour, or an array of them, mixed with white."""
    return 1 - (1 - np.asarray(to_rgb(colour) if isinstance(colour, str) else colour)) * strength


def dots(n_points: int) -> dict[str, Any]:
    """The more points, the smaller and fainter."""
    size, alpha = (
        np.interp(np.log10(max(1, n_points)), [2, 4], [26, 5]),
        np.interp(n_points, [100, 3000], [0.8, 0.4]),
    )
    return {"s": float(size), "alpha": float(alpha), "linewidths": 0, "rasterized": n_points > 500}
