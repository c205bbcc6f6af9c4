"""A sketch of the training rows, by which a model notices them in another table, in any order or subset.

    stored = sketch(matrix, target)           one uint32 array of at most 129 kB, to store with the model
    training_share(stored, matrix, target)    the share of these rows that were trained on; 0.0 if it is none

`matrix` is what the encoder gives; features added after those that were sketched are ignored. `target` is
numbers in the target's own units, or each class's position among the model's classes.

The sketch keeps the smallest hashes of the rows. Any row whose hash is in their range can be looked up, which
is every row of a table of up to 32,768, and a fair sample beyond.
"""

from typing import Any

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.trees.matrix import Matrix, as_matrix, by_rows, dense, dense_rows

NEARLY_ALL = 0.99  # A table with this share of training rows is labelled as training rows.
_MOST_HASHES = 2**15
_MOST_COLUMNS = 32
_ROWS_TO_CHOOSE_COLUMNS = 32
_HEADER = (
    3  # The rows that the hashes stand for, those of them that have a duplicate, and the number of columns.
)

# The legacy generator's stream is frozen, so a saved sketch stays readable.
_WEIGHTS = np.random.RandomState(0).randint(2**64, size=2 * _MOST_COLUMNS, dtype=np.uint64) | np.uint64(1)


def sketch(matrix: Any, target: np.ndarray) -> np.ndarray:
    columns = _varied_columns(matrix)
    hashes = np.sort(_hashes(matrix, columns, target))
    edges = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1], [True]]))[: _MOST_HASHES + 1]
    n_rows = edges[-1]
    n_duplicated = n_rows - np.count_nonzero(np.diff(edges) == 1)
    parts = [np.array([n_rows, n_duplicated, len(columns)]), columns, hashes[edges[:-1]]]
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")


def merged(first: np.ndarray, matrix: Any, target: np.ndarray) -> np.ndarray:
    """A sketch of an earlier sketch's rows together with more."""
    n_rows, n_duplicated, n_columns = first[:_HEADER].tolist()
    columns, known = np.split(first[_HEADER:], [n_columns])
    hashes = np.union1d(known, _hashes(matrix, columns, target))[:_MOST_HASHES]
    size = n_rows * len(hashes) // len(known)
    parts = [np.array([size, n_duplicated * size // n_rows, n_columns]), columns, hashes]
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")


def quick_hashes(matrix: Any, target: np.ndarray) -> np.ndarray:
    """32 bits for each row. Equal rows have equal hashes, and a few others do too."""
    return _hashes(matrix, _varied_columns(matrix), target)


def is_sketch(stored: np.ndarray, n_columns: int) -> bool:
    """Whether stored data can be a sketch of a matrix this wide."""
    if stored.dtype != np.uint32 or stored.ndim != 1 or len(stored) <= _HEADER:
        return False
    n_rows, n_duplicated, n_hashed = stored[:_HEADER].tolist()
    fits = n_duplicated <= n_rows and n_hashed <= min(_MOST_COLUMNS, len(stored) - _HEADER - 1)
    return fits and bool((stored[_HEADER:][:n_hashed] < n_columns).all())


def training_share(stored: np.ndarray, matrix: Any, target: np.ndarray) -> float:
    n_rows, n_duplicated, n_columns = stored[:_HEADER].tolist()
    columns, known = np.split(stored[_HEADER:], [n_columns])
    hashes = _hashes(matrix, columns, target)
    if len(known) == _MOST_HASHES:
        hashes = hashes[hashes <= known[-1]]
    return copied_share(int(np.isin(hashes, known).sum()), len(hashes), n_duplicated, n_rows)


def copied_share(n_matched: int, n_checked: int, n_duplicated: int, n_training: int) -> float:
    """The share of rows that are copies of training rows, or 0.0 if chance explains those that match.

    Where a table has few distinct rows, new ones match old ones all the time. A new row does so about as
    often as a training row has a duplicate among the others (Good and Turing's estimate).
    """
    from scipy.special import bdtrc

    chance = n_duplicated / max(1, n_training)
    smoothed = (n_duplicated + 1) / (n_training + 2)
    at_most = min(1.0, smoothed + 3 * np.sqrt(2 * smoothed * (1 - smoothed) / (n_training + 2)))
    all_and_only = n_matched == n_checked and not n_duplicated
    if not n_matched or not (all_and_only or bdtrc(n_matched - 1, n_checked, at_most) < 0.001):
        return 0.0
    return (n_matched / n_checked - chance) / (1 - chance)


def _varied_columns(matrix: Any) -> np.ndarray:
    """Hashing all of a wide table would cost a good part of a fit, and a few columns tell rows apart."""
    n_rows, n_columns = matrix.shape
    if n_columns <= _MOST_COLUMNS:
        return np.arange(n_columns)
    sample = np.fmin(
        dense(matrix[:: -(-n_rows // _ROWS_TO_CHOOSE_COLUMNS)]), np.inf
    )  # So that NaN equals NaN.
    changes = (sample[1:] != sample[:-1]).sum(axis=0)
    return np.sort(np.argpartition(changes, -_MOST_COLUMNS)[-_MOST_COLUMNS:])


def _hashes(matrix: Any, columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Multiply-shift hashing: the high half of a weighted sum of the values' bits."""
    n_rows, columns = matrix.shape[0], columns.astype(np.int64)
    if not isinstance(matrix, np.ndarray):
        matrix, columns = by_rows(matrix[:, columns]), np.arange(len(columns))
    sums, target = np.zeros(n_rows, np.uint64), target.reshape(n_rows, -1).astype(np.float64, copy=False)
    for first, block in dense_rows(matrix, 0, n_rows):
        _add_bits(as_matrix(block), columns, _WEIGHTS, sums[first : first + len(block)])
    _add_bits(
        as_matrix(target), np.arange(min(target.shape[1], _MOST_COLUMNS)), _WEIGHTS[_MOST_COLUMNS:], sums
    )
    return (sums >> np.uint64(32)).astype(np.uint32)


@kernel
def _add_bits(values: Matrix, columns: Buffer, weights: Buffer, sums: Buffer) -> None:
    """Values count as float32, with one pattern of bits for every NaN and one for both zeros."""
    matrix = pointers(values)
    for row in range(len(sums)):
        cells, total = matrix.cells + row * matrix.row_step, pointers(sums)[row]
        for at in range(len(columns)):
            value = np.float32(cells[pointers(columns)[at] * matrix.feature_step]) + np.float32(0)
            word = np.float32(value if value == value else np.float32(np.inf)).view(np.uint32)
            total += np.uint64(word) * pointers(weights)[at]
        pointers(sums)[row] = total
