"""Any model's predictions when one or two columns are set to each point of a grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain.arguments import threads_of
from weald.explain.columns import source_columns
from weald.explain.grids import Grid
from weald.explain.kernels.perturbation import FIXED
from weald.explain.perturbed_prediction import PerturbedPredictor
from weald.table.arrays import as_arrow
from weald.table.frames import Table
from weald.trees.matrix import by_rows, dense

_CELLS_PER_CALL = 1 << 21


def predictions_at(model: Any, X: Any, table: Table, rows: np.ndarray, grids: Sequence[Grid]) -> np.ndarray:
    """Predictions or probabilities at each combination of grid points: shape (rows, points, outputs)."""
    choices = np.indices([len(grid.points) for grid in grids]).reshape(len(grids), -1)
    if isinstance(model, Estimator):
        return _from_features(model, table, rows, grids, choices)
    predictions, step = [], max(1, _CELLS_PER_CALL // (len(rows) * table.n_columns))
    for some in np.array_split(choices, -(-choices.shape[1] // step), axis=1):
        chosen = zip(grids, some, strict=True)
        replaced = {grid.position: grid.given.take(np.tile(at, len(rows))) for grid, at in chosen}
        found = _external_predictions(model, _with_values(X, rows.repeat(some.shape[1]), replaced))
        predictions.append(found.reshape(len(rows), some.shape[1], -1))
    return np.concatenate(predictions, axis=1)


def require_predictor(model: Any) -> None:
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise InputError(f"Expected a fitted model with `predict` first, but got a {type(model).__name__}.")
    if hasattr(model, "__sklearn_tags__"):
        check_is_fitted(model)


def _external_predictions(model: Any, X: Any) -> np.ndarray:
    """Another library's predictions, of shape (rows, outputs). Labels without probabilities are one-hot."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        predictions = np.asarray(model.predict(X))
        if predictions.dtype.kind not in "biuf":
            raise InputError("The model predicts labels but has no `classes_`. Give it that attribute.")
    elif hasattr(model, "predict_proba"):
        predictions = np.asarray(model.predict_proba(X))
    else:
        predictions = np.asarray(model.predict(X))[:, None] == classes
    return predictions.reshape(len(predictions), -1).astype(np.float64)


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
    players = np.where(np.isin(source_columns(model.schema), varied), 0, FIXED)
    features = by_rows(model.encode(table.take(rows), estimator.n_jobs))
    chunks = PerturbedPredictor(model.core, features, threads_of(estimator)).map(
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
