"""`partial_dependence`: how the prediction moves with one or two columns, all else kept as it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from weald.dataset.targets import as_numbers, columns_of
from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.explain import grids, subject
from weald.runtime.results import Result
from weald.table.arrays import as_arrow
from weald.table.frames import Name, Table
from weald.validation.arrays import features_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ANSWERS = 2**28  # Rows times points times outputs: two gigabytes.

_POINTS = {1: 30, 2: 16}


@dataclass(frozen=True, repr=False, eq=False)
class PartialDependence(Result):
    """Arrays have an axis for each column's grid, then one for the `outputs` if there are several.

    Figures are in the target's own units, or are probabilities. Two classes have one output: the second.
    """

    grid: list[pd.Series]
    """Each column's points, under its name. A gap is a point of its own."""
    individual: np.ndarray
    """With the rows first: each row's own curve."""
    observed: np.ndarray
    """The raw mean of the target in the rows nearest each point, or NaN if the target was not given."""
    counts: np.ndarray
    """How many rows of the table are nearest each point."""
    outputs: list[Any]
    measure: str
    """What the figures are, in words,"""
    measures: list[str]
    """and what each output's are."""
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
        levels = [pd.Index(side.iloc[at]) for side, at in zip(sides, places, strict=True)]
        figures = {
            "average": self.average,
            "observed": self.observed,
            "rows": self.counts.repeat(len(self.outputs)),
        }
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        return pd.DataFrame({name: array.ravel() for name, array in figures.items()}, index)

    def plot(self, **options: Any) -> "Axes":
        from weald import plot

        return plot.partial_dependence(self, **options)

    def title(self) -> str:
        rows = subject.rows_phrase(len(self.individual), self.n_given)
        return f"Partial dependence of {self.measure} on {' and '.join(map(str, self.columns))}, over {rows}"

    def shown(self) -> pd.DataFrame:
        table = self.table.dropna(axis="columns", how="all")
        sides = (table.index.get_level_values(at) for at in range(table.index.nlevels))
        points = [pd.Series(map(subject.shown_value, side), name=side.name) for side in sides]
        return pd.concat([*points, table.reset_index(drop=True)], axis="columns")

    def notes(self) -> list[str]:
        notes = ["average is the mean prediction when every row is given that value."]
        if not np.isnan(self.observed).all():
            notes.append("observed is the raw mean of the rows that have it, which other columns also move.")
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
    """The predictions for the rows of `X` as one column, or each of two, is set to each value of a grid.

    `model` is anything fitted that has `predict`. `y`, for the raw averages, is values or a column's name,
    by default the fitted target's. `grid` is a number of observed values to try (30, or 16 each for two
    columns), a list of values, or a mapping from columns to either.
    """
    grids.require_predictor(model)
    table = subject.table_of(X)
    columns = subject.table_of(X).resolve(columns) if isinstance(columns, tuple) else columns
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if len(names) not in _POINTS or len(set(map(str, names))) < len(names):
        raise InputError(f"Partial dependence is on one column or two different ones, not on {columns!r}.")
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list):
        raise InputError("The model predicts several sets of classes. Explain a model of one target.")
    targets, observed = _observed(model, table, y, classes)
    outputs = targets or ["prediction"] if classes is None else classes.tolist()
    X = features_for(model, X, table, y)
    table = subject.table_of(X)
    asked = dict.fromkeys(names, grid)
    if isinstance(grid, Mapping):
        asked = dict.fromkeys(names) | {
            names[subject.position_of(k, names, "`columns` lacks")]: grid[k] for k in grid
        }
    chosen = [
        grids.grid_of(model, table, n, _POINTS[len(names)] if v is None else v) for n, v in asked.items()
    ]
    rows, shape = (
        subject.sample_rows(table.n_rows, max_rows, random_state),
        [len(one.points) for one in chosen],
    )
    if (size := len(rows) * prod(shape) * len(outputs)) > MOST_ANSWERS:
        raise InputError(
            f"That is {size:,} predictions, over the limit of {MOST_ANSWERS:,}. Lower max_rows or grid."
        )

    answers = grids.answers_at(model, X, table, rows, chosen)
    outputs = (
        outputs if answers.shape[2] == len(outputs) else [f"output {at}" for at in range(answers.shape[2])]
    )
    counts, means = _means_by_point(chosen, observed, len(outputs))
    if classes is not None and len(outputs) == 2:
        answers, means, outputs = answers[..., 1:], means[:, 1:], outputs[1:]
    target = targets[0] if targets else None
    measures = [
        str(one) if classes is None else f"probability of {subject.class_name(one, target)}"
        for one in outputs
    ]
    full = shape + [len(outputs)] * (len(outputs) > 1)
    return PartialDependence(
        [one.points for one in chosen],
        answers.reshape(-1, *full),
        means.reshape(full),
        counts.reshape(shape),
        outputs,
        measures[0] if len(outputs) == 1 else "prediction" if classes is None else "probability",
        measures,
        table.n_rows,
    )


def _observed(model: Any, table: Table, y: Any, classes: Any) -> tuple[list[Name], np.ndarray | None]:
    """The targets' names and, if the table has them in full, rows by targets or each row's class."""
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
    return names, subject.class_codes(columns[0], classes)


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
