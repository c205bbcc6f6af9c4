"""Enforces the minimum leaf size after the sampled search, on all of the node's rows.

A sample cannot prove that both sides of a split are large enough, or that no such split exists.
"""

from weald.cart.inputs import NO_SPLIT, Limits, Node, NodeSplit
from weald.cart.partition import ranks_at
from weald.cart.splitters.interface import RankColumn, read_column
from weald.dataset.ranks.columns import MISSING_RANK
from weald.dataset.ranks.dense import Ranks
from weald.runtime.jit import inner
from weald.runtime.rng import random_below
from weald.runtime.simd import LANES, bits, count_bits, lane_numbers


@inner
def enforce_min_leaf(ranks: Ranks, limits: Limits, node: Node, split: NodeSplit) -> NodeSplit:
    """Keeps the search's split if it can, with its threshold moved as little as possible. Else any split will do."""
    offset = random_below(node.stream, ranks.n_places)
    for attempt in range(-1 if split.feature >= 0 else 0, 2 * ranks.n_places):
        if attempt >= 0:
            feature = ranks.features[(offset + (attempt >> 1)) % ranks.n_places]
            split = NodeSplit(0.0, feature, MISSING_RANK, attempt & 1 == 1)
            if limits.directions[feature] or (split.missing_right and not ranks.columns[feature].has_missing):
                continue
        column = read_column(ranks, split.feature, node)
        threshold = _nearest_allowed_threshold(column, node, split, limits.min_leaf, ranks.top)
        if threshold >= 0:
            return NodeSplit(split.gain, split.feature, threshold, split.missing_right)
    return NO_SPLIT


@inner
def _nearest_allowed_threshold(
    column: RankColumn, node: Node, split: NodeSplit, min_leaf: int, top: int
) -> int:
    """Bisects toward a threshold with `min_leaf` rows on each side. Gives -1 if there is none."""
    missing_rank = top if split.missing_right else MISSING_RANK
    threshold, low, high, found = split.threshold, MISSING_RANK, top - 1, -1
    while low <= high:
        n_left = n_right = differing = start = 0
        while start < node.size and min(n_left, n_right) < min_leaf:
            ranks = ranks_at(column, node.rows.ids + start, missing_rank)
            in_node = lane_numbers() < node.size - start
            n_left += count_bits(bits(in_node & (ranks <= threshold)))
            n_right += count_bits(bits(in_node & (ranks > threshold)))
            differing += count_bits(bits(in_node & (ranks != _first_rank(column, node, missing_rank))))
            start += LANES
        allowed = min(n_left, n_right) >= min_leaf
        found = threshold if allowed else found
        if differing < min_leaf or (allowed and threshold == split.threshold):
            break
        if threshold < split.threshold if allowed else n_left < min_leaf:
            low = threshold + 1
        else:
            high = threshold - 1
        threshold = (low + high) >> 1
    return found


@inner
def _first_rank(column: RankColumn, node: Node, missing_rank: int) -> int:
    rank = column.ranks[node.rows.ids[0] * column.step]
    return missing_rank if rank == MISSING_RANK else rank
