"""Chooses the split search for a table."""

from typing import Any, Literal

from weald.cart.inputs import Classes, Limits, Means
from weald.cart.splitters.exact import blocks_can_score, exact_search
from weald.cart.splitters.sampled import sampled_search
from weald.cart.splitters.sparse import sparse_search
from weald.dataset.ranks.features import AnyRanks
from weald.dataset.ranks.sparse import SparseRanks

Splitter = Literal["sampled", "best", "random"]


def new_search(
    ranks: AnyRanks, targets: Means | Classes, limits: Limits, splitter: Splitter, *, weighted: bool
) -> Any:
    """The search's scratch memory, for one thread."""
    at_random = splitter == "random"
    if isinstance(ranks, SparseRanks):
        return sparse_search(ranks, targets, limits, at_random=at_random, weighted=weighted)
    new = exact_search if splitter == "best" or not blocks_can_score(targets, limits) else sampled_search
    return new(ranks, targets, limits, at_random=at_random, weighted=weighted)
