"""Rows on a plane: among a model's decisions, or along their principal components."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgb
from sklearn.decomposition import PCA

from weald import explain
from weald.dataset.targets import columns_of, names_in
from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain import grids, subject
from weald.plot import style
from weald.table.arrays import as_arrow
from weald.table.conversion import guess
from weald.table.frames import Table
from weald.trees.matrix import dense

_MOST_DOTS = 10_000
_MOST_NUMBERED_CLASSES = 30
_PLANE = (6.0, 4.8)


def boundaries(model: Any, X: Any, y: Any = None, *, columns: Any = None, ax: Axes | None = None) -> Axes:
    """What any fitted model predicts across two columns of numbers, under the rows of `X`.

    Shades pale where a classifier is unsure. If the model has more `columns`, the others are averaged over.
    """
    grids.require_predictor(model)
    table, ours = subject.table_of(X), isinstance(model, Estimator)
    own = model._model.schema.names if ours else [n for n in table.labels if n not in names_in(table, y)]
    columns = own if columns is None else columns
    if not isinstance(columns, list | tuple) or len(columns) != 2:
        raise InputError(f"Boundaries are drawn across two columns. Name them, as in columns={own[:2]}.")
    rows, n_points = subject.sample_rows(table.n_rows, _MOST_DOTS // 4, 0), 240 if len(own) == 2 else 80
    cells = [_numbers(model, table, name) for name in columns]
    sides = [_across(values, n_points) for values in cells]
    grid = dict(zip(columns, sides, strict=True))
    found = explain.partial_dependence(model, X, columns, y, grid=grid, max_rows=1 if len(own) == 2 else 50)
    answers = found.average.reshape(n_points, n_points, -1).swapaxes(0, 1)
    if y is None and ours and (target := model._model.target) is not None and table.find(target) is not None:
        y = target
    actual = None if y is None else _labels(table, y).iloc[rows]

    ax, x, up = style.axes(ax, _PLANE, grid=None), cells[0][rows], cells[1][rows]
    place: style.Look = {
        "origin": "lower",
        "aspect": "auto",
        "extent": (*sides[0][[0, -1]], *sides[1][[0, -1]]),
    }
    rim: style.Look = style.dots(len(rows)) | {"edgecolors": "white", "linewidths": 0.4, "alpha": 1}
    if hasattr(model, "classes_"):
        classes = np.asarray(model.classes_)
        shares = np.dstack([1 - answers, answers]) if len(classes) == 2 else answers
        colours = np.array([to_rgb(style.colour_of(at)) for at in range(len(classes))])
        ax.imshow(style.tint(colours[shares.argmax(axis=2)], 0.36 * shares.max(axis=2)[..., None]), **place)
        codes = np.full(len(rows), -1) if actual is None else subject.class_codes(actual.to_numpy(), classes)
        _scatter_classes(ax, x, up, codes, classes, rim)
    else:
        known = np.full(len(rows), np.nan) if actual is None else actual.to_numpy(float)
        spread = Normalize(*np.nanquantile([answers.min(), answers.max(), *known], [0, 1]))
        shades = ax.imshow(answers[..., 0], style.BLUES.with_extremes(bad=style.GREY), norm=spread, **place)
        rim.update(edgecolors=style.INK, linewidths=0.2)
        ax.scatter(x, up, color=shades.to_rgba(known), **rim)
        style.plain_numbers(style.colour_bar(ax, shades, found.measures[0]).ax.yaxis)
    ax.set(xlim=sides[0][[0, -1]], ylim=sides[1][[0, -1]])
    style.plain_numbers(ax.xaxis, ax.yaxis)
    names = [name if table.named else f"column {name}" for name in columns]
    return style.label(ax, type(model).__name__ + ", other columns averaged" * (len(own) > 2), *names)


def pca(X: Any, y: Any = None, *, scale: bool | None = None, ax: Axes | None = None) -> Axes:
    """The rows along the first two principal components of the columns of numbers, coloured by `y`.

    By default a frame's columns are scaled to one spread, since their units differ, and an array's are not.
    """
    whole = subject.table_of(X)
    rows = subject.sample_rows(whole.n_rows, _MOST_DOTS, 0)
    table = whole.without(names_in(whole, y)).take(rows)
    matrix = _standardised(table, table.named if scale is None else scale)
    if min(matrix.shape) < 2:
        raise InputError("A PCA scatter needs at least two rows and two columns of numbers that vary.")
    components = PCA(2, random_state=0)
    x, up = components.fit_transform(matrix).T

    ax, look = style.axes(ax, _PLANE), style.dots(len(rows))
    labels = None if y is None else _labels(whole, y).iloc[rows]
    if labels is None:
        ax.scatter(x, up, color=style.BLUE, **look)
    elif labels.dtype.kind in "iuf" and (labels.nunique() > _MOST_NUMBERED_CLASSES or (labels % 1 > 0).any()):
        spread = Normalize(*labels.quantile([0.02, 0.98]))
        shades = ax.scatter(x, up, c=labels, cmap=style.LOW_TO_HIGH, norm=spread, **look)
        style.plain_numbers(style.colour_bar(ax, shades, str(labels.name or "")).ax.yaxis)
    else:
        codes, classes = pd.factorize(labels, sort=True)
        _scatter_classes(ax, x, up, codes, np.asarray(classes), look)
        if len(classes) > 5:  # Too many colours to look up one by one.
            _name_centres(ax, x, up, codes, classes)
    style.plain_numbers(ax.xaxis, ax.yaxis)
    shares = zip(("first", "second"), components.explained_variance_ratio_, strict=True)
    title = f"Principal components of {subject.rows_phrase(len(rows), whole.n_rows)}"
    return style.label(ax, title, *(f"{nth} component, {share:.0%} of the variance" for nth, share in shares))


def _numbers(model: Any, table: Table, name: Any) -> np.ndarray:
    column, position = grids.find_column(model, table, name)
    if column.kind != "number":
        raise InputError(
            f"Column {name!r} does not hold numbers. For such columns, use plot.partial_dependence."
        )
    values = subject.readable(column, table.values(position)).to_numpy(float)
    if not np.isfinite(values).any():
        raise InputError(f"Column {name!r} has no values in this table. Choose another.")
    return values


def _across(values: np.ndarray, n_points: int) -> np.ndarray:
    finite = values[np.isfinite(values)]
    margin = 0.05 * (np.ptp(finite) or 1)
    return np.linspace(finite.min() - margin, finite.max() + margin, n_points)


def _labels(table: Table, y: Any) -> pd.Series:
    names, columns = columns_of(table, y, "target")
    return as_arrow(columns[0]).to_pandas().rename(names[0] if names else None)


def _standardised(table: Table, scale: bool) -> np.ndarray:
    """The columns of numbers that vary, centred, with gaps at the centre."""
    if table.matrix is None:
        typed = ((guess(name, table.values(at)), table.values(at)) for at, name in enumerate(table.labels))
        numbers = [
            subject.readable(*pair).astype(float) for pair in typed if pair[0].kind in ("number", "boolean")
        ]
        matrix = np.array(numbers).reshape(-1, table.n_rows).T
    else:
        matrix = dense(table.matrix).astype(float)
    matrix[np.isinf(matrix)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column may be all gaps.
        matrix = np.nan_to_num(matrix - np.nanmean(matrix, axis=0))
    matrix = matrix[:, np.ptp(matrix, axis=0) > 0]
    return matrix / matrix.std(axis=0) if scale else matrix


def _commonest(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0])
    return np.sort(
        np.argsort(-counts, kind="stable")[: min(_MOST_NUMBERED_CLASSES, np.count_nonzero(counts))]
    )


def _scatter_classes(
    ax: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray, classes: np.ndarray, look: dict[str, Any]
) -> None:
    """Classes that share a marker are drawn together, so that the last does not bury the others."""
    named = _commonest(codes)
    rest = ~np.isin(codes, named)
    ax.scatter(x[rest], y[rest], color=style.GREY, **look)
    for marker in dict.fromkeys(map(style.marker_of, named)):
        rows = np.isin(codes, [at for at in named if style.marker_of(at) == marker])
        ax.scatter(x[rows], y[rows], color=list(map(style.colour_of, codes[rows])), marker=marker, **look)
    if len(named):
        style.class_legend(ax, named, classes)


def _name_centres(ax: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray, classes: Any) -> None:
    halo = [patheffects.withStroke(linewidth=3, foreground="white")]
    for at in _commonest(codes):
        centre = float(np.median(x[codes == at])), float(np.median(y[codes == at]))
        name = style.text(classes[at], 14)
        ax.text(*centre, name, ha="center", va="center", weight="bold", color=style.INK, path_effects=halo)
