"""One grown tree whose leaves are still lists of rows, so that it can be pruned or have subtrees attached."""

from dataclasses import dataclass, fields, replace

import numpy as np

from weald.cart.inputs import Classes, Means, weights_at
from weald.cart.node_stack import OPEN_NODE
from weald.cart.structures import TreeStructures
from weald.runtime.simd import PADDING
from weald.trees.nodes import Nodes
from weald.trees.storage import SPLIT, as_bytes, pack_test


@dataclass(frozen=True)
class PartialTree:
    splits: np.ndarray
    ids: np.ndarray
    weights: np.ndarray
    leaves: np.ndarray  # Each row's leaf.
    bounds: np.ndarray  # Each leaf's lowest and highest prediction.

    @classmethod
    def of(cls, structures: TreeStructures, n_trees: int, n_recorded: int) -> "PartialTree":
        """Several trees keep their own numbering of children, which `attach` expects."""
        n_splits = int(structures.n_splits[:n_trees].sum())
        sizes = np.diff(structures.leaf_ends[: n_splits + n_trees].astype(np.int64), prepend=0)
        leaves, recorded = np.repeat(np.arange(len(sizes)), sizes), structures.recorded_nodes[:n_recorded]
        bounds = np.tile([-np.inf, np.inf], (len(sizes), 1))
        bounds[structures.recorded_leaves[:n_recorded]] = np.column_stack(
            [recorded["lowest"], recorded["highest"]]
        )
        rows = slice(len(leaves))
        return cls(
            _join([structures.splits[:n_splits]]),
            structures.ids[rows].copy(),
            weights_at(structures.weights, rows).copy(),
            leaves,
            bounds,
        )

    @classmethod
    def joined(cls, trees: list["PartialTree"]) -> "PartialTree":
        firsts = np.cumsum([0, *(len(tree.bounds) for tree in trees)])
        shifted = [replace(tree, leaves=tree.leaves + firsts[at]) for at, tree in enumerate(trees)]
        return cls(*(_join([getattr(one, field.name) for one in shifted]) for field in fields(cls)))

    def as_structures(self, targets: Means | Classes) -> TreeStructures:
        by_class = targets.keys[self.ids].astype(np.int64) if isinstance(targets, Classes) else 0
        order = np.argsort(self.leaves << 16 | by_class, kind="stable")
        ends = np.bincount(self.leaves).cumsum().astype(np.uint32)
        order = np.pad(order, (0, PADDING))
        ids, weights = self.ids[order], weights_at(self.weights, order)
        return TreeStructures(
            np.array([len(self.splits)]),
            self.splits,
            ends,
            ids,
            weights,
            np.empty(0, np.int64),
            np.empty(0, OPEN_NODE),
        )

    def attach(self, leaves: np.ndarray, subtrees: "PartialTree", n_splits: np.ndarray) -> "PartialTree":
        """Replaces some leaves by trees grown on their rows, which `subtrees` holds end to end."""
        remains = np.ones(len(self.bounds), bool)
        remains[leaves] = False
        n_own, n_remaining, renumbered = len(self.splits), np.count_nonzero(remains), remains.cumsum() - 1
        splits_before = n_splits.cumsum() - n_splits
        first_splits = n_own + splits_before
        first_leaves = n_remaining + splits_before + np.arange(len(leaves))

        splits = _join([self.splits, subtrees.splits])
        own, replacement = splits["children"][:n_own], ~renumbered
        replacement[leaves] = np.where(n_splits > 0, first_splits, ~first_leaves)
        own[own < 0] = replacement[~own[own < 0]]
        to_splits, to_leaves = (
            firsts.astype(np.int32).repeat(n_splits) for firsts in (first_splits, -first_leaves)
        )
        for added in splits["children"][n_own:].T:
            added += to_splits + (added < 0) * (to_leaves - to_splits)

        rows = np.flatnonzero(remains[self.leaves])
        return PartialTree(
            splits,
            _join([self.ids[rows], subtrees.ids]),
            _join([weights_at(self.weights, rows), subtrees.weights]),
            _join([renumbered[self.leaves[rows]], n_remaining + subtrees.leaves]),
            _join([self.bounds[remains], subtrees.bounds]),
        )

    def pruned(self, nodes: Nodes, kept: np.ndarray) -> "PartialTree":
        """Keeps only the splits marked in `kept`, which must include their ancestors."""
        is_leaf = ~kept & np.concatenate([[True], kept[nodes.parent[1:]]])
        # In depth-first order, a dropped node lies under the last new leaf before it.
        leaf_of_node = is_leaf.cumsum() - 1
        stored = np.where(kept, kept.cumsum() - 1, ~leaf_of_node)
        splits = np.empty(kept.sum(), SPLIT)
        splits["threshold"] = nodes.threshold[kept]
        splits["test"] = pack_test(nodes.feature[kept], nodes.missing_right[kept])
        splits["children"] = np.column_stack([stored[nodes.left[kept]], stored[nodes.right[kept]]])

        new_leaves = leaf_of_node[nodes.node_of_leaf]
        bounds = np.tile([np.inf, -np.inf], (len(splits) + 1, 1))
        np.minimum.at(bounds[:, 0], new_leaves, self.bounds[:, 0])
        np.maximum.at(bounds[:, 1], new_leaves, self.bounds[:, 1])
        return PartialTree(splits, self.ids, self.weights, new_leaves[self.leaves], bounds)


def _join(arrays: list[np.ndarray]) -> np.ndarray:
    if arrays[0].dtype == SPLIT:
        return np.concatenate(list(map(as_bytes, arrays))).view(SPLIT)
    return np.concatenate(arrays) if arrays[0].ndim else arrays[0]
