"""What one thread needs to grow trees.

A crew is the threads that share a tree. Each member has its own rows, which it partitions and adds into its
own slots, and its own columns, for which it collects everyone's slots and searches for cuts. Every member
keeps the whole list of leaves, and comes to the same decisions.
"""

from typing import NamedTuple

import numpy as np

from weald.boosting.kernels.layout import Layout
from weald.boosting.kernels.simd_sums import SLOT, whole_vectors
from weald.boosting.kernels.thread_group import ThreadGroup
from weald.runtime.pointers import Buffer, aligned_zeros
from weald.runtime.simd import LANES

DRAWN, IDLE = 0, 1  # Idle rows are held out or left out of a sample. They follow the tree, to be scored.
_HISTOGRAM_BYTES = 1 << 28  # Past this, a leaf's histogram is not kept for subtraction.

LEAF = np.dtype(
    [
        ("starts", np.int64, 2),  # This member's drawn and idle rows.
        ("sizes", np.int64, 2),
        ("gradient", np.int64),  # The whole crew's sums.
        ("hessian", np.int64),
        ("count", np.int64),
        ("depth", np.int64),
        ("parent", np.int64),
        ("side", np.int64),
        ("lowest", np.float64),  # Bounds on its step.
        ("highest", np.float64),
        ("value", np.float64),
    ]
)
BEST_SPLIT = np.dtype(
    [
        ("gain", np.float64),
        ("rank", np.int64),  # The lower one wins a tie.
        ("bin", np.int64),  # The last one on the left.
        ("missing_right", np.int64),
        ("gradient", np.int64),  # The left side's sums.
        ("hessian", np.int64),
        ("count", np.int64),
        ("unused", np.int64),  # Fills the cache line.
    ]
)


class TreeLimits(NamedTuple):
    """The limits on a tree. While one grows, the last three are in the units of its integer sums."""

    max_leaves: int
    max_depth: int
    min_leaf: int
    columns_tried: int
    l2: float
    min_hessian: float
    max_step: float


class ThreadWorkspace(NamedTuple):
    """The arrays named `all_` hold a part for each member of the crew."""

    tree_group: ThreadGroup
    first_column: int
    last_column: int
    first_bin: int
    n_bins: int
    n_kept: int
    plane: int  # A histogram is three planes of running sums: gradients, hessians and counts.
    ids_step: int
    slots_step: int
    all_ids: Buffer
    all_slots: Buffer
    all_leaves: Buffer
    all_offers: Buffer  # The best cuts among a member's columns, for two leaves.
    spare_ids: Buffer
    histograms: Buffer
    cuts: Buffer  # Each leaf's best.
    signs: Buffer  # For each bin, its column's monotonic direction, or NaN if it is not to be cut.
    stream: Buffer
    residuals: Buffer  # For quantiles.
    residual_weights: Buffer


def new_workspaces(
    layout: Layout, limits: TreeLimits, flags: np.ndarray, size: int, rows_a_member: int, n_groups: int
) -> list[ThreadWorkspace]:
    """One crew's. Memory that is never touched costs nothing, so each array has room for the worst case."""
    ids_step, slots_step = whole_vectors(rows_a_member) + 2 * LANES, SLOT * whole_vectors(layout.n_slots + 1)
    shared = {
        "all_ids": aligned_zeros(2 * size * ids_step, np.int32),
        "all_slots": aligned_zeros(size * slots_step, np.int32),
        "all_leaves": aligned_zeros(size * (limits.max_leaves + 1), LEAF),
        "all_offers": aligned_zeros(2 * size, BEST_SPLIT),
    }
    starts = np.append(layout.columns["start"], layout.n_bins)
    middles = (starts[:-1] + starts[1:]) / 2
    bounds = np.searchsorted(middles, np.linspace(0, layout.n_bins, size + 1)).tolist()
    n_kept = min(limits.max_leaves, _HISTOGRAM_BYTES // (12 * n_groups * (layout.n_bins + 1)))
    workspaces = []
    for member in range(size):
        first, last = bounds[member : member + 2]
        n_bins = int(starts[last] - starts[first])
        plane = whole_vectors(n_bins)
        workspace = ThreadWorkspace(
            ThreadGroup(member, size, flags), first, last, int(starts[first]), n_bins, n_kept, plane,
            ids_step, slots_step, **shared,
            spare_ids=aligned_zeros(ids_step, np.int32),
            histograms=aligned_zeros(3 * plane * (n_kept + 1), np.int32),
            cuts=aligned_zeros(limits.max_leaves, BEST_SPLIT),
            signs=aligned_zeros(plane, np.float32),
            stream=aligned_zeros(1, np.uint64),
            residuals=np.empty(layout.n_rows + 1, np.float32),
            residual_weights=np.empty(layout.n_rows + 1, np.int32),
        )  # fmt: skip
        workspace.signs[:n_bins] = layout.columns["direction"][
            layout.column_of_bin[starts[first] : starts[last]]
        ]
        own = layout.columns[first:last]
        workspace.signs[own["start"][own["has_missing"] > 0] - starts[first]] = np.nan
        workspaces.append(workspace)
    return workspaces
