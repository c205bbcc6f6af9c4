"""Threshold refinement: once the sampled search has chosen a column, it tries 64 thresholds in that one."""

from weald.cart.inputs import Classes, Limits, Means, NodeSplit
from weald.cart.partition import ranks_at
from weald.cart.splitters.column_block import ColumnBlock, SearchedRows, allowed_gains
from weald.cart.splitters.interface import RankColumn
from weald.dataset.ranks.columns import MISSING_RANK
from weald.runtime.jit import as_int, inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import (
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


@inner
def refine_threshold(
    column_block: ColumnBlock,
    column: RankColumn,
    targets: Means | Classes,
    limits: Limits,
    searched: SearchedRows,
    split: NodeSplit,
    top: int,
) -> NodeSplit:
    """Copies the column into every SIMD lane. The split's own threshold is among those tried."""
    missing_rank = top if split.missing_right else MISSING_RANK
    thresholds = column_block.ranks + searched.size * LANES
    for start in range(0, searched.size, LANES):
        store(thresholds + start, ranks_at(column, searched.ids + start, missing_rank))
    for i in range(searched.size):
        store(column_block.ranks + i * LANES, splat(thresholds[i], column_block.ranks))
    if searched.size > 4 * LANES:
        for i in range(4 * LANES):
            thresholds[i] = thresholds[i * searched.size // (4 * LANES)]
    tried = joined(
        _first_lanes(thresholds, 0, searched.size, split.threshold),
        _first_lanes(thresholds, LANES, searched.size, split.threshold),
        _first_lanes(thresholds, 2 * LANES, searched.size, split.threshold),
        _first_lanes(thresholds, 3 * LANES, min(searched.size, 4 * LANES - 1), split.threshold),
    )
    gain = allowed_gains(
        targets,
        column_block,
        limits,
        searched,
        tried,
        splat(limits.directions[split.feature], column_block.directions),
    )
    winner = lowest_bit(bits(gain == largest(gain))) & (4 * LANES - 1)
    return NodeSplit(split.gain, split.feature, as_int(lane(tried, winner)), split.missing_right)


@inner
def _first_lanes(values: Buffer, start: int, count: int, otherwise: int) -> Lanes:
    return where(lane_numbers() < count - start, load(values + start), otherwise)
