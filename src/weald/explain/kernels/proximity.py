"""Nearest rows by forest proximity, the number of shared leaves, without a matrix of all pairs."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.threads import thread_map
from weald.trees.matrix import by_rows
from weald.trees.prediction import find_leaves
from weald.trees.storage import Trees

NO_ROW = -1

_CHUNK_ROWS = 1 << 14


class _QueriesByLeaf(NamedTuple):
    """The query rows, listed by leaf."""

    first_leaf: Buffer  # Of each tree, in the numbering of all the trees' leaves.
    starts: Buffer
    rows: Buffer


def nearest(
    trees: Trees, query_rows: Any, among: Any, k: int, skip_own: bool, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by `k`: positions in `among`, and counts of shared leaves. Ties go to the earlier row."""
    n_queries, n_among, among = query_rows.shape[0], among.shape[0], by_rows(among)
    ends = (trees.index["n_splits"] + 1).cumsum()
    first_leaf = np.concatenate([[0], ends[:-1]])
    leaves = (find_leaves(trees, query_rows, n_threads) + first_leaf).ravel()
    by_leaf = sparse.csr_array(
        (np.ones(len(leaves), bool), leaves, np.arange(n_queries + 1) * len(ends)), (n_queries, ends[-1])
    ).tocsc()
    queries = _QueriesByLeaf(first_leaf, by_leaf.indptr.astype(np.int64), by_leaf.indices.astype(np.int32))

    # Each thread keeps its own best, and takes one chunk of each round.
    positions = np.full((n_threads, n_queries, k), NO_ROW, np.int64)
    shared = np.zeros((n_threads, n_queries, k), np.int32)
    step = min(_CHUNK_ROWS, -(-n_among // n_threads))

    def work(start: int) -> None:
        own, scratch = start // step % n_threads, np.zeros((2, n_queries + 1), np.int32)
        found = find_leaves(trees, among[start : start + step], 1)
        _keep_nearest(queries, found, start, skip_own, scratch[0], scratch[1], positions[own], shared[own])

    for first in range(0, n_among, step * n_threads):
        thread_map(work, range(first, min(n_among, first + step * n_threads), step), n_threads)
    positions, shared = np.hstack(list(positions)), np.hstack(list(shared))
    order = np.lexsort((positions, -shared))[:, :k]
    return np.take_along_axis(positions, order, 1), np.take_along_axis(shared, order, 1)


@kernel
def _keep_nearest(
    given: _QueriesByLeaf, leaves: Buffer, first_row: int, skip_own: bool, count_room: Buffer, touched_room: Buffer,
    positions: Buffer, shared: Buffer,
) -> None:  # fmt: skip
    queries = pointers(given)
    counts = pointers(count_room)
    touched = pointers(touched_room)
    k = shared.shape[1]
    for row in range(len(leaves)):
        n_touched = 0
        for tree in range(leaves.shape[1]):
            leaf = queries.first_leaf[tree] + leaves[row, tree]
            for at in range(queries.starts[leaf], queries.starts[leaf + 1]):
                query = touched[n_touched] = queries.rows[at]
                n_touched += counts[query] == 0
                counts[query] += 1
        for at in range(n_touched):
            query, place = touched[at], k - 1
            count, counts[query] = counts[query], 0
            best, best_rows = pointers(shared) + query * k, pointers(positions) + query * k
            if count <= best[place] or (skip_own and query == first_row + row):
                continue
            while place and best[place - 1] < count:
                best[place], best_rows[place] = best[place - 1], best_rows[place - 1]
                place -= 1
            best[place], best_rows[place] = count, first_row + row
