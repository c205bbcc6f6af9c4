"""Splits that every tree starts with, without a search."""

from typing import Any, NamedTuple

import numpy as np

from weald.cart.inputs import NO_SPLIT, Limits, Node, NodeSplit
from weald.cart.partition import ranks_at
from weald.cart.splitters.interface import read_column
from weald.dataset.ranks.columns import MISSING_RANK
from weald.dataset.ranks.features import AnyRanks, rank_at
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import LANES, bits, count_bits, lane_numbers


class ForcedSplit(NamedTuple):
    feature: int
    threshold: float
    missing_right: bool


class ForcedSplits(NamedTuple):
    """Nodes at depth d make split d, if it leaves `min_leaf` rows on each side (by default the trees' limit)."""

    splits: tuple[ForcedSplit, ...] = ()
    min_leaf: int | None = None

    def added_to(self, limits: Limits, ranks: AnyRanks) -> Limits:
        numbers = [(feature, rank_at(ranks, feature, value), right) for feature, value, right in self.splits]
        return limits._replace(
            forced=np.array(numbers, np.int64).ravel(),
            n_forced=len(numbers),
            forced_min_leaf=self.min_leaf or limits.min_leaf,
        )


@inner
def forced_split(ranks: Any, limits: Limits, node: Node, forced: Buffer) -> NodeSplit:
    split, n_left = NodeSplit(0.0, forced[0], forced[1], forced[2] > 0), 0
    column = read_column(ranks, split.feature, node)
    missing_rank = ranks.top if split.missing_right else MISSING_RANK
    for start in range(0, node.size, LANES):
        goes_left = ranks_at(column, node.rows.ids + start, missing_rank) <= split.threshold
        n_left += count_bits(bits(goes_left & (lane_numbers() < node.size - start)))
    return split if min(n_left, node.size - n_left) >= limits.forced_min_leaf else NO_SPLIT
