"""The loop over stages, all inside one kernel: gradients, a tree for each output, and new scores."""

from math import ceil, log2

import numpy as np

from weald.boosting.kernels.grower import HALTED, grow_tree, ids_of, leaves_of
from weald.boosting.kernels.inputs import COVER_UNIT, RowState, StageOutput, StageParams
from weald.boosting.kernels.layout import Layout
from weald.boosting.kernels.leaves import set_leaf_values
from weald.boosting.kernels.losses import differentiate
from weald.boosting.kernels.simd_sums import store_pairs
from weald.boosting.kernels.thread_group import ThreadGroup, add_atomically, barrier
from weald.boosting.kernels.workspace import IN_BAG, OUT_OF_BAG, ThreadWorkspace, TreeLimits
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.rng import random_below, scramble
from weald.runtime.simd import (
    LANES,
    bits,
    convert,
    count_bits,
    lane_numbers,
    load,
    magnitude,
    maximum,
    minimum,
    rounded,
    splat,
    store_where,
    total,
    where,
)


@kernel
def run_stages(
    table: Layout,
    data: RowState,
    limits: TreeLimits,
    params: StageParams,
    given_group: ThreadGroup,
    own: ThreadWorkspace,
    result: StageOutput,
) -> None:
    """Either all threads share each tree, or each thread grows the trees of some outputs alone."""
    layout, rows, group = pointers(table), pointers(data), pointers(given_group)
    workspace, grown, n_sums = pointers(own), pointers(result), 2 + 2 * data.n_outputs
    n_groups = group.size // workspace.tree_group.size
    for stage in range(max(1, params.n_stages)):
        for block in range(group.thread, rows.n_blocks, group.size):
            _find_derivatives(rows, params, block, rows.block_sums + block * n_sums)
        if not barrier(group):
            return
        if group.thread == 0:
            grown.losses[2 * stage], grown.losses[2 * stage + 1] = _add_blocks(rows, 0)
        for output in range(group.thread % n_groups, rows.n_outputs if params.n_stages else 0, n_groups):
            tree = stage * rows.n_outputs + output
            workspace.stream[0] = scramble(params.seed + params.first_stage * rows.n_outputs + tree)
            gradients, hessians = _add_blocks(rows, 1 + output)
            gradient_scale, hessian_scale = _scale_for(gradients), _scale_for(hessians)
            step_unit = hessian_scale / gradient_scale
            scaled = TreeLimits(
                limits.max_leaves, limits.max_depth, limits.min_leaf, limits.columns_tried,
                max(limits.l2 * hessian_scale, 1e-3), limits.min_hessian * hessian_scale,
                limits.max_step / step_unit,
            )  # fmt: skip
            if not _start_tree(
                rows, output, gradient_scale, hessian_scale, params.subsample, scaled, workspace
            ):
                return
            pairs, first_leaf = rows.pairs + 2 * output * rows.step, tree * limits.max_leaves
            n_leaves = grow_tree(layout, scaled, workspace, pairs, grown.splits + first_leaf)
            if n_leaves == HALTED or not set_leaf_values(
                rows, params, scaled, workspace, n_leaves, step_unit
            ):
                return
            grown.n_leaves[tree] = n_leaves
            _add_to_scores(rows, output, limits, workspace, n_leaves, grown, first_leaf)
        if not barrier(group):
            return


@inner
def _find_derivatives(rows: RowState, params: StageParams, block: int, sums: Buffer) -> None:
    start, stop = block * rows.block, min((block + 1) * rows.block, rows.step)
    trained = held = splat(0, rows.scores)
    for at in range(start, stop, LANES):
        weight = load(rows.weights + at)
        loss = differentiate(
            params.loss_code, params.loss_parameter, load(rows.targets + at), maximum(weight, 0),
            rows.scores + at, rows.step, rows.n_outputs, rows.derivatives + 2 * at,
        )  # fmt: skip
        trained, held = trained + loss * maximum(weight, 0), held - loss * minimum(weight, 0)
    sums[0], sums[1] = total(trained), total(held)
    for output in range(rows.n_outputs):
        derivatives = rows.derivatives + 2 * output * rows.step
        gradients = splat(0, held)
        hessians = splat(0, held)
        for at in range(start, stop, LANES):
            gradients += magnitude(load(derivatives + 2 * at))
            hessians += load(derivatives + (2 * at + LANES))
        sums[2 + 2 * output], sums[3 + 2 * output] = total(gradients), total(hessians)


@inner
def _add_blocks(rows: RowState, pair: int) -> tuple[float, float]:
    """One pair of `block_sums`, added up in a fixed order."""
    first = second = 0.0
    for block in range(rows.n_blocks):
        sums = rows.block_sums + 2 * (block * (1 + rows.n_outputs) + pair)
        first, second = first + sums[0], second + sums[1]
    return first, second


@inner
def _scale_for(amount: float) -> float:
    """The largest power of two at which every sum fits in 32 bits, with room for rounding."""
    return np.exp2(30.0 - ceil(log2(max(amount, 1e-20))))


@inner
def _start_tree(
    rows: RowState,
    output: int,
    gradient_scale: float,
    hessian_scale: float,
    share: float,
    limits: TreeLimits,
    workspace: ThreadWorkspace,
) -> bool:
    """Quantises this thread's gradients and hessians, subsamples its rows, and sets up the root."""
    thread, first = workspace.tree_group.thread, 2 * output * rows.step
    in_bag_ids, out_of_bag_ids = ids_of(workspace, thread, IN_BAG), ids_of(workspace, thread, OUT_OF_BAG)
    n_in_bag = 0
    n_out_of_bag = 0
    salt = random_below(workspace.stream, 1 << 31)
    limit = int(share * (1 << 24))
    gradients = hessians = splat(0, rows.pairs)
    for block in range(thread, rows.n_blocks, workspace.tree_group.size):
        for at in range(block * rows.block, min((block + 1) * rows.block, rows.step), LANES):
            derivatives, weight = rows.derivatives + (first + 2 * at), load(rows.weights + at)
            gradient = convert(rounded(load(derivatives) * gradient_scale), gradients)
            hessian = convert(rounded(load(derivatives + LANES) * hessian_scale), hessians)
            store_pairs(rows.pairs + (first + 2 * at), gradient, hessian)

            ids = lane_numbers() + at
            hashed = (
                ids + salt
            ) * 0x7FEB352D  # A hash of the row, which needs no state shared among threads.
            hashed = (hashed + (hashed >> 15)) * 0x2C1B3C6D
            hashed = (hashed + (hashed >> 13)) * 0x297A2D39
            in_bag = (weight > 0) & (hashed >> 8 < limit)
            out_of_bag = (weight != 0) & ~in_bag
            ids = where(weight != 0, ids, 0)  # SIMD loads also use the old numbers past a list's end.
            store_where(in_bag_ids + n_in_bag, ids, in_bag)
            store_where(out_of_bag_ids + n_out_of_bag, ids, out_of_bag)
            n_in_bag = n_in_bag + count_bits(bits(in_bag))
            n_out_of_bag = n_out_of_bag + count_bits(bits(out_of_bag))
            gradients, hessians = gradients + where(in_bag, gradient, 0), hessians + where(in_bag, hessian, 0)

    own = leaves_of(workspace, limits, thread)[limits.max_leaves]  # A spare leaf, for the others to read.
    own.gradient, own.hessian, own.count = total(gradients), total(hessians), n_in_bag
    going_on = barrier(workspace.tree_group)
    root = leaves_of(workspace, limits, thread)[0]
    root.starts[IN_BAG] = 0
    root.starts[OUT_OF_BAG] = 0
    root.sizes[IN_BAG] = n_in_bag
    root.sizes[OUT_OF_BAG] = n_out_of_bag
    root.gradient = root.hessian = root.count = root.depth = 0
    root.lowest, root.highest = -limits.max_step, limits.max_step
    for other in range(workspace.tree_group.size):
        part = leaves_of(workspace, limits, other)[limits.max_leaves]
        root.gradient += part.gradient
        root.hessian += part.hessian
        root.count += part.count
    return going_on


@inner
def _add_to_scores(
    rows: RowState,
    output: int,
    limits: TreeLimits,
    workspace: ThreadWorkspace,
    n_leaves: int,
    grown: StageOutput,
    first_leaf: int,
) -> None:
    thread, scores = workspace.tree_group.thread, rows.scores + output * rows.step
    for number in range(n_leaves):
        leaf, at = leaves_of(workspace, limits, thread)[number], first_leaf + number
        value, cover = np.float32(leaf.value), 0
        for kind in range(2):
            ids = ids_of(workspace, thread, kind) + leaf.starts[kind]
            for i in range(leaf.sizes[kind]):
                scores[ids[i]] += value
        if thread == 0:
            grown.values[at], grown.sizes[at] = leaf.value, leaf.count
        if rows.weighted:
            ids = ids_of(workspace, thread, IN_BAG) + leaf.starts[IN_BAG]
            for i in range(leaf.sizes[IN_BAG]):
                cover += int(rows.weights[ids[i]] / COVER_UNIT)
            add_atomically(grown.covers + at, cover)
