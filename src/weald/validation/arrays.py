"""A table's targets and a model's predictions, as the arrays that an `Evaluation` holds."""

from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from weald.dataset import weights as weight_columns
from weald.dataset.sampling import weighted_median
from weald.dataset.targets import as_numbers
from weald.errors import InputError
from weald.estimators.base import Estimator
from weald.model.outcome import TRANSFORMS
from weald.table.arrays import as_arrow, as_values
from weald.table.categories import MISSING, UNSEEN, as_category_text
from weald.table.cells import one_array
from weald.table.column import Column
from weald.table.column_reading import read_column
from weald.table.frames import Name, Table
from weald.table.kinds import learn_column
from weald.validation.splitting import is_name


def is_weald_model(model: Any) -> bool:
    """Whether this is one of weald's estimators, which read raw tables and find their columns by name."""
    return isinstance(model, Estimator)


def features_for(model: Any, X: Any, table: Table, y: Any) -> Any:
    """`X` without the target's column, which another library's model would use as a feature."""
    if is_weald_model(model) or not is_name(y):
        return X
    at = table.position(y)
    if not table.named:
        return table.without([y]).matrix if table.matrix is not None else np.delete(X, at, axis=1)
    if isinstance(X, pa.Table | pa.RecordBatch):
        return X.remove_column(at)
    return X.drop(columns=X.columns[at]) if hasattr(X, "iloc") else X.drop(X.columns[at])


def read_numbers(table: Table, name: Name) -> np.ndarray:
    return as_numbers(table.values(table.position(name)), name)


def read_classes(table: Table, name: Name, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the classes, and the classes, with any that the model lacks at the end.

    Labels match as categories do, so a file's "yes" or 1.0 is the model's True or 1.
    """
    values = table.values(table.position(name))
    known = as_category_text(one_array(as_arrow(as_values(np.asarray(classes), name)))).to_pylist()
    codes = np.array(read_column(Column(name, "category", tuple(known)), values).expand(), np.intp)
    if n_missing := np.count_nonzero(codes == MISSING):
        raise InputError(
            f"{name!r} is missing in {n_missing:,} of the rows. Fill those in, or leave the rows out."
        )
    new = np.flatnonzero(codes == UNSEEN)
    if not len(new):
        return codes, classes
    column, cells = learn_column(name, values.take(new), "text")
    if len(new) == len(codes):
        raise InputError(
            f"No value of {name!r} is one of the model's classes: it has {list(column.categories[:3])}, and the "
            f"model has {known[:3]}. Spell the classes as in training."
        )
    codes[new] = len(classes) + cells.expand()
    return codes, np.array([*classes.tolist(), *column.categories], object)


def read_weights(table: Table, given: Any) -> np.ndarray | None:
    weights = weight_columns.read_weights(table, given)
    if weights is not None and not weights.any():
        raise InputError("Every row has a weight of zero, so there is nothing to score.")
    return weights


def predictions(model: Any, X: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """What the model predicts and, if it can, its probabilities; both in terms of `classes`."""
    if not is_classifier(model):
        predicted = np.asarray(model.predict(X), np.float64)
        require_one_target(predicted.size == len(predicted))
        return predicted.ravel(), None
    assert classes is not None
    probabilities = None
    if hasattr(model, "predict_proba"):
        probabilities = widen(model.predict_proba(X), model.classes_, classes)
    if probabilities is not None and is_weald_model(model):
        return probabilities.argmax(axis=1), probabilities
    # Another library's classifier may have a threshold of its own.
    return positions(model.predict(X), classes), probabilities


def positions(labels: Any, classes: np.ndarray) -> np.ndarray:
    return read_classes(as_column(labels), "y", classes)[0]


def widen(probabilities: Any, known: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Probabilities with a column for each of `classes`. A class that is not `known` gets zero."""
    wide = np.zeros((len(probabilities), len(classes)))
    wide[:, positions(known, classes)] = probabilities
    return wide


def as_column(values: Any) -> Table:
    """A table whose one column is named "y"."""
    return Table(len(values), ["y"], named=True, sources=[np.asarray(values)])


def best_constants(
    actual: np.ndarray, classes: np.ndarray | None, weights: np.ndarray | None, transform: str | None
) -> dict[str, Any]:
    """The best constant prediction for each score, as fields of an `Evaluation`."""
    if classes is not None:
        counts = np.bincount(actual, weights, len(classes))
        return {"guess": counts / counts.sum()}
    found = {"guess": np.average(actual, weights=weights), "median": weighted_median(actual, weights)}
    if transform:
        forward, back = TRANSFORMS[transform]
        with np.errstate(divide="ignore", invalid="ignore"):
            found["log_mean"] = back(np.average(forward(actual), weights=weights))
    return {name: np.asarray(value) for name, value in found.items()}


def require_one_target(holds: bool) -> None:
    if not holds:
        raise InputError("The model predicts several targets, and these scores are for one. Use its `score`.")
