"""For each of some rows, the others that share the most leaves with it, with no matrix of all pairs."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.threads import thread_map
from weald.trees.matrix import by_rows
from weald.trees.prediction import find_leaves
from weald.trees.storage import Trees

NOBODY = -1

_CHUNK_ROWS = 1 << 14


class _Tenants(NamedTuple):
    """The rows that ask, listed by leaf."""

    first_leaf: Buffer  # Of each tree, in the numbering of all the trees' leaves.
    starts: Buffer
    rows: Buffer


def nearest(
    trees: Trees, asking: Any, among: Any, k: int, skip_own: bool, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by `k`: positions in `among`, and counts of shared leaves. Ties go to the earlier row."""
    n_asking, n_among, among = asking.shape[0], among.shape[0], by_rows(among)
    ends = (trees.index["n_splits"] + 1).cumsum()
    first_leaf = np.concatenate([[0], ends[:-1]])
    leaves = (find_leaves(trees, asking, n_threads) + first_leaf).ravel()
    by_leaf = sparse.csr_array(
        (np.ones(len(leaves), bool), leaves, np.arange(n_asking + 1) * len(ends)), (n_asking, ends[-1])
    ).tocsc()
    tenants = _Tenants(first_leaf, by_leaf.indptr.astype(np.int64), by_leaf.indices.astype(np.int32))

    # Each thread keeps its own best, and takes one chunk of each round.
    positions = np.full((n_threads, n_asking, k), NOBODY, np.int64)
    shared = np.zeros((n_threads, n_asking, k), np.int32)
    step = min(_CHUNK_ROWS, -(-n_among // n_threads))

    def work(start: int) -> None:
        own, scratch = start // step % n_threads, np.zeros((2, n_asking + 1), np.int32)
        found = find_leaves(trees, among[start : start + step], 1)
        _keep_nearest(tenants, found, start, skip_own, scratch[0], scratch[1], positions[own], shared[own])

    for first in range(0, n_among, step * n_threads):
        thread_map(work, range(first, min(n_among, first + step * n_threads), step), n_threads)
    positions, shared = np.hstack(list(positions)), np.hstack(list(shared))
    order = np.lexsort((positions, -shared))[:, :k]
    return np.take_along_axis(positions, order, 1), np.take_along_axis(shared, order, 1)


@kernel
def _keep_nearest(
    given: _Tenants, leaves: Buffer, first_row: int, skip_own: bool, count_room: Buffer, met_room: Buffer,
    positions: Buffer, shared: Buffer,
) -> None:  # fmt: skip
    tenants, counts, met, k = pointers(given), pointers(count_room), pointers(met_room), shared.shape[1]
    for row in range(len(leaves)):
        n_met = 0
        for tree in range(leaves.shape[1]):
            leaf = tenants.first_leaf[tree] + leaves[row, tree]
            for at in range(tenants.starts[leaf], tenants.starts[leaf + 1]):
                asker = met[n_met] = tenants.rows[at]
                n_met += counts[asker] == 0
                counts[asker] += 1
        for at in range(n_met):
            asker, place = met[at], k - 1
            count, counts[asker] = counts[asker], 0
            best, best_rows = pointers(shared) + asker * k, pointers(positions) + asker * k
            if count <= best[place] or (skip_own and asker == first_row + row):
                continue
            while place and best[place - 1] < count:
                best[place], best_rows[place] = best[place - 1], best_rows[place - 1]
                place -= 1
            best[place], best_rows[place] = count, first_row + row
