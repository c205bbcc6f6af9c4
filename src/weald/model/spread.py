"""How uncertain a forest is of each row: how much its members disagree, and how noisy their leaves are."""

from typing import Any, NamedTuple

import numpy as np

from weald.model.ensemble import Ensemble
from weald.runtime.threads import thread_map
from weald.trees.prediction import find_leaves

_MOST_CELLS = 2**20  # Rows times members held at once.


class MemberPredictions(NamedTuple):
    """Shape (members, rows): each member's prediction, and the standard deviation within the row's leaf."""

    predictions: np.ndarray
    leaf_deviations: np.ndarray

    @classmethod
    def of(cls, forest: Ensemble, features: Any, n_threads: int) -> "MemberPredictions":
        trees, size = forest.trees, forest.trees_per_member
        leaves = find_leaves(trees, features, n_threads).T
        values = trees.values[leaves + trees.index["first_value"][:, None]] * trees.index["weight"][:, None]
        predictions = values.reshape(forest.n_members, size, -1).sum(axis=1) + forest.base
        # A residual tree's leaves hold what the main tree could not explain, and that is the noise.
        last_grown = forest.places("residual" if "residual" in forest.roles else "main")
        impurities = trees.impurities[leaves[last_grown] + trees.index["first_leaf"][last_grown, None]]
        is_poisson = forest.impurity.divergence == "kullback_leibler"
        variances = 2 * predictions * impurities if is_poisson else impurities
        return cls(predictions, np.sqrt(np.clip(variances, 0, np.finfo(variances.dtype).max)))

    def pooled(self, chosen: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the chosen members' mean, and a spread that adds their variance to the leaves' noise."""
        counts = np.broadcast_to(chosen, self.predictions.shape).sum(axis=0)
        mean = self.predictions.sum(axis=0, where=chosen) / np.maximum(counts, 1)
        variance = np.square(self.predictions - mean).sum(axis=0, where=chosen) / np.maximum(counts - 1, 1)
        deviation = self.leaf_deviations.sum(axis=0, where=chosen, dtype=np.float64) / np.maximum(counts, 1)
        return mean, np.sqrt(variance + deviation**2)


def mean_and_spread(forest: Ensemble, features: Any, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    step = max(64, _MOST_CELLS // forest.n_trees)

    def pool(start: int) -> tuple[np.ndarray, np.ndarray]:
        return MemberPredictions.of(forest, features[start : start + step], 1).pooled()

    step = min(step, max(64, -(-features.shape[0] // n_threads)))
    means, spreads = zip(
        (np.empty(0),) * 2, *thread_map(pool, range(0, features.shape[0], step), n_threads), strict=True
    )
    return np.concatenate(means), np.concatenate(spreads)
