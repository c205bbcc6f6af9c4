"""Gradient boosting."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from weald.boosting.fit import fit_booster, fit_booster_until
from weald.boosting.kernels.binning import MOST_BINS
from weald.boosting.kernels.losses import LOSSES, loss_names
from weald.boosting.params import MOST_LEAVES, BoostingParams, SharedBoostingParams
from weald.dataset.dataset import Dataset
from weald.dataset.prepare import read_targets
from weald.dataset.weights import read_weights
from weald.errors import InputError
from weald.estimators import parameters as allowed
from weald.estimators.base import Classifier, Regressor, Staged, StagedClassifier, parameters
from weald.estimators.parameters import RULES, Allowed, Rules
from weald.estimators.structure import MadeOfTrees
from weald.estimators.uncertain import Intervals, Sets
from weald.table.encode import encode
from weald.table.frames import as_table
from weald.table.schema import Schema


def _whole_between(least: int, most: int) -> Allowed:
    whole = allowed.whole(least)
    return Allowed(f"{whole.words} up to {most:,}", lambda value: whole.holds(value) and value <= most)


_CHOSEN: Rules = {
    **{name: RULES[name] for name in ("n_estimators", "max_features", "min_samples_leaf")},
    "learning_rate": (allowed.number(0, 10, above=True),),
    "max_leaf_nodes": (_whole_between(2, MOST_LEAVES), allowed.NONE),
    "subsample": (allowed.number(0, 1, above=True),),
    "l2_regularization": (allowed.number(0, 1e12),),
    "max_bins": (_whole_between(2, MOST_BINS),),
}
_BOOSTING_RULES: Rules = RULES | {
    **{name: (*rule, allowed.AUTO) for name, rule in _CHOSEN.items()},
    "early_stopping": (allowed.FLAG,),
    "validation_fraction": (allowed.FRACTION, allowed.whole(1), allowed.AUTO),
    "n_iter_no_change": (allowed.whole(1), allowed.AUTO),
    "tol": (allowed.number(0, 1),),
}


@parameters
class GradientBoosting(Staged, MadeOfTrees, SharedBoostingParams):
    _saved_attributes = (
        *MadeOfTrees._saved_attributes,
        *(f"{name}_" for name in _CHOSEN),
        "train_loss_",
        "validation_loss_",
    )

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fits the model to a table. `y` and `sample_weight` are values, or the names of columns of `X`.

        `X_val`, `y_val` and `sample_weight_val` are your own rows for early stopping, and are never trained on.
        `y_val` may be left out if `y` names a column that `X_val` has too.
        """
        if X_val is None and (y_val is not None or sample_weight_val is not None):
            raise InputError("y_val and sample_weight_val describe the rows of X_val. Pass that too.")
        if X_val is not None and y_val is None:
            if not isinstance(y, str | int):
                raise InputError("X_val needs its targets. Pass y_val.")
            y_val = y
        return self._fit(
            X, y, sample_weight, given=None if X_val is None else (X_val, y_val, sample_weight_val)
        )

    def _learn(self, dataset: Dataset, given: tuple[Any, Any, Any] | None = None) -> dict[str, Any]:
        params = self._settings(BoostingParams)
        if given is None:
            boosted = fit_booster(dataset, params, self._seed(), self._n_threads)
        else:
            validation = partial(self._validation_rows, dataset, *given)
            boosted = fit_booster_until(dataset, validation, params, self._seed(), self._n_threads)
        return {f"{name}_": getattr(boosted.params, name) for name in _CHOSEN} | {
            "model_": boosted.model,
            "n_estimators_": boosted.model.ensemble.n_members,
            "train_loss_": boosted.train_loss,
            "validation_loss_": boosted.validation_loss,
        }

    def _validation_rows(
        self, dataset: Dataset, X: Any, y: Any, sample_weight: Any, schema: Schema
    ) -> Dataset:
        table = as_table(X)
        table.require_cells()
        outcome, targets = read_targets(table, y, dataset.roles)
        if targets.shape[1] != dataset.targets.shape[1]:
            raise InputError(f"y_val has {targets.shape[1]} columns, and y has {dataset.targets.shape[1]}.")
        if dataset.classes_per_target:
            targets = dataset.outcome.to_targets(outcome.classes[0])[targets[:, 0]]
        elif targets.any():  # Validation targets may all be zero, even where training targets may not.
            LOSSES[self.get_params()["loss"]].check_targets(targets)
        own, factors = read_weights(table, sample_weight), None
        weights = np.ones(table.n_rows) if own is None else own
        if dataset.class_factors is not None:
            by_class = np.zeros(dataset.classes_per_target[0])
            by_class[dataset.targets[:, 0]] = dataset.class_factors
            factors = by_class[targets[:, 0]]
            weights = weights * factors
        if not (kept := weights > 0).any():
            raise InputError("Every row of X_val has a weight of zero.")
        return replace(
            dataset,
            features=encode(schema, table if kept.all() else table.take(kept), self._n_threads),
            targets=targets[kept],
            weights=None if own is None and factors is None else weights[kept],
            class_factors=None if factors is None else factors[kept],
            copies=None,
        )

    @property
    def train_score_(self) -> np.ndarray:
        """`train_loss_`, under scikit-learn's name."""
        return self.train_loss_


@parameters
class GradientBoostingRegressor(Regressor, Intervals, GradientBoosting):
    """Histogram-based gradient boosting for regression on a raw table.

    Early stopping finds the number of stages (boosting rounds), and then all the rows are fitted. A
    hyperparameter left at "auto" is chosen from the table's shape. It also takes the parameters of
    `weald.estimators.base.Estimator`.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson"}, default "squared_error"
        The loss to minimise.
    alpha : float, default 0.9
        The quantile to predict or, under "huber", the share of residuals that are not outliers.
    n_estimators : int, default "auto"
        The most stages.
    learning_rate : float, default "auto"
        The shrinkage: a factor on each tree.
    max_leaf_nodes : int or None, default "auto"
        Leaves per tree. The leaf that gains most splits first.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_leaf : int or float, default "auto"
        The fewest rows in a leaf, as a count or a share.
    subsample : float, default "auto"
        Each row's chance of being drawn for a tree.
    max_features : int, float, "sqrt", "log2" or None, default "auto"
        How many features a split tries.
    l2_regularization : float, default "auto"
        Added to a leaf's sum of hessians.
    max_bins : int, default "auto"
        The most bins per feature. No split separates values that share a bin.
    monotonic_cst : dict or list, optional
        Monotonic constraints by column: 1 if predictions may only rise with it, -1 if they may only fall,
        and 0 for none.
    early_stopping : bool, default True
        Whether to find the number of stages on validation rows, which also calibrate intervals and sets.
    validation_fraction : float or int, default "auto"
        The share or number of validation rows.
    n_iter_no_change : int, default "auto"
        The patience: stop when this many stages have lowered the validation loss by no more than `tol`.
    tol : float, default 1e-4
        The least improvement, as a share of the loss.
    verbose : int, default 0
        From 1, show progress.

    Attributes
    ----------
    n_estimators_ : int
        The number of stages. Each hyperparameter from `learning_rate` to `max_bins`, except `max_depth`, is
        kept likewise.
    train_loss_, validation_loss_ : ndarray
        The mean loss after each stage. The second runs past `n_estimators_`, to where early stopping ended.
    """

    _rules: ClassVar[Rules] = _BOOSTING_RULES | {
        "loss": (allowed.one_of(*loss_names(for_classes=False)),),
        "alpha": (allowed.FRACTION,),
    }

    loss: str = "squared_error"
    alpha: float = 0.9


@parameters
class GradientBoostingClassifier(Classifier, Sets, StagedClassifier, GradientBoosting):
    """Histogram-based gradient boosting for classification on a raw table.

    It takes the parameters of `GradientBoostingRegressor`, with `class_weight` in place of `target_transform`
    and `alpha`. Its one `loss` is "log_loss". With more than two classes, a stage has a tree for each.
    """

    _rules: ClassVar[Rules] = _BOOSTING_RULES | {"loss": (allowed.one_of(*loss_names(for_classes=True)),)}

    loss: str = "log_loss"

    def decision_function(self, X: Any) -> np.ndarray:
        """The second class's log-odds or, with more classes, each one's raw score."""
        raw = self._model.raw(X, self.n_jobs)
        return raw[:, 0] if raw.shape[1] == 1 else raw
