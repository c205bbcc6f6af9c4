"""Finds exact copies of rows. A copy on each side of a split would flatter every validation score."""

from typing import Any

import numpy as np

from weald.model.row_sketch import quick_hashes

_LEAST_SHARE = 0.005  # Fewer copies can flatter an error by no more than this.
_ROWS_A_KIND_BY_CHANCE = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_copies(features: Any, targets: np.ndarray) -> np.ndarray | None:
    """Two rows of positions: each later copy, and the row that it repeats.

    None if there are next to no copies, or so few kinds of row that new rows will be copies too.
    """
    n_rows, hashes = len(targets), np.sort(quick_hashes(features, targets))
    if np.count_nonzero(hashes[1:] == hashes[:-1]) <= _LEAST_SHARE * n_rows:
        return None
    of_features, of_shuffled = _hash_rows(features)
    of_targets, of_shuffled_targets = _hash_rows(targets)
    _, kind, sizes = np.unique(of_features + _mix(of_targets), return_inverse=True, return_counts=True)
    n_copies = n_rows - len(sizes)
    if n_copies <= _LEAST_SHARE * n_rows or n_rows >= _ROWS_A_KIND_BY_CHANCE * len(sizes):
        return None
    # Columns shuffled apart show how many copies their few values would give by themselves.
    if n_rows - len(np.unique(of_shuffled + _mix(np.roll(of_shuffled_targets, n_rows // 2)))) > n_copies / 4:
        return None
    if isinstance(features, np.ndarray) and _is_lookup(
        features, sizes, n_rows - len(np.unique(of_shuffled)) > n_copies / 4
    ):
        return None
    # Rows that share their features by chance often differ in their targets, and true copies never do.
    n_alike = _counts(of_features) - 1
    agreement = np.mean((sizes[kind] - 1)[n_alike > 0] / n_alike[n_alike > 0])
    if 1 - agreement > 0.2 * (1 - _counts(of_targets).mean() / n_rows):
        return None
    return copies_in(kind)


def _is_lookup(features: np.ndarray, sizes: np.ndarray, few_combinations: bool) -> bool:
    """Whether the target is a fixed function of categories that recur, as in sales from a price list."""
    whole = [column for column in features.T if not (column != np.floor(column))[column == column].any()]
    if few_combinations and len(whole) == features.shape[1]:
        return True
    # Kinds that recur by chance do so unevenly, and one column then names them all.
    recurring = sizes.mean() >= 4 and sizes.var() > sizes.mean() / 2
    return recurring and any(len(np.unique(column)) >= len(sizes) for column in whole)


def copies_in(kinds: np.ndarray) -> np.ndarray:
    _, firsts, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    later = np.flatnonzero(firsts[kinds] != np.arange(len(kinds)))
    return np.array([later, firsts[kinds[later]]], np.int32)


def units_of(copies: np.ndarray, n_rows: int) -> np.ndarray:
    """A code from 0 for each row, which its copies share."""
    is_first = np.ones(n_rows, bool)
    is_first[copies[0]] = False
    units = is_first.cumsum() - 1
    units[copies[0]] = units[copies[1]]
    return units


def _counts(hashes: np.ndarray) -> np.ndarray:
    _, kind, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    return sizes[kind]


def _hash_rows(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """64 bits for each row, and for each row of the table with its columns shuffled independently."""
    n_rows, random = matrix.shape[0], np.random.default_rng(0)
    if not isinstance(matrix, np.ndarray):
        cells, hashes = matrix.tocoo(), np.zeros(n_rows, np.uint64)
        np.add.at(
            hashes, cells.row, _hash_values(cells.data, cells.col.astype(np.uint64)) * (cells.data != 0)
        )
        return hashes, hashes[random.permutation(n_rows)]  # Only apart from the targets.
    hashes, shuffled, order = (
        np.zeros(n_rows, np.uint64),
        np.zeros(n_rows, np.uint64),
        random.permutation(n_rows),
    )
    for number, column in enumerate(matrix.T):
        of_column = _hash_values(column, np.uint64(number))
        hashes += of_column
        shuffled += np.roll(of_column[order], number)
    return hashes, shuffled


def _hash_values(values: np.ndarray, salt: Any) -> np.ndarray:
    values = values.astype(np.float64) + 0.0  # One pattern of bits for both zeros, and for every NaN.
    return _mix(_mix(np.where(np.isnan(values), np.nan, values).view(np.uint64)) + salt)


def _mix(words: np.ndarray) -> np.ndarray:
    words = (words ^ (words >> np.uint64(32))) * _MIXER
    return (words ^ (words >> np.uint64(29))) * _MIXER + np.uint64(1)
