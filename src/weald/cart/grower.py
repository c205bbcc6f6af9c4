"""The loop that grows trees, with whichever search it is given: depth first, and small nodes in layers."""

from typing import Any, NamedTuple

import numpy as np

from weald.cart.inputs import (
    NO_SPLIT,
    Classes,
    Limits,
    Means,
    Node,
    NodeRows,
    Split,
    padded,
    room_for_weights,
    rows_from,
)
from weald.cart.node_stack import OPEN_NODE, Roots, Workspace, plant, take_layer
from weald.cart.partition import Sides, partition, ranks_at
from weald.cart.splitters.interface import find_split, read_column
from weald.dataset.ranks.dense import MISSING_RANK, threshold_between
from weald.runtime.jit import as_float, generic, implements, inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.rng import offspring
from weald.runtime.simd import LANES, bits, count_bits, lane_numbers, load, store
from weald.trees.storage import SPLIT, pack_test


class TreeStructures(NamedTuple):
    """Grown trees, end to end, whose leaves are still lists of rows."""

    n_splits: Buffer
    splits: Buffer
    leaf_ends: Buffer
    ids: Buffer
    weights: Buffer
    noted_leaves: Buffer  # Leaves with bounds, or mixed ones for which no split was found or sought,
    noted_nodes: Buffer  # and what they were as buds.


def new_structures(
    n_trees: int, n_rows: int, limits: Limits, *, noting: bool, weighted: bool
) -> TreeStructures:
    """Room for any `n_trees` trees that have `n_rows` rows between them."""
    n_leaves = min(n_rows // limits.min_leaf, n_trees << min(limits.max_depth, 32)) + (
        n_trees << limits.n_forced
    )
    return TreeStructures(
        np.empty(n_trees, np.int64),
        np.empty(n_leaves, SPLIT),
        np.empty(n_leaves, np.uint32),
        padded(n_rows, np.uint32),
        room_for_weights(n_rows, np.float32, weighted=weighted),
        np.empty(n_leaves * noting, np.int64),
        np.empty(n_leaves * noting, OPEN_NODE),
    )


@kernel
def grow(
    searcher: Any,
    goals: Means | Classes,
    rules: Limits,
    starts: Roots,
    workspace: Workspace,
    structures: TreeStructures,
    halt: Buffer,
) -> int:
    """Grows a tree from each root into `shapes`, and returns how many leaves it noted.

    Another thread can set `halt` to have the work cut short.
    """
    search, targets, limits, roots = pointers(searcher), pointers(goals), pointers(rules), pointers(starts)
    work, out, noting = pointers(workspace), pointers(structures), len(structures.noted_leaves) > 0
    n_trees, halted = len(starts.open_nodes), pointers(halt)
    n_splits = n_leaves = n_rows = n_noted = 0
    for tree in range(n_trees):
        plant(roots, tree, targets.keys, limits, work)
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
                split = Split(0.0, found.feature, found.threshold, found.missing_right)
                _branch(search, targets, limits, open_node, split, work, n_waiting, splits, n_own)
                n_own += 1
                n_waiting += 2

            for i in range(n_ended):
                open_node, unsplit = work.ended[i], i >= n_closed
                _attach(splits, open_node.link, ~(n_leaves - first_leaf))
                _keep_rows(rows_from(work.rows, open_node.start), open_node.size, out, n_rows)
                if noting and (unsplit or limits.monotonic):
                    out.noted_leaves[n_noted], out.noted_nodes[n_noted] = n_leaves, open_node
                    out.noted_nodes[n_noted].start, out.noted_nodes[n_noted].size = (
                        n_rows,
                        open_node.size * unsplit,
                    )
                    n_noted += 1
                n_rows += open_node.size
                out.leaf_ends[n_leaves] = n_rows
                n_leaves += 1
        out.n_splits[tree] = n_own
        n_splits += n_own
    return n_noted


@inner
def _search_layer(search: Any, targets: Means | Classes, limits: Limits, work: Workspace, count: int) -> None:
    for i in range(count):
        open_node, found = work.layer[i], work.found[i]
        work.stream[0] = open_node.seed
        paused = open_node.size < limits.paused_below
        split = NO_SPLIT
        if open_node.depth < limits.n_forced and not paused:
            split = _forced_split(
                search.ranks, limits, _node(work, open_node), limits.forced + 3 * open_node.depth
            )
        if split.feature < 0 and not paused:
            split = find_split(search, targets, limits, _node(work, open_node))
        found.feature, found.threshold, found.missing_right = (
            split.feature,
            split.threshold,
            split.missing_right,
        )


@inner
def _forced_split(ranks: Any, limits: Limits, node: Node, forced: Buffer) -> Split:
    split, n_left = Split(0.0, forced[0], forced[1], forced[2] > 0), 0
    column, missing_rank = (
        read_column(ranks, split.feature, node),
        ranks.top if split.missing_right else MISSING_RANK,
    )
    for start in range(0, node.size, LANES):
        goes_left = ranks_at(column, node.rows.ids + start, missing_rank) <= split.threshold
        n_left += count_bits(bits(goes_left & (lane_numbers() < node.size - start)))
    return split if min(n_left, node.size - n_left) >= limits.forced_min_leaf else NO_SPLIT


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
def _branch(
    search: Any,
    targets: Means | Classes,
    limits: Limits,
    open_node: Buffer,
    split: Split,
    work: Workspace,
    top: int,
    splits: Buffer,
    number: int,
) -> None:
    """Splits a bud, and puts its children on the stack from `top`."""
    node, left, right = _node(work, open_node), work.open_nodes[top], work.open_nodes[top + 1]
    left.stack = ~open_node.stack & 2
    right.stack = left.stack + 1
    left.start, right.start = work.tops[left.stack], work.tops[right.stack]
    left_rows, right_rows = rows_from(work.rows, left.start), rows_from(work.rows, right.start)
    column = read_column(search.ranks, split.feature, node)
    sides = partition(node, column, split, search.ranks.top, left_rows, right_rows)
    swapped = _describe(splits[number], search, split, sides, node.size)

    left.size, right.size = sides.n_left, node.size - sides.n_left
    work.tops[left.stack], work.tops[right.stack] = left.start + left.size, right.start + right.size
    left.link, right.link = 2 * number + swapped, 2 * number + 1 - swapped
    left.seed, right.seed = offspring(open_node.seed)
    left.depth = right.depth = open_node.depth + 1
    left.min_leaf_weight = right.min_leaf_weight = open_node.min_leaf_weight
    left.lowest = right.lowest = open_node.lowest
    left.highest = right.highest = open_node.highest
    if limits.monotonic and limits.directions[split.feature]:
        middle = (mean(targets, left_rows, left.size) + mean(targets, right_rows, right.size)) / 2
        middle = min(max(middle, left.lowest), left.highest)
        if limits.directions[split.feature] > 0:
            left.highest = right.lowest = middle
        else:
            left.lowest = right.highest = middle


@inner
def _describe(stored: Buffer, search: Any, split: Split, sides: Sides, size: int) -> bool:
    """Stores a split in its column's own values. Returns whether the children are stored the other way round."""
    ranks = search.ranks
    if sides.below == MISSING_RANK or sides.above == ranks.top:
        stored.threshold, stored.test = np.inf, pack_test(split.feature, True)
        return sides.below == MISSING_RANK
    below, above = (
        (sides.below, sides.above) if search.centres_thresholds else (split.threshold, split.threshold + 1)
    )
    stored.threshold = threshold_between(ranks.columns[split.feature], ranks.values, below, above)
    # Where training saw no gap, one goes with the greater number of rows.
    stored.test = pack_test(
        split.feature, split.missing_right if sides.saw_missing else 2 * sides.n_left <= size
    )
    return False


@generic
def target_of(targets: Means | Classes, row: int) -> float:
    """The first output, or the class number."""
    raise NotImplementedError


@implements(target_of, Means)
def _first_output(targets: Means, row: int) -> float:
    return targets.values[row * targets.n_outputs]


@implements(target_of, Classes)
def _class_number(targets: Classes, row: int) -> float:
    return targets.keys[row]


@inner
def mean(targets: Means | Classes, rows: NodeRows, size: int) -> float:
    amount = weight = 0.0
    for i in range(size):
        amount += as_float(rows.weights[i]) * target_of(targets, rows.ids[i])
        weight += rows.weights[i]
    return amount / weight
