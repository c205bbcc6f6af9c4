"""Chooses the split search for a table."""

from typing import Any, Literal

from weald.cart.criteria import Criterion
from weald.cart.inputs import Classes, Limits, Means
from weald.cart.splitters.exact import exact_search
from weald.cart.splitters.sampled import sampled_search
from weald.cart.splitters.sparse import sparse_search
from weald.dataset.ranks.features import AnyRanks
from weald.dataset.ranks.sparse import SparseRanks

Splitter = Literal["sampled", "best", "random"]


def new_search(
    ranks: AnyRanks,
    targets: Means | Classes,
    limits: Limits,
    criterion: Criterion,
    splitter: Splitter,
    *,
    weighted: bool,
) -> Any:
    """The search's scratch memory, for one thread."""
    at_random = splitter == "random"
    if isinstance(ranks, SparseRanks):
        return sparse_search(ranks, targets, limits, at_random=at_random, weighted=weighted)
    # The SIMD search scores one output at most, and does not check the weight of a leaf.
    several_outputs = isinstance(targets, Means) and targets.n_outputs > 1
    simd = isinstance(targets, criterion.simd_targets) and not several_outputs and not limits.min_leaf_share
    if splitter == "best" or not simd:
        return exact_search(ranks, targets, limits, at_random=at_random, weighted=weighted, simd=simd)
    return sampled_search(ranks, targets, limits, at_random=at_random, weighted=weighted)
