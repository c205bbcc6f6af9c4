"""A booster's settings as users give them, and what they come to on one table."""

from dataclasses import dataclass, replace
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np

from weald.boost import losses
from weald.boost.booster import Recipe
from weald.errors import InputError
from weald.learn.holdout import Split, folds, hold_out
from weald.learn.settings import AUTO, count_features, is_auto, require_counts
from weald.learn.training import Training

MOST_LEAVES = 16_384
_FEWEST_ROWS_TO_HOLD_OUT = 40


@dataclass(frozen=True)
class BoostSettings:
    loss: str = "squared_error"
    alpha: float = 0.9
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


def settle(settings: BoostSettings, training: Training, *, stops: bool) -> BoostSettings:
    """Fills in whatever was left to the booster."""
    n_rows = training.n_rows
    chosen = {
        "n_estimators": 2000 if stops else 200,
        "learning_rate": 0.05 if is_auto(settings.n_estimators) else 0.1,
        "max_leaf_nodes": int(np.clip(n_rows**0.5 / 2, 8, 255)) if settings.max_depth is None else None,
        "min_samples_leaf": int(np.clip(n_rows // 50, 1, 10)),
        "subsample": 0.8,
        "max_features": 0.5,
        "l2_regularization": 1.0,
        "max_bins": 255,
        "n_iter_no_change": 50,
    }
    settings = replace(
        settings, **{name: one for name, one in chosen.items() if is_auto(getattr(settings, name))}
    )
    leaf = settings.min_samples_leaf
    return replace(
        settings,
        min_samples_leaf=int(min(leaf if isinstance(leaf, Integral) else ceil(leaf * n_rows), n_rows)),
    )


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
    keys: dict[str, Any] = {"times": training.times, "groups": training.groups, "seed": seed}
    keys["strata"] = training.targets[:, 0] if training.heads else None
    if not is_auto(size):
        return [hold_out(n_rows, size if isinstance(size, Integral) else ceil(size * n_rows), **keys)]
    try:
        if training.times is None and n_rows < 10_000:
            return folds(n_rows, 4, **keys)
        return [hold_out(n_rows, n_rows // 7, **keys)]
    except InputError:
        return []
