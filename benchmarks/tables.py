"""The tables of a benchmark folder, prepared without weald, so that every entrant gets the same input.

A folder holds `NAME.parquet` files and a `catalog.json` that lists, for each table, its `name`, `target`,
`task`, `train_rows` (the first rows train, the rest test), `log_target`, `time` column, `credit`, and `use`
(`develop` or `report`).
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import parquet

DATE_PARTS = ("year", "month", "day", "dayofweek", "dayofyear", "hour")
IDENTIFIER_MIN_VALUES = 10
IDENTIFIER_MIN_ROWS_PER_VALUE = 3


@dataclass
class Table:
    """`train` and `test` are raw frames without the target.

    The target is logged where the catalog says so, and classes are numbered from 0.
    """

    name: str
    features: pd.DataFrame
    y: np.ndarray
    train_rows: int
    classify: bool
    time: str | None = None

    @cached_property
    def train(self) -> pd.DataFrame:
        return self.features.iloc[: self.train_rows]

    @cached_property
    def test(self) -> pd.DataFrame:
        return self.features.iloc[self.train_rows :]

    @property
    def y_train(self) -> np.ndarray:
        return self.y[: self.train_rows]

    @property
    def y_test(self) -> np.ndarray:
        return self.y[self.train_rows :]

    @cached_property
    def typed(self) -> pd.DataFrame:
        """Every row, with text that holds only numbers and blanks as numbers."""
        return self.features.apply(_parse_numbers)

    @cached_property
    def categories(self) -> pd.DataFrame:
        """Every row, with dates as parts and text as categories."""
        columns = {}
        for name, column in self.typed.items():
            if column.dtype.kind == "M":
                parts = {f"{name}_{part}": getattr(column.dt, part) for part in DATE_PARTS}
                columns |= {part: values for part, values in parts.items() if values.any()}
                columns[f"{name}_elapsed"] = (column - column.min()).dt.total_seconds() / 86_400
            else:
                columns[name] = column if column.dtype.kind in "biuf" else column.astype("category")
        return pd.DataFrame(columns)

    @cached_property
    def identifiers(self) -> list[str]:
        """The integer columns that could be identifiers: those with many values, which repeat."""
        counts = self.train.select_dtypes("integer").nunique()
        most = self.train_rows / IDENTIFIER_MIN_ROWS_PER_VALUE
        return list(counts.index[counts.between(IDENTIFIER_MIN_VALUES, most)])

    @cached_property
    def with_identifiers(self) -> pd.DataFrame:
        """`categories`, and a categorical copy of each identifier. The number stays, as it may be a quantity."""
        copies = self.features[self.identifiers].astype("category")
        return self.categories.join(copies.add_suffix("_category"))

    @cached_property
    def matrix(self) -> np.ndarray:
        """Every row as float32, with text as codes and missing values below the column's least value."""
        matrix = np.empty(self.categories.shape, np.float32)
        for index, (_, column) in enumerate(self.categories.items()):
            numbers = column.cat.codes if column.dtype == "category" else column
            matrix[:, index] = numbers.fillna(numbers.min() - 1) if numbers.hasnans else numbers
        return matrix

    @property
    def X_train(self) -> np.ndarray:
        return self.matrix[: self.train_rows]

    @property
    def X_test(self) -> np.ndarray:
        return self.matrix[self.train_rows :]

    def predict(self, model: Any, X: Any) -> np.ndarray:
        """The prediction that `error` scores."""
        return model.predict_proba(X) if self.classify else model.predict(X)

    def error(self, predicted: np.ndarray) -> float:
        """RMSE on the test rows or, given probabilities, the root of the Brier score summed over classes."""
        if not self.classify:
            return float(np.sqrt(np.mean((np.ravel(predicted) - self.y_test) ** 2)))
        residuals = np.zeros((len(self.y_test), self.y.max() + 1))
        residuals[:, np.unique(self.y_train)] = predicted
        residuals[np.arange(len(residuals)), self.y_test] -= 1
        return float(np.sqrt(np.sum(residuals**2) / len(residuals)))


def _parse_numbers(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_string_dtype(column.dtype):
        return column
    try:
        return pd.to_numeric(column.str.strip())
    except ValueError:
        return column


def catalog(folder: str | Path) -> dict[str, dict[str, Any]]:
    entries = json.loads(Path(folder, "catalog.json").read_text(encoding="utf-8"))
    return {entry["name"]: entry for entry in entries}


def load(folder: str | Path, name: str) -> Table:
    entry = catalog(folder)[name]
    # In one chunk, since fastforest takes no more.
    features = parquet.read_table(Path(folder, f"{name}.parquet")).combine_chunks().to_pandas()
    target = features.pop(entry["target"])
    classify = entry["task"] == "classification"
    y = pd.factorize(target, sort=True)[0] if classify else target.to_numpy(np.float64)
    y = np.log(y) if entry["log_target"] else y
    return Table(name, features, y, entry["train_rows"], classify, entry["time"])


def generated(rows: int, n_classes: int = 0) -> Table:
    """A table with numbers, missing values, text and dates, on which an entrant warms up."""
    random = np.random.default_rng(0)
    features = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    features.loc[::7, "c"] = np.nan
    features["text"] = random.choice(list("wxyz"), rows)
    features["date"] = pd.date_range("2020-01-01", periods=rows)
    y = features["a"].to_numpy() + random.normal(size=rows)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    return Table("generated", features, y, rows * 4 // 5, n_classes > 0, "date")
