"""The kernel that grows trees, with whichever split search it is given.

It works depth first, but takes small nodes of one depth together, as a "layer" (see `node_stack`).
"""

from typing import Any

import numpy as np

from weald.cart.forced_splits import forced_split
from weald.cart.inputs import NO_SPLIT, Classes, Limits, Means, Node, NodeRows, NodeSplit, rows_from
from weald.cart.node_stack import Roots, Workspace, push_root, take_layer
from weald.cart.partition import Sides, partition
from weald.cart.splitters.interface import find_split, read_column
from weald.cart.structures import TreeStructures
from weald.cart.targets import mean_target
from weald.dataset.ranks.columns import MISSING_RANK, threshold_between
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.rng import child_seeds
from weald.runtime.simd import LANES, load, store
from weald.trees.storage import pack_test


@kernel
def grow(
    given_search: Any,
    given_targets: Means | Classes,
    given_limits: Limits,
    given_roots: Roots,
    workspace: Workspace,
    structures: TreeStructures,
    halt: Buffer,
) -> int:
    """Grows a tree from each root into `structures`, and returns how many leaves it recorded.

    Another thread can set `halt` to stop the work.
    """
    search = pointers(given_search)
    targets = pointers(given_targets)
    limits = pointers(given_limits)
    roots = pointers(given_roots)
    work, out, recording = pointers(workspace), pointers(structures), len(structures.recorded_leaves) > 0
    n_trees, halted = len(given_roots.open_nodes), pointers(halt)
    n_splits = n_leaves = n_rows = n_recorded = 0
    for tree in range(n_trees):
        push_root(roots, tree, targets.keys, limits, work)
        splits, n_own, first_leaf, n_waiting = out.splits + n_splits, 0, n_leaves, 1
        while n_waiting:
            n_waiting, n_open, n_closed = take_layer(
                work, n_waiting, search.layer_rows, targets, limits, halted[0]
            )
            _search_layer(search, targets, limits, work, n_open)

            n_ended = n_closed
            for i in range(n_open):
                open_node, found = work.layer[i], work.found[i]
                if found.feature < 0:
                    work.ended[n_ended] = open_node
                    n_ended += 1
                    continue
                _attach(splits, open_node.link, n_own)
                split = NodeSplit(0.0, found.feature, found.threshold, found.missing_right)
                _split_node(search, targets, limits, open_node, split, work, n_waiting, splits, n_own)
                n_own += 1
                n_waiting += 2

            for i in range(n_ended):
                open_node, unsplit = work.ended[i], i >= n_closed
                _attach(splits, open_node.link, ~(n_leaves - first_leaf))
                _keep_rows(rows_from(work.rows, open_node.start), open_node.size, out, n_rows)
                if recording and (unsplit or limits.monotonic):
                    out.recorded_leaves[n_recorded], out.recorded_nodes[n_recorded] = n_leaves, open_node
                    out.recorded_nodes[n_recorded].start = n_rows
                    out.recorded_nodes[n_recorded].size = open_node.size * unsplit
                    n_recorded += 1
                n_rows += open_node.size
                out.leaf_ends[n_leaves] = n_rows
                n_leaves += 1
        out.n_splits[tree] = n_own
        n_splits += n_own
    return n_recorded


@inner
def _search_layer(search: Any, targets: Means | Classes, limits: Limits, work: Workspace, count: int) -> None:
    for i in range(count):
        open_node, found = work.layer[i], work.found[i]
        work.stream[0] = open_node.seed
        deferred = open_node.size < limits.deferred_below
        split = NO_SPLIT
        if open_node.depth < limits.n_forced and not deferred:
            split = forced_split(
                search.ranks, limits, _node(work, open_node), limits.forced + 3 * open_node.depth
            )
        if split.feature < 0 and not deferred:
            split = find_split(search, targets, limits, _node(work, open_node))
        found.feature = split.feature
        found.threshold = split.threshold
        found.missing_right = split.missing_right


@inner
def _node(work: Workspace, open_node: Buffer) -> Node:
    return Node(
        rows_from(work.rows, open_node.start),
        open_node.size,
        open_node.link < 0,
        open_node.min_leaf_weight,
        work.stream,
    )


@inner
def _keep_rows(rows: NodeRows, size: int, structures: TreeStructures, at: int) -> None:
    for start in range(0, size, LANES):
        store(structures.ids + at + start, load(rows.ids + start))
        store(structures.weights + at + start, load(rows.weights + start))


@inner
def _attach(splits: Buffer, link: int, child: int) -> None:
    if link >= 0:
        splits[link >> 1].children[link & 1] = child


@inner
def _split_node(
    search: Any,
    targets: Means | Classes,
    limits: Limits,
    open_node: Buffer,
    split: NodeSplit,
    work: Workspace,
    top: int,
    splits: Buffer,
    number: int,
) -> None:
    """Splits an open node, and puts its children on the stack from `top`."""
    node, left, right = _node(work, open_node), work.open_nodes[top], work.open_nodes[top + 1]
    left.stack = ~open_node.stack & 2
    right.stack = left.stack + 1
    left.start, right.start = work.tops[left.stack], work.tops[right.stack]
    left_rows, right_rows = rows_from(work.rows, left.start), rows_from(work.rows, right.start)
    column = read_column(search.ranks, split.feature, node)
    sides = partition(node, column, split, search.ranks.top, left_rows, right_rows)
    swapped = _store_split(splits[number], search, split, sides, node.size)

    left.size, right.size = sides.n_left, node.size - sides.n_left
    work.tops[left.stack], work.tops[right.stack] = left.start + left.size, right.start + right.size
    left.link, right.link = 2 * number + swapped, 2 * number + 1 - swapped
    left.seed, right.seed = child_seeds(open_node.seed)
    left.depth = right.depth = open_node.depth + 1
    left.min_leaf_weight = right.min_leaf_weight = open_node.min_leaf_weight
    left.lowest = right.lowest = open_node.lowest
    left.highest = right.highest = open_node.highest
    if limits.monotonic and limits.directions[split.feature]:
        middle = (
            mean_target(targets, left_rows, left.size) + mean_target(targets, right_rows, right.size)
        ) / 2
        middle = min(max(middle, left.lowest), left.highest)
        if limits.directions[split.feature] > 0:
            left.highest = right.lowest = middle
        else:
            left.lowest = right.highest = middle


@inner
def _store_split(stored: Buffer, search: Any, split: NodeSplit, sides: Sides, size: int) -> bool:
    """Stores a split with its threshold as a value, not a rank. Returns whether the children are swapped."""
    ranks = search.ranks
    if sides.below == MISSING_RANK or sides.above == ranks.top:
        stored.threshold, stored.test = np.inf, pack_test(split.feature, True)
        return sides.below == MISSING_RANK
    below, above = (
        (sides.below, sides.above) if search.centres_thresholds else (split.threshold, split.threshold + 1)
    )
    stored.threshold = threshold_between(ranks.columns[split.feature], ranks.values, below, above)
    # If the node had no missing values, they go to the side with more rows.
    stored.test = pack_test(
        split.feature, split.missing_right if sides.saw_missing else 2 * sides.n_left <= size
    )
    return False
