"""`split`: divides a table into training rows and validation rows."""

import numbers
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils import _safe_indexing

from weald.dataset.splits import hold_out
from weald.dataset.targets import columns_of
from weald.errors import InputError
from weald.table.arrays import take_arrow
from weald.table.frames import Name, Table, as_table
from weald.table.keys import group_codes, time_key

_MOST_INTEGER_STRATA = 100
_QUANTILE_BINS = 20


def split(
    table: Any,
    *,
    size: float = 0.2,
    time: Any = None,
    group: Any = None,
    stratify: Any = None,
    random_state: int | None = 0,
) -> tuple[Any, Any]:
    """Training rows and validation rows, as two tables of the same type as `table`, in the original order.

    With both `time` and `group`, validation rows are later than every training row and belong to other
    groups. Rows that fit neither side are left out, with a warning.

    Parameters
    ----------
    table : table
        The rows to divide.
    size : float or int, default 0.2
        The share or number of validation rows.
    time : str or array, optional
        A column's name or one time per row. The latest rows are held out, and equal times stay together.
    group : str or array, optional
        A column's name or one group per row. Each group stays on one side.
    stratify : str or array, optional
        A column's name or one value per row. Both sides get the same share of each class or quantile bin.
    random_state : int, default 0
        The seed for the choice of rows.
    """
    source = as_table(table)
    if time is not None and stratify is not None:
        raise InputError("A split by time cannot be stratified: give `time` or `stratify`, not both.")
    train, valid = hold_out(
        source.n_rows,
        _rows_asked(size, source.n_rows),
        times=None if time is None else time_key(*column_of(source, time, "time")),
        groups=None if group is None else group_codes(*column_of(source, group, "group")),
        strata=None if stratify is None else _strata(*column_of(source, stratify, "stratify")),
        seed=random_state,
    )
    if left_out := source.n_rows - len(train) - len(valid):
        warnings.warn(
            f"{left_out:,} of {source.n_rows:,} rows are on neither side: they are early rows of validation "
            "groups, or late rows of training groups. To forecast known groups, give only `time`.",
            stacklevel=2,
        )
    return take_rows(table, train), take_rows(table, valid)


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """Some rows of a frame, an array or a list, as the same kind of thing."""
    if isinstance(table, Table):
        return table.take(rows)
    if isinstance(table, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return take_arrow(table, rows)
    return _safe_indexing(table.tocsr() if hasattr(table, "tocsr") else table, rows)


def is_name(given: Any) -> bool:
    return isinstance(given, str | numbers.Integral)


def column_of(table: Table, given: Any, role: str) -> tuple[Table, Name]:
    """A table and a name in it, for an argument that is either a column's name or one value per row."""
    if is_name(given := table.resolve(given)):
        return table, table.labels[table.position(given)]
    columns = columns_of(table, given, role)[1]
    if len(columns) > 1:
        raise InputError(f"`{role}` must be one column, but it is {len(columns)}. Combine them into one.")
    return Table(table.n_rows, [role], named=True, sources=columns), role


def _rows_asked(size: float, n_rows: int) -> int:
    if n_rows < 2:
        raise InputError(f"A split needs at least 2 rows, but the table has {n_rows}.")
    if isinstance(size, numbers.Integral) and not isinstance(size, bool) and 0 < size < n_rows:
        return int(size)
    if isinstance(size, numbers.Real) and 0 < size < 1:
        return int(np.clip(round(size * n_rows), 1, n_rows - 1))
    raise InputError(
        f"`size` must be a share between 0 and 1, or a number of rows from 1 to {n_rows - 1:,}, not {size!r}."
    )


def _strata(table: Table, name: Name) -> np.ndarray:
    values = table.column(name)
    numeric = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
    distinct = pc.unique(values).drop_null().to_numpy() if numeric else np.empty(0)
    if len(distinct) > (_MOST_INTEGER_STRATA if (distinct == np.floor(distinct)).all() else _QUANTILE_BINS):
        measured = values.to_numpy(zero_copy_only=False)
        edges = np.nanquantile(measured, np.arange(1, _QUANTILE_BINS + 1) / _QUANTILE_BINS, method="lower")
        return np.searchsorted(edges, measured)
    return group_codes(table, name)
