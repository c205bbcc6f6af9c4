"""SIMD prediction for small trees: every split is tested on 64 rows at once, whether or not they reach it.

That is more tests than `prediction` makes, but each is far cheaper. The sums have the same bits.
"""

from typing import Any, NamedTuple

import numpy as np

from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.simd import LANES, Lanes, fourfold, joined, load, splat, store, where
from weald.runtime.threads import thread_map
from weald.trees.matrix import Matrix, as_matrix, by_rows, dense_rows
from weald.trees.prediction import add_trees
from weald.trees.storage import Trees, feature_of, missing_right_of

_MOST_SPLITS = 127  # Nodes and leaves are numbered in one signed byte.
_GROUP = 4 * LANES
_BLOCK_ROWS = 2 * _GROUP
_FEWEST_ROWS = 32
_VISITS_A_THREAD, _VISITS_A_CHUNK = 100_000, 30_000_000


class _RowBlock(NamedTuple):
    """Some rows by column, with only the features that the trees use."""

    features: Buffer
    places: Buffer
    cells: Buffer
    leaves: Buffer


def add_small_trees(every: Trees, features: Any, sums: np.ndarray, n_threads: int) -> None:
    """As `add_trees`, which it still uses for the trees up to the last large one."""
    index, n_rows, features = every.index, features.shape[0], by_rows(features)
    large = np.flatnonzero((index["n_splits"] > _MOST_SPLITS) | (index["width"] != 1))
    first = len(index) if n_rows < _FEWEST_ROWS else int(large[-1]) + 1 if len(large) else 0
    if first:
        add_trees(every.select(slice(first)), features, sums, n_threads)
    if first == len(index):
        return
    trees, n_trees = every.select(slice(first, None)), len(index) - first
    n_threads = max(1, min(n_threads, n_rows * n_trees // _VISITS_A_THREAD))
    step = -(-min(-(-n_rows // n_threads), _VISITS_A_CHUNK // n_trees + 1) // _BLOCK_ROWS) * _BLOCK_ROWS

    def predict_chunk(start: int) -> None:
        n_features = features.shape[1]
        cells = np.zeros(min(n_features, len(trees.splits)) * _BLOCK_ROWS + 1, features.dtype)
        row_block = _RowBlock(
            np.empty(n_features, np.int64),
            np.empty(n_features, np.int64),
            cells,
            np.empty(_BLOCK_ROWS, np.int8),
        )
        for at, block in dense_rows(features, start, min(start + step, n_rows)):
            _add_small_trees(trees, as_matrix(block), row_block, sums[at : at + len(block)])

    thread_map(predict_chunk, range(0, n_rows, step), n_threads)


@kernel
def _add_small_trees(forest: Trees, features: Matrix, scratch: _RowBlock, result: Buffer) -> None:
    trees, matrix, row_block = pointers(forest), pointers(features), pointers(scratch)
    n_used = _list_features(trees, len(forest.index), len(scratch.places), row_block)
    (n_rows, n_outputs) = result.shape
    for first in range(0, n_rows, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, n_rows - first)
        for place in range(n_used):
            column = matrix.cells + (
                first * matrix.row_step + row_block.features[place] * matrix.feature_step
            )
            for row in range(count):
                row_block.cells[place * _BLOCK_ROWS + row] = column[row * matrix.row_step]
        for number in range(len(forest.index)):
            tree = trees.index[number]
            first_half = second_half = fourfold(splat(0 if tree.n_splits else ~0, row_block.leaves))
            for at in range(tree.n_splits):
                split = trees.splits[tree.first_split + at]
                cells = row_block.cells + row_block.places[feature_of(split.test)] * _BLOCK_ROWS
                threshold = fourfold(
                    splat(_rounded_down(split.threshold, row_block.cells + n_used * _BLOCK_ROWS), cells)
                )
                first_half = _move(first_half, at, split, cells, threshold)
                second_half = _move(second_half, at, split, cells + _GROUP, threshold)
            store(row_block.leaves, ~first_half)
            store(row_block.leaves + _GROUP, ~second_half)
            values, weight = trees.values + tree.first_value, tree.weight
            sums = pointers(result) + (first * n_outputs + tree.slot)
            for row in range(count):
                sums[row * n_outputs] += weight * values[row_block.leaves[row]]


@inner
def _list_features(trees: Trees, n_trees: int, n_features: int, row_block: _RowBlock) -> int:
    n_used = 0
    for feature in range(n_features):
        row_block.places[feature] = -1
    for number in range(n_trees):
        tree = trees.index[number]
        for at in range(tree.first_split, tree.first_split + tree.n_splits):
            feature = feature_of(trees.splits[at].test)
            if row_block.places[feature] < 0:
                row_block.places[feature], row_block.features[n_used] = n_used, feature
                n_used += 1
    return n_used


@inner
def _rounded_down(threshold: float, cell: Buffer) -> float:
    """The greatest number of the cells' type that is not above the threshold. It splits the cells the same way."""
    cell[0] = threshold
    word = np.float32(threshold).view(np.int32)
    below = np.int32(word - 1 if word > 0 else word + 1).view(np.float32)
    return float(below) if cell[0] > threshold else cell[0]


@inner
def _move(nodes: Lanes, at: int, split: Buffer, cells: Buffer, threshold: Lanes) -> Lanes:
    """Moves the rows that are at this split to its children. Any comparison with a missing value is false."""
    values = joined(load(cells), load(cells + LANES), load(cells + 2 * LANES), load(cells + 3 * LANES))
    goes_right = ~(values <= threshold) if missing_right_of(split.test) else values > threshold
    return where(nodes == at, where(goes_right, splat(split.children[1], nodes), split.children[0]), nodes)
