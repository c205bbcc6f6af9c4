"""A booster's settings as users give them, and what they come to on one table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.boost import losses
from weald.boost.booster import Recipe
from weald.errors import InputError
from weald.learn.holdout import Split, folds, hold_out
from weald.learn.settings import AUTO, count_features, count_rows, is_auto, require_counts
from weald.learn.training import Training

MOST_LEAVES = 16_384
_FEWEST_ROWS_TO_HOLD_OUT = 40
_N_FOLDS = 4
_MOST_ROWS_FOR_FOLDS = 10_000  # One split of fewer rows stops at a noisy place.
_LARGE_TABLE_ROWS = 100_000
_WIDE_TABLE_FEATURES = 500
_MOST_WIDE_ROWS_FOR_FOLDS = 3_000
_WIDE_TABLE_BINS = 64_000  # In all. With more, a tree's histograms fall out of the cache.
_MOST_CELLS_FOR_FINE_BINS = 10_000_000  # Past 255 bins, a cell takes two bytes.


@dataclass(eq=False, kw_only=True)
class SharedBoostSettings:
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
class BoostSettings(SharedBoostSettings):
    loss: str = "squared_error"
    alpha: float = 0.9


def settle(settings: BoostSettings, training: Training, *, stops: bool) -> BoostSettings:
    """Fills in whatever was left to the booster."""
    n_rows, n_classes = training.n_rows, max(training.heads, default=0)
    unhurried = is_auto(settings.n_estimators)  # Else the rate and the bins are those usual elsewhere.
    large = n_rows >= _LARGE_TABLE_ROWS
    rate = 0.1 if n_classes > 2 else float(np.clip(round(0.05 * (n_rows / 20_000) ** 0.3, 3), 0.04, 0.15))
    rate = _chosen(settings.learning_rate, rate if unhurried else 0.1)
    leaves = int(np.clip(n_rows**0.5 / (4 if n_classes > 2 else 2.5), 8, 128))
    leaf = int(np.clip(n_rows // 50, 1, 5 if not n_classes else 10 if n_classes == 2 else 20))
    leaf = _chosen(settings.min_samples_leaf, leaf)
    return replace(
        settings,
        n_estimators=_chosen(settings.n_estimators, (1000 if large else 2000) if stops else 200),
        learning_rate=rate,
        max_leaf_nodes=_chosen(settings.max_leaf_nodes, leaves if settings.max_depth is None else None),
        min_samples_leaf=min(count_rows(leaf, n_rows), n_rows),
        subsample=_chosen(settings.subsample, 0.8 if n_rows >= _FEWEST_ROWS_TO_HOLD_OUT else 1.0),
        max_features=_chosen(settings.max_features, 0.8 if large or training.n_features < 5 else 0.5),
        # With many classes most hessians are tiny, and a penalty of any size would stall the fit.
        l2_regularization=_chosen(settings.l2_regularization, 1.0 if n_classes == 2 else 0.0),
        max_bins=_chosen(settings.max_bins, _bins(n_rows, training.n_features) if unhurried else 255),
        n_iter_no_change=_chosen(settings.n_iter_no_change, int(np.clip(2.5 / rate, 10, 500))),
    )


def _chosen(given: Any, otherwise: Any) -> Any:
    return otherwise if is_auto(given) else given


def _bins(n_rows: int, n_features: int) -> int:
    """Finer where the rows, and not the bins, take the time; coarser on very wide tables."""
    if n_features > _WIDE_TABLE_FEATURES:
        return int(np.clip(_WIDE_TABLE_BINS // n_features, 31, 63))
    if n_rows * n_features > _MOST_CELLS_FOR_FINE_BINS:
        return 255
    return int(np.clip(min(n_rows // 32, 20_000 // n_features), 255, 1023))


def make_recipe(settings: BoostSettings, training: Training) -> Recipe:
    return Recipe(
        _make_loss(settings, training),
        settings.learning_rate,
        int(min(settings.max_leaf_nodes or MOST_LEAVES, MOST_LEAVES)),
        int(min(settings.max_depth or MOST_LEAVES, MOST_LEAVES)),
        settings.min_samples_leaf,
        count_features(settings.max_features, training.n_features) / training.n_features,
        settings.subsample,
        settings.l2_regularization,
    )


def _make_loss(settings: BoostSettings, training: Training) -> losses.Loss:
    match settings.loss:
        case "log_loss":
            return losses.LogLoss(training.heads[0])
        case "absolute_error":
            return losses.absolute_error()
        case "quantile":
            return losses.Quantile(settings.alpha)
        case "huber":
            return losses.Huber(settings.alpha)
        case "poisson":
            require_counts(training.targets)
            return losses.Poisson()
    return losses.SquaredError()


def trial_splits(settings: BoostSettings, training: Training, seed: int) -> list[Split]:
    """The rows to stop on: none if they are too few, or if times and groups allow no split."""
    n_rows, size = training.n_rows, settings.validation_fraction
    if not settings.early_stopping or (is_auto(size) and n_rows < _FEWEST_ROWS_TO_HOLD_OUT):
        return []
    keys: dict[str, Any] = training.split_keys | {"seed": seed}
    if training.heads:
        codes = training.targets[:, 0]
        keys["strata"] = losses.order_of_appearance(codes, training.heads[0]).argsort()[codes]
    if not is_auto(size):
        return [hold_out(n_rows, count_rows(size, n_rows), **keys)]
    wide = training.n_features > _WIDE_TABLE_FEATURES
    try:
        if training.times is None and n_rows < (_MOST_WIDE_ROWS_FOR_FOLDS if wide else _MOST_ROWS_FOR_FOLDS):
            n_units = n_rows if training.units is None else int(training.units.max()) + 1
            return folds(n_rows, int(np.clip(n_units, 2, _N_FOLDS)), **keys)
        return [hold_out(n_rows, n_rows // 7, **keys)]
    except InputError:
        return []
