"""The values at which a column is tried, and a model's answers at them."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain import subject
from weald.explain.kernels.perturbation import FIXED
from weald.explain.perturbed_prediction import WhatIf
from weald.table.arrays import as_arrow, as_values
from weald.table.column import Column
from weald.table.conversion import guess
from weald.table.encode import match_columns
from weald.table.frames import Name, Table
from weald.trees.matrix import by_rows, dense

_CELLS_A_CALL = 1 << 21


@dataclass(frozen=True, eq=False)
class Grid:
    column: Column
    position: int  # In the table.
    points: pd.Series  # As people read them. A gap is the last.
    given: Any  # The same, as the table spells them.
    nearest: np.ndarray  # Each row's point, or -1 if it has none.


def find_column(model: Any, table: Table, name: Name) -> tuple[Column, int]:
    """A column's type, and its position in the table."""
    if isinstance(model, Estimator):
        schema = model._model.schema
        at = subject.position_of(name, schema.names)
        return schema.columns[at], match_columns(schema, table)[at]
    at = table.position(name)
    return guess(table.labels[at], table.values(at)), at


def grid_of(model: Any, table: Table, name: Name, wanted: Any) -> Grid:
    """`wanted` is the values, or how many: quantiles of those that occur, or else the commonest levels."""
    column, position = find_column(model, table, name)
    raw = table.values(position)
    cells = subject.readable(column, raw)
    if isinstance(wanted, Integral):
        subject.require_count(wanted, "grid")
        rows = _representatives(cells, column, int(wanted))
        given, points = raw.take(rows), cells.iloc[rows].reset_index(drop=True)
    elif np.ndim(wanted) != 1 or not len(wanted):
        raise InputError(
            f"`grid` must be a number of points or a list of values of {name!r}, not {wanted!r}."
        )
    else:
        given = as_values(pd.Series(list(wanted)), name)
        points = subject.readable(column, given)
    return Grid(column, position, points, given, _nearest(cells, points, column))


def _representatives(cells: pd.Series, column: Column, most: int) -> np.ndarray:
    """A row for each point."""
    codes, values = pd.factorize(cells, sort=True)
    counts, chosen = np.bincount(codes + 1, minlength=len(values) + 1)[1:], np.arange(len(values))
    if len(values) > most and column.kind == "category":
        chosen = np.sort(np.argsort(-counts, kind="stable")[:most])
    elif len(values) > most:
        # Half by rows and half by values, so that one common value does not take most of the points.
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
        marks, values = (_on_a_line(some) for some in (present, cells))
        nearest = present.index.to_numpy()[np.searchsorted(marks[:-1] / 2 + marks[1:] / 2, values)]
    elif len(present):
        nearest = np.append(present.index, -1)[pd.Index(present).get_indexer(cells)]
    return np.where(cells.isna(), points.isna().argmax() if points.hasnans else -1, nearest)


def _on_a_line(values: pd.Series) -> np.ndarray:
    return np.asarray(values.dt.as_unit("ms").array.asi8 if values.dtype.kind == "M" else values, float)


def answers_at(model: Any, X: Any, table: Table, rows: np.ndarray, grids: Sequence[Grid]) -> np.ndarray:
    """Rows by points by outputs: predictions or probabilities at each combination of the grids' points."""
    choices = np.indices([len(grid.points) for grid in grids]).reshape(len(grids), -1)
    if isinstance(model, Estimator):
        return _from_features(model, table, rows, grids, choices)
    answers, step = [], max(1, _CELLS_A_CALL // (len(rows) * table.n_columns))
    for some in np.array_split(choices, -(-choices.shape[1] // step), axis=1):
        chosen = zip(grids, some, strict=True)
        replaced = {grid.position: grid.given.take(np.tile(at, len(rows))) for grid, at in chosen}
        found = foreign_answers(model, _with_values(X, rows.repeat(some.shape[1]), replaced))
        answers.append(found.reshape(len(rows), some.shape[1], -1))
    return np.concatenate(answers, axis=1)


def require_predictor(model: Any) -> None:
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise InputError(f"Expected a fitted model with `predict` first, but got a {type(model).__name__}.")
    if hasattr(model, "__sklearn_tags__"):
        check_is_fitted(model)


def foreign_answers(model: Any, X: Any) -> np.ndarray:
    """Rows by outputs. A classifier that has no probabilities gives its class a 1."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        answers = np.asarray(model.predict(X))
        if answers.dtype.kind not in "biuf":
            raise InputError("The model predicts labels but has no `classes_`. Give it that attribute.")
    elif hasattr(model, "predict_proba"):
        answers = np.asarray(model.predict_proba(X))
    else:
        answers = np.asarray(model.predict(X))[:, None] == classes
    return answers.reshape(len(answers), -1).astype(np.float64)


def _from_features(
    estimator: Estimator, table: Table, rows: np.ndarray, grids: Sequence[Grid], choices: np.ndarray
) -> np.ndarray:
    model, n_points = estimator._model, choices.shape[1]
    row = table.take(np.full(n_points, rows[0]))
    replaced = {grid.position: grid.given.take(at) for grid, at in zip(grids, choices, strict=True)}
    if row.matrix is not None and all(isinstance(values, np.ndarray) for values in replaced.values()):
        points = _with_values(row.matrix, np.arange(n_points), replaced)
    else:
        columns = [replaced[at] if at in replaced else row.values(at) for at in range(table.n_columns)]
        points = Table(n_points, table.labels, named=table.named, sources=columns)
    variants = dense(model.encode(points, 1)).T[None]
    varied = [model.schema.names.index(grid.column.name) for grid in grids]
    players = np.where(np.isin(subject.sources(model.schema), varied), 0, FIXED)
    features = by_rows(model.encode(table.take(rows), estimator.n_jobs))
    chunks = WhatIf(model.core, features, subject.threads_of(estimator)).map(
        players,
        n_points,
        lambda _: variants,
        lambda _, raw: model.outcome.to_own_units(model.link(raw[:, 0])),
    )
    return np.concatenate(chunks)


def _with_values(X: Any, rows: np.ndarray, replaced: dict[int, Any]) -> Any:
    """Some rows of `X` in its own kind of table, with the columns at some positions replaced."""
    if isinstance(X, pd.DataFrame):
        frame = X.iloc[rows].reset_index(drop=True)
        for at, values in replaced.items():
            series, dtype = as_arrow(values).to_pandas(), X.dtypes.iloc[at]
            keeps_type = dtype.kind not in "biuf" or series.dtype.kind == dtype.kind
            frame.isetitem(at, series.astype(dtype) if keeps_type else series)
        return frame
    if hasattr(X, "__arrow_c_stream__"):
        arrow = (X.to_arrow() if hasattr(X, "to_arrow") else pa.table(X)).take(rows)
        for at, values in replaced.items():
            arrow = arrow.set_column(at, arrow.column_names[at], as_arrow(values))
        return arrow if isinstance(X, pa.Table | pa.RecordBatch) else type(X)(arrow)
    array = X.tocsr()[rows].toarray() if hasattr(X, "toarray") else np.asarray(X)[rows]
    for at, values in replaced.items():
        array = array.astype(np.result_type(array, np.asarray(values)), copy=False)
        array[:, at] = values
    return array
