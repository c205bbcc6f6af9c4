"""Sends rows down trees, and adds up what their leaves hold."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.jit import inner, kernel
from weald.runtime.lanes import lowest_bit
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.threads import thread_map
from weald.trees.matrix import Matrix, as_matrix, by_rows, dense_rows
from weald.trees.storage import LISTED, Trees

_BATCH = 256  # Rows that descend together, so that their cache misses overlap.
_CHUNK_BYTES = 1 << 19  # A chunk of rows stays in the cache while one tree after another passes over it,
_MOST_CHUNK_ROWS = 1 << 15  # but a deep tree is worth fetching only for many rows.
_VISITS_A_THREAD = 8_000  # Fewer pairs of a row and a tree do not repay waking a thread.
_EVERY_ROW = np.empty((0, 0), np.int64)


class _Batch(NamedTuple):
    rows: Buffer
    offsets: Buffer
    nodes: Buffer  # Where each row is: a split's number or the complement of a leaf's.
    moving: Buffer


@inner
def goes_right(split: Buffer, value: float) -> int:
    """The routing rule of every model."""
    return np.int64(value > split.cut) | (np.int64(value != value) & split.test)  # type: ignore[return-value]


@inner
def _descend(splits: Buffer, n_splits: int, matrix: Matrix, batch: _Batch, count: int) -> None:
    """Moves all rows a level at a time and drops those that arrive, with no branch that depends on a row."""
    for i in range(count):
        batch.moving[i], batch.nodes[i] = i, 0 if n_splits else -1
        batch.offsets[i] = batch.rows[i] * matrix.row_step
    n_moving = count if n_splits else 0
    while n_moving:
        n_kept = 0
        for i in range(n_moving):
            row = batch.moving[i]
            split = splits[batch.nodes[row]]
            value = matrix.cells[batch.offsets[row] + (split.test >> 1) * matrix.feature_step]
            child = split.children[goes_right(split, value)]
            batch.nodes[row], batch.moving[n_kept] = child, row
            n_kept += child >= 0
        n_moving = n_kept


@inner
def add_leaf(trees: Trees, tree: Buffer, leaf: int, out: Buffer) -> None:
    """Adds a leaf's values, times the tree's weight, to one row's outputs."""
    values = trees.values + tree.first_value
    if tree.width == 1:
        out[tree.slot] += tree.weight * values[leaf]
    elif tree.width == LISTED:
        ends = trees.list_ends + tree.first_list
        for entry in range(np.int64(ends[leaf - 1]) if leaf else 0, np.int64(ends[leaf])):
            out[tree.slot + trees.classes[tree.first_class + entry]] += tree.weight * values[entry]
    else:
        for output in range(tree.width):
            out[tree.slot + output] += tree.weight * values[leaf * tree.width + output]


@inner
def _choose_rows(wanted: Buffer, masked: bool, start: int, stop: int, rows: Buffer) -> int:
    if not masked:
        for i in range(stop - start):
            rows[i] = start + i
        return stop - start
    count = 0
    for first in range(start, stop, 64):
        word = wanted[first >> 6]
        while word:
            rows[count] = first + lowest_bit(word)
            count += 1
            word &= word - 1
    return count


@kernel
def _route(
    forest: Trees, features: Matrix, n_rows: int, wanted: Buffer, first_word: int, scratch: _Batch, sums: Buffer,
    leaves: Buffer,
) -> None:  # fmt: skip
    """Adds each tree to `sums` or, if that is empty, notes each row's leaf in `leaves`."""
    trees, matrix, batch = pointers(forest), pointers(features), pointers(scratch)
    n_trees, n_outputs, masked = len(forest.index), sums.shape[1], len(wanted) > 0
    for number in range(n_trees):
        tree = trees.index[number]
        words = pointers(wanted) + number * wanted.shape[1] + first_word
        for start in range(0, n_rows, _BATCH):
            count = _choose_rows(words, masked, start, min(start + _BATCH, n_rows), batch.rows)
            _descend(trees.splits + tree.first_split, tree.n_splits, matrix, batch, count)
            if n_outputs:
                for i in range(count):
                    add_leaf(trees, tree, ~batch.nodes[i], pointers(sums) + batch.rows[i] * n_outputs)
            else:
                for i in range(count):
                    pointers(leaves)[batch.rows[i] * n_trees + number] = ~batch.nodes[i]


def add_trees(
    trees: Trees, features: Any, sums: np.ndarray, n_threads: int, wanted: np.ndarray | None = None
) -> None:
    """Adds the trees, in order, to `sums` (rows by outputs).

    `wanted` limits each tree to some rows: it is trees by words of 64 bits, one bit a row.
    """
    words, no_leaves = _EVERY_ROW if wanted is None else wanted, np.empty((0, 0), np.int32)
    _over_chunks(
        lambda matrix, start, stop: _route(
            trees, matrix, stop - start, words, start >> 6, _new_batch(), sums[start:stop], no_leaves
        ),
        features,
        len(trees.index),
        n_threads,
    )


def find_leaves(trees: Trees, features: Any, n_threads: int) -> np.ndarray:
    """The number of the leaf that each row reaches in each tree."""
    leaves, no_sums = np.empty((features.shape[0], len(trees.index)), np.int32), np.empty((0, 0))
    _over_chunks(
        lambda matrix, start, stop: _route(
            trees, matrix, stop - start, _EVERY_ROW, 0, _new_batch(), no_sums, leaves[start:stop]
        ),
        features,
        len(trees.index),
        n_threads,
    )
    return leaves


def _new_batch() -> _Batch:
    return _Batch(*np.empty((4, _BATCH), np.int64))


def _over_chunks(
    work: Callable[[Matrix, int, int], None], features: Any, n_trees: int, n_threads: int
) -> None:
    n_rows, features = features.shape[0], by_rows(features)
    n_threads = max(1, min(n_threads, n_rows * n_trees // _VISITS_A_THREAD))

    def run(span: tuple[int, int]) -> None:
        for start, block in dense_rows(features, *span):
            work(as_matrix(block), start, start + len(block))

    thread_map(run, _chunks(features, n_threads), n_threads, brief=n_trees < 1000)


def _chunks(features: Any, n_threads: int) -> Iterator[tuple[int, int]]:
    n_rows, n_features = features.shape
    most = min(_MOST_CHUNK_ROWS, max(4096, _CHUNK_BYTES // (n_features * features.dtype.itemsize)))
    n_chunks = -(-n_rows // (most * n_threads)) * n_threads
    step = -(-n_rows // (64 * max(1, n_chunks))) * 64
    return ((start, min(start + step, n_rows)) for start in range(0, n_rows, max(1, step)))
