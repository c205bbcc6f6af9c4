"""The split search that runs across sixteen columns at once.

Any row of a tile, taken as a pivot, gives a candidate cut in every one of its columns.
"""

from typing import NamedTuple

from weald.grow.inputs import GAP, NO_SPLIT, Classes, Limits, Means, Split
from weald.grow.ranks import Ranks
from weald.grow.tile import MOST_CUTS, N_SHUFFLES, Tile, Trial, allowed_gains
from weald.runtime.draws import draw, draw_lanes
from weald.runtime.jit import as_float, as_int, inner
from weald.runtime.lanes import (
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
from weald.runtime.pointers import Buffer

_PLACE_BITS = MOST_CUTS // LANES - 1
_UNDRAWN = 2.0**-30  # Scales the gains of columns not drawn, which so win only if no drawn one can split.


class Columns(NamedTuple):
    """What the tile's lanes hold: `width` columns, over and over."""

    width: int
    order: Lanes  # Each lane's column in the block.
    low: Lanes
    high: Lanes
    favour: Lanes  # What its gains are multiplied by.


@inner
def search_tiles(tile: Tile, ranks: Ranks, targets: Means | Classes, limits: Limits, trial: Trial) -> Split:
    """The best split among `max_features` columns, drawn from those that vary among the trial's rows."""
    best, wanted = NO_SPLIT, limits.max_features
    block = draw(trial.stream, ranks.n_blocks)
    step = tile.block_steps[draw(trial.stream, tile.n_block_steps)]
    visit, may_narrow = 0, trial.size > 4 and trial.n_pivots > 0 and not limits.monotonic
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
            better = gain > best.gain
            best = Split(
                max(best.gain, gain),
                either(better, ranks.features[first + column], best.feature),
                either(better, cut, best.cut),
                either(better, gaps_right, best.gaps_right),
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
    tile: Tile, low: Lanes, high: Lanes, varying: int, quota: int, may_narrow: bool, trial: Trial
) -> Columns:
    """Draws `quota` of the varying columns. If they are few, each gets two or four lanes of the tile."""
    order = convert(lane_numbers(), low)
    turn = count_lane_bits(load(tile.shuffles + LANES * draw(trial.stream, N_SHUFFLES)) & varying)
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
    n_lanes = min(trial.n_pivots * columns.width, trial.size * columns.width + 4 * LANES - 1)
    n_groups = max(1, n_lanes // (4 * LANES))
    # The sampled search shares its pivots between the two sides for gaps; the exact one tries each on both.
    has_gaps = bits((columns.favour > 0) & (columns.low == GAP)) != 0
    n_rounds = 2 * n_groups if has_gaps and (tile.precise or n_groups == 1) else n_groups
    gaps_move_at = n_rounds >> 1 if has_gaps else n_rounds
    step = (trial.size * columns.width << 10) // n_groups  # Between pivots, in 65,536ths of a row.
    offset, last_cut = draw(trial.stream, step), columns.high - 1
    # A gain's lowest bits give way to the place of its cut, so that one maximum keeps track of both.
    best = reinterpret(splat(0, tile.run_weights))
    places = joined(best, best + 1, best + 2, best + 3)
    for round_ in range(n_rounds):
        if round_ == gaps_move_at:
            last_cut = _move_gaps_right(tile.ranks, trial.size, top) - 1
        if trial.n_pivots:
            first = offset + step * (round_ if round_ < n_groups else round_ - n_groups)
            cuts = minimum(_pivots(tile.ranks, first, step * n_groups, columns.width), fourfold(last_cut))
        else:
            cuts = fourfold(_random_cuts(tile.ranks, trial, columns.low, columns.high))
        store(tile.cuts + 4 * LANES * round_, cuts)
        gains = reinterpret(allowed_gains(targets, tile, limits, trial, cuts, directions))
        best = maximum(best, largest_of_four((gains | _PLACE_BITS) - places))
        places += 4

    gains = reinterpret(best & ~_PLACE_BITS) * columns.favour
    gain = largest(gains)
    winner = lowest_bit(bits(gains == gain)) & (LANES - 1)
    place = ~as_int(lane(best, winner)) & _PLACE_BITS
    cut = as_int(tile.cuts[place * LANES + winner])
    return as_float(gain), as_int(lane(columns.order, winner)), cut, place >= 4 * gaps_move_at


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
def _pivots(tile: Buffer, first: int, step: int, width: int) -> Lanes:
    """Evenly spaced rows, with `width` lanes of each. Over the rounds, a small node's are all."""
    pivots, numbers = _four_rows(tile, first, step), fourfold(lane_numbers())
    if width < 16:
        pivots = where(numbers < 8, pivots, _four_rows(tile, first + 4 * step, step))
    if width < 8:
        more = _four_rows(tile, first + 8 * step, step), _four_rows(tile, first + 12 * step, step)
        pivots = where(numbers & 4 == 0, pivots, where(numbers < 8, more[0], more[1]))
    return pivots


@inner
def _four_rows(tile: Buffer, first: int, step: int) -> Lanes:
    return joined(
        load(tile + LANES * (first >> 16)),
        load(tile + LANES * (first + step >> 16)),
        load(tile + LANES * (first + 2 * step >> 16)),
        load(tile + LANES * (first + 3 * step >> 16)),
    )


@inner
def _random_cuts(tile: Buffer, trial: Trial, low: Lanes, high: Lanes) -> Lanes:
    chance = draw_lanes(trial.stream)
    return low + convert(chance * convert(high - low, chance) >> 16, low)
