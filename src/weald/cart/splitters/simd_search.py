"""The split search that runs across sixteen columns at once.

Any row of a tile, taken as a pivot, gives a candidate cut in every one of its columns.
"""

from typing import NamedTuple

from weald.cart.inputs import NO_SPLIT, Classes, Limits, Means, Split
from weald.cart.splitters.column_block import (
    MOST_THRESHOLDS,
    N_SHUFFLES,
    ColumnBlock,
    SearchedRows,
    allowed_gains,
)
from weald.dataset.ranks.dense import MISSING_RANK, Ranks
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
_UNDRAWN = 2.0**-30  # Scales the gains of columns not drawn, which so win only if no drawn one can split.


class Columns(NamedTuple):
    """What the tile's lanes hold: `width` columns, over and over."""

    width: int
    order: Lanes  # Each lane's column in the block.
    low: Lanes
    high: Lanes
    favour: Lanes  # What its gains are multiplied by.


@inner
def search_blocks(
    column_block: ColumnBlock, ranks: Ranks, targets: Means | Classes, limits: Limits, searched: SearchedRows
) -> Split:
    """The best split among `max_features` columns, drawn from those that vary among the trial's rows."""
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
            best = Split(
                max(best.gain, gain),
                either(better, ranks.features[first + column], best.feature),
                either(better, threshold, best.threshold),
                either(better, missing_right, best.missing_right),
            )
            if best.feature < 0 and columns.width < count_bits(varying):
                may_narrow = False  # None of the few could split, so the block's others get their turn.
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
) -> Columns:
    """Draws `quota` of the varying columns. If they are few, each gets two or four lanes of the tile."""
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
    favour = 1 - convert(turn, column_block.run_weights) * (2.0**-50 if column_block.precise else 2.0**-22)
    favour = where(turn < quota, favour, where(turn < LANES, favour * _UNDRAWN, 0))
    return Columns(width, order, low, high, favour)


@inner
def _fill(column_block: Buffer, block: Buffer, row_step: int, searched: SearchedRows) -> tuple[Lanes, Lanes]:
    low = high = load(block + searched.ids[0] * row_step)
    for i in range(searched.size):
        row = load(block + searched.ids[i] * row_step)
        store(column_block + i * LANES, row)
        low, high = minimum(low, row), maximum(high, row)
    return low, high


@inner
def _search_block(
    column_block: ColumnBlock,
    targets: Means | Classes,
    limits: Limits,
    searched: SearchedRows,
    columns: Columns,
    directions: Lanes,
    top: int,
) -> tuple[float, int, int, bool]:
    """The best gain in the filled tile, with its column in the block, its cut and the side for gaps."""
    n_lanes = min(searched.n_pivots * columns.width, searched.size * columns.width + 4 * LANES - 1)
    n_groups = max(1, n_lanes // (4 * LANES))
    # The sampled search shares its pivots between the two sides for gaps; the exact one tries each on both.
    has_missing = bits((columns.favour > 0) & (columns.low == MISSING_RANK)) != 0
    n_rounds = 2 * n_groups if has_missing and (column_block.precise or n_groups == 1) else n_groups
    missing_moves_at = n_rounds >> 1 if has_missing else n_rounds
    step = (searched.size * columns.width << 10) // n_groups  # Between pivots, in 65,536ths of a row.
    offset, last_threshold = random_below(searched.stream, step), columns.high - 1
    # A gain's lowest bits give way to the place of its cut, so that one maximum keeps track of both.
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

    gains = reinterpret(best & ~_PLACE_BITS) * columns.favour
    gain = largest(gains)
    winner = lowest_bit(bits(gains == gain)) & (LANES - 1)
    place = ~as_int(lane(best, winner)) & _PLACE_BITS
    threshold = as_int(column_block.thresholds[place * LANES + winner])
    return as_float(gain), as_int(lane(columns.order, winner)), threshold, place >= 4 * missing_moves_at


@inner
def _move_missing_right(column_block: Buffer, size: int, top: int) -> Lanes:
    high = splat(MISSING_RANK, column_block)
    for i in range(size):
        row = load(column_block + i * LANES)
        row = where(row == MISSING_RANK, top, row)
        store(column_block + i * LANES, row)
        high = maximum(high, row)
    return high


@inner
def _pivots(column_block: Buffer, first: int, step: int, width: int) -> Lanes:
    """Evenly spaced rows, with `width` lanes of each. Over the rounds, a small node's are all."""
    pivots, numbers = _four_rows(column_block, first, step), fourfold(lane_numbers())
    if width < 16:
        pivots = where(numbers < 8, pivots, _four_rows(column_block, first + 4 * step, step))
    if width < 8:
        more = (
            _four_rows(column_block, first + 8 * step, step),
            _four_rows(column_block, first + 12 * step, step),
        )
        pivots = where(numbers & 4 == 0, pivots, where(numbers < 8, more[0], more[1]))
    return pivots


@inner
def _four_rows(column_block: Buffer, first: int, step: int) -> Lanes:
    return joined(
        load(column_block + LANES * (first >> 16)),
        load(column_block + LANES * (first + step >> 16)),
        load(column_block + LANES * (first + 2 * step >> 16)),
        load(column_block + LANES * (first + 3 * step >> 16)),
    )


@inner
def _random_thresholds(column_block: Buffer, searched: SearchedRows, low: Lanes, high: Lanes) -> Lanes:
    chance = random_lanes(searched.stream)
    return low + convert(chance * convert(high - low, chance) >> 16, low)
