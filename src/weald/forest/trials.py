"""Trial forests: a few trees that show how good some hyperparameters are."""

import numpy as np

from weald.cart.bags import BOOTSTRAP_SHARE, tree_seeds
from weald.cart.out_of_bag import mean_raw, unseen_by_members
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import indicators
from weald.dataset.validation_sample import ValidationSample
from weald.forest.members import trend_values
from weald.forest.params import ForestParams
from weald.forest.sizing import USUAL_TREES, TuningScore
from weald.model.ensemble import Ensemble
from weald.trees.prediction import add_trees

_FIRST_SEED = 2**30  # Past any forest's own trees.
_MOST_STRETCH = 1.5  # Without any, a wide table of word counts gets too many features and errs 4% more.


class Trials:
    """Every trial grows on the same bags, so that their errors differ only by their hyperparameters."""

    def __init__(
        self, ranked: RankedDataset, validation: ValidationSample, most_rows: int, seeds: np.ndarray
    ) -> None:
        self.ranked, self.validation, self.seeds = ranked, validation, seeds
        self.bags = ranked.bags(False, min(BOOTSTRAP_SHARE, most_rows / ranked.dataset.n_rows))
        self._unseen = unseen_by_members(validation, self.bags, seeds, ranked.n_threads)
        wanted = self.as_outputs(validation.capped_targets)
        self._centre = np.average(wanted, axis=0, weights=validation.weights)
        self._wanted = wanted - self._centre

    def as_outputs(self, targets: np.ndarray) -> np.ndarray:
        return indicators(targets, self.ranked.dataset.classes_per_target)[
            :, -self.ranked.n_outputs :
        ].astype(np.float64)

    def run(self, params: ForestParams) -> tuple[TuningScore, Ensemble]:
        """Two halves of a forest have independent noise, so the product of their errors is free of it."""
        ranked, validation, half = (
            self.ranked.without(params.dropped_features),
            self.validation,
            len(self.seeds) // 2,
        )
        if params.trend is not None:
            ranked = ranked.with_targets(ranked.dataset.targets - trend_values(params, ranked))
        forest = ranked.fit_trees(params, self.bags, self.seeds)
        (first, n_first), (second, n_second) = (
            mean_raw(
                forest.members(start, start + half),
                validation.features,
                self._unseen[start : start + half],
                ranked.n_threads,
            )
            for start in (0, half)
        )
        for raw in (first, second):
            raw -= self._centre
            if params.trend is not None:
                add_trees(params.trend, validation.features, raw, ranked.n_threads)
        weights = (n_first * n_second > 0) * (1.0 if validation.weights is None else validation.weights)
        weights /= weights.sum() or 1

        def product(a: np.ndarray, b: np.ndarray, factors: np.ndarray | float = 1.0) -> float:
            return float(np.einsum("ij,ij->i", a, b) @ (weights * factors))

        wanted, apart, n_both = self._wanted, first - second, np.maximum(n_first + n_second, 1)
        predicted = (first[:, 0] * n_first + second[:, 0] * n_second) / n_both + self._centre[0]
        if params.refine and product(first, second) > 0:
            # Residual trees or temperature scaling will stretch predictions that lie too near the mean.
            stretch = np.clip(product(first + second, wanted) / 2 / product(first, second), 1, _MOST_STRETCH)
            first, second = first * stretch, second * stretch
        noise = product(apart, apart, n_first * n_second / n_both)
        error = max(product(first - wanted, second - wanted), 0) + noise / USUAL_TREES
        return TuningScore(error, noise, forest.n_nodes / int(forest.trees.sizes.sum()), predicted), forest


def trial_seeds(seed: int, n_trees: int) -> np.ndarray:
    return tree_seeds(seed, _FIRST_SEED, _FIRST_SEED + n_trees)
