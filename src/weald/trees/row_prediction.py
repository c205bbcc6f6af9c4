"""Prediction for a single row, with low latency."""

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers, prefetch
from weald.trees.prediction import add_leaf, goes_right
from weald.trees.storage import Trees, feature_of

_TOGETHER = 256  # Trees that the row descends at once, so that their cache misses overlap.


def sum_trees(trees: Trees, row: np.ndarray, n_outputs: int) -> np.ndarray:
    """Exactly what `add_trees` gives for this row, whose features are contiguous doubles."""
    sums = np.zeros(n_outputs)
    _add_trees(*trees, row, np.empty(3 * _TOGETHER, np.int64), sums)
    return sums


@kernel
def _add_trees(
    index: Buffer, splits: Buffer, covers: Buffer, sizes: Buffer, impurities: Buffer, values: Buffer,
    list_ends: Buffer, classes: Buffer, features: Buffer, scratch: Buffer, sums: Buffer,
) -> None:  # fmt: skip
    """The trees come as separate arrays, since Numba is slow to type a named tuple."""
    trees = pointers(Trees(index, splits, covers, sizes, impurities, values, list_ends, classes))
    row, nodes = pointers(features), pointers(scratch)
    roots, moving = nodes + _TOGETHER, nodes + 2 * _TOGETHER
    for first in range(0, len(index), _TOGETHER):
        some, count, n_moving = trees.index + first, min(_TOGETHER, len(index) - first), 0
        for i in range(count):
            roots[i], nodes[i], moving[n_moving] = some[i].first_split, 0 if some[i].n_splits else ~0, i
            n_moving += some[i].n_splits > 0
        while n_moving:
            n_kept = 0
            for turn in range(n_moving):
                i = moving[turn]
                split = trees.splits[roots[i] + nodes[i]]
                child = split.children[goes_right(split, row[feature_of(split.test)])]
                prefetch(trees.splits + (roots[i] + max(child, 0)))
                nodes[i], moving[n_kept] = child, i
                n_kept += child >= 0
            n_moving = n_kept
        for i in range(count):
            add_leaf(trees, some[i], ~nodes[i], pointers(sums))
