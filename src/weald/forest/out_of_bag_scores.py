"""A forest beside its own training rows, which is what every out-of-bag figure needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.cart.bags import Bags
from weald.cart.out_of_bag import out_of_bag_by_member, out_of_bag_raw
from weald.dataset.dataset import Dataset
from weald.dataset.duplicates import units_of
from weald.dataset.encoder import look_up, with_columns
from weald.dataset.steps import encoder_like
from weald.errors import InputError
from weald.model.model import Model
from weald.table.encode import encode
from weald.table.features import TargetEncoding
from weald.table.frames import as_table
from weald.table.keys import group_codes


@dataclass(frozen=True, eq=False)
class OutOfBagRows:
    model: Model
    bags: Bags
    features: Any  # As trees see the rows that are out of their bags.
    targets: np.ndarray  # As in `Dataset`.
    weights: np.ndarray | None = None

    @property
    def seeds(self) -> np.ndarray:
        assert self.model.bagging is not None
        return self.model.bagging.seeds

    def raw(self, n_threads: int) -> np.ndarray:
        return out_of_bag_raw(self.model.ensemble, self.bags, self.seeds, self.features, n_threads)

    def actual(self) -> np.ndarray:
        """The targets as the user gave them. A row of no weight repeats another's, and is never scored."""
        return self._on_given_rows(self._as_given(self.targets), None)

    def predicted(self, raw: np.ndarray) -> np.ndarray:
        """Predictions, or probabilities with any further targets on a last axis, for every given row."""
        classes_per_target = self.model.link.classes_per_target
        predicted = self.model.probabilities(raw) if classes_per_target else self.model.answers(raw)
        if len(classes_per_target) > 1:
            predicted = np.stack(
                [np.pad(head, ((0, 0), (0, max(classes_per_target) - head.shape[1]))) for head in predicted],
                -1,
            )
        return self._on_given_rows(predicted, np.nan)

    def score(self, raw: np.ndarray, scorer: Callable[..., float] | None = None) -> float:
        """R² or accuracy, or else `scorer`, over the rows that are ever out of bag."""
        scored = ~np.isnan(raw[:, 0])
        if not scored.any():
            return np.nan
        rows = slice(None) if scored.all() else scored
        actual, predicted = self._as_given(self.targets[rows]), self.model.answers(raw[rows])
        weights = None if self.weights is None else self.weights[rows]
        if scorer:
            return float(scorer(actual, predicted))
        if self.model.link.classes_per_target:
            return float(
                np.average((actual == predicted).reshape(len(actual), -1).all(axis=1), weights=weights)
            )
        missed = np.average((actual - predicted) ** 2, axis=0, weights=weights)
        spread = np.average(
            (actual - np.average(actual, axis=0, weights=weights)) ** 2, axis=0, weights=weights
        )
        return float(np.mean(np.where(spread > 0, 1 - missed / np.where(spread > 0, spread, 1), missed == 0)))

    def member_errors(self, n_threads: int) -> np.ndarray:
        """Each member's RMSE, or share of wrong classes, on the rows outside its own bag."""
        errors, model = [], replace(self.model, link=self.model.link.plain)
        actual = self._as_given(self.targets).reshape(len(self.targets), 1, -1)
        weights = 1.0 if self.weights is None else self.weights[:, None]
        for raw, left_out in out_of_bag_by_member(
            model.ensemble, self.bags, self.seeds, self.features, n_threads
        ):
            predicted = model.answers(raw).reshape(*left_out.shape, -1)
            losses = predicted != actual if model.link.classes_per_target else (predicted - actual) ** 2
            counted = left_out * weights
            with np.errstate(invalid="ignore"):
                errors.append((losses.mean(axis=2) * counted).sum(axis=0) / counted.sum(axis=0))
        return np.concatenate(errors) ** (1 if model.link.classes_per_target else 0.5)

    def _as_given(self, targets: np.ndarray) -> np.ndarray:
        outcome = self.model.outcome
        if not outcome.classes:
            return outcome.to_own_units(targets[:, 0] if targets.shape[1] == 1 else targets)
        return outcome.labels(list(targets.T))

    def _on_given_rows(self, values: np.ndarray, elsewhere: float | None) -> np.ndarray:
        kept = self.model.origin.kept_rows()
        if kept is None:
            return values
        spread = np.full((self.model.origin.n_given, *values.shape[1:]), elsewhere or values[0], values.dtype)
        spread[kept] = values
        return spread


def bags_of_model(model: Model, groups: np.ndarray | None) -> Bags:
    if model.bagging is None:
        raise InputError(
            "This model has no out-of-bag rows: only a forest grown on one table, on one machine, does. "
            "Score it on rows that it was not trained on."
        )
    bagging, n_rows = model.bagging, model.origin.n_rows
    units = groups if bagging.copies is None else units_of(bagging.copies, n_rows)
    bags = Bags.of(n_rows, units, bagging.n_draws, bagging.n_folds, replace=bagging.replace)
    if not bags.replace and bags.n_draws > bags.n_units:
        raise InputError(
            f"Column {model.origin.group!r} does not hold the groups that the model was trained on."
        )
    return bags


def out_of_bag_rows(model: Model, X: Any, actual: np.ndarray, n_threads: int) -> OutOfBagRows:
    """Checks that a table is the model's training table, and puts it as the trees grew on it."""
    table, kept = as_table(X), model.origin.kept_rows()
    features = model.training_rows(model.encode(table, n_threads))
    if features is None:
        raise InputError(
            "Out-of-bag figures need the table that the model was trained on, with its rows in order."
        )
    if kept is not None:
        table, actual = table.take(kept), actual[kept]
    groups = None if model.origin.group is None else group_codes(table, model.origin.group)
    bags = bags_of_model(model, groups)
    if not bags.leaves_rows_out:
        raise InputError("Every tree saw every row, so none is out of bag. Pass a table of other rows.")
    targets = model.outcome.to_targets(actual)
    schema, bagging = model.schema, model.bagging
    assert bagging is not None
    plain, learned = schema.with_own_codes(), schema.features[schema.n_target_free :]
    if bagging.fold_encodings:
        tables = dict(zip(schema.lookup_tables(), bagging.fold_encodings, strict=True))
        features = with_columns(
            features, look_up(schema, encode(plain, table, n_threads), tables, bags.fold_of_row())
        )
    elif any(isinstance(one, TargetEncoding) and one.missing_encoding is None for one in learned):
        # A model of format 1 grew on scores that were cross-fitted once, and does not hold them.
        given = Dataset(plain, encode(plain, table, n_threads), targets, model.outcome, groups=groups)
        features = encoder_like(schema, given, n_threads).fit_transform().features
    if bagging.text_scores is not None:
        features = with_columns(
            features, dict(zip(schema.text_score_slots, bagging.text_scores.T, strict=True))
        )
    elif schema.text_score_slots:
        raise InputError(
            "This model's text scores were fitted on every row, so none is out of bag. Pass a table of other rows."
        )
    return OutOfBagRows(model, bags, features, targets)
