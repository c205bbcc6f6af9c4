"""Finds a leaf's best split in its histogram, sixteen bins at a time in SIMD."""

import numpy as np

from weald.boosting.kernels.layout import Layout
from weald.boosting.kernels.workspace import ThreadWorkspace, TreeLimits
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.runtime.rng import random_below
from weald.runtime.simd import (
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

_ROUNDING = 1e-6  # Of a leaf's own score. A smaller gain may be no more than the error of single precision.


@inner
def best_step(gradient: int, hessian: int, l2: float, leaf: Buffer) -> float:
    """Newton's step, within a leaf's bounds."""
    return min(max(gradient / (hessian + l2), leaf.lowest), leaf.highest)


@inner
def draw_columns(layout: Layout, workspace: ThreadWorkspace, n_wanted: int) -> None:
    """Allows splits in a random set of columns. Every thread draws the same set."""
    for number in range(layout.n_columns):
        chosen = random_below(workspace.stream, layout.n_columns - number) < n_wanted
        n_wanted -= chosen
        if workspace.first_column <= number < workspace.last_column:
            column, signs = layout.columns[number], workspace.signs + -workspace.first_bin
            sign = splat(np.float32(column.direction) if chosen else np.float32(np.nan), signs)
            for at in range(column.start, column.stop, LANES):
                store(signs + at, sign)
            if column.has_missing:
                signs[column.start] = np.nan


@inner
def find_split(
    layout: Layout,
    workspace: ThreadWorkspace,
    limits: TreeLimits,
    leaf: Buffer,
    histogram: Buffer,
    found: Buffer,
) -> None:
    """The score of a side is gradient**2 / (hessian + l2), less whatever the bounds on its step cost.

    One pass over all bins tries each threshold with missing values on the left, where their bin is. Then each
    column in which the leaf has missing values gets another pass, with their sums moved to the right.
    """
    gradients = histogram
    hessians = histogram + workspace.part_size
    counts = histogram + 2 * workspace.part_size
    gradient, hessian, most = leaf.gradient, leaf.hessian, leaf.count - limits.min_leaf
    lowest, highest, least_weight = leaf.lowest, leaf.highest, limits.min_hessian + limits.l2
    step = best_step(gradient, hessian, limits.l2, leaf)
    own_score = step * (2 * gradient - step * (hessian + limits.l2))
    best, orders = splat(own_score + abs(own_score) * _ROUNDING, workspace.signs), splat(-1, counts)

    for number in range(workspace.first_column - 1, workspace.last_column):
        start, stop, first_order = 0, workspace.n_bins, workspace.first_bin
        missing_gradient = missing_hessian = missing_count = 0
        if number >= workspace.first_column:
            column = layout.columns[number]
            start, stop = column.start - workspace.first_bin, column.stop - workspace.first_bin
            if not column.has_missing or not counts[start]:
                continue
            missing_gradient = gradients[start]
            missing_hessian = hessians[start]
            missing_count = counts[start]
            first_order += layout.n_bins
        for at in range(start, stop, LANES):
            sums, weights = load(gradients + at) - missing_gradient, load(hessians + at) - missing_hessian
            left_sum, right_sum = convert(sums, best), convert(gradient - sums, best)
            left_weight = convert(weights, best) + limits.l2
            right_weight = convert(hessian - weights, best) + limits.l2
            left = minimum(maximum(left_sum / left_weight, lowest), highest)
            right = minimum(maximum(right_sum / right_weight, lowest), highest)
            score = left * (left_sum + left_sum - left * left_weight)
            score += right * (right_sum + right_sum - right * right_weight)

            n_left, places = load(counts + at) - missing_count, lane_numbers() + at
            better = (score > best) & (n_left >= limits.min_leaf) & (n_left <= most) & (places < stop)
            better &= minimum(left_weight, right_weight) >= least_weight
            better &= load(workspace.signs + at) * (right - left) >= 0
            best, orders = where(better, score, best), where(better, places + first_order, orders)

    top = largest(best)
    found.order, found.gain = smallest(where(best == top, orders, 2 * layout.n_bins)), 0.0
    if found.order >= 0:
        found.gain, found.missing_right = top - own_score, found.order >= layout.n_bins
        found.bin = found.order - found.missing_right * layout.n_bins
        column = layout.columns[layout.column_of_bin[found.bin]]
        at, missing_at = found.bin - workspace.first_bin, column.start - workspace.first_bin
        found.gradient = gradients[at] - found.missing_right * gradients[missing_at]
        found.hessian = hessians[at] - found.missing_right * hessians[missing_at]
        found.count = counts[at] - found.missing_right * counts[missing_at]
        # If the leaf has no missing values, they go to the side with more rows.
        if not column.has_missing or not counts[missing_at]:
            found.missing_right = 2 * found.count < leaf.count
