"""The tree builder: runs the compiled grower for each thread, then prunes its trees and fills in their leaves."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.criteria import CRITERIA
from weald.cart.grower import grow
from weald.cart.inputs import Classes, Limits, Means
from weald.cart.leaves import finish
from weald.cart.merged_ranks import as_roots, has_merged_values, hides_values
from weald.cart.node_stack import Roots, new_workspace
from weald.cart.params import TreeParams
from weald.cart.partial_tree import PartialTree
from weald.cart.pruning import Pruning, cost_complexity_splits, grown_splits
from weald.cart.splitters.choice import new_search
from weald.cart.structures import TreeStructures, new_structures
from weald.dataset.ranks.dense import rank_table
from weald.dataset.ranks.features import AnyRanks
from weald.runtime.threads import thread_map
from weald.trees.gains import Impurity
from weald.trees.nodes import Nodes
from weald.trees.storage import Trees

_CELLS_WORTH_THREADS = 100_000  # Rows times columns tried at a split.
_TOP_DEPTH = 3  # A subtree for a thread has up to 1 / 2**_TOP_DEPTH of the rows.


class TreeBuilder:
    """Grows batches of trees of up to `most_rows` rows each, from any thread.

    Given `n_threads`, the top of a large, deep tree is grown first, and the threads then share its subtrees.
    """

    def __init__(
        self,
        features: Any,
        ranks: AnyRanks,
        targets: Means | Classes,
        params: TreeParams,
        limits: Limits,
        impurity: Impurity,
        most_rows: int,
        n_threads: int = 0,
    ) -> None:
        self._features, self._ranks, self._targets, self._most_rows = features, ranks, targets, most_rows
        self._params, self._limits, self._impurity = params, limits, impurity
        self._pruning = Pruning(params.max_leaf_nodes, params.min_impurity_decrease, params.ccp_alpha)
        deep = limits.max_depth > _TOP_DEPTH + 2
        self._n_threads = n_threads if deep and most_rows * limits.max_features >= _CELLS_WORTH_THREADS else 0
        self._recording = bool(has_merged_values(ranks) or limits.monotonic or self._n_threads)
        self._pruned = self._pruning != Pruning()
        self._scratch = threading.local()
        self._halt = np.zeros(1, np.uint8)
        self.takes_batches = not (self._recording or self._pruned)

    def halt(self) -> None:
        """Stops the trees that are growing now."""
        self._halt[0] = True

    def grow(self, roots: Roots) -> Trees:
        """One tree for each root, of which there is only one unless the builder `takes_batches`."""
        limits, max_leaves = self._limits, self._pruning.max_leaves
        if max_leaves is not None:
            return self._grow_best_first(roots, max_leaves)
        if self._pruned or limits.monotonic or self._n_threads:
            tree = self._grow_partial_tree(roots, limits)
            return self._finish(self._prune(tree)[0] if self._pruned else tree)
        structures, n_recorded = self._grow_structures(roots, limits)
        if n_recorded and hides_values(self._features, self._ranks, structures, n_recorded).any():
            return self._finish(self._regrow_unsplit(structures, n_recorded, limits))
        return finish(structures, len(roots.open_nodes), self._targets, limits.formula)

    def _grow_partial_tree(self, roots: Roots, limits: Limits) -> PartialTree:
        """With threads, grows the top of the tree first, and then its subtrees in parallel."""

        def whole(root: Roots) -> PartialTree:
            return self._regrow_unsplit(*self._grow_structures(root, limits), limits)

        if not self._n_threads:
            return whole(roots)
        structures, n_recorded = self._grow_structures(
            roots, limits._replace(deferred_below=self._most_rows >> _TOP_DEPTH)
        )
        top, sizes = PartialTree.of(structures, 1, n_recorded), structures.recorded_nodes["size"][:n_recorded]
        largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        open_nodes = structures.recorded_nodes[largest_first]
        leaves = structures.recorded_leaves[largest_first]
        starts = [Roots(open_nodes[at : at + 1], top.ids, top.weights) for at in range(len(open_nodes))]
        subtrees = thread_map(whole, starts, self._n_threads)
        if not subtrees:
            return top
        return top.attach(
            leaves, PartialTree.joined(subtrees), np.array([len(one.splits) for one in subtrees])
        )

    def _grow_best_first(self, roots: Roots, max_leaves: int) -> Trees:
        """Grows to a guessed depth and keeps the best splits. If those reach that depth, it tries a greater one."""
        deepest, depth = min(self._limits.max_depth, max_leaves - 1), max_leaves.bit_length() + 3
        while True:
            limits = self._limits._replace(max_depth=min(depth, deepest))
            tree, reached = self._prune(self._grow_partial_tree(roots, limits))
            if reached < depth or depth >= deepest:
                return self._finish(tree)
            depth *= 3

    def _grow_structures(self, roots: Roots, limits: Limits) -> tuple[TreeStructures, int]:
        """Calls the grower with this thread's scratch memory. Also gives the number of recorded leaves."""
        scratch, n_trees, weighted = self._scratch, len(roots.open_nodes), roots.weights.ndim > 0
        if not hasattr(scratch, "search"):
            criterion, splitter = CRITERIA[self._params.criterion], self._params.splitter
            scratch.search = new_search(
                self._ranks, self._targets, self._limits, criterion, splitter, weighted=weighted
            )
            scratch.n_trees = 0
            scratch.workspace = new_workspace(self._most_rows, scratch.search.layer_rows, weighted=weighted)
        if n_trees > scratch.n_trees:
            n_rows = min(n_trees * self._most_rows, len(roots.ids))
            scratch.structures = new_structures(
                n_trees, n_rows, self._limits, recording=self._recording, weighted=weighted
            )
            scratch.n_trees = n_trees
        if not self._ranks.n_places:
            limits = limits._replace(max_depth=0)
        n_recorded = grow(
            scratch.search, self._targets, limits, roots, scratch.workspace, scratch.structures, self._halt
        )
        return scratch.structures, n_recorded

    def _regrow_unsplit(self, structures: TreeStructures, n_recorded: int, limits: Limits) -> PartialTree:
        """Grows on from leaves whose different values shared a rank, after ranking their rows again."""
        tree = PartialTree.of(structures, 1, n_recorded)
        unsplit = hides_values(self._features, self._ranks, structures, n_recorded)
        if not unsplit.any():
            return tree
        subtrees, n_splits, limits = [], [], limits._replace(n_forced=0)
        for roots, ids in as_roots(structures.recorded_nodes[:n_recorded][unsplit], structures):
            features, targets = self._features[ids], self._targets.take(ids)
            ranks = rank_table(features, len(ids), 0, 1)
            builder = TreeBuilder(features, ranks, targets, self._params, limits, self._impurity, len(ids))
            grown, n_bounded = builder._grow_structures(roots, limits)
            subtree = PartialTree.of(grown, len(roots.open_nodes), n_bounded)
            subtrees.append(replace(subtree, ids=ids[subtree.ids]))
            n_splits.append(grown.n_splits)
        leaves = structures.recorded_leaves[:n_recorded][unsplit]
        return tree.attach(leaves, PartialTree.joined(subtrees), np.concatenate(n_splits))

    def _prune(self, tree: PartialTree) -> tuple[PartialTree, int]:
        """The pruned tree, and its depth before cost-complexity pruning."""
        pruning, n_outputs = self._pruning, getattr(self._targets, "n_classes", 0)
        nodes = Nodes(self._finish(tree), 0, n_outputs, self._impurity)
        kept = grown_splits(nodes, pruning)
        reached = int(nodes.depth[kept].max(initial=-1)) + 1
        if pruning.ccp_alpha:
            kept = cost_complexity_splits(nodes, kept, pruning.ccp_alpha)
        return tree.pruned(nodes, kept), reached

    def _finish(self, tree: PartialTree) -> Trees:
        trees = finish(tree.as_structures(self._targets), 1, self._targets, self._limits.formula)
        if self._limits.monotonic:
            trees.values.clip(*tree.bounds.T, out=trees.values)
        return trees
