"""Finds exact copies of rows. A copy on each side of a split would flatter every validation score."""

from typing import Any

import numpy as np

from weald.model.row_sketch import quick_hashes
from weald.table.schema import Schema

_LEAST_SHARE = 0.005  # Fewer copies can flatter an error by no more than this.
_FEWEST_KINDS = 30  # With this many kinds of row, their counts do not share a factor by chance.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_copies(schema: Schema, features: Any, targets: np.ndarray) -> np.ndarray | None:
    """Two rows of positions: each later copy, and the row that it repeats. A text identifier may differ.

    None if there are next to no copies, or so few kinds of row that new rows will be copies too.
    """
    n_rows = len(targets)
    n_categories = {
        slot: len(schema.columns[one.source].categories)
        for slot, one in enumerate(() if schema.is_identity else schema.features)
        if one.operation == "code"
    }
    most_categories = max((count for count in n_categories.values() if count < n_rows), default=0)
    identifiers = [slot for slot, count in n_categories.items() if count == n_rows]
    if 0 < len(identifiers) < features.shape[1]:
        features = np.delete(features, identifiers, axis=1)
    hashes = np.sort(quick_hashes(features, targets))
    if np.count_nonzero(hashes[1:] == hashes[:-1]) <= _LEAST_SHARE * n_rows:
        return None

    (of_features, shuffled_features), (of_targets, shuffled_targets) = (
        _hash_rows(features),
        _hash_rows(targets),
    )
    _, kind, sizes = np.unique(of_features + _mix(of_targets), return_inverse=True, return_counts=True)
    n_copies = n_rows - len(sizes)
    if n_copies <= _LEAST_SHARE * n_rows:
        return None

    def repeats_when_shuffled(hashes: np.ndarray) -> bool:
        """Columns shuffled apart show how many copies their few values would give by themselves."""
        return n_rows - len(np.unique(hashes)) > n_copies / 4

    # A target that is a fixed function of features which recur, as in sales from a price list.
    if len(np.unique(of_features)) >= 0.98 * len(sizes):
        few_values = _all_whole(features) and (repeats_when_shuffled(shuffled_features) or sizes.mean() >= 20)
        # Kinds that recur by chance do so unevenly, and one categorical column names them all.
        named = most_categories >= len(sizes) and sizes.mean() >= 4 and sizes.var() > sizes.mean() / 2
        if few_values or named:
            return None
    # Rows that share their features by chance often differ in their targets, and true copies never do.
    n_alike = _counts(of_features) - 1
    disagreement = 1 - np.mean((sizes[kind] - 1)[n_alike > 0] / n_alike[n_alike > 0])
    targets_recur = len(np.unique(of_targets)) < 0.9 * len(sizes) or len(sizes) < _FEWEST_KINDS
    by_chance = targets_recur and disagreement > 0.2 * (1 - _counts(of_targets).mean() / n_rows)
    if not (
        by_chance or repeats_when_shuffled(shuffled_features + _mix(np.roll(shuffled_targets, n_rows // 2)))
    ):
        return copies_in(kind)
    # A table of few kinds may still have been repeated as a whole, and then each kind comes in such sets.
    times = np.gcd.reduce(sizes) if len(sizes) >= _FEWEST_KINDS else 1
    return copies_in(kind.argsort(kind="stable").argsort() // times) if times > 1 else None


def _all_whole(features: Any) -> bool:
    values = features if isinstance(features, np.ndarray) else features.tocoo().data
    return not (np.floor(values) < values).any()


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
    hashes, shuffled = np.zeros((2, n_rows), np.uint64)
    order = random.permutation(n_rows)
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
