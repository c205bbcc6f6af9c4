"""Turns each leaf's rows into what the leaf predicts, in double precision."""

import numpy as np

from weald.cart.criteria import Formula, class_impurity, output_impurity
from weald.cart.inputs import Classes, Means, NodeRows, total_weight
from weald.cart.structures import TreeStructures
from weald.runtime.jit import generic, implements, kernel
from weald.runtime.pointers import Buffer, pointers, prefetch
from weald.trees.storage import ARRAYS, LISTED, TREE, Trees

_LOOK_AHEAD = 24  # Rows to prefetch. The list is padded with valid row numbers for at least this far.


def finish(structures: TreeStructures, n_trees: int, targets: Means | Classes, formula: Formula) -> Trees:
    """The trees with their leaves filled in. Their splits are still a view of `structures`."""
    n_splits = int(structures.n_splits[:n_trees].sum())
    n_leaves = n_splits + n_trees
    # With two classes, only the second one's share is stored.
    width = targets.n_outputs if isinstance(targets, Means) else 1 if targets.n_classes <= 2 else LISTED
    n_values = n_leaves * width or int(structures.leaf_ends[n_leaves - 1])
    listed = width == LISTED
    lengths = (n_leaves, n_leaves, n_leaves, n_values, n_leaves * listed, n_values * listed)
    arrays = (
        np.empty(length, dtype) for length, (dtype, _) in zip(lengths, list(ARRAYS.values())[1:], strict=True)
    )
    trees = Trees(np.empty(n_trees, TREE), structures.splits[:n_splits], *arrays)
    n_values = _fill_leaves(structures, targets, formula, width, trees)
    return trees._replace(values=trees.values[:n_values], classes=trees.classes[:n_values])


@kernel
def _fill_leaves(
    grown: TreeStructures, given_targets: Means | Classes, formula: Formula, width: int, result: Trees
) -> int:
    structures, targets, trees = pointers(grown), pointers(given_targets), pointers(result)
    leaf = n_values = first_row = 0
    for number in range(len(result.index)):
        tree = trees.index[number]
        tree.n_splits, tree.width, tree.slot, tree.weight = structures.n_splits[number], width, 0, 1.0
        tree.first_split, tree.first_leaf, tree.first_value = leaf - number, leaf, n_values
        tree.first_list, tree.first_class = leaf * (width == LISTED), n_values * (width == LISTED)
        for _ in range(tree.n_splits + 1):
            size = structures.leaf_ends[leaf] - first_row
            rows = NodeRows(structures.ids + first_row, structures.weights + first_row, structures.weights)
            count, cover, impurity = summarise(
                targets, rows, size, formula, trees.values + n_values, trees.classes + n_values
            )
            trees.covers[leaf], trees.sizes[leaf], trees.impurities[leaf] = cover, size, impurity
            n_values += count
            if width == LISTED:
                trees.list_ends[leaf] = n_values - tree.first_value
            first_row += size
            leaf += 1
        tree.n_values = n_values - tree.first_value
    return n_values


@generic
def summarise(
    targets: Means | Classes, rows: NodeRows, size: int, formula: Formula, values: Buffer, classes: Buffer
) -> tuple[int, float, float]:
    """Writes a leaf's values. Returns their number, its weight, and its impurity over all classes or outputs."""
    raise NotImplementedError


@implements(summarise, Means)
def _summarise_means(
    targets: Means, rows: NodeRows, size: int, formula: Formula, values: Buffer, classes: Buffer
) -> tuple[int, float, float]:
    width, cover, impurity = targets.n_outputs, 0.0, 0.0
    for output in range(width):
        column = targets.values + output
        # Sums measured from one of the targets lose no digits, and a pure leaf predicts its value exactly.
        origin, cover, amount, squares = column[rows.ids[0] * width], 0.0, 0.0, 0.0
        for i in range(size):
            prefetch(column + rows.ids[i + _LOOK_AHEAD] * width)
            deviation = column[rows.ids[i] * width] - origin
            cover += rows.weights[i]
            amount += rows.weights[i] * deviation
            squares += rows.weights[i] * deviation * deviation
        shift = amount / cover
        values[output] = origin + shift
        impurity += output_impurity(
            formula, column, width, rows, size, values[output], squares - amount * shift
        )
    return width, cover, impurity / cover


@implements(summarise, Classes)
def _summarise_classes(
    targets: Classes, rows: NodeRows, size: int, formula: Formula, values: Buffer, classes: Buffer
) -> tuple[int, float, float]:
    listed, keys = targets.n_classes > 2, targets.keys
    cover = total_weight(rows.weights, size)
    count, first, impurity, last_key = 0, 0, 0.0, keys[rows.ids[size - 1]]
    while first < size:
        key, share = keys[rows.ids[first]], 1.0
        if first == 0 and key == last_key:
            first = size
        else:
            weight = 0.0
            while first < size and keys[rows.ids[first]] == key:
                weight += rows.weights[first]
                first += 1
            share = weight / cover
            impurity += class_impurity(formula, share)
        if listed:
            values[count], classes[count] = share, key
            count += 1
        elif key or not count:  # The second class's share, whichever class's rows come first.
            values[0], count = share * key, 1
    return count, cover, impurity
