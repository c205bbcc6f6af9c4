"""A network's results: the learning rate range test, the losses by epoch, and the embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError, suggestion
from weald.model.model import Model
from weald.neural.network import Member
from weald.runtime.results import PlottableResult

MISSING_LABEL, UNSEEN_LABEL = "(missing)", "(unseen)"


@dataclass(frozen=True, eq=False, repr=False)
class RangeTest(PlottableResult):
    """The loss as the learning rate rises, with one batch at each rate."""

    table: pd.DataFrame
    suggestion: float

    @classmethod
    def of(cls, rates: np.ndarray, losses: np.ndarray) -> "RangeTest":
        """The suggestion is a tenth of the rate at the least loss: by then, training is about to diverge."""
        smooth = pd.Series(losses).rolling(11, center=True, min_periods=1).mean()
        table = pd.DataFrame({"learning_rate": rates, "loss": losses, "smoothed": smooth})
        return cls(table, float(f"{max(rates[smooth.argmin()] / 10, 1e-4):.2g}"))

    def title(self) -> str:
        return f"Suggested learning_rate: {self.suggestion:g}"

    def shown(self) -> pd.DataFrame:
        return self.table[::10]


@dataclass(frozen=True, eq=False, repr=False)
class Losses(PlottableResult):
    """The loss in each epoch. With early stopping these are from that first fit, and `chosen` is its best."""

    table: pd.DataFrame
    measure: str
    chosen: int | None

    def title(self) -> str:
        return f"{self.measure} by epoch"

    def notes(self) -> list[str]:
        return [f"All the rows were then trained for {self.chosen} epochs."] if self.chosen else []


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(PlottableResult):
    """A row for each category, then one for missing values if there were any, and one for unseen categories.

    `n_levels` is the number of categories.
    """

    most_rows_shown = 20

    table: pd.DataFrame
    column: str
    n_levels: int

    @classmethod
    def of(cls, model: Model, member: Member, column: Any) -> "Embedding":
        schema = model.schema
        names = [schema.features[categorical.feature].name for categorical in member.inputs.categoricals]
        name = str(column) if schema.named or isinstance(column, str) else f"x{column}"
        if name not in names:
            raise InputError(
                f"{column!r} has no embedding. {suggestion(name, names) if names else 'No column has one.'} "
                "To embed a column of numbers, declare it as 'text' in column_types."
            )
        categorical, vectors = member.inputs.categoricals[names.index(name)], member.tables[names.index(name)]
        feature = schema.features[categorical.feature]
        values = [int(value) for value in categorical.values[np.isfinite(categorical.values)].tolist()]
        if feature.operation == "code":
            categories: list[Any] = [schema.columns[feature.source].categories[code] for code in values]
        else:
            categories = [value + feature.origin for value in values]
        labels = [*categories, *[MISSING_LABEL] * (len(categorical.values) - len(categories)), UNSEEN_LABEL]
        table = pd.DataFrame(
            np.roll(vectors, -1, axis=0), pd.Index(labels, name=name), axis_names(name, categorical.width)
        )
        return cls(table, name, len(categories))

    def nearest(self, level: Any, n: int = 5) -> pd.Series:
        """The categories nearest to one, with their Euclidean distances.

        Parameters
        ----------
        level : category
            The category to start from.
        n : int, default 5
            The number of categories to return.
        """
        categories = self.table.iloc[: self.n_levels]
        spelled = list(map(str, categories.index))
        if str(level) not in spelled:
            raise InputError(f"{self.column!r} has no category {level!r}. {suggestion(level, spelled)}")
        at = spelled.index(str(level))
        distances = pd.Series(
            np.linalg.norm(categories - categories.iloc[at], axis=1), categories.index, name="distance"
        )
        return distances.drop(categories.index[at]).nsmallest(n)

    def title(self) -> str:
        return f"Embedding of {self.column}: {self.n_levels:,} categories, {self.table.shape[1]} wide"

    def shown(self) -> pd.DataFrame:
        return self.table.iloc[:, :6]

    def notes(self) -> list[str]:
        hidden = self.table.shape[1] - 6
        return [f"... and {hidden:,} more columns in .table"] if hidden > 0 else []


def axis_names(name: str, width: int) -> list[str]:
    return [f"{name}.{axis}" for axis in range(width)]
