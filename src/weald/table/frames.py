"""`Table`: one interface to pandas, polars, Arrow, NumPy and SciPy tables."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from weald.errors import InputError, suggestion
from weald.table.arrays import Values, as_arrow, as_values, native_numbers

Name = str | int

MOST_COLUMNS = 2**24
_MOST_INDEX_LEVELS = 32
_FEWEST_IN_BULK, _MOST_ROWS_IN_BULK = 48, 8_000
NOTE = "weald"  # The key of `as_read`'s note, in a pandas frame's attrs or an Arrow table's metadata.


class Table:
    """Columns by name, read from the caller's table without changing it, and copied only where needed.

    A table of numbers alone that came as an array stays whole in `matrix`. Any other column is converted
    when first asked for, so that a column which nobody uses costs nothing and cannot fail.
    """

    def __init__(
        self,
        n_rows: int,
        labels: Sequence[Name],
        *,
        named: bool,
        sources: Sequence[Any] = (),
        matrix: Any = None,
        set_aside: Mapping[str, int] | None = None,
        note: str = "",
    ) -> None:
        self.n_rows = n_rows
        self.n_columns = len(labels)
        self.labels = labels  # The names, but a range for an array: a list of 20,000 is slow to build.
        self.named = named
        self.matrix = matrix
        self.set_aside = set_aside or {}  # The original position of each column that `without` removed.
        self.note = note  # JSON: how a file reader typed the columns. See `as_read.py`.
        self._sources = list(sources)

    @cached_property
    def noted(self) -> dict[str, Any]:
        """The note by column."""
        records = json.loads(self.note or "{}").items()
        return {name: _upgraded_note(own) if isinstance(own, list) else own for name, own in records}

    @cached_property
    def names(self) -> list[Name]:
        return list(self.labels)

    @cached_property
    def _positions(self) -> dict[Name, int]:
        # A column named 0 in a frame is named "0" once it has been through a file.
        as_text: dict[Name, int] = {str(name): at for at, name in enumerate(self.labels)}
        return as_text | {name: at for at, name in enumerate(self.labels)}

    def find(self, name: Name) -> int | None:
        """The position of a column, or None."""
        name = name if type(name) is str else _as_name(name)
        at = self._positions.get(name)
        at = self._positions.get(str(name)) if at is None else at
        if at is None and str(name).startswith("("):
            return self._unquoted.get(str(name).replace("'", ""))
        return at

    @cached_property
    def _unquoted(self) -> dict[str, int]:
        """Arrow and Parquet write the MultiIndex label ("a", 1) as ('a', '1')."""
        return {str(name).replace("'", ""): at for at, name in enumerate(self.labels)}

    def resolve(self, given: Any) -> Any:
        """A column's name for its MultiIndex label. Anything else, such as a tuple of values, stays as it is."""
        is_label = isinstance(given, tuple) and self.named and len(given) <= _MOST_INDEX_LEVELS
        at = self.find(given) if is_label else None
        return given if at is None else self.labels[at]

    def position(self, name: Name) -> int:
        """The position of a column that must be there."""
        at = self.find(name)
        if at is None:
            raise InputError(f"The table has no column {name!r}. {suggestion(name, self.labels)}")
        return at

    def values(self, at: int) -> Values:
        """The column at a position, in whichever form takes no copy."""
        if self.matrix is None:
            values = self._sources[at] = as_values(self._sources[at], self.labels[at])
            return values
        if isinstance(self.matrix, np.ndarray):
            return self.matrix[:, at]
        return self._by_column[:, [at]].toarray().ravel()

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def column(self, name: Name) -> pa.Array:
        """A column as one Arrow array, with every missing value (NaN too) a null."""
        values = as_arrow(self.values(self.position(name)))
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values

    def without(self, names: Iterable[Name]) -> "Table":
        dropped = {self.position(name) for name in names}
        if not dropped:
            return self
        kept = [at for at in range(self.n_columns) if at not in dropped]
        places = places_left(self.n_columns, self.set_aside.values())
        return Table(
            self.n_rows,
            [self.labels[at] for at in kept],
            named=self.named,
            sources=[self._sources[at] for at in kept] if self.matrix is None else (),
            matrix=None if self.matrix is None else self.matrix[:, kept],
            set_aside={**self.set_aside, **{str(self.labels[at]): places[at] for at in dropped}},
            note=self.note,
        )

    def take(self, rows: Any) -> "Table":
        rows = np.arange(self.n_rows)[rows]  # Resolves masks, slices and negative positions.
        columns = map(self.values, range(self.n_columns)) if self.matrix is None else ()
        return Table(
            len(rows),
            self.labels,
            named=self.named,
            sources=[values.take(rows) for values in columns],
            matrix=None if self.matrix is None else self.matrix[rows],
            set_aside=self.set_aside,
            note=self.note,
        )

    def require_cells(self) -> None:
        """Refuses an empty or too wide table. scikit-learn's checks look for this wording."""
        shape = f"(shape=({self.n_rows}, {self.n_columns})) while a minimum of 1 is required"
        if not self.n_rows:
            raise InputError(f"The table has no rows: found 0 sample(s) {shape}.")
        if not self.n_columns:
            raise InputError(f"The table has no feature columns: found 0 feature(s) {shape}.")
        if self.n_columns > MOST_COLUMNS:
            raise InputError(f"The table has {self.n_columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


def places_left(n_columns: int, set_aside: Collection[int]) -> Sequence[int]:
    """The original positions of the columns that remain after some were set aside."""
    every = range(n_columns + len(set_aside))
    return sorted(set(every).difference(set_aside)) if set_aside else every


def as_table(X: Any) -> Table:
    """A `Table` over a frame, an array, a sparse matrix or a list of rows."""
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray):
        return _from_array(X)
    # A library that was never imported cannot have made X, and importing one to ask is slow.
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if pandas and isinstance(X, pandas.DataFrame):
        return _from_columns(len(X), X.columns.tolist(), _pandas_columns(X), X.attrs.get(NOTE, ""))
    if isinstance(X, pa.Table | pa.RecordBatch):
        if X.schema.metadata:  # Arrow keeps the unnamed index of a pandas frame as a column.
            X = X.select(
                [at for at, name in enumerate(X.schema.names) if not name.startswith("__index_level_")]
            )
        return _from_columns(X.num_rows, X.schema.names, X.columns, arrow_note(X))
    if sparse and sparse.issparse(X):
        _require_real_matrix(X)
        matrix = X if X.format in ("csr", "csc") else X.tocsr()
        return Table(X.shape[0], range(X.shape[1]), named=False, matrix=matrix)
    if hasattr(X, "collect") and not hasattr(X, "shape"):
        raise InputError("The table is a lazy query. Call .collect() on it first.")
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", "xy")) == 2:
        try:
            return as_table(X.to_arrow() if hasattr(X, "get_columns") else pa.table(X))
        except pa.ArrowInvalid as error:
            raise InputError(f"The table cannot be read ({error}). Pass a frame of plain columns.") from None
    if isinstance(X, list | tuple):
        return _from_rows(X)
    if hasattr(X, "__array__"):
        return _from_array(np.asarray(X))
    remedy = "Read a file with weald.read_table" if isinstance(X, str) else "Pass a frame or a 2D array"
    raise InputError(f"Expected a table, but got a {type(X).__name__}. {remedy}.")


def _pandas_columns(frame: Any) -> list[Any]:
    """A series costs more to make than a short column to copy, so many short numeric columns are copied at once."""
    by_type = defaultdict(list)
    if frame.shape[1] >= _FEWEST_IN_BULK and len(frame) <= _MOST_ROWS_IN_BULK:
        for at, dtype in enumerate(frame.dtypes.tolist()):
            by_type[dtype.str if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else ""].append(at)
    if sum(len(places) for numbers, places in by_type.items() if numbers) < _FEWEST_IN_BULK:
        return [series for _, series in frame.items()]
    columns: dict[int, Any] = {}
    for numbers, places in by_type.items():
        part = frame if len(by_type) == 1 else frame.iloc[:, places]
        own = part.to_numpy().T if numbers else (series for _, series in part.items())
        columns.update(zip(places, own, strict=True))
    return [columns[at] for at in range(len(columns))]


def arrow_note(table: pa.Table | pa.RecordBatch) -> str:
    return (table.schema.metadata or {}).get(NOTE.encode(), b"").decode()


def _as_name(label: object) -> Name:
    if isinstance(label, tuple):  # Of a MultiIndex.
        return str(tuple(part.item() if isinstance(part, np.number) else part for part in label))
    return int(label) if isinstance(label, int | np.integer) and not isinstance(label, bool) else str(label)


def _from_columns(n_rows: int, labels: list[Any], sources: Sequence[Any], note: str) -> Table:
    names = [label if type(label) is str else _as_name(label) for label in labels]
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        first, second, *_ = (at + 1 for at, name in enumerate(names) if name == twice)
        raise InputError(f"Columns {first} and {second} are both named {twice!r}. Rename or drop one.")
    return Table(n_rows, names, named=True, sources=sources, note=note)


def _from_rows(rows: Sequence[Any]) -> Table:
    # NumPy would convert every value to text, and pad each to the length of the longest.
    has_text = any(map(_holds_text, rows))
    try:
        array = np.asarray(rows, object if has_text else None) if len(rows) else np.empty((0, 0))
        if has_text and array.ndim == 1 and not all(isinstance(row, str) for row in rows):
            raise ValueError
    except ValueError:
        lengths = [len(row) if isinstance(row, list | tuple | np.ndarray) else 1 for row in rows]
        odd = next((at for at, length in enumerate(lengths) if length != lengths[0]), 0)
        raise InputError(
            f"Row {odd + 1} has {lengths[odd]} values, but row 1 has {lengths[0]}. Give each row as many."
        ) from None
    rounded = array.dtype.kind == "f" and (np.abs(array) >= 2**53).any()  # Large integers beside floats.
    return _from_array(np.asarray(rows, dtype=object) if rounded or array.dtype.kind in "US" else array)


def _holds_text(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return not {str, bytes, np.str_}.isdisjoint(map(type, row))
    return isinstance(row, str) or (isinstance(row, np.ndarray) and row.dtype.kind in "US")


def _from_array(array: np.ndarray) -> Table:
    _require_real_matrix(array)
    n_rows, n_columns = array.shape
    if array.dtype.kind in "biuf" and not isinstance(array, np.ma.MaskedArray):
        return Table(n_rows, range(n_columns), named=False, matrix=native_numbers(np.asarray(array)))
    return Table(n_rows, range(n_columns), named=False, sources=list(array.T))


def _require_real_matrix(array: Any) -> None:
    if array.ndim != 2:
        raise InputError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data with X.reshape(-1, 1) "
            "if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass the real and imaginary parts as columns.")


def _upgraded_note(values: list[Any]) -> dict[str, Any]:
    """Parquet files written by weald 0.1 hold four fields as a list, and call the kind of text "levels"."""
    fields = ("kind", "decimal", "date_format", "reason")
    record = {key: value for key, value in zip(fields, values, strict=False) if value}
    return record | {"kind": "category"} if record.get("kind") == "levels" else record
