"""The model, the rows and the scores that every section of the report uses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from weald.dataset.targets import columns_of
from weald.errors import InputError
from weald.explain.arguments import leaves_rows_out, model_of, table_of
from weald.model.model import Model
from weald.table.column import Column
from weald.table.encode import match_columns
from weald.table.frames import Name, Table
from weald.validation.evaluate import evaluate
from weald.validation.evaluation import Evaluation


@dataclass(frozen=True, eq=False)
class ReportContext:
    estimator: Any
    table: Table
    y: Any
    target: Name
    evaluation: Evaluation
    scored: np.ndarray
    """The positions in `table` of the evaluation's rows."""
    is_training: bool
    """Whether `table` is the one that the model was fitted on."""
    train: Table | None
    """That table, if it is another one and was given."""

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, train: Any) -> "ReportContext":
        model, table = model_of(estimator, "report"), table_of(X)
        if y is None and model.target is None:
            raise InputError("The report needs one target. Pass `y`: a column's name, or the values.")
        y = model.target if y is None else y
        names = [*columns_of(table, y, "target")[0], *model.outcome.names, "the target"]
        is_training = model.is_training_table(table)
        out_of_bag = is_training and leaves_rows_out(model, table)
        evaluation = evaluate(estimator, table, y, rows="out-of-bag" if out_of_bag else None)
        scored = np.arange(table.n_rows)
        if len(evaluation.actual) < table.n_rows:
            predicted = estimator.out_of_bag(table, y)[1]
            scored = scored[~np.isnan(predicted.reshape(table.n_rows, -1)[:, 0])]
        train = None if train is None or is_training else table_of(train)
        return cls(estimator, table, y, names[0], evaluation, scored, is_training, train)

    @property
    def model(self) -> Model:
        return self.estimator.model_

    @cached_property
    def column_types(self) -> dict[Name, Column]:
        return {column.name: column for column in self.model.schema.columns}

    def columns_of(self, table: Table) -> dict[Name, Any]:
        """The columns that the model reads, by name."""
        schema = self.model.schema
        return dict(zip(schema.names, map(table.values, match_columns(schema, table)), strict=True))


def table_from(columns: dict[Name, Any], n_rows: int) -> Table:
    return Table(n_rows, list(columns), named=True, sources=list(columns.values()))
