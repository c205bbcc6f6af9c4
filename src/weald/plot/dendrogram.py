"""A dendrogram of redundant columns."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy

from weald import explain
from weald.explain.arguments import require_count
from weald.plot import style


def redundancy(source: Any, X: Any = None, *, top: int = 40, ax: Axes | None = None) -> Axes:
    """A dendrogram in which columns join at their similarity.

    Parameters
    ----------
    source : result, estimator or table
        The result of `explain.redundancy`, a fitted model, or a table.
    X : table, optional
        The rows, if `source` is a model.
    top : int, default 40
        The number of columns to draw. The most redundant are chosen.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_count(top, "top", 2)
    whole = source if isinstance(source, explain.Redundancy) else explain.redundancy(source, X)
    closest = (whole.similarity.to_numpy() - np.eye(len(whole.similarity))).max(axis=1)
    kept = np.sort(np.argsort(-closest, kind="stable")[:top])
    result = replace(whole, similarity=whole.similarity.iloc[kept, kept])
    drawing = hierarchy.dendrogram(result.linkage, no_plot=True)
    ax = style.rows_axes(ax, result.similarity.columns[drawing["leaves"]], row_height=0.22)
    for places, distances in zip(drawing["icoord"], drawing["dcoord"], strict=True):
        similarity = 1 - np.array(distances)
        look: style.Look = (
            {"color": style.ORANGE, "linewidth": 2}
            if similarity.min() >= result.threshold
            else {"color": style.MUTED, "linewidth": 1}
        )
        # SciPy puts its leaves at 5, 15, 25. They start beyond 1, so that exact copies still show a fork.
        ax.plot(
            np.where(np.array(distances) > 0, similarity, [1.02, 1, 1, 1.02]),
            np.array(places) / 10 - 0.5,
            **look,
        )
    ax.axvline(result.threshold, color=style.GREY, linewidth=0.8, linestyle="--")
    ax.set_xlim(1.02, -0.02)
    part = f" (top {top} of {len(closest):,})" if len(closest) > top else ""
    return style.label(ax, f"Columns that are alike{part}", "similarity")
