"""A matrix of features as kernels read it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.jit import CHECKING_BOUNDS
from weald.runtime.pointers import Buffer

_BUFFER_CELLS = 1 << 22


class Matrix(NamedTuple):
    cells: Buffer
    row_step: int
    feature_step: int


def as_matrix(features: np.ndarray) -> Matrix:
    """Any view of floats as one type, since each layout or flag would otherwise compile a kernel again."""
    if not features.flags.aligned or min(features.strides) < 0:
        features = features.copy()
    # Kernels take only the address from this view of the first cell, which also keeps the rest alive.
    cells = features[:1, :1].reshape(-1)
    if CHECKING_BOUNDS and features.size:
        low, high = np.lib.array_utils.byte_bounds(features)
        cells = np.lib.stride_tricks.as_strided(cells, [(high - low) // cells.itemsize], [cells.itemsize])
    cells.flags.writeable = False
    return Matrix(cells, features.strides[0] // features.itemsize, features.strides[1] // features.itemsize)


def dense(features: Any) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


def by_rows(features: Any) -> Any:
    """An array as it is, and a sparse matrix as CSR with one entry a cell."""
    if isinstance(features, np.ndarray):
        return features
    rows = features.tocsr(copy=not features.has_canonical_format)
    rows.sum_duplicates()
    return rows


def dense_rows(features: Any, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of rows, each with the number of its first. Sparse rows (CSR) pass through one small buffer."""
    if isinstance(features, np.ndarray):
        yield start, features[start:stop]
        return
    step = max(1, _BUFFER_CELLS // (64 * features.shape[1])) * 64
    # By column, since trees on sparse data are long chains in which most rows test the same features.
    buffer = np.zeros((features.shape[1], min(step, stop - start)), features.dtype)
    for first in range(start, stop, step):
        ends = features.indptr[first : min(first + step, stop) + 1]
        entries, rows = slice(ends[0], ends[-1]), np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        cells = features.indices[entries] * np.int64(buffer.shape[1]) + rows
        buffer.put(cells, features.data[entries])
        yield first, buffer.T[: len(ends) - 1]
        buffer.put(cells, 0)


def expanded(rows: Any) -> np.ndarray:
    """A small CSR matrix as an array."""
    return np.concatenate([block.copy() for _, block in dense_rows(rows, 0, rows.shape[0])])


def stacked(matrices: list[Any]) -> Any:
    """The rows of several matrices, which are sparse if any is."""
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.vstack(matrices)
    from scipy import sparse  # Prediction imports this module, and should not wait for SciPy.

    return sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr")
