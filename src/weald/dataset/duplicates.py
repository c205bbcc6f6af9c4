"""Finds copies of rows. A copy on each side of a split would flatter every validation score."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.model.row_sketch import quick_hashes
from weald.table.schema import Schema
from weald.text.near_copies import similar_pairs
from weald.text.ngrams import Texts

_LEAST_SHARE = 0.005  # Fewer copies can flatter an error by no more than this.
_FEWEST_KINDS = 30  # With this many kinds of row, their counts do not share a factor by chance.
_MOST_NEAR_COPIES, _MOST_NEAR_SHARE = (
    10,
    0.01,
)  # More than both are a template, which new rows will follow too.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_copies(schema: Schema, features: Any, targets: np.ndarray) -> np.ndarray | None:
    """Two rows of positions: each later copy, and the row that it repeats. A text identifier may differ, and
    so may a few words of a free text.

    None if there are next to no copies, or so few kinds of row that new rows will be copies too.
    """
    exact, near = _exact_copies(schema, features, targets), _near_copies(schema, features, targets)
    if exact is None or near is None:
        return near if exact is None else exact
    return copies_in(_connected(np.hstack([exact, near]), len(targets)))


def _near_copies(schema: Schema, features: Any, targets: np.ndarray) -> np.ndarray | None:
    """Rows that are the same but for their free texts, which are similar. Words would give their target away."""
    n_rows = len(targets)
    distinct = {
        schema.slots[source][0]: column
        for source, column in enumerate(() if schema.is_identity else schema.columns)
        if 2 * len(column.categories) > n_rows
    }
    free = {slot: column for slot, column in distinct.items() if column.may_use_words(n_rows)}
    if not free:
        return None
    others = np.delete(features, list(distinct), axis=1)
    keys = _hash_rows(others)[0] + _mix(_hash_rows(targets)[0])
    rows = np.flatnonzero(_counts(keys) > 1)
    if len(rows) <= _LEAST_SHARE * n_rows:
        return None

    def texts_of(slot: int) -> pa.Array:
        codes = np.nan_to_num(features[rows, slot], nan=-1).astype(np.int64)
        return free[slot].category_array.take(pa.array(codes, mask=codes < 0)).cast(pa.large_string())

    space = pa.scalar(" ", pa.large_string())
    joined = pc.binary_join_element_wise(*map(texts_of, free), space, null_handling="replace")
    kinds = _connected(rows[similar_pairs(Texts.of(joined), keys[rows])], n_rows)
    is_template = _counts(kinds) > max(_MOST_NEAR_COPIES, _MOST_NEAR_SHARE * n_rows)
    copies = copies_in(np.where(is_template, n_rows + np.arange(n_rows), kinds))
    return copies if copies.shape[1] > _LEAST_SHARE * n_rows else None


def _connected(pairs: np.ndarray, n_rows: int) -> np.ndarray:
    """A code for each row, which it shares with those that the pairs connect it to."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(n_rows, n_rows))
    return csgraph.connected_components(graph, directed=False)[1]


def _exact_copies(schema: Schema, features: Any, targets: np.ndarray) -> np.ndarray | None:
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
