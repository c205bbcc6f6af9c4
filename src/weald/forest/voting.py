"""Hard voting, written into the leaves so that the forest stays a plain sum of trees."""

from dataclasses import replace

import numpy as np

from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.trees.storage import concatenate


def with_hard_votes(ensemble: Ensemble, link: Link, n_features: int) -> Ensemble:
    """Each leaf gives its whole vote to its commonest class, or in a tie to the first."""
    trees = concatenate([ensemble.trees])
    if link.has_one_score:
        votes = trees.values > 0.5
    else:
        if len(link.classes_per_target) == 1:
            ends = trees.list_ends + trees.index["first_value"].repeat(trees.index["n_splits"] + 1)
        else:
            ends = np.tile(link.classes_per_target, len(trees.covers)).cumsum()
        starts = np.concatenate([[0], ends[:-1]])
        winners = np.flatnonzero(
            trees.values == np.maximum.reduceat(trees.values, starts).repeat(ends - starts)
        )
        leaves = np.searchsorted(ends, winners, side="right")
        if len(link.classes_per_target) == 1:  # A leaf lists its classes in any order.
            winners = winners[np.lexsort((trees.classes[winners], leaves))]
        votes = np.zeros(len(trees.values), bool)
        votes[winners[np.searchsorted(leaves, np.arange(len(ends)))]] = True
    hardened = trees._replace(values=votes.astype(np.float64))
    return replace(ensemble, trees=hardened, grown_importances=ensemble.importances(n_features))
