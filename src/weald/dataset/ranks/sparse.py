"""The ranks of a sparse table, kept only for the nonzero cells, by column and by row."""

from typing import Any, NamedTuple

import numpy as np

from weald.dataset.ranks.columns import rank_columns, top_rank, varying_features
from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.trees.matrix import as_matrix, by_rows, expanded

_FEWEST_COLUMNS = 100
_MOST_NONZERO = 0.04  # Of a dense table's cells, for it to be treated as sparse.
_ROWS_SAMPLED, _CELLS_AT_ONCE = 64, 2**20


class SparseRanks(NamedTuple):
    """Each column's entries end with one more, which holds the rank of zero."""

    column_starts: Buffer
    column_rows: Buffer  # In the order of a root's rows, and so grouped by class.
    column_ranks: Buffer
    row_starts: Buffer
    row_features: Buffer
    row_ranks: Buffer
    n_rows: int
    features: Buffer  # Those that a search may use.
    n_places: int
    columns: Buffer
    values: Buffer
    top: int
    split_column: Buffer  # Each search has its own: the chosen column by row, minus the rank of zero.


def in_best_storage(features: Any) -> tuple[Any, bool]:
    """The table, and whether to keep only its nonzero cells.

    Its contents decide and not its container, so that both forms of a table give the same trees. Only a
    sparse matrix too large to be worth expanding is always left as it is.
    """
    n_rows, n_features = features.shape
    dense = isinstance(features, np.ndarray)
    if not dense and n_rows * n_features > _CELLS_AT_ONCE:
        return features, True
    if n_features >= _FEWEST_COLUMNS:
        sample = by_rows(features)[:: -(-n_rows // _ROWS_SAMPLED)] != 0
        if (np.count_nonzero(sample) if dense else sample.nnz) < _MOST_NONZERO * sample.shape[0] * n_features:
            return features, True
    return (features if dense else expanded(by_rows(features))), False


def rank_sparse(features: Any, order: np.ndarray, n_threads: int) -> SparseRanks:
    n_rows, n_features = features.shape
    row_starts, row_features, cells = _nonzeros(features)
    starts = np.zeros(n_features + 1, np.int64)
    for first in range(0, len(cells), _CELLS_AT_ONCE):  # Counting makes a wider copy of what it counts.
        starts[1:] += np.bincount(row_features[first : first + _CELLS_AT_ONCE], minlength=n_features)
    starts = starts.cumsum() + np.arange(n_features + 1)
    order = order if len(order) else np.arange(n_rows, dtype=np.uint32)
    rows = _SparseRows(order, row_starts, _read_only(row_features))

    column_rows, column_cells = np.zeros(starts[-1], np.uint32), np.zeros((starts[-1], 1), cells.dtype)
    _to_columns(rows, starts.copy(), _read_only(cells), column_cells, column_rows)
    column_ranks, columns, values = rank_columns(
        as_matrix(column_cells), starts, starts, n_rows + 1, n_threads
    )
    del column_cells
    row_ranks = np.empty(len(cells), column_ranks.dtype)
    _to_rows(rows, starts.copy(), column_ranks, row_ranks)

    # A column with no zeros at all still got a rank for them, which must not count as a value it holds.
    full = np.flatnonzero(
        (np.diff(starts) > n_rows) & (column_ranks[starts[1:] - 1] == 1) & (columns["n_ranks"] > 1)
    )
    columns["least"][full] = values[columns["first_value"][full] + 2]
    varying = varying_features(columns)
    return SparseRanks(
        starts, column_rows, column_ranks, row_starts, rows.features, row_ranks, n_rows, varying, len(varying),
        columns, values, top_rank(column_ranks), row_ranks,
    )  # fmt: skip


def _nonzeros(features: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's entries start, their features, and their values."""
    if not isinstance(features, np.ndarray):
        rows = by_rows(features)
        return rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), rows.data[: rows.nnz]
    n_rows, n_features = features.shape
    step = max(1, _CELLS_AT_ONCE // n_features)
    found = [
        first * n_features + np.flatnonzero(features[first : first + step] != 0)
        for first in range(0, n_rows, step)
    ]
    rows, columns = np.divmod(np.concatenate(found), n_features)
    return np.searchsorted(rows, np.arange(n_rows + 1)), columns.astype(np.int32), features[rows, columns]


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel once for writable arrays and again for read-only ones."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class _SparseRows(NamedTuple):
    order: Buffer
    starts: Buffer
    features: Buffer


@kernel
def _to_columns(
    by_row: _SparseRows, places: Buffer, cells: Buffer, column_cells: Buffer, column_rows: Buffer
) -> None:
    rows, next_place = pointers(by_row), pointers(places)
    for i in range(len(by_row.order)):
        row = rows.order[i]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            place = next_place[rows.features[entry]]
            pointers(column_cells)[place], pointers(column_rows)[place] = pointers(cells)[entry], row
            next_place[rows.features[entry]] += 1


@kernel
def _to_rows(by_row: _SparseRows, places: Buffer, column_ranks: Buffer, row_ranks: Buffer) -> None:
    rows, next_place = pointers(by_row), pointers(places)
    for i in range(len(by_row.order)):
        row = rows.order[i]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            pointers(row_ranks)[entry] = pointers(column_ranks)[next_place[rows.features[entry]]]
            next_place[rows.features[entry]] += 1
