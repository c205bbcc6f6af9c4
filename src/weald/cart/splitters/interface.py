"""What the grower asks of a split search and of the storage behind it."""

from typing import Any, NamedTuple

from weald.cart.inputs import Classes, Limits, Means, Node, NodeSplit
from weald.runtime.jit import generic, inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import Lanes, maximum, where

# Small nodes are searched together, up to this many rows, so that their cache misses overlap.
LAYER_ROWS = 1024
_LEAST_GAIN = 1e-20  # Replaces a gain of zero. Such a split is still made, as it can uncover an interaction.
_ABSURD_GAIN = 1e38


class RankColumn(NamedTuple):
    """The rank of row `i` is `ranks[i * step] + offset`."""

    ranks: Buffer
    step: int
    offset: int


@generic
def find_split(search: Any, targets: Means | Classes, limits: Limits, node: Node) -> NodeSplit:
    """A split that leaves the minimum rows and weight on each side, or else `NO_SPLIT`.

    The search is a named tuple with these fields:
    - `ranks`, which in turn has `columns`, `values` and `top`;
    - `centres_thresholds`: whether a threshold moves to halfway between the node's own values on its two sides;
    - `layer_rows`: nodes with up to this many rows in all are searched before any of them is partitioned.
    """
    raise NotImplementedError


@generic
def read_column(ranks: Any, feature: int, node: Node) -> RankColumn:
    """A column, valid at least for the node's rows and until the next call."""
    raise NotImplementedError


@inner
def allowed_gain(gain: Lanes, allowed: Lanes, unweighted: bool) -> Lanes:
    """Positive for every allowed candidate, and zero for the rest."""
    if not unweighted:  # Beside far heavier rows a side's weight can round to zero, and its gain to infinity.
        gain = where(gain < _ABSURD_GAIN, gain, 0)
    return where(allowed, maximum(gain, _LEAST_GAIN), 0)
