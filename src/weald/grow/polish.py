"""Places a chosen column's cut more finely than a few pivots could."""

from weald.grow.inputs import GAP, Classes, Limits, Means, Split
from weald.grow.partition import ranks_at
from weald.grow.search import Column
from weald.grow.tile import Tile, Trial, allowed_gains
from weald.runtime.jit import as_int, inner
from weald.runtime.lanes import (
    LANES,
    Lanes,
    bits,
    joined,
    lane,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    splat,
    store,
    where,
)
from weald.runtime.pointers import Buffer


@inner
def polish(
    tile: Tile, column: Column, targets: Means | Classes, limits: Limits, trial: Trial, split: Split, top: int
) -> Split:
    """Gives all sixty-four lanes to the winning column, to place its cut more finely."""
    gap_rank, cuts = top if split.gaps_right else GAP, tile.ranks + trial.size * LANES
    for start in range(0, trial.size, LANES):
        store(cuts + start, ranks_at(column, trial.ids + start, gap_rank))
    for i in range(trial.size):
        store(tile.ranks + i * LANES, splat(cuts[i], tile.ranks))
    if trial.size > 4 * LANES:
        for i in range(4 * LANES):
            cuts[i] = cuts[i * trial.size // (4 * LANES)]
    tried = joined(
        _first_lanes(cuts, 0, trial.size, split.cut),
        _first_lanes(cuts, LANES, trial.size, split.cut),
        _first_lanes(cuts, 2 * LANES, trial.size, split.cut),
        _first_lanes(cuts, 3 * LANES, min(trial.size, 4 * LANES - 1), split.cut),
    )
    gain = allowed_gains(
        targets, tile, limits, trial, tried, splat(limits.directions[split.feature], tile.directions)
    )
    winner = lowest_bit(bits(gain == largest(gain))) & (4 * LANES - 1)
    return Split(split.gain, split.feature, as_int(lane(tried, winner)), split.gaps_right)


@inner
def _first_lanes(values: Buffer, start: int, count: int, otherwise: int) -> Lanes:
    return where(lane_numbers() < count - start, load(values + start), otherwise)
