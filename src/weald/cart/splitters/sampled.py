"""The sampled split search, which forests use by default.

It scores a sample of each large node, with the values of a few rows (the pivots) as thresholds. Weights and
targets are quantised to 16 bits, so that a SIMD register holds more of them.
"""

from typing import NamedTuple

import numpy as np

from weald.cart.inputs import (
    Classes,
    Limits,
    Means,
    Node,
    NodeRows,
    NodeSplit,
    empty_rows,
    rows_from,
    total_weight,
)
from weald.cart.splitters.column_block import ColumnBlock, SearchedRows, new_column_block
from weald.cart.splitters.interface import LAYER_ROWS, find_split, read_column
from weald.cart.splitters.leaf_size import enforce_min_leaf
from weald.cart.splitters.refinement import refine_threshold
from weald.cart.splitters.simd_search import search_blocks
from weald.cart.targets import find_runs, keys_differ
from weald.dataset.ranks.dense import Ranks
from weald.runtime.jit import as_single, generic, implements, inner
from weald.runtime.pointers import Buffer, is_ones, ones
from weald.runtime.rng import random_lanes
from weald.runtime.simd import (
    LANES,
    Lanes,
    convert,
    gather,
    lane_numbers,
    load,
    magnitude,
    maximum,
    minimum,
    rounded,
    splat,
    store,
    total,
    where,
)

_LARGEST_SAMPLE = 1024
_WEIGHT_BUDGET = 30_000  # With one more for each row rounded up, any sum fits in 16 bits.
_AMOUNT_BUDGET = 60_000  # Half is positive and half negative.


class SearchEffort(NamedTuple):
    """How thoroughly a node is searched, by its number of rows."""

    whole: int  # The sample has this many rows, plus a sixteenth of the node.
    pivots: int
    doubled_from: int  # Nodes with this many rows get twice the pivots,
    refined_from: int  # and with this many, threshold refinement.


# A thorough search pays only in regression, with few columns to try and many thresholds in them.
THOROUGH = SearchEffort(whole=384, pivots=12, doubled_from=9, refined_from=65)
USUAL = SearchEffort(whole=128, pivots=8, doubled_from=512, refined_from=129)
RANDOM_THRESHOLDS = SearchEffort(whole=256, pivots=0, doubled_from=0, refined_from=2**62)


class SampledSearch(NamedTuple):
    ranks: Ranks
    centres_thresholds: bool
    layer_rows: int
    effort: SearchEffort
    column_block: ColumnBlock
    sample: NodeRows


def sampled_search(
    ranks: Ranks, targets: Means | Classes, limits: Limits, *, at_random: bool, weighted: bool
) -> SampledSearch:
    many_thresholds = ranks.columns["n_ranks"].max() > USUAL.pivots
    thorough = isinstance(targets, Means) and limits.max_features <= LANES and many_thresholds
    effort = RANDOM_THRESHOLDS if at_random else THOROUGH if thorough else USUAL
    most_rows = min(ranks.n_rows, 2 * _LARGEST_SAMPLE + 2 * getattr(targets, "n_classes", 0))
    column_block = new_column_block(ranks, limits, most_rows, precise=False, weighted=weighted)
    sample = empty_rows(most_rows, weighted=weighted)
    if isinstance(targets, Classes):  # Rows are grouped by class, so the sample needs no class numbers.
        sample = sample._replace(keys=ones(np.float32))
    return SampledSearch(ranks, not at_random, LAYER_ROWS, effort, column_block, sample)


@implements(find_split, SampledSearch)
def _find_split(search: SampledSearch, targets: Means | Classes, limits: Limits, node: Node) -> NodeSplit:
    effort, ranks = search.effort, search.ranks
    wanted = min(_LARGEST_SAMPLE, max(effort.whole + (node.size >> 4), 8 * limits.min_leaf))
    ids, size, weight, n_runs = take_sample(targets, search, node, wanted)
    min_leaf = limits.min_leaf if size == node.size else (limits.min_leaf * size + node.size - 1) // node.size
    n_pivots = effort.pivots << (node.size >= effort.doubled_from)
    searched = SearchedRows(ids, size, weight, n_runs, min_leaf, n_pivots, node.stream)
    split = search_blocks(search.column_block, ranks, targets, limits, searched)
    if split.feature >= 0 and node.size >= effort.refined_from and ranks.columns[split.feature].n_ranks > 4:
        split = refine_threshold(
            search.column_block,
            read_column(ranks, split.feature, node),
            targets,
            limits,
            searched,
            split,
            ranks.top,
        )

    certain = min_leaf == limits.min_leaf if split.feature >= 0 else node.size <= min(n_pivots, USUAL.pivots)
    return split if certain else enforce_min_leaf(ranks, limits, node, split)


@generic
def take_sample(
    targets: Means | Classes, search: SampledSearch, node: Node, wanted: int
) -> tuple[Buffer, int, float, int]:
    """Samples about `wanted` rows into the column block. Gives their ids, number, weight and number of classes."""
    raise NotImplementedError


@implements(take_sample, Means)
def _sample_means(
    targets: Means, search: SampledSearch, node: Node, wanted: int
) -> tuple[Buffer, int, float, int]:
    rows, size = node.rows, node.size
    if size > wanted:
        rows, size = search.sample, wanted
        _stratified_sample(node.rows, node.size, node.stream, rows, size)
        if not keys_differ(rows.keys, size):
            size = _add_rare_targets(node, rows, size)
    _quantise_amounts(rows, size, search.column_block.amounts)
    return rows.ids, size, _quantise_weights(rows.weights, size, search.column_block.weights)[0], 1


@implements(take_sample, Classes)
def _sample_classes(
    targets: Classes, search: SampledSearch, node: Node, wanted: int
) -> tuple[Buffer, int, float, int]:
    column_block, sampling = search.column_block, node.size > wanted
    ids, weights = (
        (search.sample.ids, search.sample.weights) if sampling else (node.rows.ids, node.rows.weights)
    )
    n_runs = find_runs(node.rows.keys, node.size, column_block.run_ends)
    first, size, whole = 0, 0, as_single(0)
    for run in range(n_runs):
        count = length = column_block.run_ends[run] - first
        if sampling:
            # Half of the sample is shared equally between the classes, so that a rare one is seen well.
            count = min(length, 1 + (wanted // n_runs + wanted * length // node.size) // 2)
            _stratified_sample(
                rows_from(node.rows, first), length, node.stream, rows_from(search.sample, size), count
            )
        weight, unit = _quantise_weights(weights + size, count, column_block.weights + size)
        column_block.run_scales[run] = unit * as_single(length) / as_single(count) if sampling else unit
        column_block.run_weights[run] = weight * column_block.run_scales[run]
        whole += column_block.run_weights[run]
        first, size = first + length, size + count
        column_block.run_ends[run] = size
    if is_ones(weights):
        return ids, size, whole, n_runs
    for run in range(n_runs):  # As shares, weights of any size can be squared in single precision.
        column_block.run_scales[run] /= whole
        column_block.run_weights[run] /= whole
    return ids, size, as_single(1), n_runs


@inner
def _stratified_sample(rows: NodeRows, size: int, stream: Buffer, sample: NodeRows, count: int) -> None:
    """One random row from each of `count` equal ranges."""
    step = (size + 0.5) / count
    for start in range(0, count, LANES):
        number = convert(minimum(lane_numbers() + start, count - 1), np.float64)
        first, last = convert(number * step, np.int32), convert((number + 1) * step, np.int32)
        into = convert(last - first, np.float64) * convert(random_lanes(stream), np.float64) * 2.0**-16
        places = sample.ids + start
        store(places, convert(first + convert(into, first), places))
        store(sample.weights + start, gather(rows.weights, places, 1))
        store(sample.keys + start, gather(rows.keys, places, 1))
        store(places, gather(rows.ids, places, 1))


@inner
def _add_rare_targets(node: Node, sample: NodeRows, size: int) -> int:
    """If a sample's targets are all equal, this adds some of the node's rows that have other targets."""
    count = size
    for i in range(node.size):
        if node.rows.keys[i] != sample.keys[0] and count < 2 * size:
            _copy_row(node.rows, i, sample, count)
            count += 1
    return count


@inner
def _copy_row(rows: NodeRows, i: int, sample: NodeRows, j: int) -> None:
    sample.ids[j], sample.weights[j], sample.keys[j] = rows.ids[i], rows.weights[i], rows.keys[i]


@inner
def _weights_from(weights: Buffer, start: int, size: int) -> Lanes:
    return where(lane_numbers() < size - start, load(weights + start), 0)


@inner
def _quantise_weights(weights: Buffer, size: int, short: Buffer) -> tuple[float, float]:
    """Scales weights to fill 16 bits. Returns their new total, and the weight that one unit stands for."""
    if is_ones(weights):
        return as_single(size), as_single(1)
    scale, sums = as_single(_WEIGHT_BUDGET) / as_single(total_weight(weights, size)), splat(0, short)
    for start in range(0, size, LANES):
        scaled = where(lane_numbers() < size - start, maximum(load(weights + start) * scale, 1), 0)
        store(short + start, convert(scaled, short))
        sums += convert(scaled, short)
    return as_single(total(sums)), as_single(1) / scale


@inner
def _quantise_amounts(rows: NodeRows, size: int, short: Buffer) -> None:
    """Scales weighted deviations from the mean to fill 16 bits, and to add up to exactly zero."""
    origin = rows.keys[0]
    amounts = spreads = splat(0, rows.keys)
    for start in range(0, size, LANES):
        amount = _weights_from(rows.weights, start, size) * (load(rows.keys + start) - origin)
        amounts, spreads = amounts + amount, spreads + magnitude(amount)
    mean = total(amounts) / as_single(total_weight(rows.weights, size))
    # This bounds the spread about the mean without a second pass, which would slow small nodes.
    scale = as_single(_AMOUNT_BUDGET) / max(total(spreads) + abs(total(amounts)), as_single(1e-30))

    sums = splat(0, short)
    for start in range(0, size, LANES):
        amount = _weights_from(rows.weights, start, size) * (load(rows.keys + start) - origin - mean)
        store(short + start, convert(rounded(amount * scale), short))
        sums += convert(rounded(amount * scale), short)
    short[size - 1] -= total(sums)
