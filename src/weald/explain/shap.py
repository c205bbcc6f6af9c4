"""`shap_values`: how much each column contributes to each row's prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError
from weald.explain.arguments import model_of, position_of, require_position, row_labels, table_of, threads_of
from weald.explain.columns import group_columns, source_columns, typed_frame
from weald.explain.kernels.tree_shap import shapley_values
from weald.explain.labels import output_names, raw_scale, shown_value
from weald.explain.words import moving_words
from weald.model.model import Model
from weald.runtime.results import PlottableResult
from weald.table.frames import Name

MOST_VALUES = 2**30  # Eight gigabytes.


@dataclass(frozen=True, repr=False, eq=False)
class ShapValues(PlottableResult):
    """`base_values` plus the sum of `values` over the columns is each row's raw score, on `scale`.

    `plot()` draws a beeswarm of all the rows, and `plot(row=0)` a waterfall of one.
    """

    values: np.ndarray
    """Shape (rows, columns), or (rows, columns, outputs). Two classes have one output: the second class."""
    base_values: np.ndarray
    data: pd.DataFrame
    """The rows as the model read them. A group of columns has no value."""
    outputs: list[Any]
    scale: str
    scales: list[str]
    """The scale of each output."""
    predictions: np.ndarray
    text_model: Model | None = None
    """The model, if it uses words, so that reasons can name them."""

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
        """The position of an output in `outputs`.

        Parameters
        ----------
        output : class or target, optional
            The class or target to explain. By default it is the class that is predicted most often.
        row : int, optional
            The position of a row, whose predicted class is then the default.
        """
        if output is not None:
            return position_of(output, self.outputs, "There is no class or target")
        predicted = self.predictions if row is None else self.predictions[row : row + 1]
        return int(np.argmax([np.count_nonzero(predicted == label) for label in self.outputs]))

    def of_output(self, at: int) -> tuple[np.ndarray, float]:
        """One output's values, of shape (rows, columns), and its base value.

        Parameters
        ----------
        at : int
            The output's position in `outputs`.
        """
        values = self.values.reshape(*self.data.shape, -1)
        return values[:, :, at], float(np.ravel(self.base_values[0])[at])

    def reasons(self, row: int = 0, output: Any = None) -> pd.DataFrame:
        """One row's columns with their values and contributions, the largest first.

        Parameters
        ----------
        row : int, default 0
            The position of the row.
        output : class or target, optional
            The class or target to explain. By default it is the row's predicted class.
        """
        row = require_position(row, len(self.values), "row")
        contributions = self.of_output(self.output_at(output, row))[0][row]
        values = [shown_value(value) for value in self.data.iloc[[row]].astype(object).iloc[0]]
        table = pd.DataFrame({"value": values, "contribution": contributions}, self.data.columns)
        if (model := self.text_model) is not None:
            at = self.output_at(output, row)
            cells = zip(self.columns, self.data.iloc[row], contributions, strict=True)
            table["words"] = [moving_words(model, name, text, at, size) for name, text, size in cells]
        return table.rename_axis("column").sort_values(
            "contribution", key=abs, ascending=False, kind="stable"
        )

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that library's plots. Categories and dates keep their text for display."""
        from shap import Explanation

        names = list(map(str, self.columns))
        return Explanation(
            self.values,
            self.base_values,
            data=np.column_stack([_numbers_or_ranks(column) for _, column in self.data.items()]),
            display_data=self.data.to_numpy(object),
            feature_names=names,
            output_names=list(map(str, self.outputs)) if self.values.ndim == 3 else None,
        )

    def title(self) -> str:
        if len(self.values) == 1:
            return f"Reasons for the prediction {shown_value(np.ravel(self.predictions)[0])}"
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
        start, end = map(shown_value, (base, base + values.sum()))
        return [f"The contributions take the {self.scales[at]} from its average, {start}, to {end}."]


def shap_values(model: Any, X: Any, *, groups: Mapping[Any, Any] | None = None) -> ShapValues:
    """The exact SHAP value of each column for each row, by path-dependent TreeSHAP.

    A column gets one value, however many features were made from it. Where a prediction is clipped to the
    target's bounds, its values are scaled so that they still add up to it.

    Parameters
    ----------
    model : estimator
        A fitted weald model. It must be made of trees.
    X : table
        The rows to explain.
    groups : dict, optional
        Maps a name to columns that count as one, as in `{'place': ['latitude', 'longitude']}`.
    """
    fitted, table = model_of(model, "shap_values"), table_of(X)
    names, player_of_column = group_columns(fitted.schema, groups)
    n_values = table.n_rows * len(names) * fitted.ensemble.n_outputs
    if n_values > MOST_VALUES:
        raise InputError(f"That is {n_values:,} values, and the limit is {MOST_VALUES:,}. Pass fewer rows.")
    features, n_threads = fitted.encode(table, model.n_jobs), threads_of(model)
    values, base = contributions(fitted, features, player_of_column, n_threads)
    data = typed_frame(fitted.schema, table).set_axis(row_labels(X, table.n_rows))
    if groups:
        data = data.reindex(columns=names)
        data[[name for name in groups if name in names]] = ""
    predictions = fitted.answers(fitted.core.raw(features, n_threads))
    bases = np.tile(base, (table.n_rows, 1))
    if len(base) == 1:
        values, bases = values[..., 0], bases[:, 0]
    scales = [raw_scale(fitted, output) for output in range(len(base))]
    outputs, scale = output_names(fitted), raw_scale(fitted)
    text_model = fitted if fitted.schema.text_score_slots else None
    return ShapValues(values, bases, data, outputs, scale, scales, predictions, text_model)


def contributions(
    model: Model, features: Any, player_of_column: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """SHAP values of shape (rows, players, outputs), and each output's base value.

    A player is a column, or a group of columns that count as one.
    """
    ensemble, players = model.ensemble, player_of_column[source_columns(model.schema)]
    values, expected = shapley_values(
        ensemble.trees, features, players, int(player_of_column.max()) + 1, ensemble.n_outputs, n_threads
    )
    values *= ensemble.scale
    base = ensemble.base + ensemble.scale * expected
    if model.link.kind != "identity" or model.link.bounds is None:
        return values, base
    # Where a prediction is clipped to the target's bounds, its contributions are scaled to add up to it.
    sums = base + values.sum(axis=1)
    bounded, start = model.link.bounds(sums), model.link.bounds(base)
    changed = ((bounded != sums) | (start != base)) & (sums != base)
    values *= np.divide(bounded - start, sums - base, out=np.ones_like(sums), where=changed)[:, None]
    return values, start


def _numbers_or_ranks(column: pd.Series) -> np.ndarray:
    """Numbers as they are, and anything else as its rank among the distinct values. Missing is NaN."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes = pd.factorize(column, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)
