"""Pruning: which splits of a grown tree to keep.

A split does not depend on the order in which nodes grow, so a tree pruned to its best-first splits is
the tree that best-first growth would make.
"""

import heapq
from typing import NamedTuple

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer
from weald.trees.nodes import Nodes

_ROUNDING = 1e-12


class Pruning(NamedTuple):
    max_leaves: int | None = None
    min_gain: float = 0.0  # In impurity, as a share of the tree's whole weight.
    ccp_alpha: float = 0.0


def grown_splits(nodes: Nodes, pruning: Pruning) -> np.ndarray:
    """The splits that growth would reach, stopping at small gains and at the limit on leaves."""
    worthwhile = ~nodes.is_leaf & (nodes.gain / nodes.cover[0] >= pruning.min_gain * (1 - _ROUNDING))
    if pruning.max_leaves is None:
        _keep_connected(nodes.parent, worthwhile)
        return worthwhile
    kept, frontier = np.zeros(nodes.n_nodes, bool), [(0.0, 0)]
    n_leaves = 1
    while frontier and n_leaves < pruning.max_leaves:
        _, node = heapq.heappop(frontier)
        if worthwhile[node]:
            kept[node], n_leaves = True, n_leaves + 1
            for child in (nodes.left[node], nodes.right[node]):
                heapq.heappush(frontier, (-nodes.gain[child], child))
    return kept


def cost_complexity_splits(nodes: Nodes, grown: np.ndarray, ccp_alpha: float) -> np.ndarray:
    """Minimal cost-complexity pruning: keeps each subtree that gains more than its leaves cost."""
    profit = np.where(grown, nodes.gain / nodes.cover[0] - ccp_alpha * (1 + _ROUNDING), -np.inf)
    _add_profits_upward(nodes.parent, profit)
    kept = profit > 0
    _keep_connected(nodes.parent, kept)
    return kept


def pruning_path(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """The values of `ccp_alpha` at which the tree shrinks, and the leaves' total impurity from each on."""
    gains = (nodes.gain / nodes.cover[0]).tolist()
    # For each finished subtree, a heap of the groups of splits that are pruned together, highest alpha first.
    heaps: list[list[tuple[float, float, int]]] = []
    for node in reversed(range(nodes.n_nodes)):
        if nodes.is_leaf[node]:
            heaps.append([])
            continue
        smaller, heap = sorted((heaps.pop(), heaps.pop()), key=len)
        for group in smaller:
            heapq.heappush(heap, group)
        gain, count = gains[node], 1
        while heap and -heap[0][0] >= gain / count:
            _, more_gain, more = heapq.heappop(heap)
            gain, count = gain + more_gain, count + more
        heapq.heappush(heap, (-gain / count, gain, count))
        heaps.append(heap)
    groups = np.array([(0.0, 0.0, 0), *sorted(heaps[0], reverse=True)])
    at_leaves = (nodes.impurity * nodes.cover)[nodes.is_leaf].sum() / nodes.cover[0]
    return np.abs(groups[:, 0]), at_leaves + groups[:, 1].cumsum()


@kernel
def _keep_connected(parent: Buffer, kept: Buffer) -> None:
    for node in range(1, len(parent)):
        kept[node] &= kept[parent[node]]


@kernel
def _add_profits_upward(parent: Buffer, profit: Buffer) -> None:
    for node in range(len(parent) - 1, 0, -1):
        profit[parent[node]] += max(profit[node], 0.0)
