"""Splits that every tree starts with, without a search."""

from typing import NamedTuple

import numpy as np

from weald.cart.inputs import Limits
from weald.dataset.ranks.features import AnyRanks, rank_at


class ForcedSplit(NamedTuple):
    feature: int
    threshold: float
    missing_right: bool


class ForcedSplits(NamedTuple):
    """The nodes at depth d make split d, if it leaves `min_leaf` rows on each side. None is the trees' own limit."""

    splits: tuple[ForcedSplit, ...] = ()
    min_leaf: int | None = None

    def added_to(self, limits: Limits, ranks: AnyRanks) -> Limits:
        numbers = [(feature, rank_at(ranks, feature, value), right) for feature, value, right in self.splits]
        return limits._replace(
            forced=np.array(numbers, np.int64).ravel(),
            n_forced=len(numbers),
            forced_min_leaf=self.min_leaf or limits.min_leaf,
        )
