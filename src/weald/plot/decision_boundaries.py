"""A model's decision boundaries over two columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgb

from weald import explain
from weald.dataset.targets import names_in
from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain import grids
from weald.explain.arguments import class_codes, rows_to_explain, table_of
from weald.explain.columns import typed_column
from weald.explain.grid_predictions import require_predictor
from weald.plot import style
from weald.plot.scatter import FIGURE_SIZE, MOST_DOTS, scatter_classes, target_values
from weald.table.frames import Table


def boundaries(model: Any, X: Any, y: Any = None, *, columns: Any = None, ax: Axes | None = None) -> Axes:
    """A model's predictions over two numeric columns, with the rows of `X` as dots.

    Colours are paler where a classifier is less sure. Any other columns are averaged over.

    Parameters
    ----------
    model : estimator
        Any fitted model that has `predict`.
    X : table
        The rows to draw.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    columns : list, optional
        The two columns. It is needed if the model has more than two.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_predictor(model)
    table, ours = table_of(X), isinstance(model, Estimator)
    own = model._model.schema.names if ours else [n for n in table.labels if n not in names_in(table, y)]
    columns = own if columns is None else columns
    if not isinstance(columns, list | tuple) or len(columns) != 2:
        raise InputError(f"Boundaries are drawn across two columns. Name them, as in columns={own[:2]}.")
    rows, n_points = rows_to_explain(table.n_rows, MOST_DOTS // 4, 0), 240 if len(own) == 2 else 80
    cells = [_numbers(model, table, name) for name in columns]
    sides = [_axis_points(values, n_points) for values in cells]
    grid = dict(zip(columns, sides, strict=True))
    found = explain.partial_dependence(model, X, columns, y, grid=grid, max_rows=1 if len(own) == 2 else 50)
    predictions = found.average.reshape(n_points, n_points, -1).swapaxes(0, 1)
    if y is None and ours and (target := model._model.target) is not None and table.find(target) is not None:
        y = target
    actual = None if y is None else target_values(table, y).iloc[rows]

    ax, x, up = style.axes(ax, FIGURE_SIZE, grid=None), cells[0][rows], cells[1][rows]
    place: style.Look = {
        "origin": "lower",
        "aspect": "auto",
        "extent": (*sides[0][[0, -1]], *sides[1][[0, -1]]),
    }
    rim: style.Look = style.dots(len(rows)) | {"edgecolors": "white", "linewidths": 0.4, "alpha": 1}
    if hasattr(model, "classes_"):
        classes = np.asarray(model.classes_)
        shares = np.dstack([1 - predictions, predictions]) if len(classes) == 2 else predictions
        colours = np.array([to_rgb(style.colour_of(at)) for at in range(len(classes))])
        ax.imshow(style.tint(colours[shares.argmax(axis=2)], 0.36 * shares.max(axis=2)[..., None]), **place)
        codes = np.full(len(rows), -1) if actual is None else class_codes(actual.to_numpy(), classes)
        scatter_classes(ax, x, up, codes, classes, rim)
    else:
        known = np.full(len(rows), np.nan) if actual is None else actual.to_numpy(float)
        spread = Normalize(*np.nanquantile([predictions.min(), predictions.max(), *known], [0, 1]))
        shades = ax.imshow(
            predictions[..., 0], style.BLUES.with_extremes(bad=style.GREY), norm=spread, **place
        )
        rim.update(edgecolors=style.INK, linewidths=0.2)
        ax.scatter(x, up, color=shades.to_rgba(known), **rim)
        style.plain_numbers(style.colour_bar(ax, shades, found.measures[0]).ax.yaxis)
    ax.set(xlim=sides[0][[0, -1]], ylim=sides[1][[0, -1]])
    style.plain_numbers(ax.xaxis, ax.yaxis)
    names = [name if table.named else f"column {name}" for name in columns]
    return style.label(ax, type(model).__name__ + ", other columns averaged" * (len(own) > 2), *names)


def _numbers(model: Any, table: Table, name: Any) -> np.ndarray:
    column, position = grids.find_column(model, table, name)
    if column.kind != "number":
        raise InputError(
            f"Column {name!r} does not hold numbers. For such columns, use plot.partial_dependence."
        )
    values = typed_column(column, table.values(position)).to_numpy(float)
    if not np.isfinite(values).any():
        raise InputError(f"Column {name!r} has no values in this table. Choose another.")
    return values


def _axis_points(values: np.ndarray, n_points: int) -> np.ndarray:
    finite = values[np.isfinite(values)]
    margin = 0.05 * (np.ptp(finite) or 1)
    return np.linspace(finite.min() - margin, finite.max() + margin, n_points)
