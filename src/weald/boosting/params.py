"""A booster's hyperparameters as users give them, and what they come to on one table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.boosting.booster import BoosterParams
from weald.boosting.kernels.losses import LOSSES
from weald.dataset.dataset import Dataset
from weald.dataset.params import AUTO, count_features, count_rows, is_auto

MOST_LEAVES = 16_384
FEWEST_ROWS_TO_HOLD_OUT = 40  # A smaller table spares no rows, for validation or by subsampling.
_LARGE_TABLE_ROWS = 100_000
WIDE_TABLE_FEATURES = 500
_WIDE_TABLE_BINS = 64_000  # In all. With more, a tree's histograms fall out of the cache.
_MOST_CELLS_FOR_FINE_BINS = 10_000_000  # Past 255 bins, a cell takes two bytes.


@dataclass(eq=False, kw_only=True)
class SharedBoostingParams:
    """Those of any loss. The estimators inherit these fields as their parameters."""

    n_estimators: Any = AUTO
    learning_rate: Any = AUTO
    max_depth: int | None = None
    max_leaf_nodes: Any = AUTO
    min_samples_leaf: Any = AUTO
    subsample: Any = AUTO
    max_features: Any = AUTO
    l2_regularization: Any = AUTO
    max_bins: Any = AUTO
    monotonic_cst: Any = None
    early_stopping: bool = True
    validation_fraction: Any = AUTO
    n_iter_no_change: Any = AUTO
    tol: float = 1e-4
    verbose: int = 0


@dataclass(eq=False, kw_only=True)
class BoostingParams(SharedBoostingParams):
    loss: str = "squared_error"
    alpha: float = 0.9
    may_isolate_outliers: bool = (
        False  # Their tree is one more stage than a user who counts them would expect.
    )


def resolve_params(params: BoostingParams, dataset: Dataset, *, stops: bool) -> BoostingParams:
    """Fills in whatever was left to the booster."""
    n_rows, n_classes = dataset.n_rows, max(dataset.classes_per_target, default=0)
    chooses_stages = is_auto(params.n_estimators)  # Else the rate and the bins are those usual elsewhere.
    large = n_rows >= _LARGE_TABLE_ROWS
    rate = 0.1 if n_classes > 2 else float(np.clip(round(0.05 * (n_rows / 20_000) ** 0.3, 3), 0.04, 0.15))
    rate = _chosen(params.learning_rate, rate if chooses_stages else 0.1)
    leaves = int(np.clip(n_rows**0.5 / (4 if n_classes > 2 else 2.5), 8, 128))
    leaf = int(np.clip(n_rows // 50, 1, 5 if not n_classes else 10 if n_classes == 2 else 20))
    leaf = _chosen(params.min_samples_leaf, leaf)
    return replace(
        params,
        n_estimators=_chosen(params.n_estimators, (1000 if large else 2000) if stops else 200),
        learning_rate=rate,
        may_isolate_outliers=chooses_stages and LOSSES[params.loss].isolates_outliers,
        max_leaf_nodes=_chosen(params.max_leaf_nodes, leaves if params.max_depth is None else None),
        min_samples_leaf=min(count_rows(leaf, n_rows), n_rows),
        subsample=_chosen(params.subsample, 0.8 if n_rows >= FEWEST_ROWS_TO_HOLD_OUT else 1.0),
        max_features=_chosen(params.max_features, 0.8 if large or dataset.n_features < 5 else 0.5),
        # With many classes most hessians are tiny, and a penalty of any size would stall the fit.
        l2_regularization=_chosen(params.l2_regularization, 1.0 if n_classes == 2 else 0.0),
        max_bins=_chosen(params.max_bins, _bins(n_rows, dataset.n_features) if chooses_stages else 255),
        n_iter_no_change=_chosen(params.n_iter_no_change, int(np.clip(2.5 / rate, 10, 500))),
    )


def _chosen(given: Any, otherwise: Any) -> Any:
    return otherwise if is_auto(given) else given


def _bins(n_rows: int, n_features: int) -> int:
    """Finer where the rows, and not the bins, take the time; coarser on very wide tables."""
    if n_features > WIDE_TABLE_FEATURES:
        return int(np.clip(_WIDE_TABLE_BINS // n_features, 31, 63))
    if n_rows * n_features > _MOST_CELLS_FOR_FINE_BINS:
        return 255
    return int(np.clip(min(n_rows // 32, 20_000 // n_features), 255, 1023))


def booster_params_of(params: BoostingParams, dataset: Dataset) -> BoosterParams:
    loss = LOSSES[params.loss](params.alpha, max(dataset.classes_per_target, default=0))
    loss.check_targets(dataset.targets)
    return BoosterParams(
        loss,
        params.learning_rate,
        int(min(params.max_leaf_nodes or MOST_LEAVES, MOST_LEAVES)),
        int(min(params.max_depth or MOST_LEAVES, MOST_LEAVES)),
        params.min_samples_leaf,
        count_features(params.max_features, dataset.n_features) / dataset.n_features,
        params.subsample,
        params.l2_regularization,
    )
