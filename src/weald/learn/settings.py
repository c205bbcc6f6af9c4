"""The settings of trees and forests as users give them, and what they come to on one table."""

from dataclasses import dataclass, field
from math import ceil, exp, log, log2, sqrt
from numbers import Integral
from typing import Any

import numpy as np

from weald.errors import InputError
from weald.grow.inputs import Limits
from weald.grow.nursery import Recipe, Splitter
from weald.grow.pruning import Pruning
from weald.learn.bags import Bags
from weald.learn.training import Training, monotonic_directions
from weald.model.model import MOST_DRAWS_A_ROW
from weald.runtime.pointers import rarely
from weald.trees.nodes import Impurity

AUTO = "auto"
DEFAULT_SHARE = 0.8  # Of the rows, drawn without replacement. It errs less than the bootstrap's 63%.
BOOTSTRAP_SHARE = 0.632
_FEWEST_FOLDS, _MOST_FOLDS = 4, 32
_UNLIMITED = 2**31


@dataclass(eq=False, kw_only=True)
class TreeSettings:
    """Each means what it does in scikit-learn. Trees and forests inherit these fields as their parameters."""

    criterion: str = "squared_error"
    splitter: Splitter = "best"
    max_features: Any = None
    max_depth: int | None = None
    min_samples_split: Any = 2
    min_samples_leaf: Any = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None


@dataclass(eq=False, kw_only=True)
class SharedForestSettings(TreeSettings):
    """Those of any forest. The estimators inherit these fields as their parameters."""

    n_estimators: Any = field(default=AUTO, kw_only=False)
    splitter: Splitter = "sampled"
    max_features: Any = AUTO
    min_samples_leaf: Any = AUTO
    bootstrap: Any = AUTO
    max_samples: Any = AUTO
    refine: bool = True
    verbose: int = 0


@dataclass(eq=False, kw_only=True)
class ForestSettings(SharedForestSettings):
    voting: str = "soft"
    balance_bags: bool = False
    planned_rows: int | None = None  # That the forest will grow on, if its choices are made on a sample.

    @property
    def sharpens(self) -> bool:
        """Calibrating would undo the votes or the balance that the user asked for."""
        return self.refine and self.voting == "soft" and not self.balance_bags


def make_recipe(settings: TreeSettings, training: Training) -> Recipe:
    logarithmic = settings.criterion in ("entropy", "log_loss", "poisson")
    if settings.criterion == "poisson":
        require_counts(training.targets)
    min_leaf = count_rows(settings.min_samples_leaf, training.n_rows)
    directions = monotonic_directions(settings.monotonic_cst, training)
    limits = Limits(
        max_features=count_features(settings.max_features, training.n_features),
        max_depth=int(min(settings.max_depth or _UNLIMITED, _UNLIMITED)),
        min_split=max(2 * min_leaf, count_rows(settings.min_samples_split, training.n_rows)),
        min_leaf=min_leaf,
        min_leaf_share=float(settings.min_weight_fraction_leaf),
        logarithmic=rarely(logarithmic),
        monotonic=rarely(bool(directions.any())),
        directions=directions,
    )
    in_bits = log(2) if logarithmic and training.heads else 1
    impurity = Impurity(
        logarithmic, training.plain_link.has_one_score, 1 / in_bits / training.targets.shape[1]
    )
    pruning = Pruning(settings.max_leaf_nodes, settings.min_impurity_decrease, settings.ccp_alpha)
    return Recipe(limits, settings.splitter, pruning, impurity)


def require_counts(targets: np.ndarray) -> None:
    if n_negative := np.count_nonzero(targets < 0):
        raise InputError(
            f"Some value(s) of y are negative ({n_negative:,} of the rows), which is not allowed for Poisson "
            "regression. Use squared error, or leave those rows out."
        )
    if not targets.any():
        raise InputError("Sum of y is not strictly positive, which is necessary for Poisson regression.")


def count_features(max_features: Any, n_features: int) -> int:
    if isinstance(max_features, str):
        return max(1, int({"sqrt": sqrt, "log2": log2}[max_features](n_features)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return n_features if max_features is None else max(1, int(max_features * n_features))


def count_rows(count_or_share: Any, n_rows: int) -> int:
    count = count_or_share if isinstance(count_or_share, Integral) else ceil(count_or_share * n_rows)
    return int(min(count, _UNLIMITED))


def is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == AUTO


def make_bags(
    bootstrap: Any, max_samples: Any, n_rows: int, units: np.ndarray | None, n_folds: int = 1
) -> Bags:
    """With groups or copies, a bag draws the same share of those `units` as `max_samples` is of the rows."""
    n_units, replace = (
        n_rows if units is None else int(units.max()) + 1,
        is_auto(bootstrap) or bool(bootstrap),
    )
    if is_auto(bootstrap) and is_auto(max_samples):
        n_draws, replace = (
            min(n_units - 1, round((BOOTSTRAP_SHARE if n_folds > 1 else DEFAULT_SHARE) * n_units)),
            False,
        )
    elif max_samples is None or is_auto(max_samples):
        n_draws = n_units
    else:
        n_draws = int(
            int(max_samples) * n_units // n_rows
            if isinstance(max_samples, Integral)
            else max_samples * n_units
        )
    if n_draws > n_units * (MOST_DRAWS_A_ROW if replace else 1):
        limit = f"{MOST_DRAWS_A_ROW} times the" if replace else "with bootstrap=False, the"
        raise InputError(f"max_samples is {max_samples}, but it can be at most {limit} {n_rows:,} rows.")
    return Bags.of(n_rows, units, max(1, n_draws), n_folds, replace=replace)


def count_folds(settings: ForestSettings, training: Training) -> int:
    """The fewest folds, from four, such that the rest of the table is well over a bag. One if there is no room."""
    bags = make_bags(settings.bootstrap, settings.max_samples, training.n_rows, training.units)
    chosen = is_auto(settings.bootstrap) and is_auto(settings.max_samples)
    share = BOOTSTRAP_SHARE if chosen else 1 - exp(-bags.share) if bags.replace else bags.share
    n_folds = max(_FEWEST_FOLDS, ceil(1.4 / max(1 - share, 1e-9)))
    return min(n_folds, bags.n_units) if n_folds <= _MOST_FOLDS else 1
