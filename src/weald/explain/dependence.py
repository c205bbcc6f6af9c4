"""`partial_dependence`: how the prediction changes with one or two columns, while the others stay fixed."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from weald.dataset.targets import as_numbers, columns_of
from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain import grids
from weald.explain.arguments import class_codes, position_of, rows_to_explain, table_of
from weald.explain.grid_predictions import predictions_at, require_predictor
from weald.explain.labels import class_name, rows_phrase, shown_value
from weald.runtime.results import PlottableResult
from weald.table.arrays import as_arrow
from weald.table.frames import Name, Table
from weald.validation.arrays import features_for

MOST_PREDICTIONS = 2**28  # Rows times points times outputs: two gigabytes.

_POINTS = {1: 30, 2: 16}


@dataclass(frozen=True, repr=False, eq=False)
class PartialDependence(PlottableResult):
    """Arrays have an axis for each column's grid, then one for the `outputs` if there are several.

    Figures are in the target's own units, or are probabilities. Two classes have one output: the second.
    """

    grid: list[pd.Series]
    """Each column's points, under its name. A missing value is a point of its own."""
    individual: np.ndarray
    """Each row's own curve (ICE). The first axis is the rows."""
    observed: np.ndarray
    """The raw mean of the target in the rows nearest each point, or NaN if the target was not given."""
    counts: np.ndarray
    """How many rows of the table are nearest each point."""
    outputs: list[Any]
    measure: str
    """What the figures are, in words."""
    measures: list[str]
    """The same, for each output."""
    n_given: int

    @property
    def columns(self) -> list[Name]:
        return [points.name for points in self.grid]

    @property
    def average(self) -> np.ndarray:
        return self.individual.mean(axis=0)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point and output, with its `average`, the raw mean `observed`, and its `rows`."""
        sides = self.grid + [pd.Series(self.outputs, name="output")] * (len(self.outputs) > 1)
        places = np.indices([len(side) for side in sides]).reshape(len(sides), -1)
        indexes = [pd.Index(side.iloc[at]) for side, at in zip(sides, places, strict=True)]
        figures = {
            "average": self.average,
            "observed": self.observed,
            "rows": self.counts.repeat(len(self.outputs)),
        }
        index = indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_arrays(indexes)
        return pd.DataFrame({name: array.ravel() for name, array in figures.items()}, index)

    def title(self) -> str:
        rows = rows_phrase(len(self.individual), self.n_given)
        return f"Partial dependence of {self.measure} on {' and '.join(map(str, self.columns))}, over {rows}"

    def shown(self) -> pd.DataFrame:
        table = self.table.dropna(axis="columns", how="all")
        sides = (table.index.get_level_values(at) for at in range(table.index.nlevels))
        points = [pd.Series(map(shown_value, side), name=side.name) for side in sides]
        return pd.concat([*points, table.reset_index(drop=True)], axis="columns")

    def notes(self) -> list[str]:
        notes = ["average is the mean prediction when every row is given that value."]
        if not np.isnan(self.observed).all():
            notes.append("observed is the mean target of the rows with that value. Other columns affect it.")
        return notes


def partial_dependence(
    model: Any,
    X: Any,
    columns: Any,
    y: Any = None,
    *,
    grid: Any = None,
    max_rows: int | None = 2_000,
    random_state: Any = 0,
) -> PartialDependence:
    """The predictions for the rows of `X` when one or two columns are set to each value of a grid.

    Parameters
    ----------
    model : estimator
        Any fitted model that has `predict`.
    X : table
        The rows to average over.
    columns : str or list
        The name of one column, or the names of two.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on. It is used only for the `observed` means.
    grid : int, list or dict, optional
        The number of values to try, a list of values, or a dict from columns to either. The default is 30
        values, or 16 each for two columns.
    max_rows : int or None, default 2000
        The size of the random sample of rows. None uses all.
    random_state : int, default 0
        The seed for that sample.
    """
    require_predictor(model)
    table = table_of(X)
    columns = table_of(X).resolve(columns) if isinstance(columns, tuple) else columns
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if len(names) not in _POINTS or len(set(map(str, names))) < len(names):
        raise InputError(f"Partial dependence is on one column or two different ones, not on {columns!r}.")
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list):
        raise InputError("The model predicts several sets of classes. Explain a model of one target.")
    targets, observed = _observed(model, table, y, classes)
    outputs = targets or ["prediction"] if classes is None else classes.tolist()
    X = features_for(model, X, table, y)
    table = table_of(X)
    asked = dict.fromkeys(names, grid)
    if isinstance(grid, Mapping):
        asked = dict.fromkeys(names) | {
            names[position_of(k, names, "`columns` lacks")]: grid[k] for k in grid
        }
    chosen = [
        grids.grid_of(model, table, n, _POINTS[len(names)] if v is None else v) for n, v in asked.items()
    ]
    rows = rows_to_explain(table.n_rows, max_rows, random_state)
    shape = [len(one.points) for one in chosen]
    if (size := len(rows) * prod(shape) * len(outputs)) > MOST_PREDICTIONS:
        raise InputError(
            f"That is {size:,} predictions, over the limit of {MOST_PREDICTIONS:,}. Lower max_rows or grid."
        )

    predictions = predictions_at(model, X, table, rows, chosen)
    outputs = (
        outputs
        if predictions.shape[2] == len(outputs)
        else [f"output {at}" for at in range(predictions.shape[2])]
    )
    counts, means = _means_by_point(chosen, observed, len(outputs))
    if classes is not None and len(outputs) == 2:
        predictions, means, outputs = predictions[..., 1:], means[:, 1:], outputs[1:]
    target = targets[0] if targets else None
    measures = [
        str(one) if classes is None else f"probability of {class_name(one, target)}" for one in outputs
    ]
    full = shape + [len(outputs)] * (len(outputs) > 1)
    return PartialDependence(
        [one.points for one in chosen],
        predictions.reshape(-1, *full),
        means.reshape(full),
        counts.reshape(shape),
        outputs,
        measures[0] if len(outputs) == 1 else "prediction" if classes is None else "probability",
        measures,
        table.n_rows,
    )


def _observed(model: Any, table: Table, y: Any, classes: Any) -> tuple[list[Name], np.ndarray | None]:
    """The targets' names, and their values if none is missing: shape (rows, targets), or class codes."""
    names = list(model._model.outcome.names) if isinstance(model, Estimator) else []
    if y is None:
        columns = [table.values(at) for name in names if (at := table.find(name)) is not None]
        if not names or len(columns) < len(names) or any(as_arrow(one).null_count for one in columns):
            return names, None
    else:
        given, columns = columns_of(table, y, "target")
        names = names or given
    if classes is None:
        return names, np.column_stack([as_numbers(column, "y") for column in columns])
    return names, class_codes(columns[0], classes)


def _means_by_point(
    chosen: list[grids.Grid], observed: np.ndarray | None, n_outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    shape, nearest = [len(grid.points) for grid in chosen], np.array([grid.nearest for grid in chosen])
    placed, n_points = (nearest >= 0).all(axis=0), prod(shape)
    points = np.ravel_multi_index(nearest[:, placed], shape)
    counts, sums = np.bincount(points, minlength=n_points), np.full((n_points, n_outputs), np.nan)
    if observed is not None and observed.ndim == 1:
        pairs = (points * n_outputs + observed[placed])[observed[placed] >= 0]
        sums = np.bincount(pairs, minlength=sums.size).reshape(sums.shape)
    elif observed is not None:
        sums = np.column_stack([np.bincount(points, column, n_points) for column in observed[placed].T])
    with np.errstate(invalid="ignore"):
        return counts, sums / counts[:, None]
