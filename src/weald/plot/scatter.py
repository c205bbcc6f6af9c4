"""Rows as dots that are coloured by their target. Decision boundaries and PCA both draw them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from weald.dataset.targets import columns_of
from weald.plot import style
from weald.table.arrays import as_arrow
from weald.table.frames import Table

MOST_DOTS = 10_000
MOST_COLOURED_CLASSES = 30
FIGURE_SIZE = (6.0, 4.8)


def target_values(table: Table, y: Any) -> pd.Series:
    names, columns = columns_of(table, y, "target")
    return as_arrow(columns[0]).to_pandas().rename(names[0] if names else None)


def commonest_classes(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0])
    return np.sort(np.argsort(-counts, kind="stable")[: min(MOST_COLOURED_CLASSES, np.count_nonzero(counts))])


def scatter_classes(
    ax: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray, classes: np.ndarray, look: dict[str, Any]
) -> None:
    """Classes that share a marker are drawn together, so that the last does not hide the others."""
    named = commonest_classes(codes)
    rest = ~np.isin(codes, named)
    ax.scatter(x[rest], y[rest], color=style.GREY, **look)
    for marker in dict.fromkeys(map(style.marker_of, named)):
        rows = np.isin(codes, [at for at in named if style.marker_of(at) == marker])
        ax.scatter(x[rows], y[rows], color=list(map(style.colour_of, codes[rows])), marker=marker, **look)
    if len(named):
        style.class_legend(ax, named, classes)
