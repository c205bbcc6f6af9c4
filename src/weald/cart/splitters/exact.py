"""The exact split search: every threshold of each column that is tried, in double precision.

Small nodes use the SIMD search where it can score the criterion. All others use histograms.
"""

from typing import NamedTuple

import numpy as np

from weald.cart.criteria import is_quadratic
from weald.cart.inputs import NO_SPLIT, Classes, Limits, Means, Node, NodeSplit, padded, room_for_weights
from weald.cart.splitters.column_block import ColumnBlock, SearchedRows, new_column_block
from weald.cart.splitters.histograms import (
    Channels,
    Entries,
    Histograms,
    Totals,
    best_threshold,
    new_channels,
    new_histograms,
)
from weald.cart.splitters.interface import LAYER_ROWS, find_split, read_column
from weald.cart.splitters.simd_search import search_blocks
from weald.cart.targets import find_runs
from weald.dataset.ranks.dense import Ranks
from weald.runtime.jit import generic, implements, inner
from weald.runtime.pointers import Buffer, is_ones
from weald.runtime.rng import random_below
from weald.runtime.simd import LANES, bits, convert, gather, lane_numbers, load, lowest_bit, splat, store

# Trying every row's values costs the square of a node's size, and beats histograms up to this size.
_LARGEST_BY_BLOCKS = 32
_EVERY_ROW = 2 * _LARGEST_BY_BLOCKS  # As a number of pivots.
_LARGEST_CHECKED_FOR_CONSTANTS = 4096  # Rows. In larger nodes few columns are constant.


class Measures(NamedTuple):
    """What each row of a node adds to a histogram."""

    weights: Buffer
    amounts: Buffer
    channels: Channels


class ExactSearch(NamedTuple):
    ranks: Ranks
    centres_thresholds: bool
    layer_rows: int
    largest_by_blocks: int
    column_block: ColumnBlock
    measures: Measures
    histograms: Histograms
    node_ranks: Buffer
    candidates: Buffer


def new_measures(most_rows: int, targets: Means | Classes, *, weighted: bool) -> Measures:
    weights = room_for_weights(most_rows, np.float64, weighted=weighted)
    if isinstance(targets, Classes):
        return Measures(weights, weights, new_channels(targets.n_classes))
    return Measures(
        weights, padded(most_rows * targets.n_outputs, np.float64), new_channels(targets.n_outputs)
    )


def exact_search(
    ranks: Ranks, targets: Means | Classes, limits: Limits, *, at_random: bool, weighted: bool, simd: bool
) -> ExactSearch:
    measures = new_measures(ranks.n_rows, targets, weighted=weighted)
    column_block = new_column_block(
        ranks, limits, _LARGEST_BY_BLOCKS, precise=True, weighted=weighted
    )._replace(
        weights=measures.weights,
        amounts=measures.amounts,
        run_ends=measures.channels.ends,
        run_weights=measures.channels.totals,
    )
    return ExactSearch(
        ranks,
        not at_random,
        LAYER_ROWS,
        _LARGEST_BY_BLOCKS if simd and not at_random else 0,
        column_block,
        measures,
        new_histograms(ranks.n_rows, int(ranks.columns["n_ranks"].max())),
        padded(ranks.n_rows, np.int32),
        np.empty(ranks.n_places, np.int64),
    )


@implements(find_split, ExactSearch)
def _find_split(search: ExactSearch, targets: Means | Classes, limits: Limits, node: Node) -> NodeSplit:
    ranks, measures, candidates = search.ranks, search.measures, search.candidates
    totals = measure(targets, node, is_quadratic(limits.formula), measures)
    searched = SearchedRows(
        node.rows.ids, node.size, totals.weight, totals.n_channels, limits.min_leaf, _EVERY_ROW, node.stream
    )
    if node.size <= search.largest_by_blocks:
        return search_blocks(search.column_block, ranks, targets, limits, searched)

    entries = Entries(node.size, search.node_ranks, measures.weights, measures.amounts, measures.channels)
    n_varying = _list_candidates(ranks, node, limits.max_features, candidates)
    best, wanted = NO_SPLIT, limits.max_features
    for remaining in range(n_varying, 0, -1):
        drawn = random_below(node.stream, remaining)
        feature, candidates[drawn] = candidates[drawn], candidates[remaining - 1]
        column = read_column(ranks, feature, node)
        for start in range(0, node.size, LANES):
            store(
                entries.ranks + start,
                convert(gather(column.ranks, node.rows.ids + start, column.step), entries.ranks),
            )
        split, varies = best_threshold(
            entries,
            feature,
            totals,
            limits,
            node,
            not search.centres_thresholds,
            best.gain,
            search.histograms,
        )
        best = split if split.feature >= 0 else best
        wanted -= varies
        if wanted <= 0 and best.feature >= 0:
            break
    return best


@inner
def _list_candidates(ranks: Ranks, node: Node, max_features: int, candidates: Buffer) -> int:
    """Lists the features. Those that are constant in the node are left out, if finding them is cheap."""
    count, checks = 0, ranks.n_blocks <= max_features and node.size <= _LARGEST_CHECKED_FOR_CONSTANTS
    for first in range(0, ranks.n_places, LANES):
        varying = lane_numbers() < ranks.n_places - first
        if checks:
            row = load(ranks.by_row + first + node.rows.ids[0] * ranks.n_places)
            differences = splat(0, row)
            for i in range(node.size):
                differences |= row - load(ranks.by_row + first + node.rows.ids[i] * ranks.n_places)
            varying &= differences != 0
        remaining = bits(varying)
        while remaining:
            candidates[count] = ranks.features[first + lowest_bit(remaining)]
            count += 1
            remaining &= remaining - 1
    return count


@generic
def measure(targets: Means | Classes, node: Node, centred: bool, measures: Measures) -> Totals:
    """Fills in `measures` for a node's rows. If `centred`, outputs are measured from the node's mean."""
    raise NotImplementedError


@implements(measure, Classes)
def _measure_classes(targets: Classes, node: Node, centred: bool, measures: Measures) -> Totals:
    channels = measures.channels
    n_runs = find_runs(node.rows.keys, node.size, channels.ends)
    whole, first = 0.0, 0
    for run in range(n_runs):
        weight = _copy_weights(node, first, channels.ends[run], measures.weights)
        channels.starts[run], channels.totals[run], first = first, weight, channels.ends[run]
        whole += weight
    return Totals(n_runs, whole, whole)


@implements(measure, Means)
def _measure_means(targets: Means, node: Node, centred: bool, measures: Measures) -> Totals:
    channels, weights, width = measures.channels, measures.weights, targets.n_outputs
    whole = _copy_weights(node, 0, node.size, weights)
    all_amounts = 0.0
    for output in range(width):
        amounts, column = measures.amounts + output * node.size, targets.values + output
        # Squared error does not change with the origin, and from the node's mean no digits cancel.
        origin, total = column[node.rows.ids[0] * width] if centred else 0.0, 0.0
        for i in range(node.size):
            amounts[i] = weights[i] * (column[node.rows.ids[i] * width] - origin) * targets.scale
            total += amounts[i]
        if centred:
            mean, total = total / whole, 0.0
            for i in range(node.size):
                amounts[i] -= weights[i] * mean
        channels.ends[output] = node.size
        channels.offsets[output] = output * node.size
        channels.totals[output] = total
        all_amounts += total
    return Totals(width, whole, all_amounts)


@inner
def _copy_weights(node: Node, first: int, last: int, weights: Buffer) -> float:
    total = 0.0
    for i in range(first, last):
        weights[i] = node.rows.weights[i]
        total += weights[i]
    return last - first if is_ones(weights) else total
