"""Reads targets and weights, whether they come as values or as the names of columns."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.model.outcome import Transform
from weald.table.arrays import Values, as_arrow, as_values
from weald.table.cells import one_array
from weald.table.conversion import guess_and_convert
from weald.table.frames import Name, Table, as_table

MOST_CLASSES = 10_000
_MOST_NUMBERED_CLASSES = 10
_FEWEST_ROWS_TO_JUDGE = 50  # Below this, a class for nearly every row may be a toy and not a mistake.


def names_in(table: Table, given: Any) -> list[Name]:
    """The columns that `given` names, or none if it holds values."""
    if isinstance(given, str | int | np.integer):
        return [table.labels[table.position(given)]]  # type: ignore[arg-type]
    if (
        isinstance(given, list | tuple)
        and table.named
        and given
        and all(isinstance(one, str) for one in given)
    ):
        found = [table.find(name) is not None for name in given[: table.n_columns + 1]]
        if all(found) or (any(found) and len(given) != table.n_rows):
            return [table.labels[table.position(name)] for name in given]
    return []


def columns_of(table: Table, given: Any, role: str) -> tuple[list[Name], list[Values]]:
    """The names, if it has any, and the values of each column of a target or of the weights."""
    if given is None:
        raise InputError(
            "Fitting requires y to be passed, but the target y is None. Give values or a column's name."
        )
    if names := names_in(table, given):
        return names, [table.values(table.position(name)) for name in names]
    if hasattr(given, "toarray"):
        raise InputError(f"The {role} is a sparse matrix, which is not supported. Pass it as y.toarray().")

    if isinstance(given, pa.Array | pa.ChunkedArray):
        columns = [as_values(given, role)]
    elif getattr(given, "ndim", None) == 1 and hasattr(given, "dtype"):
        columns = [as_values(given if hasattr(given, "values") else np.asarray(given), role)]
    elif hasattr(given, "to_arrow") and not hasattr(given, "columns"):
        columns = [as_values(given.to_arrow(), role)]
    elif hasattr(given, "columns"):
        frame = as_table(given)
        names, columns = frame.names, [frame.values(at) for at in range(frame.n_columns)]
    else:
        array = np.asarray(given)
        array = (
            np.asarray(given, object) if array.dtype.kind == "U" and not hasattr(given, "dtype") else array
        )
        if array.ndim not in (1, 2) or not array.shape[-1] * array.ndim:
            raise InputError(f"The {role} must be one value a row, but it has the shape {array.shape}.")
        columns = [as_values(column, role) for column in array.reshape(len(array), -1).T]
    if len(columns[0]) != table.n_rows:
        raise InputError(
            f"The {role} has {len(columns[0]):,} values, but the table has {table.n_rows:,} rows: "
            "inconsistent numbers of samples."
        )
    name = getattr(given, "name", None)
    return [name] if isinstance(name, str) and name else names, columns


def warn_if_column_vector(given: Any) -> None:
    if getattr(given, "ndim", 1) == 2 and given.shape[1] == 1 and not hasattr(given, "columns"):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)


def as_numbers(values: Values, name: Name) -> np.ndarray:
    """Finite doubles. Text is read by the rules for any column of numbers."""
    if not isinstance(values, np.ndarray):
        try:
            typed = (
                values if pa.types.is_boolean(values.type) else guess_and_convert(name, values, "number")[1]
            )
        except InputError as error:
            raise InputError(f"{name!r} must hold numbers; for classes, use a classifier. {error}") from None
        values = one_array(typed).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    numbers = values.astype(np.float64, copy=False)
    _require_complete(len(numbers) - np.count_nonzero(np.isfinite(numbers)), name)
    return numbers


def require_transformable(numbers: np.ndarray, transform: Transform | None, name: Name) -> None:
    least = {"log": 0, "log1p": -1, None: -np.inf}[transform]
    if transform and (count := np.count_nonzero(numbers <= least)):
        remedy = (
            "Use target_transform='log1p'"
            if transform == "log" and numbers.min() > -1
            else "Drop the transform"
        )
        raise InputError(
            f"{name!r} is {least} or less in {count:,} of the rows, which {transform} cannot take. "
            f"{remedy}, or leave those rows out."
        )


def are_numbered_classes(numbers: np.ndarray) -> bool:
    """Whether a target of numbers is taken for classes: a few whole ones, each in two rows on average."""
    distinct = np.unique(numbers)
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(numbers) // 2))
    return few and bool((distinct == np.floor(distinct)).all())


def read_labels(values: Values, name: Name) -> np.ndarray:
    classes, codes = _sort_classes(values, name)
    return classes[codes]


def as_classes(values: Values, name: Name) -> tuple[np.ndarray, np.ndarray]:
    """The classes in sorted order, and each row's position among them."""
    classes, codes = _sort_classes(values, name)
    if len(classes) > MOST_CLASSES or (
        len(codes) > _FEWEST_ROWS_TO_JUDGE and len(classes) > 0.8 * len(codes)
    ):
        raise InputError(
            f"{name!r} has {len(classes):,} different values in {len(codes):,} rows, so it looks like an identifier "
            f"or a measurement. Use a regressor. A classifier takes up to {MOST_CLASSES:,} classes that repeat."
        )
    return classes, codes


def _sort_classes(values: Values, name: Name) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, np.ndarray):
        return _number_classes(values, name)
    coded = one_array(
        values if pa.types.is_dictionary(values.type) else pc.dictionary_encode(as_arrow(values))
    )
    _require_complete(coded.null_count, name)
    used, codes = _number_classes(coded.indices.to_numpy(), name)
    labels = coded.dictionary.take(used).to_numpy(zero_copy_only=False)
    if labels.dtype == object:
        labels = np.array([str(label) for label in labels], object)
        _require_complete(np.count_nonzero((labels == "")[codes]), name)
    classes, renumbered = _number_classes(labels, name)
    return classes, renumbered[codes]


def _number_classes(values: np.ndarray, name: Name) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind == "f":
        _require_complete(len(values) - np.count_nonzero(np.isfinite(values)), name)
        if (values != np.rint(values)).any():
            raise InputError(
                f"Unknown label type: continuous. {name!r} has fractions, so it looks like a measurement. "
                "Use a regressor, or turn its values into text."
            )
    if values.dtype.kind in "biuf" and len(values) and values.min() >= 0 and values.max() < 2**16:
        small = values.astype(np.intp, copy=False)  # Counting is many times quicker than sorting.
        present = np.bincount(small) > 0
        return np.flatnonzero(present).astype(values.dtype), (present.cumsum() - 1)[small]
    return np.unique(values, return_inverse=True)


def _require_complete(n_bad: int | np.integer, name: Name) -> None:
    if n_bad:
        raise InputError(
            f"{name!r} has a missing value (NaN) or an infinity in {n_bad:,} of the rows. "
            "Fill those in, or leave the rows out."
        )


def require_non_negative(targets: np.ndarray) -> None:
    if n_negative := np.count_nonzero(targets < 0):
        raise InputError(
            f"Some value(s) of y are negative ({n_negative:,} of the rows), which is not allowed for Poisson "
            "regression. Use squared error, or leave those rows out."
        )
    if not targets.any():
        raise InputError("Sum of y is not strictly positive, which is necessary for Poisson regression.")
