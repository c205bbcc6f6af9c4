"""What a network shows of itself: its range test, its losses and its embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError, suggestion
from weald.model.model import Model
from weald.neural.network import Member
from weald.runtime.results import Result

GAP_LABEL, UNKNOWN_LABEL = "(missing)", "(unseen)"


@dataclass(frozen=True, eq=False, repr=False)
class RangeTest(Result):
    """The loss as the learning rate rises, one batch a rate."""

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

    def plot(self, ax: Any = None) -> Any:
        from weald import plot

        return plot.range_test(self, ax=ax)


@dataclass(frozen=True, eq=False, repr=False)
class Losses(Result):
    """The loss in each epoch. With early stopping these are the trial's, and `chosen` is its best epoch."""

    table: pd.DataFrame
    measure: str
    chosen: int | None

    def title(self) -> str:
        return f"{self.measure} by epoch"

    def notes(self) -> list[str]:
        return [f"All the rows were then trained for {self.chosen} epochs."] if self.chosen else []

    def plot(self, ax: Any = None) -> Any:
        from weald import plot

        return plot.losses(self, ax=ax)


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Result):
    """A row for each level of a column, then one for gaps if it had any, and one for unseen levels."""

    most_rows_shown = 20

    table: pd.DataFrame
    column: str
    n_levels: int

    @classmethod
    def of(cls, model: Model, member: Member, column: Any) -> "Embedding":
        schema = model.schema
        names = [schema.features[category.feature].name for category in member.inputs.categories]
        name = str(column) if schema.named or isinstance(column, str) else f"x{column}"
        if name not in names:
            raise InputError(
                f"{column!r} has no embedding. {suggestion(name, names) if names else 'No column has one.'} "
                "To embed a column of numbers, declare it as 'text' in column_types."
            )
        category, vectors = member.inputs.categories[names.index(name)], member.tables[names.index(name)]
        feature = schema.features[category.feature]
        values = [int(value) for value in category.values[np.isfinite(category.values)].tolist()]
        if feature.operation == "code":
            levels: list[Any] = [schema.columns[feature.source].categories[code] for code in values]
        else:
            levels = [value + feature.origin for value in values]
        labels = [*levels, *[GAP_LABEL] * (len(category.values) - len(levels)), UNKNOWN_LABEL]
        table = pd.DataFrame(
            np.roll(vectors, -1, axis=0), pd.Index(labels, name=name), axis_names(name, category.width)
        )
        return cls(table, name, len(levels))

    def nearest(self, level: Any, n: int = 5) -> pd.Series:
        """The `n` levels nearest to this one, with their Euclidean distances."""
        levels = self.table.iloc[: self.n_levels]
        spelled = list(map(str, levels.index))
        if str(level) not in spelled:
            raise InputError(f"{self.column!r} has no level {level!r}. {suggestion(level, spelled)}")
        at = spelled.index(str(level))
        distances = pd.Series(np.linalg.norm(levels - levels.iloc[at], axis=1), levels.index, name="distance")
        return distances.drop(levels.index[at]).nsmallest(n)

    def title(self) -> str:
        return f"Embedding of {self.column}: {self.n_levels:,} levels, {self.table.shape[1]} wide"

    def shown(self) -> pd.DataFrame:
        return self.table.iloc[:, :6]

    def notes(self) -> list[str]:
        hidden = self.table.shape[1] - 6
        return [f"... and {hidden:,} more columns in .table"] if hidden > 0 else []

    def plot(self, ax: Any = None) -> Any:
        from weald import plot

        return plot.embedding(self, ax=ax)


def axis_names(name: str, width: int) -> list[str]:
    return [f"{name}.{axis}" for axis in range(width)]
