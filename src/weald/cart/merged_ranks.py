"""Finds leaves that could not split only because different values share a rank, so that they can grow on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.cart.inputs import weights_at
from weald.cart.node_stack import Roots
from weald.cart.structures import TreeStructures
from weald.dataset.ranks.columns import MOST_SHORT_RANKS
from weald.dataset.ranks.dense import Ranks
from weald.dataset.ranks.features import AnyRanks


def has_merged_values(ranks: AnyRanks) -> bool:
    return isinstance(ranks, Ranks) and bool(ranks.columns["merged"].any())


def hides_values(features: Any, ranks: AnyRanks, structures: TreeStructures, n_recorded: int) -> np.ndarray:
    """For each recorded leaf: whether it found no split, and has different values that share a rank."""
    nodes, hides = structures.recorded_nodes[:n_recorded], np.zeros(n_recorded, bool)
    if isinstance(ranks, Ranks) and len(merged := np.flatnonzero(ranks.columns["merged"])):
        ids, leaves = structures.ids[_positions(nodes), None], np.repeat(np.arange(n_recorded), nodes["size"])
        keys = leaves[:, None] << 32 | ranks.by_column[merged * ranks.n_rows + ids]
        order = keys.argsort(axis=0)
        keys, values = (np.take_along_axis(one, order, axis=0) for one in (keys, features[ids, merged]))
        differ = (values[1:] < values[:-1]) | (values[1:] > values[:-1])
        hides[keys[1:][differ & (keys[1:] == keys[:-1])] >> 32] = True
    return hides


def as_roots(nodes: np.ndarray, structures: TreeStructures) -> Iterator[tuple[Roots, np.ndarray]]:
    """Leaves as roots, in batches small enough for each value to get its own rank, and each batch's rows."""
    batches = nodes["size"].cumsum() // (MOST_SHORT_RANKS // 2)
    for batch in np.split(nodes, np.flatnonzero(np.diff(batches)) + 1):
        at = _positions(batch)
        batch["start"] = batch["size"].cumsum() - batch["size"]
        yield (
            Roots(batch, np.arange(len(at), dtype=np.uint32), weights_at(structures.weights, at)),
            structures.ids[at],
        )


def _positions(nodes: np.ndarray) -> np.ndarray:
    """Where the nodes' rows lie, one node after another."""
    sizes = nodes["size"]
    return np.repeat(nodes["start"] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
