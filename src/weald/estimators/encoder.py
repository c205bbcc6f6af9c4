"""weald's encoding of a raw table, as a transformer for any other model."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from weald.dataset.dataset import Roles
from weald.dataset.prepare import prepare
from weald.dataset.steps import text_encoder
from weald.dataset.targets import names_in
from weald.errors import InputError
from weald.runtime.threads import thread_count, thread_map
from weald.table.encode import ColumnTypes, encode, learn, unseen_counts
from weald.table.features import Feature
from weald.table.frames import Name, Table, as_table
from weald.table.missing import MissingValues, declare_missing
from weald.table.schema import Schema

_MISSING_FILL = -1
_SAMPLE = 2048


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a table of numbers, text, booleans, dates and missing values into a matrix of numbers.

    Text becomes ordinal codes that do not depend on the order of the rows, and a date becomes its calendar parts
    and elapsed time. Missing values and unseen categories are NaN. `y` is ignored, unless `words` is set.

    Parameters
    ----------
    column_types : dict, optional
        By column: "number", "text" (categorical), "date", "boolean", a list of ordered categories, or a date
        format.
    missing_values : str, number, list or dict, optional
        Words, numbers or dates that stand for a missing value: in every column, or in a dict by column.
    fill_gaps : bool, default False
        Impute missing values: with the training median, or the code -1 in a categorical column. Each other
        column that had missing values in training gains an indicator, `name.missing`, after all the features.
    words : {"regression", "classification"}, optional
        Learn scores of the words of text columns from `y`, a target of this kind. `fit_transform` cross-fits them, so
        it differs from `fit` followed by `transform`.
    dtype : numpy.float64 or numpy.float32, default numpy.float64
        The type of the result.
    n_jobs : int, optional
        The number of threads. The default is every core that the process may use.

    Attributes
    ----------
    schema_ : Schema
        Each column's type and categories, and the features made of it.
    fills_ : ndarray or None
        The imputed value of each feature of `schema_`.
    """

    def __init__(
        self,
        column_types: ColumnTypes | None = None,
        *,
        missing_values: MissingValues = None,
        fill_gaps: bool = False,
        words: str | None = None,
        dtype: Any = np.float64,
        n_jobs: int | None = None,
    ) -> None:
        self.column_types = column_types
        self.missing_values = missing_values
        self.fill_gaps = fill_gaps
        self.words = words
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns each column's type and categories. `y` is ignored."""
        self._learn(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform` in one pass. `y` is ignored."""
        return self._fill(self._learn(X, y))

    def transform(self, X: Any) -> Any:
        """The features, of shape (n, n_features). Columns are matched by name."""
        check_is_fitted(self)
        table, n_threads = self._as_table(X), thread_count(self.n_jobs)
        return self._fill(encode(self.schema_, table, n_threads, dtype=self.dtype, spare=len(self._flagged)))

    def unseen_counts(self, X: Any) -> dict[Name, int]:
        """The number of rows whose category was not seen in training, for each column that has any."""
        check_is_fitted(self)
        return unseen_counts(self.schema_, X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The features' names. `input_features` names the columns, if the fitted table had no names."""
        check_is_fitted(self)
        schema = self.schema_
        stems = [str(name) if schema.named else f"x{name}" for name in schema.names]
        given = stems if input_features is None else list(map(str, input_features))
        if hasattr(self, "feature_names_in_") and given != stems:
            raise InputError("input_features is not equal to feature_names_in_.")
        if len(given) != len(stems):
            raise InputError(
                f"input_features should have length equal to the {len(stems)} columns fitted on."
            )
        names = [given[one.source] + one.name.removeprefix(stems[one.source]) for one in schema.features]
        taken = set(names)
        for slot in self._flagged:
            flag = f"{given[schema.features[slot].source]}.missing"
            while flag in taken:
                flag += "_"
            names.append(flag)
        return np.array(names, dtype=object)

    def _as_table(self, X: Any) -> Table:
        table = as_table(X)
        if self.fill_gaps and not isinstance(table.matrix, np.ndarray | None):
            raise InputError("fill_gaps does not take a sparse matrix. Leave it off, or pass X.toarray().")
        return table

    def _learn(self, X: Any, y: Any) -> Any:
        if self.dtype not in (np.float32, np.float64, "float32", "float64", float):
            raise InputError(f"dtype must be float32 or float64, not {self.dtype!r}.")
        table, n_threads = declare_missing(self._as_table(X), self.missing_values), thread_count(self.n_jobs)
        most_flags = table.n_columns if self.fill_gaps else 0
        if self.words is None:
            self.schema_, matrix = learn(
                table, self.column_types, n_threads, dtype=self.dtype, spare=most_flags
            )
        else:
            self.schema_, matrix = self._learn_words(table, y, most_flags)
        self.n_features_in_ = table.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if table.named and all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        self.fills_: np.ndarray | None = None
        self._flagged: list[int] = []
        if not self.fill_gaps:
            return matrix
        features = self.schema_.features
        found = thread_map(lambda at: _filling(features[at], matrix[:, at]), range(len(features)), n_threads)
        self.fills_ = np.array([fill for fill, _ in found])
        # The parts of a date are missing together, so one flag serves them all.
        by_source = {features[slot].source: slot for slot, (_, incomplete) in enumerate(found) if incomplete}
        self._flagged = list(by_source.values())
        return matrix[:, : len(features) + len(by_source)]

    def _learn_words(self, table: Table, y: Any, spare: int) -> tuple[Schema, Any]:
        if self.words not in ("regression", "classification"):
            raise InputError(f"words must be 'regression', 'classification' or None, not {self.words!r}.")
        if y is None or names_in(table, table.resolve(y)):
            raise InputError("With `words`, y must hold the target's values. Leave the target out of X.")
        roles, n_threads = (
            Roles(self.words == "classification", column_types=self.column_types),
            thread_count(self.n_jobs),
        )
        dataset = text_encoder(prepare(table, y, None, roles, n_threads), n_threads).fit_transform()
        matrix = dataset.features.astype(self.dtype)
        return dataset.schema, np.pad(matrix, [(0, 0), (0, spare)]) if spare else matrix

    def _fill(self, matrix: Any) -> Any:
        """Fill the missing values in place, and write the flags in the columns left spare for them."""
        fills = self.fills_
        if fills is None:
            return matrix
        flags = {slot: len(fills) + at for at, slot in enumerate(self._flagged)}

        def fill(slot: int) -> None:
            missing = np.isnan(matrix[:, slot])
            if missing.any():
                np.putmask(matrix[:, slot], missing, float(fills[slot]))
            if slot in flags:
                matrix[:, flags[slot]] = missing

        thread_map(fill, range(len(fills)), thread_count(self.n_jobs) if len(matrix) > 50_000 else 1)
        return matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = not self.fill_gaps
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags


def _filling(feature: Feature, values: np.ndarray) -> tuple[float, bool]:
    """What a missing value in this feature becomes, and whether it needs a flag."""
    if feature.operation == "code":
        return _MISSING_FILL, False
    n_present = len(values) - int(np.count_nonzero(np.isnan(values)))
    median = _median(values, n_present) if n_present else 0.0
    return median if np.isfinite(median) else 0.0, n_present < len(values)


def _median(values: np.ndarray, n_present: int) -> float:
    """The exact median of the values that are not NaN. A sample brackets it, so that few are sorted."""
    ranks = np.array([(n_present - 1) // 2, n_present // 2])
    if n_present > 4 * _SAMPLE:
        sample = np.sort(values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)])
        n_sampled = np.count_nonzero(sample == sample)
        low, high = sample[int(0.46 * n_sampled)], sample[int(0.54 * n_sampled)]
        # Ties with either end are only counted: in a column of few values they are most of the rows.
        above_low, below_high = values > low, values < high
        if np.count_nonzero(values < low) <= ranks[0] and ranks[1] < np.count_nonzero(values <= high):
            middle = np.sort(np.append(values.compress(above_low & below_high), [low, high]))
            n_up_to_low = n_present - np.count_nonzero(above_low)
            return _midpoint(middle.take(ranks - n_up_to_low + 1, mode="clip"))
    return _midpoint(np.sort(values)[ranks])


def _midpoint(pair: np.ndarray) -> float:
    return float(pair[0]) / 2 + float(pair[1]) / 2
