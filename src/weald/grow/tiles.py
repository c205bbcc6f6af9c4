"""The split search that runs across sixteen columns at once.

A tile is one block of columns for some rows of a node. Any of those rows, taken as a pivot, gives a
candidate cut in every column. Comparing each row with four pivots and adding under the mask scores
sixty-four candidates with no sort, histogram or branch. The types of the buffers set the precision:
16-bit integers for the sampled search, and doubles for the exact one.
"""

from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np

from weald.grow.inputs import GAP, NO_SPLIT, Classes, Limits, Means, Split, padded, room_for_weights
from weald.grow.ranks import Ranks
from weald.grow.scores import allowed_gain, channel_term, side_score
from weald.grow.search import Column
from weald.runtime.draws import draw
from weald.runtime.jit import generic, implements, inner
from weald.runtime.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    count_bits,
    count_lane_bits,
    count_where,
    fourfold,
    joined,
    lane,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    permute,
    splat,
    store,
    store_where,
    where,
)
from weald.runtime.pointers import Buffer, is_ones, ones

_N_SHUFFLES = 1024
_UNDRAWN = 2.0**-30  # Scales the gains of columns not drawn, which so win only if no drawn one can split.


class Tile(NamedTuple):
    ranks: Buffer  # Rows by lanes.
    pivots: Buffer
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
    directions: Buffer  # By place.
    precise: bool


class Trial(NamedTuple):
    """The rows that fill the tile, and how hard to search them."""

    ids: Buffer
    size: int
    weight: float
    n_runs: int
    min_leaf: int
    n_pivots: int  # Zero asks for one cut a column, at random.
    stream: Buffer


class Columns(NamedTuple):
    """What the tile's lanes hold: `width` columns, over and over."""

    width: int
    order: Lanes  # Each lane's column in the block.
    low: Lanes
    high: Lanes
    favour: Lanes  # What its gains are multiplied by.


def new_tile(ranks: Ranks, limits: Limits, most_rows: int, *, precise: bool, weighted: bool) -> Tile:
    sums, scores = (np.float64, np.float64) if precise else (np.int16, np.float32)
    steps = _block_steps(ranks.n_blocks)
    # Taking nearly every column of a block would try the same few sets over and over.
    blocks_planned = min(ranks.n_blocks, -(-8 * limits.max_features // (7 * max(1, ranks.block_width))))
    directions = padded(ranks.n_places, scores)
    if limits.monotonic:
        directions[: ranks.n_places] = limits.directions[ranks.features]
    return Tile(
        np.empty((most_rows + 4) * (LANES + 1), ranks.by_row.dtype),
        padded(4 * LANES, ranks.by_row.dtype),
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
        precise,
    )


@cache
def _shuffles() -> np.ndarray:
    priorities = np.random.default_rng(0).random((_N_SHUFFLES, LANES))
    earlier = priorities[:, None, :] < priorities[:, :, None]
    return (earlier << np.arange(LANES)).sum(axis=2).astype(np.uint16).ravel()


@cache
def _block_steps(n_blocks: int) -> np.ndarray:
    return np.array([step for step in range(1, max(2, n_blocks)) if gcd(step, n_blocks) == 1])


@inner
def search_tiles(tile: Tile, ranks: Ranks, targets: Means | Classes, limits: Limits, trial: Trial) -> Split:
    """The best split among `max_features` columns, drawn from those that vary among the trial's rows."""
    best, wanted = NO_SPLIT, limits.max_features
    block = draw(trial.stream, ranks.n_blocks)
    step = tile.block_steps[draw(trial.stream, tile.n_block_steps)]
    visit, may_narrow = 0, trial.size > 8 and trial.n_pivots > 0 and not limits.monotonic
    while visit < ranks.n_blocks and (wanted > 0 or best.feature < 0):
        first = block * ranks.block_width
        low, high = _fill(tile.ranks, ranks.by_row + first, ranks.n_places, trial)
        varying = bits((high > low) & (lane_numbers() < min(ranks.block_width, ranks.n_places - first)))
        if varying:
            visits_left = max(1, tile.blocks_planned - visit)
            quota = min(count_bits(varying), (wanted + visits_left - 1) // visits_left)
            columns = _draw_columns(tile, low, high, varying, quota, may_narrow, trial)
            gain, column, cut, gaps_right = _search_block(
                tile, targets, limits, trial, columns, load(tile.directions + first), ranks.top
            )
            if gain > best.gain:
                best = Split(gain, ranks.features[first + column], cut, gaps_right)
            if best.feature < 0 and columns.width < count_bits(varying):
                may_narrow = False  # None of the few could split, so the block's others get their turn.
                continue
            wanted -= quota
        block = block + step - ranks.n_blocks if block + step >= ranks.n_blocks else block + step
        visit += 1
    return best


@inner
def _draw_columns(
    tile: Tile, low: Lanes, high: Lanes, varying: int, quota: int, may_narrow: bool, trial: Trial
) -> Columns:
    """Draws `quota` of the varying columns. If they are few, each gets two or four lanes of the tile."""
    order = convert(lane_numbers(), low)
    turn = count_lane_bits(load(tile.shuffles + LANES * draw(trial.stream, _N_SHUFFLES)) & varying)
    turn = where(splat(varying, order) >> order & 1 == 1, convert(turn, order), LANES)
    width = LANES if quota > 8 or not may_narrow else 8 if quota > 4 else 4
    if width < LANES:
        store_where(tile.drawn, lane_numbers(), turn < width)
        named = minimum(order & (width - 1), min(width, count_bits(varying)) - 1)
        order = permute(convert(load(tile.drawn), order), named)
        turn, low, high = permute(turn, order), permute(low, order), permute(high, order)
        for i in range(trial.size):
            store(tile.ranks + i * LANES, permute(load(tile.ranks + i * LANES), order))
    # Ties go to the column drawn first.
    favour = 1 - convert(turn, tile.run_weights) * (2.0**-50 if tile.precise else 2.0**-22)
    favour = where(turn < quota, favour, where(turn < LANES, favour * _UNDRAWN, 0))
    return Columns(width, order, low, high, favour)


@inner
def polish(
    tile: Tile, column: Column, targets: Means | Classes, limits: Limits, trial: Trial, split: Split, top: int
) -> Split:
    """Gives all sixty-four lanes to the winning column, to place its cut more finely."""
    gap_rank, cuts = top if split.gaps_right else GAP, tile.ranks + trial.size * LANES
    for i in range(trial.size):
        rank = column.ranks[trial.ids[i] * column.step]
        cuts[i] = rank = gap_rank if rank == GAP else rank
        store(tile.ranks + i * LANES, splat(rank, tile.ranks))
    if trial.size > 4 * LANES:
        for i in range(4 * LANES):
            cuts[i] = cuts[i * trial.size // (4 * LANES)]
    tried = joined(
        _first_lanes(cuts, 0, trial.size, split.cut),
        _first_lanes(cuts, LANES, trial.size, split.cut),
        _first_lanes(cuts, 2 * LANES, trial.size, split.cut),
        _first_lanes(cuts, 3 * LANES, min(trial.size, 4 * LANES - 1), split.cut),
    )
    gain = _allowed_gains(
        targets, tile, limits, trial, tried, splat(limits.directions[split.feature], tile.directions)
    )
    winner = lowest_bit(bits(gain == largest(gain))) & (4 * LANES - 1)
    return Split(split.gain, split.feature, np.int64(lane(tried, winner)), split.gaps_right)


@inner
def _first_lanes(values: Buffer, start: int, count: int, otherwise: int) -> Lanes:
    return where(lane_numbers() < count - start, load(values + start), otherwise)


@inner
def _allowed_gains(
    targets: Means | Classes, tile: Tile, limits: Limits, trial: Trial, cuts: Lanes, directions: Lanes
) -> Lanes:
    gain, n_right, rise = score_cuts(targets, tile, limits, trial, cuts)
    allowed = (n_right >= trial.min_leaf) & (n_right <= trial.size - trial.min_leaf)
    if limits.monotonic:
        allowed &= rise * fourfold(directions) >= 0
    return allowed_gain(gain, allowed)


@inner
def _fill(tile: Buffer, block: Buffer, row_step: int, trial: Trial) -> tuple[Lanes, Lanes]:
    low = high = load(block + trial.ids[0] * row_step)
    for i in range(trial.size):
        row = load(block + trial.ids[i] * row_step)
        store(tile + i * LANES, row)
        low, high = minimum(low, row), maximum(high, row)
    return low, high


@inner
def _search_block(
    tile: Tile,
    targets: Means | Classes,
    limits: Limits,
    trial: Trial,
    columns: Columns,
    directions: Lanes,
    top: int,
) -> tuple[float, int, int, bool]:
    """The best gain in the filled tile, with its column in the block, its cut and the side for gaps."""
    n_groups = max(1, (min(trial.n_pivots, trial.size) * columns.width + 4 * LANES - 1) // (4 * LANES))
    # The sampled search shares its pivots between the two sides for gaps; the exact one tries each on both.
    has_gaps = bits((columns.favour > 0) & (columns.low == GAP)) != 0
    n_rounds = 2 * n_groups if has_gaps and (tile.precise or n_groups == 1) else n_groups
    gaps_move_at = n_rounds >> 1 if has_gaps else n_rounds
    best_gain = fourfold(splat(0, tile.run_weights))
    best_cut = best_round = fourfold(splat(0, tile.ranks))
    last_cut = columns.high - 1
    for round_ in range(n_rounds):
        if round_ == gaps_move_at:
            last_cut = _move_gaps_right(tile.ranks, trial.size, top) - 1
        if trial.n_pivots:
            group = round_ if round_ < n_groups else round_ - n_groups
            cuts = minimum(_pivots(tile, trial, columns.width, group, n_groups), fourfold(last_cut))
        else:
            cuts = fourfold(_random_cuts(tile.ranks, trial, columns.low, columns.high))
        gain = _allowed_gains(targets, tile, limits, trial, cuts, directions)
        better = gain > best_gain
        best_gain = maximum(gain, best_gain)
        best_cut, best_round = where(better, cuts, best_cut), where(better, round_, best_round)

    best_gain *= fourfold(columns.favour)
    gain = largest(best_gain)
    winner = lowest_bit(bits(best_gain == gain)) & (4 * LANES - 1)
    return (
        float(np.float64(gain)),
        int(np.int64(lane(columns.order, winner % LANES))),
        int(np.int64(lane(best_cut, winner))),
        lane(best_round, winner) >= gaps_move_at,
    )


@inner
def _move_gaps_right(tile: Buffer, size: int, top: int) -> Lanes:
    high = splat(GAP, tile)
    for i in range(size):
        row = load(tile + i * LANES)
        row = where(row == GAP, top, row)
        store(tile + i * LANES, row)
        high = maximum(high, row)
    return high


@inner
def _pivots(tile: Tile, trial: Trial, width: int, group: int, n_groups: int) -> Lanes:
    """As many rows as fill the lanes. Over the groups they are spread evenly, and in a small node they are all."""
    step = max(1 << 16, (trial.size * width << 10) // n_groups)
    at = group * step + draw(trial.stream, step)
    for start in range(0, 4 * LANES, width):
        store(tile.pivots + start, load(tile.ranks + LANES * min(at >> 16, trial.size - 1)))
        at += n_groups * step
    pivots = tile.pivots
    return joined(load(pivots), load(pivots + LANES), load(pivots + 2 * LANES), load(pivots + 3 * LANES))


@inner
def _random_cuts(tile: Buffer, trial: Trial, low: Lanes, high: Lanes) -> Lanes:
    chance = (lane_numbers() + draw(trial.stream, 1 << 30)) * 0x2C1B3C6D
    chance = (chance * (chance >> 15) >> 8) & 0xFFFF
    return low + convert(chance * convert(high - low, chance) >> 16, low)


@inner
def _tally(tile: Tile, first: int, last: int, cuts: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For each cut, over some rows: how many lie above it, their weight and their amount."""
    count = splat(0, cuts)
    weight = amount = fourfold(splat(0, tile.weights))
    for i in range(first, last):
        above = fourfold(load(tile.ranks + i * LANES)) > cuts
        count = count_where(above, count)
        weight = where(above, weight + tile.weights[i], weight)
        amount = where(above, amount + tile.amounts[i], amount)
    return count, convert(count, weight) if is_ones(tile.weights) else weight, amount


@generic
def score_cuts(
    targets: Means | Classes, tile: Tile, limits: Limits, trial: Trial, cuts: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """For each cut: its gain, the number of rows on its right, and the sign of the step in prediction."""
    raise NotImplementedError


@implements(score_cuts, Means)
def _score_means(
    targets: Means, tile: Tile, limits: Limits, trial: Trial, cuts: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    # The amounts add up to zero, so the two sides' terms merge into one, with a single division.
    count, weight, amount = _tally(tile, 0, trial.size, cuts)
    right, deviation = convert(weight, tile.run_weights), convert(amount, tile.run_weights)
    return deviation * deviation / (right * (trial.weight - right)), count, deviation


@implements(score_cuts, Classes)
def _score_classes(
    targets: Classes, tile: Tile, limits: Limits, trial: Trial, cuts: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    logarithmic, precise = limits.logarithmic, tile.precise
    right = in_class = left_terms = right_terms = fourfold(splat(0, tile.run_weights))
    node_terms, count, first = splat(0, tile.run_weights), splat(0, cuts), 0
    for run in range(trial.n_runs):
        n_above, weight, _ = _tally(tile, first, tile.run_ends[run], cuts)
        count += n_above
        first, in_class = tile.run_ends[run], convert(weight, right) * tile.run_scales[run]
        right += in_class
        right_terms += channel_term(in_class, logarithmic, precise)
        left_terms += channel_term(tile.run_weights[run] - in_class, logarithmic, precise)
        node_terms += channel_term(splat(tile.run_weights[run], node_terms), logarithmic, precise)
    left, whole = trial.weight - right, splat(trial.weight, node_terms)
    gain = (
        side_score(left_terms, left, left, logarithmic, precise)
        + side_score(right_terms, right, right, logarithmic, precise)
        - fourfold(side_score(node_terms, whole, whole, logarithmic, precise))
    )
    return gain, count, in_class * trial.weight - right * tile.run_weights[trial.n_runs - 1]
