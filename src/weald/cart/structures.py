"""The grower's output: the splits of some trees, and the rows of their leaves."""

from typing import NamedTuple

import numpy as np

from weald.cart.inputs import Limits, padded, room_for_weights
from weald.cart.node_stack import OPEN_NODE
from weald.runtime.pointers import Buffer
from weald.trees.storage import SPLIT


class TreeStructures(NamedTuple):
    """Grown trees, end to end, whose leaves are still lists of rows."""

    n_splits: Buffer
    splits: Buffer
    leaf_ends: Buffer
    ids: Buffer
    weights: Buffer
    # Leaves that the builder may revisit: those with monotonic bounds, and impure ones that were not split.
    recorded_leaves: Buffer
    recorded_nodes: Buffer  # The `OPEN_NODE` of each.


def new_structures(
    n_trees: int, n_rows: int, limits: Limits, *, recording: bool, weighted: bool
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
        np.empty(n_leaves * recording, np.int64),
        np.empty(n_leaves * recording, OPEN_NODE),
    )
