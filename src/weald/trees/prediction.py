"""Prediction for many rows: finds their leaves, and adds up the values there."""

from typing import Any, NamedTuple

import numpy as np

from weald.runtime.jit import as_int, inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.simd import LANES, bits, count_bits, lane_numbers, load, lowest_bit, store_where
from weald.runtime.threads import thread_map
from weald.trees.matrix import Matrix, as_matrix, by_rows, dense_rows
from weald.trees.storage import LISTED, SPLIT, Trees, feature_of, missing_right_of

BATCH = 512  # Rows that descend together, so that their cache misses overlap.
_CHUNK_BYTES = 1 << 19
_FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 256, 1 << 16
_VISITS_A_THREAD = 8_000  # Fewer pairs of a row and a tree are not worth waking a thread.
_BRIEF_VISITS = 30_000_000
_NO_WORDS, _NO_SUMS, _NO_LEAVES = np.empty((0, 0), np.int64), np.empty((0, 0)), np.empty((0, 0), np.int32)


class Batch(NamedTuple):
    """The rows that are still descending and their nodes, then the rows that have arrived and their leaves."""

    rows: Buffer
    nodes: Buffer
    arrived: Buffer
    leaves: Buffer


def new_batch() -> Batch:
    return Batch(*np.empty((4, BATCH + LANES), np.int32))


@inner
def goes_right(split: Buffer, value: float, may_be_missing: bool = True) -> int:
    """1 if the value goes right, and otherwise 0. Every model predicts by this rule."""
    return int(value > split.threshold) | (
        int(may_be_missing & (value != value)) & missing_right_of(split.test)
    )


@inner
def _step(splits: Buffer, matrix: Matrix, batch: Batch, count: int, may_be_missing: bool) -> None:
    for i in range(count):
        split = splits[batch.nodes[i]]
        value = matrix.cells[batch.rows[i] * matrix.row_step + feature_of(split.test) * matrix.feature_step]
        batch.nodes[i] = split.children[goes_right(split, value, may_be_missing)]


@inner
def descend(
    splits: Buffer, n_splits: int, matrix: Matrix, batch: Batch, count: int, has_missing: bool
) -> None:
    """Takes `count` of `batch.rows` to their leaves, one depth at a time and with no branch on any one row."""
    for i in range(count):
        batch.nodes[i] = 0 if n_splits else ~0
    n_arrived = 0
    while count:
        if n_splits and has_missing:
            _step(splits, matrix, batch, count, True)
        elif n_splits:
            _step(splits, matrix, batch, count, False)
        n_moving = 0
        for start in range(0, count, LANES):
            rows, nodes = load(batch.rows + start), load(batch.nodes + start)
            in_batch = lane_numbers() < count - start
            moving, arrived = in_batch & (nodes >= 0), in_batch & (nodes < 0)
            store_where(batch.rows + n_moving, rows, moving)
            store_where(batch.nodes + n_moving, nodes, moving)
            store_where(batch.arrived + n_arrived, rows, arrived)
            store_where(batch.leaves + n_arrived, ~nodes, arrived)
            n_moving += count_bits(bits(moving))
            n_arrived += count_bits(bits(arrived))
        count = n_moving


@inner
def add_leaf(trees: Trees, tree: Buffer, leaf: int, out: Buffer) -> None:
    """Adds a leaf's values, times the tree's weight, to one row's outputs."""
    values, out = trees.values + tree.first_value, out + tree.slot
    if tree.width == 1:
        out[0] += tree.weight * values[leaf]
    elif tree.width == LISTED:
        ends = trees.list_ends + tree.first_list
        for entry in range(as_int(ends[leaf - 1]) if leaf else 0, as_int(ends[leaf])):
            out[trees.classes[tree.first_class + entry]] += tree.weight * values[entry]
    else:
        for output in range(tree.width):
            out[output] += tree.weight * values[leaf * tree.width + output]


@inner
def _choose_rows(wanted: Buffer, masked: bool, start: int, n_rows: int, rows: Buffer) -> tuple[int, int]:
    """Lists the next batch of rows. Returns their number, and where the one after starts."""
    if not masked:
        count = min(BATCH, n_rows - start)
        for i in range(count):
            rows[i] = start + i
        return count, start + count
    count = 0
    while start < n_rows and count <= BATCH - 64:
        word = wanted[start >> 6]
        while word:
            rows[count] = start + lowest_bit(word)
            count += 1
            word &= word - 1
        start += 64
    return count, start


class _PredictionJob(NamedTuple):
    """Each tree's values are added to `sums` or, if that is empty, each row's leaf is written to `leaves`."""

    sums: Buffer
    leaves: Buffer
    wanted: Buffer


@kernel
def _predict(
    forest: Trees,
    features: Matrix,
    first: int,
    n_rows: int,
    has_missing: bool,
    job: _PredictionJob,
    scratch: Batch,
) -> None:
    trees, matrix, batch = pointers(forest), pointers(features), pointers(scratch)
    n_trees, n_outputs, n_words = len(forest.index), job.sums.shape[1], job.wanted.shape[1]
    sums, leaves = pointers(job.sums) + first * n_outputs, pointers(job.leaves) + first * n_trees
    for number in range(n_trees):
        tree, start = trees.index[number], 0
        words = pointers(job.wanted) + number * n_words + (first >> 6)
        while start < n_rows:
            count, start = _choose_rows(words, n_words > 0, start, n_rows, batch.rows)
            descend(trees.splits + tree.first_split, tree.n_splits, matrix, batch, count, has_missing)
            for i in range(count):
                if n_outputs:
                    add_leaf(trees, tree, batch.leaves[i], sums + batch.arrived[i] * n_outputs)
                else:
                    leaves[batch.arrived[i] * n_trees + number] = batch.leaves[i]


def add_trees(
    trees: Trees, features: Any, sums: np.ndarray, n_threads: int, wanted: np.ndarray | None = None
) -> None:
    """Adds the trees, in order, to `sums` (rows by outputs).

    `wanted` limits each tree to some rows: it is trees by words of 64 bits, one bit a row.
    """
    _run(
        trees, features, _PredictionJob(sums, _NO_LEAVES, _NO_WORDS if wanted is None else wanted), n_threads
    )


def find_leaves(trees: Trees, features: Any, n_threads: int) -> np.ndarray:
    """The number of the leaf that each row reaches in each tree."""
    leaves = np.empty((features.shape[0], len(trees.index)), np.int32)
    _run(trees, features, _PredictionJob(_NO_SUMS, leaves, _NO_WORDS), n_threads)
    return leaves


def _run(trees: Trees, features: Any, job: _PredictionJob, n_threads: int) -> None:
    features, n_trees = by_rows(features), len(trees.index)
    n_threads = max(1, min(n_threads, features.shape[0] * n_trees // _VISITS_A_THREAD))
    step = _chunk_rows(trees, features, n_threads)

    def predict_chunk(start: int) -> None:
        for first, block in dense_rows(features, start, min(start + step, features.shape[0])):
            # Checking for missing values first pays if it reads fewer cells than the trees will.
            has_missing = block.shape[1] > 20 * n_trees or len(block) < 64 or bool(np.isnan(block.min()))
            _predict(trees, as_matrix(block), first, len(block), has_missing, job, new_batch())

    thread_map(
        predict_chunk, range(0, features.shape[0], step), n_threads, brief=step * n_trees < _BRIEF_VISITS
    )


def _chunk_rows(trees: Trees, features: Any, n_threads: int) -> int:
    """A chunk stays in the cache while tree after tree passes over it, but a large tree wants many rows."""
    n_rows, n_features = features.shape
    tree_bytes = int(trees.index["n_splits"][0]) * SPLIT.itemsize
    most = max(_CHUNK_BYTES, 16 * tree_bytes) // (n_features * features.dtype.itemsize)
    most = min(max(most, _FEWEST_CHUNK_ROWS), _MOST_CHUNK_ROWS) if isinstance(features, np.ndarray) else 4096
    n_chunks = max(1, -(-n_rows // (most * n_threads))) * n_threads
    return max(1, -(-n_rows // (64 * n_chunks))) * 64
