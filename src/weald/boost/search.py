"""Finds a leaf's best cut in its histogram, sixteen bins at a time."""

import numpy as np

from weald.boost.bench import Bench, Growth
from weald.boost.layout import Layout
from weald.runtime.draws import draw
from weald.runtime.jit import inner
from weald.runtime.lanes import (
    LANES,
    convert,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from weald.runtime.pointers import Buffer

_ROUNDING = 1e-6  # Of a leaf's own score. A smaller gain may be no more than the error of single precision.


@inner
def best_step(gradient: int, hessian: int, l2: float, leaf: Buffer) -> float:
    """Newton's step, within a leaf's bounds."""
    return min(max(gradient / (hessian + l2), leaf.lowest), leaf.highest)


@inner
def draw_columns(layout: Layout, bench: Bench, n_wanted: int) -> None:
    """Opens a random set of columns to cuts. Every member draws the same set."""
    for number in range(layout.n_columns):
        chosen = draw(bench.stream, layout.n_columns - number) < n_wanted
        n_wanted -= chosen
        if bench.first_column <= number < bench.last_column:
            column, signs = layout.columns[number], bench.signs + -bench.first_bin
            sign = splat(np.float32(column.direction) if chosen else np.float32(np.nan), signs)
            for at in range(column.start, column.stop, LANES):
                store(signs + at, sign)
            if column.has_gaps:
                signs[column.start] = np.nan


@inner
def find_cut(
    layout: Layout, bench: Bench, growth: Growth, leaf: Buffer, histogram: Buffer, cut: Buffer
) -> None:
    """The score of a side is sum**2 / (weight + l2), less whatever its bounds cost.

    One sweep over all bins tries each cut with the gaps on the left, where their bin is. Then each column
    in which the leaf has gaps is swept again, with the gaps' sums moved to the right.
    """
    gradients, hessians, counts = histogram, histogram + bench.plane, histogram + 2 * bench.plane
    gradient, hessian, most = leaf.gradient, leaf.hessian, leaf.count - growth.min_leaf
    lowest, highest, least_weight = leaf.lowest, leaf.highest, growth.min_hessian + growth.l2
    step = best_step(gradient, hessian, growth.l2, leaf)
    own_score = step * (2 * gradient - step * (hessian + growth.l2))
    best, ranks = splat(own_score + abs(own_score) * _ROUNDING, bench.signs), splat(-1, counts)

    for number in range(bench.first_column - 1, bench.last_column):
        start, stop, first_rank, gap_gradient, gap_hessian, gap_count = (
            0,
            bench.n_bins,
            bench.first_bin,
            0,
            0,
            0,
        )
        if number >= bench.first_column:
            column = layout.columns[number]
            start, stop = column.start - bench.first_bin, column.stop - bench.first_bin
            if not column.has_gaps or not counts[start]:
                continue
            gap_gradient, gap_hessian, gap_count = gradients[start], hessians[start], counts[start]
            first_rank += layout.n_bins
        for at in range(start, stop, LANES):
            sums, weights = load(gradients + at) - gap_gradient, load(hessians + at) - gap_hessian
            left_sum, right_sum = convert(sums, best), convert(gradient - sums, best)
            left_weight = convert(weights, best) + growth.l2
            right_weight = convert(hessian - weights, best) + growth.l2
            left = minimum(maximum(left_sum / left_weight, lowest), highest)
            right = minimum(maximum(right_sum / right_weight, lowest), highest)
            score = left * (left_sum + left_sum - left * left_weight)
            score += right * (right_sum + right_sum - right * right_weight)

            n_left, places = load(counts + at) - gap_count, lane_numbers() + at
            better = (score > best) & (n_left >= growth.min_leaf) & (n_left <= most) & (places < stop)
            better &= minimum(left_weight, right_weight) >= least_weight
            better &= load(bench.signs + at) * (right - left) >= 0
            best, ranks = where(better, score, best), where(better, places + first_rank, ranks)

    top = largest(best)
    cut.rank, cut.gain = smallest(where(best == top, ranks, 2 * layout.n_bins)), 0.0
    if cut.rank >= 0:
        cut.gain, cut.gaps_right = top - own_score, cut.rank >= layout.n_bins
        cut.bin = cut.rank - cut.gaps_right * layout.n_bins
        column = layout.columns[layout.column_of_bin[cut.bin]]
        at, gap = cut.bin - bench.first_bin, column.start - bench.first_bin
        cut.gradient = gradients[at] - cut.gaps_right * gradients[gap]
        cut.hessian = hessians[at] - cut.gaps_right * hessians[gap]
        cut.count = counts[at] - cut.gaps_right * counts[gap]
        if not column.has_gaps or not counts[gap]:  # A gap that training never met joins the larger side.
            cut.gaps_right = 2 * cut.count < leaf.count
