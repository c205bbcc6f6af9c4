"""The rows on which importance is measured, and the metrics that measure it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.cart.bags import out_of_bag_bits
from weald.errors import InputError, suggestion
from weald.explain.arguments import class_codes, leaves_rows_out, rows_to_explain, threads_of
from weald.explain.labels import raw_scale
from weald.explain.perturbed_prediction import PerturbedPredictor
from weald.forest.out_of_bag_scores import out_of_bag_rows
from weald.model.model import Model
from weald.model.row_sketch import NEARLY_ALL, training_share
from weald.table.frames import Table
from weald.trees.matrix import by_rows

_MEMBERS_PER_BATCH = 64


def _squared_error(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    errors = predicted - truth
    return np.einsum("...i,...i->...", errors, errors)


def _brier(shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """As in scikit-learn: summed over the classes, and halved if there are two."""
    return _squared_error(shares, truth) / (2 if truth.shape[-1] == 2 else 1)


def _misclassified(shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return shares.argmax(axis=-1) != truth.argmax(axis=-1)


def _log_loss(shares: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return -(truth * np.log(np.maximum(shares, np.finfo(float).eps))).sum(axis=-1)


# For each metric: the name of its importance, and the loss of each row. The first metric is the default.
_Metrics = dict[str, tuple[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]]
_FOR_NUMBERS: _Metrics = {
    "r2": ("drop in R²", _squared_error),
    "rmse": ("rise in RMSE", _squared_error),
    "mae": ("rise in MAE", lambda predicted, truth: np.abs(predicted - truth).sum(axis=-1)),
}
_FOR_CLASSES: _Metrics = {
    "brier": ("rise in Brier score", _brier),
    "accuracy": ("drop in accuracy", _misclassified),
    "log_loss": ("rise in log loss", _log_loss),
}


@dataclass(frozen=True, eq=False)
class ErrorMeasure:
    """A metric on fixed rows, which can be summed chunk by chunk. Targets are on the fitted scale."""

    model: Model
    metric: str
    truth: np.ndarray  # Shape (rows, outputs). Classes are one-hot.
    weights: np.ndarray  # These add up to one.

    @classmethod
    def of(
        cls, model: Model, metric: str | None, targets: np.ndarray, weights: np.ndarray | None
    ) -> "ErrorMeasure":
        classes_per_target = model.link.classes_per_target
        known = list(_FOR_CLASSES if classes_per_target else _FOR_NUMBERS)
        if len(classes_per_target) > 1:
            known.remove("accuracy")
        if metric is not None and metric not in known:
            raise InputError(f"The metric {metric!r} does not suit this model. {suggestion(metric, known)}")
        if classes_per_target:
            targets = np.hstack([targets[:, [at]] == np.arange(n) for at, n in enumerate(classes_per_target)])
        weights = np.ones(len(targets)) if weights is None else weights
        if not weights.any():
            raise InputError("Every row has a weight of zero. Give some rows a weight.")
        return cls(model, metric or known[0], targets.astype(np.float64), weights / weights.sum())

    @property
    def name(self) -> str:
        name = (_FOR_NUMBERS | _FOR_CLASSES)[self.metric][0]
        return f"{name} of {raw_scale(self.model)}" if self.model.transform else name

    def loss(self, rows: slice, predicted: np.ndarray) -> np.ndarray:
        """These rows' part of the mean loss. `predicted` has shape (rows, ..., outputs)."""
        truth = np.expand_dims(self.truth[rows], tuple(range(1, predicted.ndim - 1)))
        losses = (_FOR_NUMBERS | _FOR_CLASSES)[self.metric][1](predicted, truth)
        return np.einsum("i,i...->...", self.weights[rows], losses)

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        if self.metric == "r2":
            return mean_loss / (self.loss(slice(None), np.average(self.truth, 0, self.weights)[None]) or 1)
        return np.sqrt(mean_loss) if self.metric == "rmse" else mean_loss


@dataclass(frozen=True, eq=False)
class ScoredRows:
    predictor: PerturbedPredictor
    measure: ErrorMeasure
    rows: str  # "held-out", "out-of-bag", "training" or "partly training".
    n_given: int


def targets_of(
    estimator: Any, table: Table, y: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, Any]:
    """The target as given, the target as encoded for fitting, and the weights.

    A class that was not in training has the code -1.
    """
    actual, weights = estimator._actual(table, y, sample_weight)
    outcome = estimator._model.outcome
    if not outcome.classes:
        with np.errstate(all="ignore"):
            targets = outcome.to_targets(actual)
        if not np.isfinite(targets).all():
            raise InputError(
                f"The model takes the {outcome.transform} of its target, and some rows have none."
            )
        return actual, targets, weights
    columns = zip(actual.reshape(len(actual), -1).T, outcome.classes, strict=True)
    return actual, np.column_stack([class_codes(*pair) for pair in columns]), weights


def scored_rows(
    estimator: Any,
    table: Table,
    y: Any,
    sample_weight: Any,
    metric: str | None,
    max_rows: int | None,
    seed: Any,
) -> ScoredRows:
    """A forest's training table is scored out of bag, and any other table as it is."""
    model, n_threads = estimator._model, threads_of(estimator)
    actual, targets, weights = targets_of(estimator, table, y, sample_weight)
    features, counted = model.encode(table, n_threads), None
    is_training = model.training_rows(features) is not None
    if is_training and leaves_rows_out(model, table):
        out_of_bag, kept = out_of_bag_rows(model, table, actual, n_threads), model.origin.kept_rows()
        kind, features, targets = "out-of-bag", out_of_bag.features, out_of_bag.targets
        weights = weights if weights is None or kept is None else weights[kept]
        rows = rows_to_explain(len(targets), max_rows, seed)
        batches = np.array_split(out_of_bag.seeds, -(-len(out_of_bag.seeds) // _MEMBERS_PER_BATCH))
        bits = (out_of_bag_bits(out_of_bag.bags, seeds, n_threads) for seeds in batches)
        counted = np.vstack([some[:, rows >> 6] >> (rows & 63) & 1 == 1 for some in bits])
        n_given = len(targets) if len(rows) < len(targets) else int(counted.any(axis=0).sum())
        rows, counted = rows[counted.any(axis=0)], counted[:, counted.any(axis=0)]
        if not len(rows):
            raise InputError("No row is out of any tree's bag. Grow more trees, or pass held-out rows.")
    else:
        share = is_training or training_share(
            model.row_sketch, features, targets if model.link.classes_per_target else actual
        )
        kind = "training" if share >= NEARLY_ALL else "partly training" if share else "held-out"
        rows, n_given = rows_to_explain(len(targets), max_rows, seed), len(targets)
    measure = ErrorMeasure.of(model, metric, targets[rows], None if weights is None else weights[rows])
    return ScoredRows(
        PerturbedPredictor(model.core, by_rows(features)[rows], n_threads, counted), measure, kind, n_given
    )
