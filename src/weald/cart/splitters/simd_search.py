"""The SIMD split search, which searches sixteen columns at once, one in each lane.

A pivot is a row of the column block whose values are tried as thresholds, one for each column. Four pivots
are scored in one pass over the rows.
"""

from typing import NamedTuple

from weald.cart.inputs import NO_SPLIT, Classes, Limits, Means, NodeSplit
from weald.cart.splitters.column_block import (
    MOST_THRESHOLDS,
    N_SHUFFLES,
    ColumnBlock,
    SearchedRows,
    allowed_gains,
)
from weald.dataset.ranks.columns import MISSING_RANK
from weald.dataset.ranks.dense import Ranks
from weald.runtime.jit import as_float, as_int, inner
from weald.runtime.pointers import Buffer
from weald.runtime.rng import random_below, random_lanes
from weald.runtime.simd import (
    LANES,
    Lanes,
    bits,
    convert,
    count_bits,
    count_lane_bits,
    either,
    fourfold,
    joined,
    lane,
    lane_numbers,
    largest,
    largest_of_four,
    load,
    lowest_bit,
    maximum,
    minimum,
    permute,
    reinterpret,
    splat,
    store,
    store_where,
    where,
)

_PLACE_BITS = MOST_THRESHOLDS // LANES - 1
_UNDRAWN = 2.0**-30  # Scales the gains of columns not drawn, so they win only if no drawn one can split.


class DrawnColumns(NamedTuple):
    """What the column block's lanes hold: `width` columns, repeated."""

    width: int
    order: Lanes  # Each lane's column in the block.
    low: Lanes
    high: Lanes
    priority: Lanes  # What its gains are multiplied by.


@inner
def search_blocks(
    column_block: ColumnBlock, ranks: Ranks, targets: Means | Classes, limits: Limits, searched: SearchedRows
) -> NodeSplit:
    """The best split among `max_features` columns, drawn from those that vary among the searched rows."""
    best, wanted = NO_SPLIT, limits.max_features
    block = random_below(searched.stream, ranks.n_blocks)
    step = column_block.block_steps[random_below(searched.stream, column_block.n_block_steps)]
    visit, may_narrow = 0, searched.size > 4 and searched.n_pivots > 0 and not limits.monotonic
    while visit < ranks.n_blocks and (wanted > 0 or best.feature < 0):
        first = block * ranks.block_width
        low, high = _fill(column_block.ranks, ranks.by_row + first, ranks.n_places, searched)
        varying = bits((high > low) & (lane_numbers() < min(ranks.block_width, ranks.n_places - first)))
        if varying:
            visits_left = max(1, column_block.blocks_planned - visit)
            quota = min(count_bits(varying), (wanted + visits_left - 1) // visits_left)
            columns = _draw_columns(column_block, low, high, varying, quota, may_narrow, searched)
            gain, column, threshold, missing_right = _search_block(
                column_block,
                targets,
                limits,
                searched,
                columns,
                load(column_block.directions + first),
                ranks.top,
            )
            better = gain > best.gain
            best = NodeSplit(
                max(best.gain, gain),
                either(better, ranks.features[first + column], best.feature),
                either(better, threshold, best.threshold),
                either(better, missing_right, best.missing_right),
            )
            if best.feature < 0 and columns.width < count_bits(varying):
                may_narrow = False  # No drawn column could split, so the block's others are tried.
                continue
            wanted -= quota
        block = block + step - ranks.n_blocks if block + step >= ranks.n_blocks else block + step
        visit += 1
    return best


@inner
def _draw_columns(
    column_block: ColumnBlock,
    low: Lanes,
    high: Lanes,
    varying: int,
    quota: int,
    may_narrow: bool,
    searched: SearchedRows,
) -> DrawnColumns:
    """Draws `quota` of the varying columns. If they are few, each gets two or four lanes."""
    order = convert(lane_numbers(), low)
    turn = count_lane_bits(
        load(column_block.shuffles + LANES * random_below(searched.stream, N_SHUFFLES)) & varying
    )
    turn = where(splat(varying, order) >> order & 1 == 1, convert(turn, order), LANES)
    width = LANES if quota > 8 or not may_narrow else 8 if quota > 4 else 4
    if width < LANES:
        store_where(column_block.drawn, lane_numbers(), turn < width)
        named = minimum(order & (width - 1), min(width, count_bits(varying)) - 1)
        order = permute(convert(load(column_block.drawn), order), named)
        turn, low, high = permute(turn, order), permute(low, order), permute(high, order)
        for i in range(searched.size):
            store(column_block.ranks + i * LANES, permute(load(column_block.ranks + i * LANES), order))
    # Ties go to the column drawn first.
    priority = 1 - convert(turn, column_block.run_weights) * (2.0**-50 if column_block.precise else 2.0**-22)
    priority = where(turn < quota, priority, where(turn < LANES, priority * _UNDRAWN, 0))
    return DrawnColumns(width, order, low, high, priority)


@inner
def _fill(block_ranks: Buffer, block: Buffer, row_step: int, searched: SearchedRows) -> tuple[Lanes, Lanes]:
    low = high = load(block + searched.ids[0] * row_step)
    for i in range(searched.size):
        row = load(block + searched.ids[i] * row_step)
        store(block_ranks + i * LANES, row)
        low, high = minimum(low, row), maximum(high, row)
    return low, high


@inner
def _search_block(
    column_block: ColumnBlock,
    targets: Means | Classes,
    limits: Limits,
    searched: SearchedRows,
    columns: DrawnColumns,
    directions: Lanes,
    top: int,
) -> tuple[float, int, int, bool]:
    """The best gain in the filled block, with its column there, its threshold and its side for missing values."""
    n_lanes = min(searched.n_pivots * columns.width, searched.size * columns.width + 4 * LANES - 1)
    n_groups = max(1, n_lanes // (4 * LANES))
    # For missing values, the sampled search tries half of its pivots on each side. The exact one tries all on both.
    has_missing = bits((columns.priority > 0) & (columns.low == MISSING_RANK)) != 0
    n_rounds = 2 * n_groups if has_missing and (column_block.precise or n_groups == 1) else n_groups
    missing_moves_at = n_rounds >> 1 if has_missing else n_rounds
    step = (searched.size * columns.width << 10) // n_groups  # Between pivots, in 65,536ths of a row.
    offset, last_threshold = random_below(searched.stream, step), columns.high - 1
    # A gain's lowest bits are replaced by its threshold's place, so that one maximum keeps track of both.
    best = reinterpret(splat(0, column_block.run_weights))
    places = joined(best, best + 1, best + 2, best + 3)
    for round_ in range(n_rounds):
        if round_ == missing_moves_at:
            last_threshold = _move_missing_right(column_block.ranks, searched.size, top) - 1
        if searched.n_pivots:
            first = offset + step * (round_ if round_ < n_groups else round_ - n_groups)
            thresholds = minimum(
                _pivots(column_block.ranks, first, step * n_groups, columns.width), fourfold(last_threshold)
            )
        else:
            thresholds = fourfold(_random_thresholds(column_block.ranks, searched, columns.low, columns.high))
        store(column_block.thresholds + 4 * LANES * round_, thresholds)
        gains = reinterpret(allowed_gains(targets, column_block, limits, searched, thresholds, directions))
        best = maximum(best, largest_of_four((gains | _PLACE_BITS) - places))
        places += 4

    gains = reinterpret(best & ~_PLACE_BITS) * columns.priority
    gain = largest(gains)
    winner = lowest_bit(bits(gains == gain)) & (LANES - 1)
    place = ~as_int(lane(best, winner)) & _PLACE_BITS
    threshold = as_int(column_block.thresholds[place * LANES + winner])
    return as_float(gain), as_int(lane(columns.order, winner)), threshold, place >= 4 * missing_moves_at


@inner
def _move_missing_right(block_ranks: Buffer, size: int, top: int) -> Lanes:
    high = splat(MISSING_RANK, block_ranks)
    for i in range(size):
        row = load(block_ranks + i * LANES)
        row = where(row == MISSING_RANK, top, row)
        store(block_ranks + i * LANES, row)
        high = maximum(high, row)
    return high


@inner
def _pivots(block_ranks: Buffer, first: int, step: int, width: int) -> Lanes:
    """Evenly spaced rows, with `width` lanes of each. In a small node, the rounds together use every row."""
    pivots, numbers = _four_rows(block_ranks, first, step), fourfold(lane_numbers())
    if width < 16:
        pivots = where(numbers < 8, pivots, _four_rows(block_ranks, first + 4 * step, step))
    if width < 8:
        more = (
            _four_rows(block_ranks, first + 8 * step, step),
            _four_rows(block_ranks, first + 12 * step, step),
        )
        pivots = where(numbers & 4 == 0, pivots, where(numbers < 8, more[0], more[1]))
    return pivots


@inner
def _four_rows(block_ranks: Buffer, first: int, step: int) -> Lanes:
    return joined(
        load(block_ranks + LANES * (first >> 16)),
        load(block_ranks + LANES * (first + step >> 16)),
        load(block_ranks + LANES * (first + 2 * step >> 16)),
        load(block_ranks + LANES * (first + 3 * step >> 16)),
    )


@inner
def _random_thresholds(block_ranks: Buffer, searched: SearchedRows, low: Lanes, high: Lanes) -> Lanes:
    chance = random_lanes(searched.stream)
    return low + convert(chance * convert(high - low, chance) >> 16, low)
