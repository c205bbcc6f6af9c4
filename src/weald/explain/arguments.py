"""Reads and checks the arguments that explanations share: a model, a table, counts and positions."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from weald.dataset.sampling import sample_rows
from weald.errors import InputError, suggestion
from weald.estimators.base import Estimator
from weald.forest.out_of_bag_scores import bags_of_model
from weald.model.model import Model
from weald.runtime.threads import thread_count
from weald.table.frames import Table, as_table
from weald.table.keys import group_codes
from weald.validation import arrays


def model_of(estimator: Any, needed_for: str) -> Model:
    if not isinstance(estimator, Estimator):
        raise InputError(
            f"{needed_for} takes a fitted weald model first, such as a forest or the result of weald.load, "
            f"but got a {type(estimator).__name__}."
        )
    return estimator._model


def leaves_rows_out(model: Model, training: Table) -> bool:
    """Whether the model is a forest that has out-of-bag rows in this table, on which it was trained."""
    if model.bagging is None:
        return False
    group, kept = model.origin.group, model.origin.kept_rows()
    groups = None if group is None else group_codes(training if kept is None else training.take(kept), group)
    return bags_of_model(model, groups).leaves_rows_out


def threads_of(estimator: Any) -> int:
    return thread_count(getattr(estimator, "n_jobs", None))


def table_of(X: Any) -> Table:
    """A table with at least one row. A single row may be a mapping, a series or a flat array."""
    if isinstance(X, pd.Series):
        X = X.to_dict()
    if isinstance(X, Mapping):
        X = pd.DataFrame([X])
    table = as_table(X[None] if isinstance(X, np.ndarray) and X.ndim == 1 else X)
    if not table.n_rows:
        raise InputError("The table has no rows, so there is nothing to explain.")
    return table


def row_labels(X: Any, n_rows: int) -> pd.Index:
    """A pandas frame's own index, or else positions."""
    own = isinstance(X, pd.DataFrame) and X.index.nlevels == 1
    return (X.index if own else pd.RangeIndex(n_rows)).rename("row")


def rows_to_explain(n_rows: int, most: int | None, seed: Any) -> np.ndarray:
    """The sorted positions of all the rows, or of a simple random sample of `most` of them."""
    if most is not None:
        require_count(most, "max_rows")
    return sample_rows(n_rows, n_rows if most is None else most, seed)


def require_count(count: Any, name: str, least: int = 1) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"`{name}` must be a whole number from {least} up, not {count!r}.")


def require_position(position: Any, count: int, name: str) -> int:
    if (
        isinstance(position, bool)
        or not isinstance(position, Integral)
        or not -count <= int(position) < count
    ):
        raise InputError(f"`{name}` must be a position from 0 to {count - 1:,}, not {position!r}.")
    return int(position) % count


def position_of(name: Any, known: list[Any], what: str = "The model uses no column") -> int:
    """A name matches as it is or as text, since a file or a command line turns 1 into "1"."""
    for names, wanted in ((known, name), (list(map(str, known)), str(name))):
        if wanted in names:
            return names.index(wanted)
    raise InputError(f"{what} {name!r}. {suggestion(name, known)}")


def class_codes(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    codes = arrays.positions(labels, classes)
    return np.where(codes < len(classes), codes, -1)
