"""The rows on which a model is tuned and calibrated: rows that it did not train on, or that are out of bag."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.dataset.dataset import Dataset
from weald.dataset.encoder import with_columns
from weald.dataset.outliers import cap_for_quantiles
from weald.dataset.sampling import at_rows, sample_rows
from weald.model.link import Bounds
from weald.trees.matrix import by_rows

_BY_ROW = ("features", "targets", "capped_targets", "weights", "sample_weights", "rows", "units")


@dataclass(frozen=True, eq=False)
class ValidationSample:
    """Its arrays are as in `Dataset`."""

    features: Any
    targets: np.ndarray
    capped_targets: np.ndarray
    weights: np.ndarray | None
    sample_weights: np.ndarray | None
    rows: np.ndarray | None  # Their positions in the training table, or None if they are not in it.
    units: np.ndarray | None  # Some codes may be unused.
    independent: bool  # They do not come in groups.
    drifts: bool  # They have an order in time.
    bounds: Bounds | None
    clock_features: np.ndarray

    @classmethod
    def of(
        cls, dataset: Dataset, rows: np.ndarray, features: Any = None, *, trained_on: bool = False
    ) -> "ValidationSample":
        """Some rows of a dataset. `features` are theirs, if they are not to be the dataset's."""
        if features is None:
            whole = by_rows(dataset.features)
            # In row order, `take` is several times quicker than indexing.
            features = (
                whole.take(rows, axis=0)
                if isinstance(whole, np.ndarray) and whole.flags.c_contiguous
                else whole[rows]
            )
        return cls(
            features=features,
            targets=dataset.targets[rows],
            capped_targets=dataset.capped_targets[rows],
            weights=at_rows(dataset.capped_weights, rows),
            sample_weights=cap_for_quantiles(at_rows(dataset.sample_weights, rows)),
            rows=rows if trained_on else None,
            units=at_rows(dataset.units, rows),
            independent=dataset.groups is None,
            drifts=dataset.times is not None,
            bounds=dataset.quantile_bounds,
            clock_features=dataset.clock_features,
        )

    def take(self, rows: np.ndarray) -> "ValidationSample":
        return replace(self, **{name: at_rows(getattr(self, name), rows) for name in _BY_ROW})

    def sample(self, most: int) -> tuple[np.ndarray, "ValidationSample"]:
        rows = sample_rows(len(self.targets), most)
        return rows, self if len(rows) == len(self.targets) else self.take(rows)

    @cached_property
    def error_features(self) -> Any:
        """What errors may be predicted from: nothing if rows come in groups, and no feature that only counts time."""
        if not self.independent or not isinstance(self.features, np.ndarray):
            return self.features if self.independent else None
        return with_columns(self.features, dict.fromkeys(self.clock_features.tolist(), np.zeros(1)))
