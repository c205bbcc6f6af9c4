"""A forest's hyperparameters: as the user gives them, and as tuning fills them in."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.cart.forced_splits import ForcedSplits
from weald.cart.params import TreeParams
from weald.cart.splitters.choice import Splitter
from weald.dataset.dataset import Dataset
from weald.dataset.outliers import training_range
from weald.dataset.params import AUTO
from weald.model.link import Link
from weald.trees.storage import Trees

FORCED_MIN_LEAF = 2  # Unless the user set `min_samples_leaf`.


@dataclass(eq=False, kw_only=True)
class SharedForestParams(TreeParams):
    """Those of any forest. The estimators inherit these fields, and so their defaults, as their parameters."""

    n_estimators: Any = field(default=AUTO, kw_only=False)
    splitter: Splitter = "sampled"
    max_features: Any = AUTO
    min_samples_leaf: Any = AUTO
    bootstrap: Any = AUTO
    max_samples: Any = AUTO
    refine: bool = True
    verbose: int = 0


@dataclass(eq=False, kw_only=True)
class ForestParams(SharedForestParams):
    voting: str = "soft"
    balance_bags: bool = False
    planned_rows: int | None = None  # That the forest will grow on, if it is tuned on a sample.

    # Only tuning sets the rest.
    residual_leaf: Any = None  # The residual trees' `min_samples_leaf`, or None for a forest without them.
    residual_weight: float | None = None  # None leaves it to the out-of-bag rows.
    dropped_features: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    trend: Trees | None = None
    forced: ForcedSplits = ForcedSplits()  # noqa: RUF009
    # Large leaves would spread an outlier over many rows, so its excess gets a tree with leaves of one row.
    isolates_outliers: bool = False

    @property
    def scales_temperature(self) -> bool:
        """Calibrating would undo the votes or the balance that the user asked for."""
        return self.refine and self.voting == "soft" and not self.balance_bags

    @property
    def has_extra_trees(self) -> bool:
        """Whether members have more than a main and a residual tree."""
        return self.trend is not None or self.isolates_outliers

    def link(self, dataset: Dataset) -> Link:
        """Without a trend, a forest stays within the range of its training targets."""
        if dataset.classes_per_target:
            return dataset.plain_link
        return Link(bounds=training_range(dataset.targets) if self.trend is None else dataset.bounds)
