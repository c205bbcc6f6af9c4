"""The loop that grows trees, depth first, with whichever search it is given."""

from typing import Any, NamedTuple

import numpy as np

from weald.grow.inputs import (
    GAP,
    Classes,
    Limits,
    Means,
    Node,
    Rows,
    Split,
    empty_rows,
    padded,
    room_for_weights,
    rows_from,
)
from weald.grow.partition import Sides, partition
from weald.grow.ranks import cut_between
from weald.grow.search import find_split, read_column
from weald.grow.targets import is_mixed
from weald.runtime.draws import scramble
from weald.runtime.jit import as_float, generic, implements, inner, kernel
from weald.runtime.lanes import LANES, load, store
from weald.runtime.pointers import Buffer, is_ones, pointers
from weald.trees.storage import SPLIT

# A node that is yet to grow, and its rows.
BUD = np.dtype(
    [
        ("start", np.int64),
        ("size", np.int64),
        ("depth", np.int64),
        ("seed", np.int64),
        ("lowest", np.float64),  # Monotonic constraints keep its predictions between these.
        ("highest", np.float64),
        ("link", np.int64),  # Twice its parent's number, plus one for a right child.
        ("free", np.int64),  # Where the other half of the workspace is free from.
    ]
)


class Roots(NamedTuple):
    """Where trees start: a bud for each, and the rows that the buds point into."""

    buds: Buffer
    ids: Buffer
    weights: Buffer


class Shapes(NamedTuple):
    """Grown trees, end to end, whose leaves are still lists of rows."""

    n_splits: Buffer
    splits: Buffer
    leaf_ends: Buffer
    ids: Buffer
    weights: Buffer
    noted_leaves: Buffer  # Leaves with bounds, or mixed ones for which no split was found,
    noted_buds: Buffer  # and what they were as buds.


class Workspace(NamedTuple):
    """Two stacks of rows. A node is on top of one; its right child stays there and its left goes to the other.

    Nothing in use ever lies past a growing node, so vectors may run over its end.
    """

    rows: Rows
    half: int
    buds: Buffer
    stream: Buffer


def new_workspace(most_rows: int, limits: Limits, *, weighted: bool) -> Workspace:
    half = most_rows + 2 * LANES
    buds = np.empty(min(most_rows, limits.max_depth) + 2, BUD)
    return Workspace(empty_rows(2 * half, weighted=weighted), half, buds, np.zeros(1, np.uint64))


def new_shapes(n_trees: int, n_rows: int, limits: Limits, *, noting: bool, weighted: bool) -> Shapes:
    """Room for any `n_trees` trees that have `n_rows` rows between them."""
    n_leaves = min(n_rows // limits.min_leaf, n_trees << min(limits.max_depth, 32)) + n_trees
    return Shapes(
        np.empty(n_trees, np.int64),
        np.empty(n_leaves, SPLIT),
        np.empty(n_leaves, np.uint32),
        padded(n_rows, np.uint32),
        room_for_weights(n_rows, np.float32, weighted=weighted),
        np.empty(n_leaves * noting, np.int64),
        np.empty(n_leaves * noting, BUD),
    )


@kernel
def grow(
    searcher: Any,
    goals: Means | Classes,
    rules: Limits,
    starts: Roots,
    workspace: Workspace,
    shapes: Shapes,
    halt: Buffer,
) -> int:
    """Grows a tree from each root into `shapes`, and returns how many leaves it noted.

    Another thread can set `halt` to have the work cut short.
    """
    search, targets, limits, roots = pointers(searcher), pointers(goals), pointers(rules), pointers(starts)
    work, out, noting = pointers(workspace), pointers(shapes), len(shapes.noted_leaves) > 0
    n_trees, halted = len(starts.buds), pointers(halt)
    n_splits = n_leaves = n_rows = n_noted = 0
    for tree in range(n_trees):
        min_leaf_weight = limits.min_leaf_share * _plant(roots, tree, targets.keys, work)
        splits, first_split, first_leaf = out.splits + n_splits, n_splits, n_leaves
        n_buds = 1
        while n_buds:
            n_buds -= 1
            bud = work.buds[n_buds]
            node = Node(rows_from(work.rows, bud.start), bud.size, bud.link < 0, min_leaf_weight, work.stream)
            open_ = node.size >= limits.min_split and bud.depth < limits.max_depth and not halted[0]
            open_ = open_ and is_mixed(targets, node.rows, node.size)
            if open_:
                work.stream[0] = bud.seed
                split = find_split(search, targets, limits, node)
                if split.feature >= 0:
                    _attach(splits, bud.link, n_splits - first_split)
                    _branch(
                        search, targets, limits, node, split, work, n_buds, splits, n_splits - first_split
                    )
                    n_splits += 1
                    n_buds += 2
                    continue

            _attach(splits, bud.link, ~(n_leaves - first_leaf))
            for start in range(0, node.size, LANES):
                store(out.ids + n_rows + start, load(node.rows.ids + start))
                store(out.weights + n_rows + start, load(node.rows.weights + start))
            if noting and (open_ or limits.monotonic):
                out.noted_leaves[n_noted], out.noted_buds[n_noted] = n_leaves, bud
                out.noted_buds[n_noted].start, out.noted_buds[n_noted].size = n_rows, node.size * open_
                n_noted += 1
            n_rows += node.size
            out.leaf_ends[n_leaves] = n_rows
            n_leaves += 1
        out.n_splits[tree] = n_splits - first_split
    return n_noted


@inner
def _plant(roots: Roots, tree: int, keys: Buffer, work: Workspace) -> float:
    """Makes a root the only bud of the workspace, and returns its weight."""
    work.buds[0] = roots.buds[tree]
    bud, weight = work.buds[0], 0.0
    ids, weights = roots.ids + bud.start, roots.weights + bud.start
    for i in range(bud.size):
        work.rows.ids[i], work.rows.weights[i], work.rows.keys[i] = ids[i], weights[i], keys[ids[i]]
        weight += weights[i]
    weight = bud.size if is_ones(weights) else weight
    bud.start, bud.free, bud.link = 0, work.half, -1
    return weight


@inner
def _attach(splits: Buffer, link: int, child: int) -> None:
    if link >= 0:
        splits[link >> 1].children[link & 1] = child


@inner
def _branch(
    search: Any,
    targets: Means | Classes,
    limits: Limits,
    node: Node,
    split: Split,
    work: Workspace,
    top: int,
    splits: Buffer,
    number: int,
) -> None:
    """Splits the bud at `top` of the stack, which its right child replaces, with the left above that."""
    right, left = work.buds[top], work.buds[top + 1]
    left_rows = rows_from(work.rows, right.free)
    sides = partition(
        node, read_column(search.ranks, split.feature, node), split, search.ranks.top, left_rows
    )
    swapped = _describe(splits[number], search, split, sides, node.size)

    right.size, left.size = node.size - sides.n_left, sides.n_left
    left.start, left.free = right.free, right.start + right.size
    left.link, right.link = 2 * number + swapped, 2 * number + 1 - swapped
    left.seed, right.seed = scramble(right.seed), scramble(~right.seed)
    left.depth = right.depth = right.depth + 1
    left.lowest, left.highest = right.lowest, right.highest
    if limits.monotonic and limits.directions[split.feature]:
        middle = (mean(targets, left_rows, left.size) + mean(targets, node.rows, right.size)) / 2
        middle = min(max(middle, left.lowest), left.highest)
        if limits.directions[split.feature] > 0:
            left.highest = right.lowest = middle
        else:
            left.lowest = right.highest = middle


@inner
def _describe(stored: Buffer, search: Any, split: Split, sides: Sides, size: int) -> bool:
    """Stores a split in its column's own values. Returns whether the children are stored the other way round."""
    ranks = search.ranks
    if sides.below == GAP or sides.above == ranks.top:
        stored.cut, stored.test = np.inf, 2 * split.feature + 1
        return sides.below == GAP
    below, above = (sides.below, sides.above) if search.snaps else (split.cut, split.cut + 1)
    stored.cut = cut_between(ranks.columns[split.feature], ranks.values, below, above)
    # Where training saw no gap, one goes with the greater number of rows.
    stored.test = 2 * split.feature + (split.gaps_right if sides.saw_gaps else 2 * sides.n_left <= size)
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
def mean(targets: Means | Classes, rows: Rows, size: int) -> float:
    amount = weight = 0.0
    for i in range(size):
        amount += as_float(rows.weights[i]) * target_of(targets, rows.ids[i])
        weight += rows.weights[i]
    return amount / weight
