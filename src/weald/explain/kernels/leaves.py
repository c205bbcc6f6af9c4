"""A leaf's values one by one, however its tree stores them."""

import numpy as np

from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.trees.storage import LISTED, Trees


@inner
def entries(trees: Trees, tree: Buffer, leaf: int) -> tuple[int, int]:
    """Where a leaf's values start and stop, among those of its tree."""
    if tree.width != LISTED:
        return leaf * tree.width, (leaf + 1) * tree.width
    ends = trees.list_ends + tree.first_list
    return np.int64(ends[leaf - 1]) if leaf else 0, np.int64(ends[leaf])  # type: ignore[return-value]


@inner
def output_of(trees: Trees, tree: Buffer, leaf: int, entry: int) -> int:
    """The output to which one of a leaf's values adds."""
    if tree.width != LISTED:
        return tree.slot + entry - leaf * tree.width
    return tree.slot + trees.classes[tree.first_class + entry]


@inner
def value_for(trees: Trees, tree: Buffer, leaf: int, output: int) -> float:
    """What a leaf adds to one of its tree's outputs, before the tree's weight."""
    values = trees.values + tree.first_value
    if tree.width != LISTED:
        return values[leaf * tree.width + output - tree.slot]
    start, stop = entries(trees, tree, leaf)
    for entry in range(start, stop):
        if output_of(trees, tree, leaf, entry) == output:
            return values[entry]
    return 0.0
