"""The open nodes, which are yet to be split or made leaves, and the stacks that hold them and their rows."""

from typing import NamedTuple

import numpy as np

from weald.cart.inputs import Classes, Limits, Means, NodeRows, empty_rows, rows_from, total_weight
from weald.cart.targets import is_mixed
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import LANES

OPEN_NODE = np.dtype(
    [
        ("start", np.int64),
        ("size", np.int64),
        ("seed", np.int64),
        ("lowest", np.float64),  # Monotonic constraints keep its predictions between these.
        ("highest", np.float64),
        ("link", np.int64),  # Twice its parent's number, plus one for a right child.
        ("min_leaf_weight", np.float64),  # Set at the root, and inherited by subtrees on other threads.
        ("depth", np.int32),
        ("stack", np.int32),  # Which stack holds its rows: 2 if its depth is odd, plus 1 for a right child.
    ]
)
_FOUND = np.dtype([("feature", np.int64), ("threshold", np.int64), ("missing_right", np.bool_)], align=True)
_N_STACKS = 4


class Roots(NamedTuple):
    """Where trees start: an open node for each, and the rows that those nodes point into."""

    open_nodes: Buffer
    ids: Buffer
    weights: Buffer


class Workspace(NamedTuple):
    """One thread's stack of open nodes, and four stacks of their rows.

    A layer is some open nodes of one depth. Its rows are on top of one pair of stacks, and its children's rows go
    on top of the other pair. Nothing in use lies past what is being written, so SIMD stores may run over the end.
    """

    rows: NodeRows
    stack_size: int
    tops: Buffer
    open_nodes: Buffer
    layer: Buffer  # The nodes that are being split now,
    found: Buffer  # the split of each,
    ended: Buffer  # and those that turned out to be leaves.
    stream: Buffer


def new_workspace(most_rows: int, layer_rows: int, *, weighted: bool) -> Workspace:
    """Any stack may have to hold every row, but memory that is never touched costs nothing."""
    stack_size, widest = most_rows + 2 * LANES, min(most_rows, layer_rows) + 2
    return Workspace(
        empty_rows(_N_STACKS * stack_size, weighted=weighted),
        stack_size,
        np.empty(_N_STACKS, np.int64),
        np.empty(most_rows + 2, OPEN_NODE),
        np.empty(widest, OPEN_NODE),
        np.empty(widest, _FOUND),
        np.empty(widest, OPEN_NODE),
        np.zeros(1, np.uint64),
    )


@inner
def push_root(roots: Roots, tree: int, keys: Buffer, limits: Limits, work: Workspace) -> None:
    """Makes a root the only open node of the workspace."""
    work.open_nodes[0] = roots.open_nodes[tree]
    open_node = work.open_nodes[0]
    ids, weights = roots.ids + open_node.start, roots.weights + open_node.start
    for i in range(open_node.size):
        work.rows.ids[i], work.rows.weights[i], work.rows.keys[i] = ids[i], weights[i], keys[ids[i]]
    open_node.start, open_node.stack, open_node.link = 0, 0, -1
    for stack in range(_N_STACKS):
        work.tops[stack] = stack * work.stack_size
    if open_node.depth == 0:
        open_node.min_leaf_weight = limits.min_leaf_share * total_weight(work.rows.weights, open_node.size)


@inner
def take_layer(
    work: Workspace, n_waiting: int, most_rows: int, targets: Means | Classes, limits: Limits, halted: int
) -> tuple[int, int, int]:
    """Takes one node off the stack, and others of its depth while they have up to `most_rows` in all.

    Returns how many nodes remain, how many went to `layer`, and how many to `ended`. Each is written to both
    lists and counted in one, since a branch here would often be mispredicted.
    """
    depth, n_large, n_ended = work.open_nodes[n_waiting - 1].depth, 0, 0
    fewest = limits.min_split if depth < limits.max_depth and not halted else work.stack_size
    while True:
        n_waiting -= 1
        open_node = work.open_nodes[n_waiting]
        work.layer[n_large] = open_node
        work.ended[n_ended] = open_node
        work.tops[open_node.stack] = open_node.start
        n_large += open_node.size >= fewest
        n_ended += open_node.size < fewest
        most_rows -= open_node.size
        if (
            not n_waiting
            or work.open_nodes[n_waiting - 1].depth != depth
            or work.open_nodes[n_waiting - 1].size > most_rows
        ):
            break

    n_mixed = 0
    for i in range(n_large):
        open_node = work.layer[i]
        mixed = is_mixed(targets, rows_from(work.rows, open_node.start), open_node.size)
        work.ended[n_ended], work.layer[n_mixed] = open_node, open_node
        n_mixed += mixed
        n_ended += not mixed
    return n_waiting, n_mixed, n_ended
