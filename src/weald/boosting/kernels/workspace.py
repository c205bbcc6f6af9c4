"""What one thread needs to grow trees.

Several threads may share a tree. Each has its own rows, which it partitions and adds into its own histogram slots.
Each also has its own columns, for which it sums all threads' slots and searches for splits. Every thread keeps the
whole list of leaves, and comes to the same decisions.
"""

from typing import NamedTuple

import numpy as np

from weald.boosting.kernels.layout import Layout
from weald.boosting.kernels.simd_sums import SLOT, whole_vectors
from weald.boosting.kernels.thread_group import ThreadGroup
from weald.runtime.pointers import Buffer, aligned_zeros
from weald.runtime.simd import LANES

IN_BAG, OUT_OF_BAG = 0, 1  # Held-out rows are out of bag too. Such rows follow the tree only to be scored.
_HISTOGRAM_BYTES = 1 << 28  # Past this, a leaf's histogram is not kept for subtraction.

LEAF = np.dtype(
    [
        ("starts", np.int64, 2),  # Of this thread's in-bag and out-of-bag rows.
        ("sizes", np.int64, 2),
        ("gradient", np.int64),  # Sums over all threads' rows.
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
        ("order", np.int64),  # The lower one wins a tie.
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
    """The arrays named `all_` hold a part for each thread that shares the tree."""

    tree_group: ThreadGroup
    first_column: int
    last_column: int
    first_bin: int
    n_bins: int
    n_kept: int
    part_size: int  # The length of each of the three parts of a histogram: gradients, hessians and counts.
    ids_step: int
    slots_step: int
    all_ids: Buffer
    all_slots: Buffer
    all_leaves: Buffer
    all_candidates: Buffer  # The best splits among each thread's columns, for two leaves.
    spare_ids: Buffer
    histograms: Buffer
    best_splits: Buffer  # Each leaf's best.
    signs: Buffer  # For each bin, its column's monotonic direction, or NaN if no split may follow it.
    stream: Buffer
    residuals: Buffer  # For quantiles.
    residual_weights: Buffer


def new_workspaces(
    layout: Layout, limits: TreeLimits, flags: np.ndarray, size: int, rows_a_thread: int, n_groups: int
) -> list[ThreadWorkspace]:
    """For the threads that share a tree. Untouched memory costs nothing, so arrays have room for the worst case."""
    ids_step, slots_step = whole_vectors(rows_a_thread) + 2 * LANES, SLOT * whole_vectors(layout.n_slots + 1)
    shared = {
        "all_ids": aligned_zeros(2 * size * ids_step, np.int32),
        "all_slots": aligned_zeros(size * slots_step, np.int32),
        "all_leaves": aligned_zeros(size * (limits.max_leaves + 1), LEAF),
        "all_candidates": aligned_zeros(2 * size, BEST_SPLIT),
    }
    starts = np.append(layout.columns["start"], layout.n_bins)
    middles = (starts[:-1] + starts[1:]) / 2
    bounds = np.searchsorted(middles, np.linspace(0, layout.n_bins, size + 1)).tolist()
    n_kept = min(limits.max_leaves, _HISTOGRAM_BYTES // (12 * n_groups * (layout.n_bins + 1)))
    workspaces = []
    for thread in range(size):
        first, last = bounds[thread : thread + 2]
        n_bins = int(starts[last] - starts[first])
        part_size = whole_vectors(n_bins)
        workspace = ThreadWorkspace(
            ThreadGroup(thread, size, flags), first, last, int(starts[first]), n_bins, n_kept, part_size,
            ids_step, slots_step, **shared,
            spare_ids=aligned_zeros(ids_step, np.int32),
            histograms=aligned_zeros(3 * part_size * (n_kept + 1), np.int32),
            best_splits=aligned_zeros(limits.max_leaves, BEST_SPLIT),
            signs=aligned_zeros(part_size, np.float32),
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
