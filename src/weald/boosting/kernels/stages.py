"""The loop over stages, all inside one kernel: gradients, a tree for each output, and new scores."""

from math import ceil, log2
from typing import NamedTuple

import numpy as np

from weald.boosting.kernels.grower import HALTED, grow_tree, ids_of, leaves_of
from weald.boosting.kernels.layout import Layout
from weald.boosting.kernels.losses import differentiate
from weald.boosting.kernels.simd_sums import store_pairs
from weald.boosting.kernels.splitting import best_step
from weald.boosting.kernels.thread_group import ThreadGroup, add_atomically, barrier
from weald.boosting.kernels.workspace import DRAWN, IDLE, ThreadWorkspace, TreeLimits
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

NEWTON_STEP = -1.0
COVER_UNIT = 2.0**-30  # Weights add up as whole multiples of this, so in any order.


class RowState(NamedTuple):
    """The rows, in blocks that are dealt round the threads. Floats are summed within a block first."""

    step: int  # Their number, in whole vectors.
    block: int
    n_blocks: int
    n_outputs: int
    weighted: bool
    targets: Buffer
    weights: Buffer  # Negative for a row that is held out, and zero for padding.
    scores: Buffer  # Outputs by rows.
    derivatives: Buffer  # Gradients and hessians as floats,
    pairs: Buffer  # and the same memory once they are integers.
    block_sums: Buffer  # For each block: the two losses, then each output's absolute gradients and hessians.


class StageParams(NamedTuple):
    loss_code: int
    loss_parameter: float
    leaf_quantile: float  # Or `NEWTON_STEP`.
    learning_rate: float
    subsample: float
    seed: int
    first_stage: int
    n_stages: int  # With none, the losses are only measured.


class StageOutput(NamedTuple):
    """Room for `max_leaves` in every tree."""

    n_leaves: Buffer
    splits: Buffer
    values: Buffer
    sizes: Buffer
    covers: Buffer
    losses: Buffer  # Before each stage: on training rows, and on held-out rows.


@kernel
def run_stages(
    table: Layout,
    data: RowState,
    limits: TreeLimits,
    params: StageParams,
    everyone: ThreadGroup,
    own: ThreadWorkspace,
    result: StageOutput,
) -> None:
    """Either the team is one crew, or each member is a crew of its own that takes some of the outputs."""
    layout, rows, group = pointers(table), pointers(data), pointers(everyone)
    workspace, grown, n_sums = pointers(own), pointers(result), 2 + 2 * data.n_outputs
    n_groups = group.size // workspace.tree_group.size
    for stage in range(max(1, params.n_stages)):
        for block in range(group.member, rows.n_blocks, group.size):
            _find_derivatives(rows, params, block, rows.block_sums + block * n_sums)
        if not barrier(group):
            return
        if group.member == 0:
            grown.losses[2 * stage], grown.losses[2 * stage + 1] = _add_blocks(rows, 0)
        for output in range(group.member % n_groups, rows.n_outputs if params.n_stages else 0, n_groups):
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
            if n_leaves == HALTED or not _set_values(rows, params, scaled, workspace, n_leaves, step_unit):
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
        derivatives, gradients, hessians = (
            rows.derivatives + 2 * output * rows.step,
            splat(0, held),
            splat(0, held),
        )
        for at in range(start, stop, LANES):
            gradients += magnitude(load(derivatives + 2 * at))
            hessians += load(derivatives + (2 * at + LANES))
        sums[2 + 2 * output], sums[3 + 2 * output] = total(gradients), total(hessians)


@inner
def _add_blocks(rows: RowState, pair: int) -> tuple[float, float]:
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
    """Turns this member's slopes into integers, draws its rows, and sets up the first leaf."""
    member, first = workspace.tree_group.member, 2 * output * rows.step
    drawn_ids, idle_ids = ids_of(workspace, member, DRAWN), ids_of(workspace, member, IDLE)
    n_drawn, n_idle, salt, bar = 0, 0, random_below(workspace.stream, 1 << 31), int(share * (1 << 24))
    gradients = hessians = splat(0, rows.pairs)
    for block in range(member, rows.n_blocks, workspace.tree_group.size):
        for at in range(block * rows.block, min((block + 1) * rows.block, rows.step), LANES):
            derivatives, weight = rows.derivatives + (first + 2 * at), load(rows.weights + at)
            gradient = convert(rounded(load(derivatives) * gradient_scale), gradients)
            hessian = convert(rounded(load(derivatives + LANES) * hessian_scale), hessians)
            store_pairs(rows.pairs + (first + 2 * at), gradient, hessian)

            ids = lane_numbers() + at
            lot = (ids + salt) * 0x7FEB352D  # A hash of the row, which needs no state shared among threads.
            lot = (lot + (lot >> 15)) * 0x2C1B3C6D
            lot = (lot + (lot >> 13)) * 0x297A2D39
            drawn = (weight > 0) & (lot >> 8 < bar)
            idle = (weight != 0) & ~drawn
            ids = where(weight != 0, ids, 0)  # Vectors follow the stale numbers past a list's end.
            store_where(drawn_ids + n_drawn, ids, drawn)
            store_where(idle_ids + n_idle, ids, idle)
            n_drawn, n_idle = n_drawn + count_bits(bits(drawn)), n_idle + count_bits(bits(idle))
            gradients, hessians = gradients + where(drawn, gradient, 0), hessians + where(drawn, hessian, 0)

    own = leaves_of(workspace, limits, member)[limits.max_leaves]  # A spare leaf, for the others to read.
    own.gradient, own.hessian, own.count = total(gradients), total(hessians), n_drawn
    going_on = barrier(workspace.tree_group)
    root = leaves_of(workspace, limits, member)[0]
    root.starts[DRAWN], root.starts[IDLE], root.sizes[DRAWN], root.sizes[IDLE] = 0, 0, n_drawn, n_idle
    root.gradient = root.hessian = root.count = root.depth = 0
    root.lowest, root.highest = -limits.max_step, limits.max_step
    for other in range(workspace.tree_group.size):
        part = leaves_of(workspace, limits, other)[limits.max_leaves]
        root.gradient += part.gradient
        root.hessian += part.hessian
        root.count += part.count
    return going_on


@inner
def _set_values(
    rows: RowState,
    params: StageParams,
    limits: TreeLimits,
    workspace: ThreadWorkspace,
    n_leaves: int,
    unit: float,
) -> bool:
    tree_group, leaves = workspace.tree_group, leaves_of(workspace, limits, workspace.tree_group.member)
    for number in range(n_leaves):
        leaf = leaves[number]
        leaf.value = params.learning_rate * unit * best_step(leaf.gradient, leaf.hessian, limits.l2, leaf)
    if params.leaf_quantile != NEWTON_STEP:
        if not barrier(tree_group):
            return False
        for number in range(tree_group.member, n_leaves, tree_group.size):
            size = 0
            for member in range(tree_group.size):
                leaf = leaves_of(workspace, limits, member)[number]
                ids = ids_of(workspace, member, DRAWN) + leaf.starts[DRAWN]
                for i in range(leaf.sizes[DRAWN]):
                    workspace.residuals[size] = rows.targets[ids[i]] - rows.scores[ids[i]]
                    workspace.residual_weights[size] = rows.pairs[2 * ids[i] + 1]
                    size += 1
            leaf = leaves[number]
            step = _select(
                workspace.residuals, workspace.residual_weights, size, params.leaf_quantile * leaf.hessian
            )
            step = min(max(step, leaf.lowest * unit), leaf.highest * unit)
            for member in range(tree_group.size):
                leaves_of(workspace, limits, member)[number].value = params.learning_rate * step
    return barrier(tree_group)


@inner
def _select(values: Buffer, weights: Buffer, size: int, wanted: float) -> float:
    """The least value with at least the `wanted` weight at or below it (quickselect, without branches)."""
    pivot, passed = 0.0, 0
    while size and wanted > 0:
        pivot, below, equal = values[size * 5 // 13], passed, 0
        for i in range(size):
            below += weights[i] * (values[i] < pivot)
            equal += weights[i] * (values[i] == pivot)
        if below < wanted <= below + equal:
            break
        lower, n_kept = wanted <= below, 0
        passed = passed if lower else below + equal
        for i in range(size):
            value = values[i]
            values[n_kept], weights[n_kept] = value, weights[i]
            n_kept += value < pivot if lower else value > pivot
        size = n_kept
    return pivot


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
    member, scores = workspace.tree_group.member, rows.scores + output * rows.step
    for number in range(n_leaves):
        leaf, at = leaves_of(workspace, limits, member)[number], first_leaf + number
        value, cover = np.float32(leaf.value), 0
        for kind in range(2):
            ids = ids_of(workspace, member, kind) + leaf.starts[kind]
            for i in range(leaf.sizes[kind]):
                scores[ids[i]] += value
        if member == 0:
            grown.values[at], grown.sizes[at] = leaf.value, leaf.count
        if rows.weighted:
            ids = ids_of(workspace, member, DRAWN) + leaf.starts[DRAWN]
            for i in range(leaf.sizes[DRAWN]):
                cover += int(rows.weights[ids[i]] / COVER_UNIT)
            add_atomically(grown.covers + at, cover)
