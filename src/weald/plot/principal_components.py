"""A scatter plot of a table's first two principal components."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from sklearn.decomposition import PCA

from weald.dataset.targets import names_in
from weald.errors import InputError
from weald.explain.arguments import rows_to_explain, table_of
from weald.explain.columns import typed_column
from weald.explain.labels import rows_phrase
from weald.plot import style
from weald.plot.scatter import (
    FIGURE_SIZE,
    MOST_COLOURED_CLASSES,
    MOST_DOTS,
    commonest_classes,
    scatter_classes,
    target_values,
)
from weald.table.conversion import guess
from weald.table.frames import Table
from weald.trees.matrix import dense


def pca(X: Any, y: Any = None, *, scale: bool | None = None, ax: Axes | None = None) -> Axes:
    """The rows along the first two principal components of the numeric columns.

    Parameters
    ----------
    X : table
        The rows to draw.
    y : str or array, optional
        The values to colour by: a column's name or one value per row.
    scale : bool, optional
        Scale each column to unit variance. By default a frame is scaled, and an array is not.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    whole = table_of(X)
    rows = rows_to_explain(whole.n_rows, MOST_DOTS, 0)
    table = whole.without(names_in(whole, y)).take(rows)
    matrix = _standardised(table, table.named if scale is None else scale)
    if min(matrix.shape) < 2:
        raise InputError("A PCA scatter needs at least two rows and two columns of numbers that vary.")
    components = PCA(2, random_state=0)
    x, up = components.fit_transform(matrix).T

    ax, look = style.axes(ax, FIGURE_SIZE), style.dots(len(rows))
    labels = None if y is None else target_values(whole, y).iloc[rows]
    if labels is None:
        ax.scatter(x, up, color=style.BLUE, **look)
    elif labels.dtype.kind in "iuf" and (labels.nunique() > MOST_COLOURED_CLASSES or (labels % 1 > 0).any()):
        spread = Normalize(*labels.quantile([0.02, 0.98]))
        shades = ax.scatter(x, up, c=labels, cmap=style.LOW_TO_HIGH, norm=spread, **look)
        style.plain_numbers(style.colour_bar(ax, shades, str(labels.name or "")).ax.yaxis)
    else:
        codes, classes = pd.factorize(labels, sort=True)
        scatter_classes(ax, x, up, codes, np.asarray(classes), look)
        if len(classes) > 5:  # Too many colours to look up one by one.
            _name_centres(ax, x, up, codes, classes)
    style.plain_numbers(ax.xaxis, ax.yaxis)
    shares = zip(("first", "second"), components.explained_variance_ratio_, strict=True)
    title = f"Principal components of {rows_phrase(len(rows), whole.n_rows)}"
    return style.label(ax, title, *(f"{nth} component, {share:.0%} of the variance" for nth, share in shares))


def _standardised(table: Table, scale: bool) -> np.ndarray:
    """The columns of numbers that vary, centred, with missing values at the mean."""
    if table.matrix is None:
        typed = ((guess(name, table.values(at)), table.values(at)) for at, name in enumerate(table.labels))
        numbers = [
            typed_column(*pair).astype(float) for pair in typed if pair[0].kind in ("number", "boolean")
        ]
        matrix = np.array(numbers).reshape(-1, table.n_rows).T
    else:
        matrix = dense(table.matrix).astype(float)
    matrix[np.isinf(matrix)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column may be empty.
        matrix = np.nan_to_num(matrix - np.nanmean(matrix, axis=0))
    matrix = matrix[:, np.ptp(matrix, axis=0) > 0]
    return matrix / matrix.std(axis=0) if scale else matrix


def _name_centres(ax: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray, classes: Any) -> None:
    halo = [patheffects.withStroke(linewidth=3, foreground="white")]
    for at in commonest_classes(codes):
        centre = float(np.median(x[codes == at])), float(np.median(y[codes == at]))
        name = style.text(classes[at], 14)
        ax.text(*centre, name, ha="center", va="center", weight="bold", color=style.INK, path_effects=halo)
