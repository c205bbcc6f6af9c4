"""A column block, and the SIMD scoring of 64 thresholds in it at once.

A column block holds the ranks of up to sixteen columns, one in each SIMD lane, for some rows of a node. Each row
is compared with the thresholds and added under the resulting mask, with no sort, histogram or branch. The types
of the buffers set the precision: 16-bit integers for the sampled search, and doubles for the exact one.
"""

from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np

from weald.cart.criteria import channel_term, is_quadratic, side_score
from weald.cart.inputs import Classes, Limits, Means, padded, room_for_weights
from weald.cart.splitters.interface import allowed_gain
from weald.dataset.ranks.dense import Ranks
from weald.runtime.jit import generic, implements, inner
from weald.runtime.pointers import Buffer, constant_if_false, is_ones, ones
from weald.runtime.simd import LANES, Lanes, convert, count_where, fourfold, load, splat, where

N_SHUFFLES = 1024
MOST_THRESHOLDS = 1024  # That are tried in one column block.


class ColumnBlock(NamedTuple):
    ranks: Buffer  # Rows by lanes.
    thresholds: Buffer
    drawn: Buffer
    weights: Buffer
    amounts: Buffer  # Weighted deviations from the mean, which add up to zero.
    run_ends: Buffer  # Where each class's rows end,
    run_weights: Buffer  # what they weigh,
    run_scales: Buffer  # and how much of the node's weight a unit of theirs stands for.
    shuffles: Buffer  # Random orders of the lanes: in each lane, a mask of those that come before it.
    block_steps: Buffer  # Steps that visit every block once.
    n_block_steps: int
    blocks_planned: int
    directions: Buffer  # Monotonic directions, by place in a row of the ranks.
    precise: bool


class SearchedRows(NamedTuple):
    """The rows that fill the column block, and how many thresholds to try."""

    ids: Buffer
    size: int
    weight: float
    n_runs: int
    min_leaf: int
    n_pivots: int  # Rows whose values are tried as thresholds. Zero asks for one random threshold a column.
    stream: Buffer


def new_column_block(
    ranks: Ranks, limits: Limits, most_rows: int, *, precise: bool, weighted: bool
) -> ColumnBlock:
    sums, scores = (np.float64, np.float64) if precise else (np.int16, np.float32)
    steps = _block_steps(ranks.n_blocks)
    # Taking nearly every column of a block would try the same few sets of columns again and again.
    blocks_planned = min(ranks.n_blocks, -(-8 * limits.max_features // (7 * max(1, ranks.block_width))))
    directions = padded(ranks.n_places, scores)
    if limits.monotonic:
        directions[: ranks.n_places] = limits.directions[ranks.features]
    return ColumnBlock(
        np.empty((most_rows + 4) * (LANES + 1), ranks.by_row.dtype),
        padded(MOST_THRESHOLDS, ranks.by_row.dtype),
        padded(0, np.int32),
        room_for_weights(most_rows, sums, weighted=weighted),
        padded(most_rows, sums),
        padded(most_rows, np.int64),
        padded(most_rows, scores),
        ones(scores) if precise else padded(most_rows, scores),
        _shuffles(),
        steps,
        len(steps),
        blocks_planned,
        directions,
        constant_if_false(precise),
    )


@cache
def _shuffles() -> np.ndarray:
    priorities = np.random.default_rng(0).random((N_SHUFFLES, LANES))
    earlier = priorities[:, None, :] < priorities[:, :, None]
    return (earlier << np.arange(LANES)).sum(axis=2).astype(np.uint16).ravel()


@cache
def _block_steps(n_blocks: int) -> np.ndarray:
    return np.array([step for step in range(1, max(2, n_blocks)) if gcd(step, n_blocks) == 1])


@inner
def allowed_gains(
    targets: Means | Classes,
    column_block: ColumnBlock,
    limits: Limits,
    searched: SearchedRows,
    thresholds: Lanes,
    directions: Lanes,
) -> Lanes:
    gain, n_right, rise = score_thresholds(targets, column_block, limits, searched, thresholds)
    allowed = (n_right >= searched.min_leaf) & (n_right <= searched.size - searched.min_leaf)
    if limits.monotonic:
        allowed &= rise * fourfold(directions) >= 0
    return allowed_gain(gain, allowed, is_ones(column_block.weights) and searched.n_runs == 1)


@inner
def _sum_right_side(
    column_block: ColumnBlock, first: int, last: int, thresholds: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """For each threshold, over some rows: how many lie above it, their weight and their amount."""
    count = splat(0, thresholds)
    weight = amount = fourfold(splat(0, column_block.weights))
    for i in range(first, last):
        above = fourfold(load(column_block.ranks + i * LANES)) > thresholds
        count = count_where(above, count)
        weight = where(above, weight + column_block.weights[i], weight)
        amount = where(above, amount + column_block.amounts[i], amount)
    return count, convert(count, weight) if is_ones(column_block.weights) else weight, amount


@generic
def score_thresholds(
    targets: Means | Classes,
    column_block: ColumnBlock,
    limits: Limits,
    searched: SearchedRows,
    thresholds: Lanes,
) -> tuple[Lanes, Lanes, Lanes]:
    """For each threshold: its gain, the rows on its right, and a number that is positive if they predict more."""
    raise NotImplementedError


@implements(score_thresholds, Means)
def _score_means(
    targets: Means, column_block: ColumnBlock, limits: Limits, searched: SearchedRows, thresholds: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    count, weight, amount = _sum_right_side(column_block, 0, searched.size, thresholds)
    right, deviation = convert(weight, column_block.run_weights), convert(amount, column_block.run_weights)
    return _squared_gain(deviation, right, searched.weight), count, deviation


@inner
def _squared_gain(deviation: Lanes, right: Lanes, whole: float) -> Lanes:
    """Measured from the node's mean the two sides' terms merge into one, with a single division."""
    return deviation * deviation / (right * (whole - right))


@implements(score_thresholds, Classes)
def _score_classes(
    targets: Classes, column_block: ColumnBlock, limits: Limits, searched: SearchedRows, thresholds: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    formula, precise = limits.formula, column_block.precise
    if searched.n_runs == 2 and is_quadratic(formula):
        # The Gini impurity of two classes is the squared error of an indicator of one.
        n_first, weight, _ = _sum_right_side(column_block, 0, column_block.run_ends[0], thresholds)
        in_first = convert(weight, column_block.run_weights) * column_block.run_scales[0]
        n_second, weight, _ = _sum_right_side(
            column_block, column_block.run_ends[0], searched.size, thresholds
        )
        in_second = convert(weight, column_block.run_weights) * column_block.run_scales[1]
        deviation = in_second * column_block.run_weights[0] - in_first * column_block.run_weights[1]
        return _squared_gain(deviation, in_first + in_second, searched.weight), n_first + n_second, deviation

    right = in_class = left_terms = right_terms = fourfold(splat(0, column_block.run_weights))
    node_terms, count, first = splat(0, column_block.run_weights), splat(0, thresholds), 0
    for run in range(searched.n_runs):
        n_above, weight, _ = _sum_right_side(column_block, first, column_block.run_ends[run], thresholds)
        count += n_above
        first, in_class = column_block.run_ends[run], convert(weight, right) * column_block.run_scales[run]
        right += in_class
        right_terms += channel_term(formula, in_class, precise)
        left_terms += channel_term(formula, column_block.run_weights[run] - in_class, precise)
        node_terms += channel_term(formula, splat(column_block.run_weights[run], node_terms), precise)
    left, whole = searched.weight - right, splat(searched.weight, node_terms)
    gain = (
        side_score(formula, left_terms, left, left, precise)
        + side_score(formula, right_terms, right, right, precise)
        - fourfold(side_score(formula, node_terms, whole, whole, precise))
    )
    return gain, count, in_class * searched.weight - right * column_block.run_weights[searched.n_runs - 1]
