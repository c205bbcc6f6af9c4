"""The loop over stages, all inside one kernel: gradients, a tree for each output, and new scores."""

from math import ceil, log2
from typing import NamedTuple

import numpy as np

from weald.boost.bench import DRAWN, IDLE, Bench, Growth
from weald.boost.grower import HALTED, grow_tree, ids_of, leaves_of
from weald.boost.layout import Layout
from weald.boost.losses import QUANTILE, differentiate
from weald.boost.search import best_step
from weald.boost.sums import store_pairs
from weald.boost.team import Team, add_atomically, meet
from weald.runtime.draws import draw, scramble
from weald.runtime.jit import inner, kernel
from weald.runtime.lanes import (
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
from weald.runtime.pointers import Buffer, pointers

COVER_UNIT = 2.0**-30  # Weights add up as whole multiples of this, so in any order.


class Rows(NamedTuple):
    """The rows, in blocks that are dealt round the threads. Floats are summed within a block first."""

    step: int  # Their number, in whole vectors.
    block: int
    n_blocks: int
    n_outputs: int
    weighted: bool
    targets: Buffer
    weights: Buffer  # Negative for a row that is held out, and zero for padding.
    scores: Buffer  # Outputs by rows.
    slopes: Buffer  # Gradients and hessians as floats,
    pairs: Buffer  # and the same memory once they are integers.
    block_sums: Buffer  # For each block: the two losses, then each output's absolute gradients and hessians.


class Course(NamedTuple):
    loss: int
    setting: float
    learning_rate: float
    subsample: float
    seed: int
    first_stage: int
    n_stages: int  # With none, the losses are only measured.


class Harvest(NamedTuple):
    """Room for `max_leaves` in every tree."""

    n_leaves: Buffer
    splits: Buffer
    values: Buffer
    sizes: Buffer
    covers: Buffer
    losses: Buffer  # Before each stage: on training rows, and on held-out rows.


@kernel
def run_stages(
    table: Layout, data: Rows, growth: Growth, course: Course, everyone: Team, own: Bench, result: Harvest
) -> None:
    """Either the team is one crew, or each member is a crew of its own that takes some of the outputs."""
    layout, rows, team = pointers(table), pointers(data), pointers(everyone)
    bench, harvest, n_sums = pointers(own), pointers(result), 2 + 2 * data.n_outputs
    n_crews = team.size // bench.crew.size
    for stage in range(max(1, course.n_stages)):
        for block in range(team.member, rows.n_blocks, team.size):
            _find_slopes(rows, course, block, rows.block_sums + block * n_sums)
        if not meet(team):
            return
        if team.member == 0:
            harvest.losses[2 * stage], harvest.losses[2 * stage + 1] = _add_blocks(rows, 0)
        for output in range(team.member % n_crews, rows.n_outputs if course.n_stages else 0, n_crews):
            tree = stage * rows.n_outputs + output
            bench.stream[0] = scramble(course.seed + course.first_stage * rows.n_outputs + tree)
            gradients, hessians = _add_blocks(rows, 1 + output)
            gradient_scale, hessian_scale = _scale_for(gradients), _scale_for(hessians)
            step_unit = hessian_scale / gradient_scale
            scaled = Growth(
                growth.max_leaves, growth.max_depth, growth.min_leaf, growth.columns_tried,
                max(growth.l2 * hessian_scale, 1e-3), growth.min_hessian * hessian_scale,
                growth.max_step / step_unit,
            )  # fmt: skip
            if not _plant(rows, output, gradient_scale, hessian_scale, course.subsample, scaled, bench):
                return
            pairs, first_leaf = rows.pairs + 2 * output * rows.step, tree * growth.max_leaves
            n_leaves = grow_tree(layout, scaled, bench, pairs, harvest.splits + first_leaf)
            if n_leaves == HALTED or not _set_values(rows, course, scaled, bench, n_leaves, step_unit):
                return
            harvest.n_leaves[tree] = n_leaves
            _add_to_scores(rows, output, growth, bench, n_leaves, harvest, first_leaf)
        if not meet(team):
            return


@inner
def _find_slopes(rows: Rows, course: Course, block: int, sums: Buffer) -> None:
    start, stop = block * rows.block, min((block + 1) * rows.block, rows.step)
    trained = held = splat(0, rows.scores)
    for at in range(start, stop, LANES):
        weight = load(rows.weights + at)
        loss = differentiate(
            course.loss, course.setting, load(rows.targets + at), maximum(weight, 0),
            rows.scores + at, rows.step, rows.n_outputs, rows.slopes + 2 * at,
        )  # fmt: skip
        trained, held = trained + loss * maximum(weight, 0), held - loss * minimum(weight, 0)
    sums[0], sums[1] = total(trained), total(held)
    for output in range(rows.n_outputs):
        slopes, gradients, hessians = rows.slopes + 2 * output * rows.step, splat(0, held), splat(0, held)
        for at in range(start, stop, LANES):
            gradients += magnitude(load(slopes + 2 * at))
            hessians += load(slopes + (2 * at + LANES))
        sums[2 + 2 * output], sums[3 + 2 * output] = total(gradients), total(hessians)


@inner
def _add_blocks(rows: Rows, pair: int) -> tuple[float, float]:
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
def _plant(
    rows: Rows,
    output: int,
    gradient_scale: float,
    hessian_scale: float,
    share: float,
    growth: Growth,
    bench: Bench,
) -> bool:
    """Turns this member's slopes into integers, draws its rows, and sets up the first leaf."""
    member, first = bench.crew.member, 2 * output * rows.step
    drawn_ids, idle_ids = ids_of(bench, member, DRAWN), ids_of(bench, member, IDLE)
    n_drawn, n_idle, salt, bar = 0, 0, draw(bench.stream, 1 << 31), int(share * (1 << 24))
    gradients = hessians = splat(0, rows.pairs)
    for block in range(member, rows.n_blocks, bench.crew.size):
        for at in range(block * rows.block, min((block + 1) * rows.block, rows.step), LANES):
            slopes, weight = rows.slopes + (first + 2 * at), load(rows.weights + at)
            gradient = convert(rounded(load(slopes) * gradient_scale), gradients)
            hessian = convert(rounded(load(slopes + LANES) * hessian_scale), hessians)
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

    own = leaves_of(bench, growth, member)[growth.max_leaves]  # A spare leaf, for the others to read.
    own.gradient, own.hessian, own.count = total(gradients), total(hessians), n_drawn
    going_on = meet(bench.crew)
    root = leaves_of(bench, growth, member)[0]
    root.starts[DRAWN], root.starts[IDLE], root.sizes[DRAWN], root.sizes[IDLE] = 0, 0, n_drawn, n_idle
    root.gradient = root.hessian = root.count = root.depth = 0
    root.lowest, root.highest = -growth.max_step, growth.max_step
    for other in range(bench.crew.size):
        part = leaves_of(bench, growth, other)[growth.max_leaves]
        root.gradient += part.gradient
        root.hessian += part.hessian
        root.count += part.count
    return going_on


@inner
def _set_values(rows: Rows, course: Course, growth: Growth, bench: Bench, n_leaves: int, unit: float) -> bool:
    crew, leaves = bench.crew, leaves_of(bench, growth, bench.crew.member)
    for number in range(n_leaves):
        leaf = leaves[number]
        leaf.value = course.learning_rate * unit * best_step(leaf.gradient, leaf.hessian, growth.l2, leaf)
    if course.loss == QUANTILE:
        if not meet(crew):
            return False
        for number in range(crew.member, n_leaves, crew.size):
            size = 0
            for member in range(crew.size):
                leaf = leaves_of(bench, growth, member)[number]
                ids = ids_of(bench, member, DRAWN) + leaf.starts[DRAWN]
                for i in range(leaf.sizes[DRAWN]):
                    bench.residuals[size] = rows.targets[ids[i]] - rows.scores[ids[i]]
                    bench.residual_weights[size] = rows.pairs[2 * ids[i] + 1]
                    size += 1
            leaf = leaves[number]
            step = _select(bench.residuals, bench.residual_weights, size, course.setting * leaf.hessian)
            step = min(max(step, leaf.lowest * unit), leaf.highest * unit)
            for member in range(crew.size):
                leaves_of(bench, growth, member)[number].value = course.learning_rate * step
    return meet(crew)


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
    rows: Rows, output: int, growth: Growth, bench: Bench, n_leaves: int, harvest: Harvest, first_leaf: int
) -> None:
    member, scores = bench.crew.member, rows.scores + output * rows.step
    for number in range(n_leaves):
        leaf, at = leaves_of(bench, growth, member)[number], first_leaf + number
        value, cover = np.float32(leaf.value), 0
        for kind in range(2):
            ids = ids_of(bench, member, kind) + leaf.starts[kind]
            for i in range(leaf.sizes[kind]):
                scores[ids[i]] += value
        if member == 0:
            harvest.values[at], harvest.sizes[at] = leaf.value, leaf.count
        if rows.weighted:
            ids = ids_of(bench, member, DRAWN) + leaf.starts[DRAWN]
            for i in range(leaf.sizes[DRAWN]):
                cover += int(rows.weights[ids[i]] / COVER_UNIT)
            add_atomically(harvest.covers + at, cover)
