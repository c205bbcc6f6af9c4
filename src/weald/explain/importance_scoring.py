"""The rows on which a column's worth is measured, and the measure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.cart.bags import out_of_bag_bits
from weald.errors import InputError, suggestion
from weald.explain import subject
from weald.explain.perturbed_prediction import WhatIf
from weald.forest.out_of_bag_scores import out_of_bag_rows
from weald.model.model import Model
from weald.model.row_sketch import NEARLY_ALL, training_share
from weald.table.frames import Table
from weald.trees.matrix import by_rows

_MEMBERS_A_LOT = 64


def _squares(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    misses = predicted - truth
    return np.einsum("...i,...i->...", misses, misses)


def _brier(shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """As in scikit-learn: summed over the classes, and halved if there are two."""
    return _squares(shares, truth) / (2 if truth.shape[-1] == 2 else 1)


def _wrong(shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return shares.argmax(axis=-1) != truth.argmax(axis=-1)


def _surprise(shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return -(truth * np.log(np.maximum(shares, np.finfo(float).eps))).sum(axis=-1)


# What an importance is called, and each row's loss. The first of each is the default.
_Metrics = dict[str, tuple[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]]
_FOR_NUMBERS: _Metrics = {
    "r2": ("drop in R²", _squares),
    "rmse": ("rise in RMSE", _squares),
    "mae": ("rise in MAE", lambda predicted, truth: np.abs(predicted - truth).sum(axis=-1)),
}
_FOR_CLASSES: _Metrics = {
    "brier": ("rise in Brier score", _brier),
    "accuracy": ("drop in accuracy", _wrong),
    "log_loss": ("rise in log loss", _surprise),
}


@dataclass(frozen=True, eq=False)
class Measure:
    """An error on some rows, which can be added up a chunk at a time. Numbers are on the fitted scale."""

    model: Model
    metric: str
    truth: np.ndarray  # Rows by outputs of the link.
    weights: np.ndarray  # These add up to one.

    @classmethod
    def of(
        cls, model: Model, metric: str | None, targets: np.ndarray, weights: np.ndarray | None
    ) -> "Measure":
        heads = model.link.classes_per_target
        known = list(_FOR_CLASSES if heads else _FOR_NUMBERS)
        if len(heads) > 1:
            known.remove("accuracy")
        if metric is not None and metric not in known:
            raise InputError(f"The metric {metric!r} does not suit this model. {suggestion(metric, known)}")
        if heads:
            targets = np.hstack([targets[:, [at]] == np.arange(n) for at, n in enumerate(heads)])
        weights = np.ones(len(targets)) if weights is None else weights
        if not weights.any():
            raise InputError("Every row has a weight of zero. Give some rows a weight.")
        return cls(model, metric or known[0], targets.astype(np.float64), weights / weights.sum())

    @property
    def name(self) -> str:
        name = (_FOR_NUMBERS | _FOR_CLASSES)[self.metric][0]
        return f"{name} of {subject.raw_scale(self.model)}" if self.model.transform else name

    def loss(self, rows: slice, predicted: np.ndarray) -> np.ndarray:
        """These rows' part of the mean loss. Any axes between the rows and the outputs are kept."""
        truth = np.expand_dims(self.truth[rows], tuple(range(1, predicted.ndim - 1)))
        losses = (_FOR_NUMBERS | _FOR_CLASSES)[self.metric][1](predicted, truth)
        return np.einsum("i,i...->...", self.weights[rows], losses)

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        if self.metric == "r2":
            return mean_loss / (self.loss(slice(None), np.average(self.truth, 0, self.weights)[None]) or 1)
        return np.sqrt(mean_loss) if self.metric == "rmse" else mean_loss


@dataclass(frozen=True, eq=False)
class Trial:
    what_if: WhatIf
    measure: Measure
    rows: str  # What the rows are to the model.
    n_given: int


def targets_of(
    estimator: Any, table: Table, y: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, Any]:
    """The answers as given and as learners see them, and the weights. A class never seen has the code -1."""
    actual, weights = estimator._actual(table, y, sample_weight)
    outcome = estimator._model.outcome
    if not outcome.classes:
        with np.errstate(all="ignore"):
            targets = outcome.to_targets(actual)
        if not np.isfinite(targets).all():
            raise InputError(f"The model fits the {outcome.transform} of its target, which some rows lack.")
        return actual, targets, weights
    columns = zip(actual.reshape(len(actual), -1).T, outcome.classes, strict=True)
    return actual, np.column_stack([subject.class_codes(*pair) for pair in columns]), weights


def trial_of(
    estimator: Any,
    table: Table,
    y: Any,
    sample_weight: Any,
    metric: str | None,
    max_rows: int | None,
    seed: Any,
) -> Trial:
    """A forest's training table is scored out of bag, and any other table as it is."""
    model, n_threads = estimator._model, subject.threads_of(estimator)
    actual, targets, weights = targets_of(estimator, table, y, sample_weight)
    features, counted = model.encode(table, n_threads), None
    is_training = model.training_rows(features) is not None
    if is_training and subject.leaves_rows_out(model, table):
        seen, kept = out_of_bag_rows(model, table, actual, n_threads), model.origin.kept_rows()
        kind, features, targets = "out-of-bag", seen.features, seen.targets
        weights = weights if weights is None or kept is None else weights[kept]
        rows = subject.sample_rows(len(targets), max_rows, seed)
        lots = np.array_split(seen.seeds, -(-len(seen.seeds) // _MEMBERS_A_LOT))
        words = (out_of_bag_bits(seen.bags, seeds, n_threads) for seeds in lots)
        counted = np.vstack([some[:, rows >> 6] >> (rows & 63) & 1 == 1 for some in words])
        n_given = len(targets) if len(rows) < len(targets) else int(counted.any(axis=0).sum())
        rows, counted = rows[counted.any(axis=0)], counted[:, counted.any(axis=0)]
        if not len(rows):
            raise InputError("No row is out of any tree's bag. Grow more trees, or pass held-out rows.")
    else:
        share = is_training or training_share(
            model.row_sketch, features, targets if model.link.classes_per_target else actual
        )
        kind = "training" if share >= NEARLY_ALL else "partly training" if share else "held-out"
        rows, n_given = subject.sample_rows(len(targets), max_rows, seed), len(targets)
    measure = Measure.of(model, metric, targets[rows], None if weights is None else weights[rows])
    return Trial(WhatIf(model.core, by_rows(features)[rows], n_threads, counted), measure, kind, n_given)
