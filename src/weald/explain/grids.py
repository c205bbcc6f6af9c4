"""The values of a column at which partial dependence is computed."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain.arguments import position_of, require_count
from weald.explain.columns import typed_column
from weald.table.arrays import as_values
from weald.table.column import Column
from weald.table.conversion import guess
from weald.table.encode import match_columns
from weald.table.frames import Name, Table


@dataclass(frozen=True, eq=False)
class Grid:
    column: Column
    position: int  # In the table.
    points: pd.Series  # Typed values. A missing value is the last.
    given: Any  # The same values, in the table's own format.
    nearest: np.ndarray  # Each row's point, or -1 if it has none.


def find_column(model: Any, table: Table, name: Name) -> tuple[Column, int]:
    """A column's type, and its position in the table."""
    if isinstance(model, Estimator):
        schema = model._model.schema
        at = position_of(name, schema.names)
        return schema.columns[at], match_columns(schema, table)[at]
    at = table.position(name)
    return guess(table.labels[at], table.values(at)), at


def grid_of(model: Any, table: Table, name: Name, wanted: Any) -> Grid:
    """`wanted` is a list of values, or a number of quantiles or of the most frequent categories."""
    column, position = find_column(model, table, name)
    raw = table.values(position)
    cells = typed_column(column, raw)
    if isinstance(wanted, Integral):
        require_count(wanted, "grid")
        rows = _representatives(cells, column, int(wanted))
        given, points = raw.take(rows), cells.iloc[rows].reset_index(drop=True)
    elif np.ndim(wanted) != 1 or not len(wanted):
        raise InputError(
            f"`grid` must be a number of points or a list of values of {name!r}, not {wanted!r}."
        )
    else:
        given = as_values(pd.Series(list(wanted)), name)
        points = typed_column(column, given)
    return Grid(column, position, points, given, _nearest(cells, points, column))


def _representatives(cells: pd.Series, column: Column, most: int) -> np.ndarray:
    """For each point of the grid, the position of a row that has its value."""
    codes, values = pd.factorize(cells, sort=True)
    counts, chosen = np.bincount(codes + 1, minlength=len(values) + 1)[1:], np.arange(len(values))
    if len(values) > most and column.kind == "category":
        chosen = np.sort(np.argsort(-counts, kind="stable")[:most])
    elif len(values) > most:
        # Quantiles of the rows, mixed with those of the distinct values, so that no value takes most points.
        mass = np.cumsum(counts / counts.sum() + 1 / len(values)) / 2
        chosen = np.unique(np.searchsorted(mass, np.linspace(0.01, 0.99, most)))
    row_of_code = np.full(len(values) + 1, -1)
    row_of_code[codes] = np.arange(len(codes))
    return row_of_code[np.append(chosen, -1) if row_of_code[-1] >= 0 else chosen]


def _nearest(cells: pd.Series, points: pd.Series, column: Column) -> np.ndarray:
    present = points.dropna().drop_duplicates()
    nearest = np.full(len(cells), -1)
    if len(present) and column.kind in ("number", "date"):
        present = present.sort_values()
        marks, values = (_as_floats(some) for some in (present, cells))
        nearest = present.index.to_numpy()[np.searchsorted(marks[:-1] / 2 + marks[1:] / 2, values)]
    elif len(present):
        nearest = np.append(present.index, -1)[pd.Index(present).get_indexer(cells)]
    return np.where(cells.isna(), points.isna().argmax() if points.hasnans else -1, nearest)


def _as_floats(values: pd.Series) -> np.ndarray:
    return np.asarray(values.dt.as_unit("ms").array.asi8 if values.dtype.kind == "M" else values, float)
