"""A tree, from left to right, so that long names and many leaves each have room."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path

from weald.errors import InputError
from weald.explain.arguments import model_of, require_count
from weald.explain.split_text import MISSING_NOTE, SplitText
from weald.plot import style
from weald.runtime.results import counted
from weald.trees.nodes import Nodes

_LEAVES_BY_DEFAULT, _DEPTH_BY_DEFAULT = 12, 4
_MOST_LEAVES, _MOST_DEPTH = 128, 20
_INCHES = np.array([2.45, 0.8])  # From one depth to the next, and from one leaf to the next.
_BOX_WIDTH, _BOX_HEIGHT, _BAR_HEIGHT = 0.86, 0.86, 0.08  # In those steps.
_LETTERS = 31
_MOST_CLASSES = 30


def tree(model: Any, *, tree: int = 0, max_depth: int | None = None, ax: Axes | None = None) -> Axes:
    """One of a model's trees. Each box has its rule, its prediction and its number of training rows.

    Parameters
    ----------
    model : estimator
        A fitted weald model.
    tree : int, default 0
        The position of the tree in the model.
    max_depth : int, optional
        The depth to draw. By default it is the greatest that fits on a page.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    splits = SplitText(model_of(model, "plot.tree"), tree)
    nodes = splits.nodes
    depth = _depth_to_draw(nodes, max_depth)
    heights = _heights(nodes, depth)
    extent = np.array([depth + _BOX_WIDTH + 0.12, max(heights.values()) + 1])
    own_figure, classes = ax is None, [] if splits.is_additive else splits.model.outcome.classes
    size = extent * _INCHES + [1.3 * len(classes[:1]), 0.85]
    ax = style.axes(ax, (max(size[0], style.WIDTH), size[1]), grid=None)
    room = style.inches(ax)
    font = style.SMALL * (1 if own_figure else min(1.0, *(room / extent / _INCHES)))
    ax.set(xlim=(-0.02, extent[0]), ylim=(extent[1] - 0.5, -0.5), xticks=[], yticks=[])
    ax.spines["bottom"].set_visible(False)

    drawn = list(heights)
    shares = splits.values[drawn, : len(classes[0])] if classes else None
    fills = _fills(splits.values[drawn, 0]) if shares is None else _class_fills(shares)
    for at, node in enumerate(drawn):
        left, top = nodes.depth[node], heights[node] - _BOX_HEIGHT / 2
        ax.add_patch(
            Rectangle((left, top), _BOX_WIDTH, _BOX_HEIGHT, facecolor=fills[at], edgecolor=style.GREY, lw=0.6)
        )
        _write(ax, splits, node, left + 0.035, heights[node], font)
        if shares is not None:
            _share_bar(ax, shares[at], left, top + _BOX_HEIGHT - _BAR_HEIGHT)
        if node:
            _branch(ax, left, heights[nodes.parent[node]], heights[node], nodes.size[node] / nodes.size[0])
        if left == depth and not nodes.is_leaf[node]:
            ax.text(
                left + _BOX_WIDTH + 0.02, heights[node], "…", va="center", size=font + 1, color=style.MUTED
            )
    if shares is not None:
        style.class_legend(
            ax, np.sort(np.argsort(-shares[0], kind="stable")[:_MOST_CLASSES]), classes[0], "s"
        )
    part = f": to depth {depth} of {nodes.depth.max()}" if depth < nodes.depth.max() else ""
    style.label(ax, splits.heading() + part)
    ax.set_xlabel(
        style.wrapped(MISSING_NOTE, int(room[0] * 160 / font)), loc="left", size=font - 1, color=style.MUTED
    )
    return ax


def _depth_to_draw(nodes: Nodes, max_depth: int | None) -> int:
    n_ends = np.bincount(nodes.depth) + np.cumsum([0, *np.bincount(nodes.depth, nodes.is_leaf)[:-1]])
    if max_depth is None:
        return min(_DEPTH_BY_DEFAULT, int(np.count_nonzero(n_ends <= _LEAVES_BY_DEFAULT)) - 1)
    require_count(max_depth, "max_depth", 0)
    depth, most = (
        min(max_depth, len(n_ends) - 1),
        min(_MOST_DEPTH, int(np.count_nonzero(n_ends <= _MOST_LEAVES)) - 1),
    )
    if depth > most:
        raise InputError(f"This tree is legible only up to max_depth={most}. For more, use explain.rules.")
    return depth


def _heights(nodes: Nodes, depth: int) -> dict[int, float]:
    """The nodes to draw, in order. End nodes are one apart, and any other is midway between its children."""
    drawn = np.flatnonzero(nodes.depth <= depth).tolist()
    ends = [node for node in drawn if nodes.is_leaf[node] or nodes.depth[node] == depth]
    heights = {node: float(at) for at, node in enumerate(ends)}
    for node in reversed(drawn):
        if node not in heights:
            heights[node] = (heights[nodes.left[node]] + heights[nodes.right[node]]) / 2
    return {node: heights[node] for node in drawn}


def _fills(values: np.ndarray) -> np.ndarray:
    """Blue below the root's value, and orange above."""
    offsets = values - values[0]
    reach = np.where(offsets > 0, offsets.max(), offsets.min())
    strengths = 0.42 * offsets / np.where(reach, reach, 1)
    return np.array(
        [
            style.tint(style.ORANGE if up else style.BLUE, s)
            for up, s in zip(offsets > 0, strengths, strict=True)
        ]
    )


def _class_fills(shares: np.ndarray) -> np.ndarray:
    return np.array([style.tint(style.colour_of(one.argmax()), 0.3 * one.max() ** 2) for one in shares])


def _write(ax: Axes, splits: SplitText, node: int, x: float, y: float, font: float) -> None:
    nodes, rule = splits.nodes, "all rows"
    if node:
        parent = nodes.parent[node]
        name, side = (
            style.shortened(splits.name_at(parent), _LETTERS - 3),
            int(nodes.right[parent] == node),
        )
        # As many categories as two lines hold.
        options = (f"{name} {splits.conditions_at(parent, most)[side]}" for most in (6, 4, 3, 2, 1))
        for rule in (option.replace(" <= ", " ≤ ") for option in options):
            if style.wrapped(rule, _LETTERS, 3).count("\n") < 2:
                break
    rows = counted(nodes.size[node], "row")
    prediction = style.text(splits.prediction_at(node), _LETTERS - len(rows) - 3)
    ax.text(x, y - 0.16, style.wrapped(rule, _LETTERS), va="center", size=font - 0.5, color=style.INK)
    ax.text(x, y + 0.2, prediction, va="center", size=font - 0.5, color=style.INK, weight="bold")
    ax.text(x + _BOX_WIDTH - 0.07, y + 0.2, rows, va="center", ha="right", size=font - 1, color=style.MUTED)


def _share_bar(ax: Axes, shares: np.ndarray, left: float, top: float) -> None:
    present = np.flatnonzero(shares > 0)
    widths = _BOX_WIDTH * shares[present] / shares[present].sum()
    spans = np.column_stack([left + widths.cumsum() - widths, widths]).tolist()
    ax.broken_barh(spans, (top, _BAR_HEIGHT), facecolors=list(map(style.colour_of, present)), linewidth=0)


def _branch(ax: Axes, x: float, start: float, end: float, share: float) -> None:
    """Thicker for more rows."""
    left, middle = x - 1 + _BOX_WIDTH, x - (1 - _BOX_WIDTH) / 2
    curve = Path([(left, start), (middle, start), (middle, end), (x, end)], [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(PathPatch(curve, fill=False, edgecolor=style.GREY, linewidth=0.7 + 5 * share, zorder=0))
