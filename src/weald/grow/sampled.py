"""The forests' search: a few pivots on a sample of each large node, in 16-bit arithmetic."""

import os
from typing import NamedTuple

import numpy as np

from weald.grow.inputs import GAP, NO_SPLIT, Classes, Limits, Means, Node, Rows, Split, empty_rows, rows_from
from weald.grow.partition import ranks_at
from weald.grow.ranks import Ranks
from weald.grow.search import Column, find_split, read_column
from weald.grow.targets import find_runs, keys_differ
from weald.grow.tiles import Tile, Trial, new_tile, search_tiles
from weald.runtime.draws import draw
from weald.runtime.jit import generic, implements, inner
from weald.runtime.lanes import (
    LANES,
    bits,
    convert,
    count_bits,
    lane_numbers,
    load,
    magnitude,
    maximum,
    rounded,
    splat,
    store,
    total,
    where,
)
from weald.runtime.pointers import Buffer

TUNE = eval(os.environ.get("TUNE", "{}"))

_LARGEST_SAMPLE = 1024
_WEIGHT_BUDGET = 16_000  # With one more for each row rounded up, any sum fits in 16 bits.
_AMOUNT_BUDGET = 60_000  # Half is positive and half negative.


class Effort(NamedTuple):
    """How much of a node is searched."""

    whole: int = TUNE.get("whole", 128)  # Rows up to this many are all scored,
    share_shift: int = TUNE.get("shift", 4)  # and one in 2**shift of the rest.
    pivots: int = TUNE.get("pivots", 8)
    pivots_in_large: int = TUNE.get("large_pivots", 32)
    large: int = TUNE.get("large", 512)


RANDOM_CUTS = Effort(pivots=0, pivots_in_large=0)


class SampledSearch(NamedTuple):
    ranks: Ranks
    snaps: bool
    effort: Effort
    tile: Tile
    sample: Rows


def sampled_search(ranks: Ranks, targets: Means | Classes, limits: Limits, effort: Effort) -> SampledSearch:
    most_rows = min(ranks.n_rows, 2 * _LARGEST_SAMPLE + 2 * getattr(targets, "n_classes", 0))
    tile = new_tile(ranks, limits, most_rows, precise=False)
    return SampledSearch(ranks, effort.pivots > 0, effort, tile, empty_rows(most_rows))


@implements(find_split, SampledSearch)
def _find_split(search: SampledSearch, targets: Means | Classes, limits: Limits, node: Node) -> Split:
    effort = search.effort
    wanted = min(_LARGEST_SAMPLE, max(effort.whole + (node.size >> effort.share_shift), 8 * limits.min_leaf))
    rows, size, weight, n_runs = take_sample(targets, search, node, wanted)
    min_leaf = limits.min_leaf if size == node.size else (limits.min_leaf * size + node.size - 1) // node.size
    n_pivots = effort.pivots_in_large if node.size >= effort.large else effort.pivots
    trial = Trial(rows.ids, size, weight, n_runs, min_leaf, n_pivots, node.stream)
    split = search_tiles(search.tile, search.ranks, targets, limits, trial)

    certain = min_leaf == limits.min_leaf if split.feature >= 0 else node.size <= n_pivots
    return split if certain else _settle(search.ranks, limits, node, split)


@generic
def take_sample(
    targets: Means | Classes, search: SampledSearch, node: Node, wanted: int
) -> tuple[Rows, int, int, int]:
    """About `wanted` rows, with the tile's weights set: the rows, their number and weight, and their classes."""
    raise NotImplementedError


@implements(take_sample, Means)
def _sample_means(
    targets: Means, search: SampledSearch, node: Node, wanted: int
) -> tuple[Rows, int, int, int]:
    rows, size = node.rows, node.size
    if size > wanted:
        rows, size = search.sample, wanted
        _spread_sample(node.rows, node.size, node.stream, rows, size)
        if not keys_differ(rows.keys, size):
            size = _add_exceptions(node, rows, size)
    return rows, size, _quantise_means(rows, size, search.tile), 1


@implements(take_sample, Classes)
def _sample_classes(
    targets: Classes, search: SampledSearch, node: Node, wanted: int
) -> tuple[Rows, int, int, int]:
    rows, size, ends = node.rows, node.size, search.tile.run_ends
    n_runs = find_runs(rows.keys, size, ends)
    if size > wanted:
        # Half of the sample is shared equally between the classes, so that a rare one is seen well.
        rows, size, first = search.sample, 0, 0
        for run in range(n_runs):
            length = ends[run] - first
            count = min(length, 1 + (wanted // n_runs + wanted * length // node.size) // 2)
            _spread_sample(rows_from(node.rows, first), length, node.stream, rows_from(rows, size), count)
            first, size = ends[run], size + count
            ends[run] = size
    return rows, size, _quantise_classes(rows, size, n_runs, search.tile), n_runs


@inner
def _spread_sample(rows: Rows, size: int, stream: Buffer, sample: Rows, count: int) -> None:
    """One row from each of `count` equal stretches, weighted to stand for its stretch."""
    step, first = (size << 20) // count + 1, 0
    for i in range(count):
        last = (i + 1) * step >> 20
        chosen = first + draw(stream, last - first)
        sample.ids[i], sample.keys[i] = rows.ids[chosen], rows.keys[chosen]
        sample.weights[i] = rows.weights[chosen] * np.float32(last - first)
        first = last


@inner
def _add_exceptions(node: Node, sample: Rows, size: int) -> int:
    """Adds to a sample of equal targets some of the node's other rows, which must be rare."""
    rows, count = node.rows, size
    for i in range(node.size):
        if rows.keys[i] != sample.keys[0] and count < 2 * size:
            sample.ids[count], sample.weights[count], sample.keys[count] = (
                rows.ids[i],
                rows.weights[i],
                rows.keys[i],
            )
            count += 1
    return count


@inner
def _quantise_means(rows: Rows, size: int, tile: Tile) -> int:
    """Scales weights and weighted deviations to fill 16 bits, and returns the whole weight."""
    weight = amount = spread = splat(0, rows.weights)
    origin = rows.keys[0]
    for start in range(0, size, LANES):
        weights = where(lane_numbers() < size - start, load(rows.weights + start), 0)
        weight += weights
        amount += weights * (load(rows.keys + start) - origin)
    whole = total(weight)
    mean = total(amount) / whole
    for start in range(0, size, LANES):
        weights = where(lane_numbers() < size - start, load(rows.weights + start), 0)
        spread += magnitude(weights * (load(rows.keys + start) - origin - mean))
    weight_scale = np.float32(_WEIGHT_BUDGET) / whole
    amount_scale = np.float32(_AMOUNT_BUDGET) / max(total(spread), np.float32(1e-30))

    weight_sum = amount_sum = splat(0, tile.weights)
    for start in range(0, size, LANES):
        in_node = lane_numbers() < size - start
        weights = where(in_node, load(rows.weights + start), 0)
        deviations = weights * (load(rows.keys + start) - origin - mean)
        short_weights = where(in_node, convert(maximum(weights * weight_scale, 1), weight_sum), 0)
        short_amounts = convert(rounded(deviations * amount_scale), amount_sum)
        store(tile.weights + start, short_weights)
        store(tile.amounts + start, short_amounts)
        weight_sum += short_weights
        amount_sum += short_amounts
    tile.amounts[0] -= total(amount_sum)
    return total(weight_sum)


@inner
def _quantise_classes(rows: Rows, size: int, n_runs: int, tile: Tile) -> int:
    weight = splat(0, rows.weights)
    for start in range(0, size, LANES):
        weight += where(lane_numbers() < size - start, load(rows.weights + start), 0)
    scale = np.float32(_WEIGHT_BUDGET) / total(weight)
    whole = first = 0
    for run in range(n_runs):
        last, run_weight = tile.run_ends[run], splat(0, tile.weights)
        for start in range(first, last, LANES):
            in_run = lane_numbers() < last - start
            weights = convert(where(in_run, maximum(load(rows.weights + start) * scale, 1), 0), run_weight)
            store(tile.weights + start, weights)
            run_weight += weights
        first, tile.run_weights[run] = last, total(run_weight)
        whole += total(run_weight)
    return whole


@inner
def _settle(ranks: Ranks, limits: Limits, node: Node, split: Split) -> Split:
    """Checks on all rows what a sample cannot promise: that both leaves are large enough, or that no split is.

    The search's own split is kept if it can be, moved as little as need be. Failing that, any will do.
    """
    offset = draw(node.stream, ranks.n_places)
    for attempt in range(-1 if split.feature >= 0 else 0, 2 * ranks.n_places):
        if attempt >= 0:
            feature = ranks.features[(offset + (attempt >> 1)) % ranks.n_places]
            split = Split(0.0, feature, GAP, attempt & 1 == 1)
            if limits.directions[feature] or (split.gaps_right and not ranks.columns[feature].has_gaps):
                continue
        column = read_column(ranks, split.feature, node)
        cut = _nearest_allowed_cut(column, node, split, limits.min_leaf, ranks.top)
        if cut >= 0:
            return Split(split.gain, split.feature, cut, split.gaps_right)
    return NO_SPLIT


@inner
def _nearest_allowed_cut(column: Column, node: Node, split: Split, min_leaf: int, top: int) -> int:
    """Bisects toward a cut with `min_leaf` rows on each side. Gives -1 if there is none."""
    gap_rank = top if split.gaps_right else GAP
    cut, low, high, found = split.cut, GAP, top - 1, -1
    while low <= high:
        n_left = n_right = differing = start = 0
        while start < node.size and min(n_left, n_right) < min_leaf:
            ranks, in_node = ranks_at(column, node.rows, start, gap_rank), lane_numbers() < node.size - start
            n_left += count_bits(bits(in_node & (ranks <= cut)))
            n_right += count_bits(bits(in_node & (ranks > cut)))
            differing += count_bits(bits(in_node & (ranks != _first_rank(column, node, gap_rank))))
            start += LANES
        allowed = min(n_left, n_right) >= min_leaf
        found = cut if allowed else found
        if differing < min_leaf or (allowed and cut == split.cut):
            break
        if cut < split.cut if allowed else n_left < min_leaf:
            low = cut + 1
        else:
            high = cut - 1
        cut = (low + high) >> 1
    return found


@inner
def _first_rank(column: Column, node: Node, gap_rank: int) -> int:
    rank = column.ranks[node.rows.ids[0] * column.step]
    return gap_rank if rank == GAP else rank
