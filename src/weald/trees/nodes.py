"""One tree as a plain table of nodes: the neutral form that explanations, pictures and exports read."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.trees.gains import Impurity
from weald.trees.storage import LISTED, Trees, feature_of, missing_right_of, part

NONE = -1

_PENDING = np.dtype([(name, np.int64) for name in ("stored", "parent", "depth")])


class _Listing(NamedTuple):
    """The arrays of `Nodes` that one walk fills in."""

    left: Buffer
    right: Buffer
    parent: Buffer
    depth: Buffer
    leaf: Buffer  # Each leaf's number in storage,
    node_of_leaf: Buffer  # and the inverse of that.
    feature: Buffer
    threshold: Buffer
    missing_right: Buffer


class Nodes:
    """The nodes in depth-first order, left before right, as scikit-learn numbers them.

    A row goes right if its value is above `threshold`, or if it is missing and `missing_right` is set. At a leaf,
    `left`, `right` and `feature` are `NONE`. Values are the tree's own, before its weight in the model.
    """

    def __init__(self, trees: Trees, number: int, n_outputs: int, impurity: Impurity) -> None:
        self._trees, self._number, self._impurity = trees, number, impurity
        entry, splits = trees.index[number], part(trees, "splits", number)
        self.weight, self.slot = float(entry["weight"]), int(entry["slot"])
        self.width = int(entry["width"]) or n_outputs
        self.n_nodes = 2 * len(splits) + 1
        self.left, self.right, self.parent, self.depth, self.leaf, self.feature = np.empty(
            (6, self.n_nodes), np.int64
        )
        self.threshold, self.missing_right = np.empty(self.n_nodes), np.empty(self.n_nodes, bool)
        self.node_of_leaf = np.empty(len(splits) + 1, np.int64)
        listing = _Listing(*(getattr(self, name) for name in _Listing._fields))
        _list_depth_first(trees, number, np.empty(len(splits) + 2, _PENDING), listing)
        self.is_leaf = self.leaf != NONE

    def _at_leaves(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros((self.n_nodes, *values.shape[1:]))
        spread[self.node_of_leaf] = values
        return spread

    def _stored(self, name: str) -> np.ndarray:
        return part(self._trees, name, self._number)

    def subtree_sums(self, values: np.ndarray) -> np.ndarray:
        """For each node, its value plus those of all the nodes below it."""
        sums = np.array(values, np.float64, order="C")
        _add_to_parents(self.parent, sums.reshape(self.n_nodes, -1))
        return sums

    @cached_property
    def cover(self) -> np.ndarray:
        """The training weight that reached each node, in units of the lightest row."""
        return self.subtree_sums(self._at_leaves(self._stored("covers")))

    @cached_property
    def size(self) -> np.ndarray:
        """The distinct training rows that reached each node."""
        return self.subtree_sums(self._at_leaves(self._stored("sizes"))).astype(np.int64)

    @cached_property
    def value(self) -> np.ndarray:
        """Nodes by `width`. A split's value is the mean of its leaves', weighted by their cover."""
        if self._trees.index["width"][self._number] == LISTED:
            lengths: Any = np.diff(self._stored("list_ends").astype(np.int64), prepend=0)
            by_leaf = np.zeros((len(lengths), self.width))
            by_leaf[np.repeat(np.arange(len(lengths)), lengths), self._stored("classes")] = self._stored(
                "values"
            )
        else:
            by_leaf = self._stored("values").reshape(-1, self.width)
        at_leaves, cover = self._at_leaves(by_leaf), self.cover[:, None]
        return np.where(self.is_leaf[:, None], at_leaves, self.subtree_sums(at_leaves * cover) / cover)

    @cached_property
    def gain(self) -> np.ndarray:
        """By how much each split lowers impurity times cover."""
        alone = self._trees.select([self._number])
        alone.index["weight"], alone.index["slot"] = 1, 0
        return self._impurity.gains(alone, self.leaf, self.right, self.cover, self.depth.max(), self.width)

    @cached_property
    def impurity(self) -> np.ndarray:
        at_leaves = self._at_leaves(self._stored("impurities")) * self._impurity.unit
        return self.subtree_sums(at_leaves * self.cover + self.gain) / self.cover


@kernel
def _list_depth_first(forest: Trees, number: int, scratch: Buffer, result: _Listing) -> None:
    trees, stack, nodes = pointers(forest), pointers(scratch), pointers(result)
    tree = trees.index[number]
    stack[0].stored, stack[0].parent, stack[0].depth = 0 if tree.n_splits else ~0, NONE, 0
    height = 1
    for at in range(len(result.left)):
        height -= 1
        stored, parent, depth = stack[height].stored, stack[height].parent, stack[height].depth
        nodes.parent[at], nodes.depth[at], nodes.right[at] = parent, depth, NONE
        if parent != NONE:
            nodes.right[parent] = at  # The right child comes second, and overwrites the left.
        if stored < 0:
            nodes.leaf[at], nodes.node_of_leaf[~stored], nodes.left[at] = ~stored, at, NONE
            nodes.feature[at], nodes.threshold[at], nodes.missing_right[at] = NONE, np.nan, False
            continue
        split = trees.splits[tree.first_split + stored]
        nodes.leaf[at], nodes.left[at] = NONE, at + 1
        nodes.feature[at] = feature_of(split.test)
        nodes.threshold[at] = split.threshold
        nodes.missing_right[at] = missing_right_of(split.test)
        for side in range(1, -1, -1):
            child = stack[height]
            child.stored, child.parent, child.depth = split.children[side], at, depth + 1
            height += 1


@kernel
def _add_to_parents(parent: Buffer, sums: Buffer) -> None:
    for node in range(len(parent) - 1, 0, -1):
        for column in range(sums.shape[1]):
            sums[parent[node], column] += sums[node, column]
