"""Moves a node's rows to its two children, in SIMD and keeping their order."""

from typing import NamedTuple

from weald.cart.inputs import Node, NodeRows, NodeSplit
from weald.cart.splitters.interface import RankColumn, read_column
from weald.dataset.ranks.columns import MISSING_RANK
from weald.dataset.ranks.dense import Ranks
from weald.runtime.jit import as_int, implements, inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import (
    LANES,
    Lanes,
    bits,
    count_bits,
    gather,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store_where,
    where,
)

# Below this size the search has just brought the node's rows into the cache, and its column is not there.
_LARGEST_BY_ROW = 1024


class Sides(NamedTuple):
    n_left: int
    below: int  # The highest rank on the left,
    above: int  # and the lowest on the right.
    saw_missing: bool


@implements(read_column, Ranks)
def _read_dense(ranks: Ranks, feature: int, node: Node) -> RankColumn:
    if node.size <= _LARGEST_BY_ROW:
        return RankColumn(ranks.by_row + ranks.places[feature], ranks.n_places, 0)
    return RankColumn(ranks.by_column + feature * ranks.n_rows, 1, 0)


@inner
def ranks_at(column: RankColumn, ids: Buffer, missing_rank: int) -> Lanes:
    """The ranks of sixteen rows, with `missing_rank` for missing values."""
    ranks = gather(column.ranks, ids, column.step) + column.offset
    return where(ranks == MISSING_RANK, missing_rank, ranks)


@inner
def partition(
    node: Node, column: RankColumn, split: NodeSplit, top: int, left: NodeRows, right: NodeRows
) -> Sides:
    rows, missing_rank = node.rows, top if split.missing_right else MISSING_RANK
    n_left = n_right = missing_bits = 0
    below, above = splat(MISSING_RANK, column.ranks), splat(top, column.ranks)
    for start in range(0, node.size, LANES):
        ranks, in_node = ranks_at(column, rows.ids + start, missing_rank), lane_numbers() < node.size - start
        goes_left, goes_right = in_node & (ranks <= split.threshold), in_node & (ranks > split.threshold)
        below = where(goes_left, maximum(below, ranks), below)
        above = where(goes_right, minimum(above, ranks), above)
        missing_bits |= bits(in_node & (ranks == missing_rank))

        ids, weights, keys = load(rows.ids + start), load(rows.weights + start), load(rows.keys + start)
        store_where(left.ids + n_left, ids, goes_left)
        store_where(left.weights + n_left, weights, goes_left)
        store_where(left.keys + n_left, keys, goes_left)
        store_where(right.ids + n_right, ids, goes_right)
        store_where(right.weights + n_right, weights, goes_right)
        store_where(right.keys + n_right, keys, goes_right)
        n_left += count_bits(bits(goes_left))
        n_right += count_bits(bits(goes_right))
    return Sides(n_left, as_int(largest(below)), as_int(smallest(above)), missing_bits != 0)
