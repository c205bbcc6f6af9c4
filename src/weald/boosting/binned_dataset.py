"""A dataset as boosters read it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.boosting.booster import Booster, BoosterParams
from weald.boosting.kernels.binning import Bins, bin_table
from weald.boosting.kernels.layout import Layout, lay_out
from weald.boosting.params import BoostingParams, booster_params_of
from weald.dataset.constraints import monotonic_directions
from weald.dataset.dataset import Dataset
from weald.dataset.sampling import at_rows
from weald.model.ensemble import Ensemble
from weald.trees.matrix import by_rows
from weald.trees.prediction import find_leaves
from weald.trees.storage import concatenate

_LAST_BIN_SHARE = 0.02  # Of the rows: enough to average out their noise, and still the latest.
_OUTLIER_LEAVES = 256


@dataclass(frozen=True, eq=False)
class BinnedDataset:
    dataset: Dataset
    bins: Bins
    params: BoostingParams  # With nothing left to choose.
    booster_params: BoosterParams
    seed: int
    n_threads: int
    changed: dict[int, np.ndarray] = field(
        default_factory=dict
    )  # Features whose values are not the dataset's.

    @classmethod
    def of(cls, dataset: Dataset, params: BoostingParams, seed: int, n_threads: int) -> "BinnedDataset":
        booster_params = booster_params_of(params, dataset)
        return cls(
            dataset,
            bin_table(dataset.features, params.max_bins, n_threads),
            params,
            booster_params,
            seed,
            n_threads,
        )

    @property
    def isolates_outliers(self) -> bool:
        return self.params.may_isolate_outliers and self.dataset.has_outliers

    @cached_property
    def layout(self) -> Layout:
        directions = monotonic_directions(self.params.monotonic_cst, self.dataset)
        return lay_out(self.bins, directions, self.params.min_samples_leaf)

    def with_columns(self, values: dict[int, np.ndarray]) -> "BinnedDataset":
        """Bins some features again, and copies the rest."""
        if not values:
            return self
        new = bin_table(np.array(list(values.values())).T, self.params.max_bins, self.n_threads)
        parts = {name: array.copy() for name, array in vars(self.bins).items()}
        for name, array in parts.items():
            array[list(values)] = getattr(new, name)
        return replace(self, bins=Bins(**parts), changed=values)

    def features(self, rows: np.ndarray) -> Any:
        features = by_rows(self.dataset.features)[rows]
        for slot, values in self.changed.items():
            features[:, slot] = values[rows]
        return features

    def booster(self, trained: Any, held: Any, n_threads: int) -> Booster:
        targets = (self.dataset.capped_targets if self.isolates_outliers else self.dataset.targets)[:, 0]
        weights = self.dataset.capped_weights
        return Booster(
            self.layout, targets, weights, trained, held, self.booster_params, self.seed, n_threads
        )

    def with_outlier_tree(self, stages: Ensemble, trained: Any) -> Ensemble:
        """Boosting would spread an outlier over the whole table, so its excess gets one tree of its own."""
        if not self.isolates_outliers:
            return stages
        excess, weights = (
            (self.dataset.targets - self.dataset.capped_targets)[:, 0],
            self.dataset.capped_weights,
        )
        params = replace(
            self.booster_params,
            learning_rate=1.0,
            subsample=1.0,
            column_share=1.0,
            max_leaves=_OUTLIER_LEAVES,
        )
        booster = Booster(self.layout, excess, weights, trained, slice(0), params, self.seed, self.n_threads)
        booster.advance(1)
        tree = booster.ensemble(1)
        tree.trees.values[:] += tree.base
        # Beside an outlier, the kernel's sums are too coarse to give zero. A constraint needs its own values.
        if self.params.monotonic_cst is None:
            rows = np.arange(self.dataset.n_rows)[trained]
            leaves, weights = (
                find_leaves(tree.trees, self.features(rows), self.n_threads)[:, 0],
                at_rows(weights, rows),
            )
            sums = np.bincount(leaves, excess[rows] * (1 if weights is None else weights))
            tree.trees.values[:] = sums / np.bincount(leaves, weights)
        return replace(stages, trees=concatenate([tree.trees, stages.trees]))


def with_wide_last_bins(dataset: Dataset, rows: Any) -> dict[int, np.ndarray]:
    """The clock features, clipped. All later rows fall in the last bin, and would get the noise of its few rows."""
    values, features = {}, dataset.features
    for slot in dataset.clock_features.tolist() if isinstance(features, np.ndarray) else ():
        ends = np.nanquantile(features[rows, slot], [_LAST_BIN_SHARE, 1 - _LAST_BIN_SHARE], method="nearest")
        values[slot] = features[:, slot].clip(*ends)
    return values
