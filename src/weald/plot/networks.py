"""A network's range test, its losses by epoch, and a column's embedding."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox
from sklearn.decomposition import PCA

from weald.errors import InputError
from weald.neural.results import Embedding, Losses, RangeTest
from weald.plot import style

_MOST_NAMES, _MOST_TRIED = 40, 400


def range_test(test: RangeTest, *, ax: Axes | None = None) -> Axes:
    """The loss against the learning rate.

    Parameters
    ----------
    test : RangeTest
        The result of a network's `find_learning_rate(X, y)`.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    if not isinstance(test, RangeTest):
        raise InputError("This picture takes the result of a network's find_learning_rate(X, y).")
    ax, (rates, raw, smooth) = style.axes(ax), test.table.to_numpy().T
    ax.plot(rates, raw, color=style.GREY, linewidth=0.8)
    ax.plot(rates, smooth, color=style.BLUE, linewidth=1.8)
    mark = ax.axvline(test.suggestion, color=style.ORANGE, linewidth=1.2, linestyle="--")
    ax.set(xscale="log", ylim=(0.9 * raw.min(), min(1.05 * raw.max(), 1.6 * smooth[:10].max()) + 1e-9))
    style.plain_numbers(ax.xaxis, ax.yaxis)
    style.legend(ax, [mark], [f"suggested: {test.suggestion:g}"], "lower left")
    return style.label(ax, "Loss as the learning rate rises", "learning rate", "loss of a batch")


def losses(source: Any, *, ax: Axes | None = None) -> Axes:
    """The loss in each epoch.

    Parameters
    ----------
    source : estimator or Losses
        A fitted network, or its `losses_`.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    found = getattr(source, "losses_", source)
    if not isinstance(found, Losses):
        raise InputError("This picture takes a fitted network, or its losses_.")
    ax, table = style.axes(ax), found.table
    look: style.Look = {"linewidth": 1.8, "marker": "o" if len(table) < 20 else ""}
    lines = [ax.plot(table[name], color=style.colour_of(at), **look)[0] for at, name in enumerate(table)]
    if found.chosen:
        lines.append(ax.axvline(found.chosen, color=style.MUTED, linewidth=1, linestyle="--"))
    style.legend(ax, lines, [*table, "chosen"][: len(lines)], "upper right")
    style.plain_numbers(ax.xaxis, whole=True)
    style.plain_numbers(ax.yaxis)
    return style.label(ax, "Loss by epoch", "epoch", found.measure.lower())


def embedding(source: Any, column: Any = None, *, ax: Axes | None = None) -> Axes:
    """A column's categories along the first two principal components of their embedding.

    Parameters
    ----------
    source : estimator or Embedding
        A fitted network or embedder, or the result of its `embedding(column)`.
    column : str, optional
        The column's name, if `source` is a model.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    found = source.embedding(column) if hasattr(source, "embedding") else source
    if not isinstance(found, Embedding):
        raise InputError("This picture takes a fitted network and a column's name.")
    categories = found.table.iloc[: found.n_levels]
    if len(categories) < 2:
        raise InputError(f"{found.column!r} has fewer than two categories to draw.")
    components = PCA(2, random_state=0)
    points = components.fit_transform(np.pad(categories.to_numpy(float), ((0, 0), (0, 1))))
    ax = style.axes(ax, (6.4, 4.8))
    colour = style.tint(style.BLUE, 1 if len(points) < 100 else 0.5)  # Paler, so that names show.
    ax.scatter(*points.T, color=colour, **style.dots(len(points)))
    ax.margins(0.2 if max(len(str(name)) for name in categories.index) > 10 else 0.08, 0.08)
    style.plain_numbers(ax.xaxis, ax.yaxis)
    shares = components.explained_variance_ratio_
    sides = (f"component {at} ({share:.0%} of the variance)" for at, share in enumerate(shares, 1))
    style.label(ax, f"Embedding of {found.column}", *sides)
    _name_points(ax, points, list(categories.index))
    return ax


def _name_points(ax: Axes, points: np.ndarray, names: list[Any]) -> None:
    """From the outermost inwards, names each point that has room."""
    ax.autoscale_view()
    taken: list[Bbox] = []
    for at in np.argsort(-np.hypot(*(points / (np.ptp(points, axis=0) + 1e-12)).T))[:_MOST_TRIED]:
        look: style.Look = {
            "ha": "center",
            "fontsize": style.SMALL - 1,
            "color": style.INK,
            "in_layout": False,
        }
        name = ax.annotate(style.text(names[at], 22), points[at], (0, 4), textcoords="offset points", **look)
        box = name.get_window_extent().padded(2)
        if box.count_overlaps(taken):
            name.remove()
            continue
        taken.append(box)
        if len(taken) == _MOST_NAMES:
            break
