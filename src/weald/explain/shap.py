"""`shap_values`: each column's part in each row's prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from weald.errors import InputError
from weald.explain import subject
from weald.explain.kernels.tree_shap import shapley_values
from weald.model.model import Model
from weald.runtime.results import Result
from weald.table.frames import Name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_VALUES = 2**30  # Eight gigabytes.


@dataclass(frozen=True, repr=False, eq=False)
class ShapValues(Result):
    """`base_values` plus the sum of `values` over the columns is each row's raw score, on `scale`."""

    values: np.ndarray
    """Rows by columns, and by `outputs` if there are several. Two classes have one output: the second."""
    base_values: np.ndarray
    data: pd.DataFrame
    """The rows as the model read them. A group of columns has no value."""
    outputs: list[Any]
    scale: str
    scales: list[str]
    """The scale of each output."""
    predictions: np.ndarray

    @property
    def columns(self) -> list[Name]:
        return self.data.columns.tolist()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each row and a column for each column or, with several outputs, for each pair."""
        columns = self.data.columns
        if self.values.ndim == 3:
            columns = pd.MultiIndex.from_product([columns, self.outputs], names=["column", "output"])
        return pd.DataFrame(self.values.reshape(len(self.values), -1), self.data.index, columns)

    def output_at(self, output: Any = None, row: int | None = None) -> int:
        """The position of an output. The default is the class predicted for `row`, or else most often."""
        if output is not None:
            return subject.position_of(output, self.outputs, "The values are of no class or target")
        predicted = self.predictions if row is None else self.predictions[row : row + 1]
        return int(np.argmax([np.count_nonzero(predicted == label) for label in self.outputs]))

    def of_output(self, at: int) -> tuple[np.ndarray, float]:
        """One output's values, and its base."""
        values = self.values.reshape(*self.data.shape, -1)
        return values[:, :, at], float(np.ravel(self.base_values[0])[at])

    def reasons(self, row: int = 0, output: Any = None) -> pd.DataFrame:
        """One row's columns with their values and contributions, the largest first."""
        row = subject.require_position(row, len(self.values), "row")
        contributions = self.of_output(self.output_at(output, row))[0][row]
        values = [subject.shown_value(value) for value in self.data.iloc[[row]].astype(object).iloc[0]]
        table = pd.DataFrame({"value": values, "contribution": contributions}, self.data.columns)
        return table.rename_axis("column").sort_values(
            "contribution", key=abs, ascending=False, kind="stable"
        )

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that library's plots. Levels and dates keep their text for display."""
        from shap import Explanation

        names = list(map(str, self.columns))
        return Explanation(
            self.values,
            self.base_values,
            data=np.column_stack([as_numbers(column) for _, column in self.data.items()]),
            display_data=self.data.to_numpy(object),
            feature_names=names,
            output_names=list(map(str, self.outputs)) if self.values.ndim == 3 else None,
        )

    def plot(self, row: int | None = None, **options: Any) -> "Axes":
        """A waterfall of one row, or a beeswarm of many."""
        from weald import plot

        if row is None and len(self.values) > 1:
            return plot.beeswarm(self, **options)
        return plot.waterfall(self, row=row or 0, **options)

    def title(self) -> str:
        if len(self.values) == 1:
            return f"Reasons for the prediction {subject.shown_value(np.ravel(self.predictions)[0])}"
        return f"SHAP values of {len(self.values):,} rows"

    def shown(self) -> pd.DataFrame:
        if len(self.values) == 1:
            return self.reasons()
        sizes = np.abs(self.values).reshape(*self.data.shape, -1).mean(axis=(0, 2))
        table = pd.DataFrame({"mean size": sizes}, self.data.columns.rename("column"))
        return table.sort_values("mean size", ascending=False, kind="stable")

    def notes(self) -> list[str]:
        if len(self.values) > 1:
            scale = self.scales[0] if len(self.outputs) == 1 else self.scale
            return [f"base_values plus a row's values add up to its {scale}."]
        at = self.output_at(row=0)
        values, base = self.of_output(at)
        start, end = map(subject.shown_value, (base, base + values.sum()))
        return [f"The contributions take the {self.scales[at]} from its average, {start}, to {end}."]


def shap_values(model: Any, X: Any, *, groups: Mapping[Any, Any] | None = None) -> ShapValues:
    """The exact Shapley value of each column for each row of `X`, under path-dependent TreeSHAP.

    A column is one player, however many features it became. `groups` maps a name to columns that play as one.
    """
    fitted, table = subject.fitted(model, "shap_values"), subject.table_of(X)
    names, player_of_column = subject.grouped(fitted.schema, groups)
    n_values = table.n_rows * len(names) * fitted.ensemble.n_outputs
    if n_values > MOST_VALUES:
        raise InputError(f"That is {n_values:,} values, and the limit is {MOST_VALUES:,}. Pass fewer rows.")
    features, n_threads = fitted.encode(table, model.n_jobs), subject.threads_of(model)
    values, base = contributions(fitted, features, player_of_column, n_threads)
    data = subject.readable_frame(fitted.schema, table).set_axis(subject.row_labels(X, table.n_rows))
    if groups:
        data = data.reindex(columns=names)
        data[[name for name in groups if name in names]] = ""
    predictions = fitted.answers(fitted.core.raw(features, n_threads))
    bases = np.tile(base, (table.n_rows, 1))
    if len(base) == 1:
        values, bases = values[..., 0], bases[:, 0]
    scales = [subject.raw_scale(fitted, output) for output in range(len(base))]
    outputs, scale = subject.output_names(fitted), subject.raw_scale(fitted)
    return ShapValues(values, bases, data, outputs, scale, scales, predictions)


def contributions(
    model: Model, features: Any, player_of_column: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by players by outputs, and each output's base."""
    ensemble, players = model.ensemble, player_of_column[subject.sources(model.schema)]
    values, expected = shapley_values(
        ensemble.trees, features, players, int(player_of_column.max()) + 1, ensemble.n_outputs, n_threads
    )
    values *= ensemble.scale
    base = ensemble.base + ensemble.scale * expected
    if model.link.kind != "identity" or model.link.bounds is None:
        return values, base
    # Where a bound holds a prediction back, the row's contributions shrink in proportion.
    sums = base + values.sum(axis=1)
    bounded, start = model.link.bounds(sums), model.link.bounds(base)
    changed = ((bounded != sums) | (start != base)) & (sums != base)
    values *= np.divide(bounded - start, sums - base, out=np.ones_like(sums), where=changed)[:, None]
    return values, start


def as_numbers(column: pd.Series) -> np.ndarray:
    """Numbers as they are, and anything else as its rank among the distinct values. A gap is NaN."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes = pd.factorize(column, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)
